"""Importers, the float graph, its passes, the quantizer, the integer network and golden model."""

from pkgutil import extend_path

# Keeps the modules in a user's own directory of this name importable.
__path__ = extend_path(__path__, __name__)
