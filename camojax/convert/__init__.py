"""ONNX graphs as pure JAX functions. Knows nothing of faces."""
