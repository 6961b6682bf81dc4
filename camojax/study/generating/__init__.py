"""The stage in which an image model repaints the faces."""
