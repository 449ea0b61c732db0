"""Cocotb benches and the simulator that runs them."""

from pkgutil import extend_path

# Keeps the modules in a user's directory of the same name importable.
__path__ = extend_path(__path__, __name__)
