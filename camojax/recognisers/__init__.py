"""Face recognisers, each with its own preprocessing."""
