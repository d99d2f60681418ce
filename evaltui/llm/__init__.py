"""The model client: judges and `Agent` reach providers through it."""
