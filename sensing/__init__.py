"""Recordings, their preprocessing and the channel simulator."""
