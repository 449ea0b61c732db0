"""The flow from a core to an FPGA bitstream."""
