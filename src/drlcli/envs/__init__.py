"""Environments that step in a batch, and the rows that their spaces become."""
