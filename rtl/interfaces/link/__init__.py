"""The gateware side of the serial protocol in `boards.protocol`."""
