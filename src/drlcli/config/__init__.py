"""From a command line, through Hydra, to validated settings."""
