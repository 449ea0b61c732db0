"""Recognises an ECP5 bootloader from the first bytes of the configuration flash.

A bootloader is a bitstream at address 0 that hands over to a second one. The FPGA does that only
if the first bitstream sets the multiboot bit of control register 0, as `ecppack --bootaddr` does.
"""

import re

HEADER_BYTES = 4096
_ERASED_BYTE = b"\xff"
_MULTIBOOT_BIT = 1 << 20
_BITSTREAM_HEADER = re.compile(
    rb"""
    (?: \xff+ \x00 [^\xff]* )?      # comment
    \xff+ \xbd\xb3                  # preamble
    (?: \xff                        # padding
      | [\x79\x3b] .{3}             # SPI mode, or CRC reset
      | \xe2 .{7}                   # IDCODE check
    )*
    \x22 .{3} (?P<control> .{4} )   # control register 0
    """,
    re.VERBOSE | re.DOTALL,
)


def find_overwrite_risk(header: bytes) -> str | None:
    """Return why a flash that starts with `header` may hold a bootloader, or else None."""
    if not header.strip(_ERASED_BYTE):
        return None
    match = _BITSTREAM_HEADER.match(header)
    if not match:
        return "holds unrecognised data at address 0, which may be a bootloader"
    if int.from_bytes(match["control"], "big") & _MULTIBOOT_BIT:
        return "holds a bootloader (a multiboot bitstream) at address 0"
    return None
