"""Converts a float graph to an integer network."""
