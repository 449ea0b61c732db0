"""The core with its weights built in and one pipeline stage per layer."""
