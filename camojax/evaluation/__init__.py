"""The analyses of finished patterns: controls, galleries, groups and adversaries."""
