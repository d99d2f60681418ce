"""What a suite depends on, and which part of that can reach its target."""
