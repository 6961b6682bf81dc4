"""How work reaches devices. Each device runs the same program on its own share, a chunk of faces at a time.

Programs have fixed shapes, so each is compiled once whatever the number of faces.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial, wraps
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.sharding import Mesh, NamedSharding, PartitionSpec

type Kernel = Callable[[Any, Any], Any]  # (shared arrays, a chunk of items) -> a chunk of results

AXIS = "devices"
BLOCK = 64  # items that go to each device at a time, or the next multiple of the chunk
SAME, EACH = PartitionSpec(), PartitionSpec(AXIS)  # every device has the whole array, or its own rows
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # or half of an AVX-512 core is idle
    "xla_disable_hlo_passes": "cse_barrier_expander",  # or barriers are dropped before anything is fused
    # By default YNNPACK also takes sums and what feeds them, and is slower at those than XLA's own loops.
    "xla_cpu_experimental_ynn_fusion_type": ",".join(
        f"LIBRARY_FUSION_TYPE_INDIVIDUAL_{kind}" for kind in ("DOT", "CONVOLUTION")
    ),
}


class Program(NamedTuple):
    """A function that every device runs, and how its arrays are sharded."""

    function: Callable[..., Any]
    inputs: Any  # `SAME` or `EACH` for each argument, or a pytree of those
    outputs: Any
    donated: tuple[int, ...] = ()  # the arguments whose memory its results take over


@dataclass(frozen=True)
class Block:
    """Items that lie on the devices."""

    devices: "Devices"
    items: Any
    counts: jax.Array  # on each device; the rest is padding
    total: int

    def apply(self, kernel: Kernel, shared: Any) -> "Block":
        """Starts a kernel on every item. The results stay on the devices."""
        devices = self.devices
        results = chunk_loop(devices.platform)(kernel, devices, shared, self.items, self.counts)
        return replace(self, items=results)

    def collect(self) -> Any:
        """Returns the items as NumPy arrays, in their first order."""
        whole, devices = jax.device_get(self.items), self.devices.mesh.size
        return jax.tree.map(lambda leaf: leaf[_rows(self.total, devices, len(leaf))], whole)


@dataclass(frozen=True)
class Devices:
    """A set of devices, and how many items each works on at once."""

    mesh: Mesh
    chunk: int

    @staticmethod
    def every(chunk: int) -> "Devices":
        """Returns the devices of every process, which a search uses."""
        return Devices(Mesh(np.array(jax.devices()), (AXIS,)), chunk)

    @staticmethod
    def local(chunk: int, most: int | None = None) -> "Devices":
        """Returns the devices of this process."""
        return Devices(Mesh(np.array(jax.local_devices()[:most]), (AXIS,)), chunk)

    @property
    def platform(self) -> str:
        """The kind of device, such as "cpu"."""
        return str(self.mesh.devices.flat[0].platform)

    @property
    def block(self) -> int:
        """The items that all the devices hold at a time."""
        return self.mesh.size * self.chunk * -(-BLOCK // self.chunk)

    def put[Tree](self, tree: Tree, split: bool = False) -> Tree:
        """Puts a copy on each device or, with `split`, a share of each array's rows."""
        sharding = NamedSharding(self.mesh, EACH if split else SAME)
        if not self.mesh.is_multi_process:
            return jax.device_put(tree, sharding)
        return jax.tree.map(
            lambda x: jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__), tree
        )

    def program(self, program: Program, *settings: Any) -> Any:
        """Returns a program jitted for these devices, with hashable `settings` as its first arguments."""
        return _jitted(self.mesh, self.platform, program, settings)

    def deal(self, items: Any, dtype: Any = None) -> Iterator[Block]:
        """Cuts arrays that have a row for each item into blocks, cast to `dtype` if it is given."""
        count, devices = len(jax.tree.leaves(items)[0]), self.mesh.size

        def padded(start: int, leaf: np.ndarray) -> np.ndarray:
            part = leaf[start : start + self.block]
            block = np.zeros(
                (self.block, *part.shape[1:]), dtype or jax.dtypes.canonicalize_dtype(part.dtype)
            )
            block[_rows(len(part), devices, self.block)] = part
            return block

        for start in range(0, max(count, 1), self.block):
            total = min(count - start, self.block)
            counts = np.bincount(np.arange(total) % devices, minlength=devices).astype(np.int32)
            placed: tuple[Any, Any] = self.put((jax.tree.map(partial(padded, start), items), counts), True)
            yield Block(self, *placed, total)

    def compile(self, kernel: Kernel, shared: Any, items: Any) -> None:
        """Compiles what `map` will run on items like these. Threads may do so side by side."""
        block = next(self.deal(items))
        chunk_loop(self.platform).lower(kernel, self, shared, block.items, block.counts).compile()

    def map(self, kernel: Kernel, shared: Any, items: Any, dtype: Any = None) -> Any:
        """Runs a hashable kernel on all the items, and returns NumPy arrays. `shared` comes from `put`."""
        return self.run(lambda block: block.apply(kernel, shared), items, dtype)

    def run(self, stages: Callable[[Block], Block], items: Any, dtype: Any = None) -> Any:
        """Does what `map` does, for a function that may apply several kernels to each block."""
        done, running = [], []
        for block in self.deal(items, dtype):
            running.append(stages(block))
            done += [running.pop(0).collect() for _ in running[1:]]  # one runs while the next is filled
        return jax.tree.map(lambda *parts: np.concatenate(parts), *done, running[0].collect())


