"""Amaranth components, the planner and the synthesis flow."""
