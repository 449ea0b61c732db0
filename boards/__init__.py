"""The board catalog, the link protocol, the host driver and the programmer."""

from pkgutil import extend_path

# Keeps the modules in a user's directory named `boards` importable.
__path__ = extend_path(__path__, __name__)
