"""Faster implementations of the models' forward and backward passes."""
