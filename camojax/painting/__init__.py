"""Putting a pattern on faces."""
