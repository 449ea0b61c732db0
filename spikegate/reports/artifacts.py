"""The names of the files that FPGA and ASIC builds write. These builds supersede one another."""

from rtl.families import FAMILIES

VERILOG = "top.v"
REPORT = "report.json"
PAGE = "report.html"
NETLIST = "netlist.v"
CONSTRAINTS = "top.sdc"
MODELS = "models.v"
LAYOUT = "librelane.json"
BITSTREAMS = tuple(family.bitstream_name for family in FAMILIES.values())
ASIC_FILES = (VERILOG, NETLIST, MODELS, CONSTRAINTS, LAYOUT, PAGE, REPORT)
WORK_DIRECTORY = "work"  # the tools' scripts, intermediate files and logs
