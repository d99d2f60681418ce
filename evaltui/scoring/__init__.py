"""Scorers and the pipeline that runs their four steps."""
