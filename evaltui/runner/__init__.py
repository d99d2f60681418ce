"""Runs the items of one suite: calls the target, scores its answers, and enforces time-outs."""
