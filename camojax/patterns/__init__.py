"""The pattern, its space, palettes and rendering."""
