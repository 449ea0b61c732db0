"""The intermediate representation: layers, the float graph and the integer network."""
