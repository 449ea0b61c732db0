"""Generic components that do not depend on a network."""
