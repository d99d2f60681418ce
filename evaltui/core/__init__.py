"""Small pieces that every other layer uses."""
