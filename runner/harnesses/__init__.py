"""Reads the results of other evaluation tools, so that they can be stored as runs."""
