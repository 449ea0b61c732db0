"""Readers that turn trained networks into float graphs."""
