"""What a target did, as one typed trace, and the messages that it was given and returned."""
