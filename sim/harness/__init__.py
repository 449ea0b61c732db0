"""A testbench for any component with an input and an output stream."""
