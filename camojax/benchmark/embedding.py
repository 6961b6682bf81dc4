"""Faces a second through `embed`, beside onnxruntime on the same file and cores."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import jax.numpy as jnp
import numpy as np
import onnx

from camojax.benchmark.timing import Job, Spread, rate, rates_in_turn, spread
from camojax.convert.reading import declared_shape, read_model, real_inputs
from camojax.faces.portraits import vary_portraits
from camojax.recognisers.onnx_files import OnnxNetwork
from camojax.recognisers.recogniser import Recogniser

FACES = 64
BATCHES = (1, 4, 32)  # that onnxruntime tries, where the graph allows


@dataclass(frozen=True)
class Embedding:
    """One model's rates, in float32."""

    ours: Spread
    onnxruntime: Spread
    ratio: Spread


def measure_embedding(recogniser: Recogniser, path: Path, repeats: int, least_seconds: float) -> Embedding:
    """onnxruntime gets its fastest batch, and its input ready scaled."""
    import onnxruntime

    model, crops = read_model(path), vary_portraits(count=FACES // 2).crops
    network: OnnxNetwork = recogniser.network
    (entry,) = (onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in real_inputs(model))
    del model.graph.input[:]  # weights that are listed as inputs would not be folded
    model.graph.input.append(entry)
    model.ir_version = max(model.ir_version, 4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cv2.getNumberOfCPUs(), 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    pixels: Any = np.asarray(network.preprocessing(jnp.asarray(crops, float), *network.size))
    pixels = np.ascontiguousarray(
        pixels.transpose(0, 3, 1, 2) if network.channels_first else pixels,
        onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type),
    )

    def run(batch: int) -> None:
        for start in range(0, FACES - batch + 1, batch):
            session.run(None, {entry.name: pixels[start : start + batch]})

    fixed = declared_shape(entry)[0]
    theirs = [Job(partial(run, batch), FACES // batch * batch) for batch in ([fixed] if fixed else BATCHES)]
    ours = Job(partial(recogniser.embed, crops), FACES)
    ours.run()
    theirs[0].run()
    rates = rates_in_turn({"ours": ours, "theirs": max(theirs, key=rate)}, repeats, least_seconds)
    return Embedding(*map(spread, (*rates.values(), np.divide(rates["ours"], rates["theirs"]).tolist())))
