"""Hydra launcher."""
