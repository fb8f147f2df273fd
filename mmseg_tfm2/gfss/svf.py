"""Singular Value Fine-Tuning (Eq. 7)."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class SingularValues(nn.Module):
    """The trainable S in W = U S Vᵀ, for each convolution in some of an encoder's stages.

    The encoder keeps its plain convolutions. Training runs it on :meth:`weights`, and
    :meth:`fold` writes those into it, so inference never pays for the decomposition.
    """

    def __init__(self, encoder: nn.Module, stages: Sequence[str]) -> None:
        super().__init__()
        shapes = {
            f"{name}.weight": module.weight.flatten(1).shape
            for name, module in encoder.named_modules()
            if isinstance(module, nn.Conv2d) and name.partition(".")[0] in stages
        }
        self.names = list(shapes)
        self.values = nn.ParameterList(torch.zeros(min(shape)) for shape in shapes.values())
        self._factors: list[tuple[Tensor, Tensor, torch.Size]] = []

    @property
    def active(self) -> bool:
        return bool(self._factors)

    @torch.no_grad()
    def decompose(self, encoder: nn.Module) -> None:
        """Start from the encoder's present weights, at full rank."""
        self._factors = []
        for name, values in zip(self.names, self.values, strict=True):
            weight = encoder.get_parameter(name)
            u, s, vh = torch.linalg.svd(weight.flatten(1), full_matrices=False)
            values.copy_(s)
            self._factors.append((u, vh, weight.shape))

    def weights(self) -> dict[str, Tensor]:
        """U S Vᵀ, by parameter name."""
        with torch.autocast(self.values[0].device.type, enabled=False):
            return {
                name: (u * s @ vh).view(shape)
                for name, s, (u, vh, shape) in zip(
                    self.names, self.values, self._factors, strict=True
                )
            }

    @torch.no_grad()
    def fold(self, encoder: nn.Module) -> None:
        for name, weight in self.weights().items():
            encoder.get_parameter(name).copy_(weight)
