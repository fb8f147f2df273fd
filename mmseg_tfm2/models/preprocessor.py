"""Normalise and pad on the model's device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.model import BaseDataPreprocessor
from mmseg.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class PaddingPreprocessor(BaseDataPreprocessor):
    """Like ``SegDataPreProcessor``, but images of a batch need only pad to the same size.

    Takes BGR, and gives normalised RGB with zeros to the right and below.

    Args:
        mean: Per RGB channel, on the scale 0..255. So is ``std``.
        size_divisor: The padded height and width are multiples of this.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], size_divisor: int = 1) -> None:
        super().__init__(non_blocking=True)
        self.settings = {"mean": list(mean), "std": list(std), "size_divisor": size_divisor}
        self.size_divisor = size_divisor
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        images, samples, divisor = data["inputs"], data["data_samples"], self.size_divisor
        shapes = {
            tuple(-(-side // divisor) * divisor for side in image.shape[1:]) for image in images
        }
        if len(shapes) > 1:  # more padding would change an image's result
            raise ValueError(f"images pad to {sorted(shapes)}; batch them with batch_by_size")
        batch = self.mean.new_zeros(len(images), 3, *shapes.pop())
        for padded, image, sample in zip(batch, images, samples, strict=True):
            height, width = image.shape[1:]
            padded[:, :height, :width] = (
                image.to(batch.device, non_blocking=True).flip(0) - self.mean
            ) / self.std
            sample.set_metainfo({"img_shape": (height, width)})
        return {"inputs": batch, "data_samples": samples}
