"""Converts ONNX graphs into pure JAX functions. It knows nothing of faces."""
