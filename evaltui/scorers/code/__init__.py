"""The built-in scorers that call no judge."""
