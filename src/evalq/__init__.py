"""Evaluate language and vision models: nothing lost, nothing paid twice."""
