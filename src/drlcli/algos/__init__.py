"""One file an algorithm: its settings, its loss and its update."""
