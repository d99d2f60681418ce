"""Writes a first suite for the user's own agent, from its source alone. None of that code is imported."""
