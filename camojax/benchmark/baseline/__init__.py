"""The paper's method in PyTorch. Nothing outside this package imports torch to run it."""
