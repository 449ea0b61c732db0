"""Selects a plan and estimates its latency and resources."""
