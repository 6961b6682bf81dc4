"""The ways to run the baseline, and how each holds its weights."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor


class NoTwin(Exception):
    """A recogniser that the baseline cannot run. The message says why."""


@dataclass(frozen=True)
class Form:
    channels_last: bool = False
    half: bool = False  # weights and activations in bfloat16
    compiled: bool = False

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

    def kernel(self, kernel: Float[np.ndarray, "*window inputs outputs"]) -> Tensor:
        """As `conv2d` or `linear` takes it."""
        weight = self.tensor(kernel)
        return self.maps(weight.permute(3, 2, 0, 1)) if weight.ndim == 4 else weight.T.contiguous()
