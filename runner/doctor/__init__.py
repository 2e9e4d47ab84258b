"""Finds what would stop a run, before the run does."""
