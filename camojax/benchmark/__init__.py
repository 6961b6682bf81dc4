"""How fast the search is, beside the paper's method in PyTorch."""
