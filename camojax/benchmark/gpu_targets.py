"""Descriptions of GPUs, with which XLA compiles for them on a machine that has none."""

import os
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from camojax.devices import AXIS, SAME, Devices
from camojax.errors import InputError
from camojax.ops.platforms import lowering_for
from camojax.program_cache import shapes_of

# Both need a GPU to time candidates on.
WITHOUT_AUTOTUNING: dict[str, Any] = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


@dataclass(frozen=True)
class Gpu:
    """The properties that NVIDIA's `deviceQuery` prints, under XLA's names."""

    name: str
    compute_capability: tuple[int, int]
    properties: dict[str, float]

    def devices(self, count: int, chunk: int) -> Devices:
        """Devices that programs can be compiled for, and not run on."""
        major, minor = self.compute_capability
        fields = " ".join(f"{key}: {value}" for key, value in (_EVERY_GPU | self.properties).items())
        description = (
            f'platform_name: "CUDA" device_description_str: "NVIDIA {self.name}" '
            "dnn_version_info { major: 9 minor: 10 } runtime_version { major: 12 minor: 8 } "
            f"gpu_device_info {{ cuda_compute_capability {{ major: {major} minor: {minor} }} {fields} }}"
        )
        try:
            topology = topologies.get_topology_desc(
                platform="cuda", target_config=description, topology=f"1x1x{count}"
            )
        except NotImplementedError:
            raise InputError(
                'Compiling for a GPU needs JAX\'s CUDA plug-in: pip install ".[cuda12]". '
                "In Python, do it before any other use of JAX."
            ) from None
        return Devices(Mesh(np.array(topology.devices), (AXIS,)), chunk)


_EVERY_GPU: dict[str, float] = {
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "shared_memory_per_block": 48 << 10,
    "registers_per_core_limit": 64 << 10,
    "registers_per_block_limit": 64 << 10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
H100 = Gpu(
    "H100",  # the SXM card of 80 GB
    (9, 0),
    {
        "core_count": 132,
        "fpus_per_core": 128,
        "threads_per_core_limit": 2048,
        "clock_rate_ghz": 1.98,
        "shared_memory_per_core": 228 << 10,
        "shared_memory_per_block_optin": 227 << 10,
        "l2_cache_size": 50 << 20,
        "device_memory_size": 80_995 << 20,
        "memory_bandwidth": 3352 * 10**9,
    },
)
T4 = Gpu(
    "T4",
    (7, 5),
    {
        "core_count": 40,
        "fpus_per_core": 64,
        "threads_per_core_limit": 1024,
        "clock_rate_ghz": 1.59,
        "shared_memory_per_core": 64 << 10,
        "shared_memory_per_block_optin": 64 << 10,
        "l2_cache_size": 4 << 20,
        "device_memory_size": 15_095 << 20,
        "memory_bandwidth": 320 * 10**9,
    },
)


def load_cuda_plugin() -> None:
    """Lets the plug-in load without a driver, or says how to get it. Call it before JAX starts."""
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    H100.devices(1, 1)


def compile_program(program: Any, *arguments: Any) -> jax.stages.Compiled:
    """Compiles a jitted function for the GPUs that its arguments' shardings name."""
    with lowering_for("gpu"):
        return program.lower(*arguments).compile(WITHOUT_AUTOTUNING)


def placed(tree: Any, devices: Devices, spec: PartitionSpec = SAME) -> Any:
    """Returns the shapes of a pytree's arrays, as if they lay on the devices."""
    return jax.tree.map(lambda x: x.update(sharding=NamedSharding(devices.mesh, spec)), shapes_of(tree))
