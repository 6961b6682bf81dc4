"""Scores photos of painted faces, whether the paint is real or an image model put it on."""
