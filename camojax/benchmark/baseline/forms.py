"""The ways to run the baseline, and how each holds its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn import functional


class NoTwin(Exception):
    """A recogniser that the baseline cannot run. The message says why."""


class _FrozenPRelu(torch.autograd.Function):
    """PyTorch's `prelu` works out its slope's gradient even where nothing needs it. This one does not."""

    @staticmethod
    def forward(context: Any, x: Tensor, slope: Float[Tensor, " channels"]) -> Tensor:
        context.save_for_backward(x, slope.view(-1, *[1] * (x.ndim - 2)))
        return functional.prelu(x, slope)

    @staticmethod
    # pyrefly: ignore[bad-override]
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        x, slope = context.saved_tensors
        return torch.ops.aten.threshold_backward(gradient, x, 0).lerp_(gradient, slope), None


@dataclass(frozen=True)
class Form:
    """One way to run a network in PyTorch. The defaults are plain PyTorch's."""

    channels_last: bool = False
    half: bool = False  # weights and activations in bfloat16
    compiled: bool = False
    frozen_prelu: bool = False

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.half else torch.float32

    def tensor(self, values: np.ndarray) -> Tensor:
        tensor = torch.tensor(np.asarray(values), device=self.device)
        return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

    def maps(self, x: Float[Tensor, "n channels height width"]) -> Float[Tensor, "n channels height width"]:
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        return x.to(self.dtype).contiguous(memory_format=layout)

    def prelu(self, x: Tensor, slope: Float[Tensor, " channels"]) -> Tensor:
        return _FrozenPRelu.apply(x, slope) if self.frozen_prelu else functional.prelu(x, slope)

    def kernel(self, kernel: Float[np.ndarray, "*window inputs outputs"]) -> Tensor:
        """Returns a kernel in the layout that `conv2d` or `linear` takes."""
        weight = self.tensor(kernel)
        return self.maps(weight.permute(3, 2, 0, 1)) if weight.ndim == 4 else weight.T.contiguous()
