"""Flax networks that are built from their publishers' checkpoints."""
