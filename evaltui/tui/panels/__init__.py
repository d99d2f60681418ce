"""The panels that show a run: its verdict, suites, scorers, items and traces."""