def _rows(count: int, devices: int, block: int) -> np.ndarray:
    """Returns each item's row in a block. They are dealt in turn, so that a few keep all devices busy."""
    turns = np.arange(count)
    return turns % devices * (block // devices) + turns // devices


def side_by_side[Tree](
    prepare: Callable[[Any], Tree], items: Sequence[Any], graph: Callable[[Any], Any]
) -> list[Tree]:
    """Calls a function that compiles on each item, in threads. Items of one graph wait for the first."""
    locks = {graph(item): threading.Lock() for item in items}
    if len(locks) < 2 or jax.process_count() > 1:  # processes must compile in the same order
        return list(map(prepare, items))

    def in_turn(item: Any) -> Tree:
        with locks[graph(item)]:
            return prepare(item)

    with ThreadPoolExecutor(psutil.cpu_count()) as pool:
        return list(pool.map(in_turn, items))


def full_precision(platform: str) -> AbstractContextManager[None]:
    """Keeps float32 products from being TF32 on a GPU or bfloat16 on a TPU. bfloat16 is not affected."""
    return jax.default_matmul_precision(None if platform == "cpu" else "highest")


def compiler_options(platform: str) -> dict[str, Any] | None:
    """Returns the options that `jax.jit` gets on a platform."""
    return _CPU_OPTIONS if platform == "cpu" else None


@lru_cache(256)  # the same object again, so that it is not compiled again
def _jitted(mesh: Mesh, platform: str, program: Program, settings: tuple[Any, ...]) -> Any:
    @wraps(program.function, assigned=["__name__"], updated=[])
    def on_device(*arguments: Any) -> Any:
        with full_precision(platform):
            return program.function(*settings, *arguments)

    sharded = jax.shard_map(
        on_device, mesh=mesh, in_specs=program.inputs, out_specs=program.outputs, check_vma=False
    )
    # An argument that is dropped as unused cannot give its memory to a result.
    donating: dict[str, Any] = {"donate_argnums": program.donated, "keep_unused": bool(program.donated)}
    return jax.jit(sharded, **donating, compiler_options=compiler_options(platform))


@cache
def chunk_loop(platform: str) -> Any:
    """Returns the jitted function that every block goes through."""
    return jax.jit(_run_chunks, static_argnums=(0, 1), compiler_options=compiler_options(platform))


def _run_chunks(kernel: Kernel, devices: Devices, shared: Any, items: Any, counts: jax.Array) -> Any:
    """Runs a kernel on each chunk of a block that holds any items."""
    mesh, chunk = devices.mesh, devices.chunk

    def on_device(shared: Any, items: Any, count: jax.Array) -> Any:
        chunks = jax.tree.map(lambda leaf: leaf.reshape(-1, chunk, *leaf.shape[1:]), items)
        run = jax.jit(lambda number: kernel(shared, jax.tree.map(lambda leaf: leaf[number], chunks)))
        length, first = len(jax.tree.leaves(chunks)[0]), jnp.int32(0)
        results = jax.tree.map(lambda x: jnp.zeros((length, *x.shape), x.dtype), run.eval_shape(first))

        def fill(number: jax.Array, results: Any) -> Any:
            return jax.tree.map(lambda stack, new: stack.at[number].set(new), results, run(number))

        results = jax.lax.fori_loop(first, -(-count[0] // chunk), fill, results)
        return jax.tree.map(lambda leaf: leaf.reshape(length * chunk, *leaf.shape[2:]), results)

    sharded = jax.shard_map(
        on_device, mesh=mesh, in_specs=(SAME, EACH, EACH), out_specs=EACH, check_vma=False
    )
    with full_precision(devices.platform):
        return sharded(shared, items, counts)
