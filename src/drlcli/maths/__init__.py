"""The equations, as pure functions."""
