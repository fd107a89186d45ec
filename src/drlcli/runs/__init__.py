"""What is on disk: a run's folder, its checkpoints, events and policies."""
