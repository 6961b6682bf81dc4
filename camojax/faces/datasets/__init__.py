"""Reads sets of photos as they are published: archives, pair lists and identity files."""
