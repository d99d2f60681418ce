"""What a run produces: records, the state that they fold into, and the verdict."""
