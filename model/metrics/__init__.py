"""Scores, and their plots and tables."""
