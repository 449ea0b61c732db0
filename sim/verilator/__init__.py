"""Installs and runs Verilator."""
