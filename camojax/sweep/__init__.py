"""A sweep: its configuration, its task, its record and its winners."""
