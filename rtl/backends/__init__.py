"""The flows from Verilog to a bitstream or to a standard-cell netlist."""
