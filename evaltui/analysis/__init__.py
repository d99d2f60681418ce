"""Figures and findings derived from the results of runs."""
