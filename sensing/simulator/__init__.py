"""Simulates the 60 GHz channel impulse response of a moving person."""
