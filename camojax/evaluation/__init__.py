"""Scoring patterns against recognisers."""
