"""Batch images of mixed sizes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from mmengine.dataset import pseudo_collate

from mmseg_tfm2.datasets.dataset import Sample

_WAITING = 8  # batches' worth of samples that may wait for others of their size


def batch_by_size(
    samples: Iterable[Sample], preprocessor: Any, size: int | None = None
) -> Iterator[dict[str, Any]]:
    """Group samples that pad to the same shape, so that no image is padded for another's sake.

    Samples come out in another order, but the oldest waits for a bounded time.

    Args:
        preprocessor: The model's, which knows its device and its padding.
        size: The largest batch. By default 8 on a GPU, and 1 on a CPU, where more is no faster.
    """
    size, divisor = (
        size or (1 if preprocessor.device.type == "cpu" else 8),
        preprocessor.size_divisor or 1,
    )
    groups: dict[tuple[int, ...], list[Sample]] = {}
    for sample in samples:
        if isinstance(sample["inputs"], list):  # test-time augmentation
            yield pseudo_collate([sample])
            continue
        shape = tuple(-(-side // divisor) for side in sample["inputs"].shape[1:])
        groups.setdefault(shape, []).append(sample)
        if len(groups[shape]) == size:
            yield pseudo_collate(groups.pop(shape))
        elif sum(map(len, groups.values())) >= _WAITING * size:
            yield pseudo_collate(groups.pop(next(iter(groups))))
    yield from map(pseudo_collate, groups.values())
