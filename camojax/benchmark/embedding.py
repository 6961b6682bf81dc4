"""Faces a second through `embed`, beside onnxruntime on the same file and cores."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import jax.numpy as jnp
import numpy as np
import onnx

from camojax.benchmark.timing import Job, Spread, rate, rates_in_turn, spread
from camojax.convert.reading import declared_shape, read_model, real_inputs
from camojax.faces.portraits import vary_portraits
from camojax.recognisers.onnx_files import OnnxNetwork
from camojax.recognisers.recogniser import Recogniser
from camojax.types import Crops

FACES = 64
BATCHES = (1, 2, 4, 8, 32)  # that onnxruntime tries, where the graph allows


@dataclass(frozen=True)
class Embedding:
    """The faces that one model embeds in a second, in float32."""

    ours: Spread
    onnxruntime: Spread
    ratio: Spread


def measure_embedding(recogniser: Recogniser, path: Path, repeats: int, least_seconds: float) -> Embedding:
    """Times `embed` and onnxruntime in turn. onnxruntime gets the fastest of its jobs."""
    crops = vary_portraits(count=FACES // 2).crops
    ours = Job(partial(recogniser.embed, crops), FACES)
    theirs = list(onnxruntime_jobs(recogniser.network, path, crops))
    for job in ours, *theirs:
        job.run()
    rates = rates_in_turn({"ours": ours, "theirs": max(theirs, key=rate)}, repeats, least_seconds)
    return Embedding(*map(spread, (*rates.values(), np.divide(rates["ours"], rates["theirs"]).tolist())))


def onnxruntime_jobs(network: OnnxNetwork, path: Path, crops: Crops) -> Iterator[Job]:
    """Yields a job for each batch size and way to treat quantised weights. Inputs are scaled beforehand."""
    import onnxruntime

    model = read_model(path)
    (entry,) = (onnx.ValueInfoProto.FromString(each.SerializeToString()) for each in real_inputs(model))
    del model.graph.input[:]  # weights that are listed as inputs would not be folded
    model.graph.input.append(entry)
    model.ir_version = max(model.ir_version, 4)
    scaled = np.asarray(network.preprocessing(jnp.asarray(crops, float), *network.size))
    pixels = np.ascontiguousarray(
        scaled.transpose(0, 3, 1, 2) if network.channels_first else scaled,
        onnx.helper.tensor_dtype_to_np_dtype(entry.type.tensor_type.elem_type),
    )

    def run(session: onnxruntime.InferenceSession, batch: int) -> list[np.ndarray]:
        starts = range(0, len(pixels) - batch + 1, batch)
        # pyrefly: ignore[bad-return]
        return [session.run(None, {entry.name: pixels[n : n + batch]})[network.output] for n in starts]

    quantised = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    for fold in ("1", "0") if quantised else ("0",):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = cv2.getNumberOfCPUs(), 3
        # By default it dequantises weights at every call, in the hope of an integer kernel for them.
        options.add_session_config_entry("session.disable_quant_qdq", fold)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        for batch in [fixed] if (fixed := declared_shape(entry)[0]) else BATCHES:
            yield Job(partial(run, session, batch), len(pixels) // batch * batch)
