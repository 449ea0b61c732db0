"""The host interfaces that wrap a core."""
