"""Runs suites, in worker processes or in the caller's own."""
