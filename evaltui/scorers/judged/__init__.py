"""The built-in scorers that ask a judge."""
