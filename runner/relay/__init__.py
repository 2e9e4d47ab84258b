"""The relay: a local endpoint that puts other programs' model calls in a run's queue."""
