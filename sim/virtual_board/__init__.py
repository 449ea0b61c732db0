"""A simulated board on a pseudo-terminal."""
