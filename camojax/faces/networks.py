"""A user's ONNX file as a function of one picture. JAX is imported only when one is loaded."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from camojax.errors import InputError


class PictureNetwork(NamedTuple):
    run: Callable[[Float[np.ndarray, "height width 3"]], list[np.ndarray]]
    height: int
    width: int
    output_shapes: list[tuple[int, ...]]


def load_network(flag: str, path: Path, free_side: int) -> PictureNetwork:
    """For a graph that reads 1 x 3 x height x width. Sides that it leaves free become `free_side`."""
    import jax
    import onnx
    from google.protobuf.message import DecodeError

    from camojax.convert.model import convert

    try:
        graph = onnx.load(path, "protobuf", load_external_data=False).graph
    except DecodeError:
        raise InputError(f"--{flag} {path} is not an ONNX file: check that it is whole.") from None
    constants = {tensor.name for tensor in graph.initializer}
    inputs = [value.type.tensor_type.shape.dim for value in graph.input if value.name not in constants]
    if len(inputs) != 1 or len(inputs[0]) != 4 or inputs[0][1].dim_value != 3:
        raise InputError(
            f"--{flag} {path} does not read one picture of 1 x 3 x height x width: check the file."
        )
    height, width = (side.dim_value if side.dim_value > 0 else free_side for side in inputs[0][2:])
    model = convert(path, [(1, 3, height, width)])
    apply, weights = jax.jit(model.apply), jax.device_put(model.weights)
    outputs = apply.eval_shape(weights, jax.ShapeDtypeStruct((1, 3, height, width), np.float32))

    def run(picture: Float[np.ndarray, "height width 3"]) -> list[np.ndarray]:
        results = jax.device_get(list(apply(weights, picture.transpose(2, 0, 1)[None].astype(np.float32))))
        if not all(np.isfinite(result).all() for result in results):
            raise InputError(f"--{flag} {path} gave values that are not numbers: try a float32 export.")
        return results

    return PictureNetwork(run, height, width, [output.shape for output in outputs])
