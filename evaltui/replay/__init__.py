"""Sees the model calls that the user's code makes, records them and replays them."""
