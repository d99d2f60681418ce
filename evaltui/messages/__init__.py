"""One normalised view of what any kind of target was given and returned."""
