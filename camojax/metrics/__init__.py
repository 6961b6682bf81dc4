"""Rates, thresholds and intervals, as pure functions of similarities."""
