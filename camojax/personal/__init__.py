"""A pattern for one person: its searches, and the cross-validation that says how well it works."""
