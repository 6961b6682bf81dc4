"""Training the built-in recogniser to rank patterns as a teacher does."""
