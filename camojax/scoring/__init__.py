"""Scores finished patterns: on flat paint, or by the judge."""
