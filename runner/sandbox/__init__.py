"""Runs a model's program where it can reach nothing of the user's."""
