"""Which platform the layers are being traced for.

`jax.lax.platform_dependent` would trace the CPU's lowering for an accelerator too, with index tables that
grow with the batch, and its gradient would save the residuals of both.
"""

from contextlib import AbstractContextManager

import jax

_STATED = jax.make_user_context(None)  # part of the key of JAX's tracing caches


def lowering_for(platform: str) -> AbstractContextManager[None]:
    """A context in which layers are traced for "cpu", "gpu" or "tpu", as ahead-of-time lowering needs."""
    return _STATED(platform)


def on_cpu() -> bool:
    """Whether layers are traced for a CPU, by `lowering_for`, `jax.default_device` or the default backend."""
    device = _STATED.value or jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"
