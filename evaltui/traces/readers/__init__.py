"""A reader for the messages and results of each framework and provider."""
