"""Suites and their cases: definition, validation, discovery and loading."""
