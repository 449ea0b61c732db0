"""Measurements of a network: accuracy against float, and spike rates."""
