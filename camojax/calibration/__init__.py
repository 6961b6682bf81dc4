"""Thresholds, and the checks of models and identities."""
