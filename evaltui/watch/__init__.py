"""Follows files and reruns the suites that a change affects."""
