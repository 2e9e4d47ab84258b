"""Runs episodes, in which a model works with real tools, a shell or a simulated user."""
