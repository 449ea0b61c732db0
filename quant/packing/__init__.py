"""The bit layout of the core's input and of loadable weights."""
