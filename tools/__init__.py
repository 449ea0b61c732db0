"""Scripts that set up a checkout."""
