"""The one loop, and what it does between updates: logging, evaluation, checkpoints."""
