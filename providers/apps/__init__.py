"""Your own app as a model: a URL, a Python function or a command."""
