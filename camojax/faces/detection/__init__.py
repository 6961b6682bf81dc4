"""Finds faces, their meshes and their skin in photos."""
