"""Data sets, the training loop and checkpoints."""
