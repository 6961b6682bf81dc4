"""Gradient search over many restarts at once."""
