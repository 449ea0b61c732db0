"""Example programs that use the public API."""
