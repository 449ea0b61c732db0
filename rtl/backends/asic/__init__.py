"""The core on a library of standard cells: its RTL, netlist, timing and energy."""
