"""Beh-VPT's building blocks. Prompts are [B, count, D]."""

from __future__ import annotations

from collections.abc import Sequence

import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn


def _conv(channels: int, width: int, kernel: int, gain: float) -> nn.Sequential:
    norm = nn.GroupNorm(8, width)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False), norm)


def mlp(width: int) -> nn.Sequential:
    """A segmentation head: it turns a prompt into a classifier of pixels."""
    linear = [nn.Linear(width, width) for _ in range(3)]
    return nn.Sequential(nn.LayerNorm(width), linear[0], nn.ReLU(), linear[1], nn.ReLU(), linear[2])


@MODELS.register_module()
class PyramidDecoder(nn.Module):
    """A feature pyramid. Returns maps at strides 32, 16, 8 and 4.

    Its main path is linear. Stage 1 calls novel classes background, and a deeper path learns to
    erase what tells them apart, leaving stage 2 nothing to work with.
    """

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            _conv(count, width, 1, 0.5**level) for level, count in enumerate(reversed(channels))
        )
        self.refinements = nn.ModuleList(_conv(width, width, 3, 0.1) for _ in channels[1:])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        maps: list[Tensor] = []
        for level, x in enumerate(reversed(features)):
            y = self.laterals[level](x)
            if maps:
                y = y + F.interpolate(maps[-1], x.shape[2:], mode="bilinear")
            maps.append(
                y + self.refinements[level](y.relu()) if level < len(self.refinements) else y
            )
        return maps


class Attention(nn.Module):
    """Pre-norm attention with a residual. Without a ``memory``, self-attention."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, heads)

    def forward(self, prompts: Tensor, memory: tuple[Tensor, Tensor] | None = None) -> Tensor:
        queries = self.norm(prompts)
        # Contiguous and sequence-first, or PyTorch copies frozen weights once for every token.
        inputs = [
            x.transpose(0, 1).contiguous() for x in (queries, *(memory or (queries, queries)))
        ]
        update: Tensor = self.attention(*inputs, need_weights=False)[0]
        return prompts + update.transpose(0, 1)


class PromptLayer(nn.Module):
    """Eq. 2: self-attention among base and background prompts, then a look at one feature map."""

    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.among_prompts, self.to_image = Attention(width, heads), Attention(width, heads)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def read(self, prompts: Tensor, image: tuple[Tensor, Tensor]) -> Tensor:
        """Cross-attention and feed-forward, in which prompts do not see one another."""
        prompts = self.to_image(prompts, image)
        update: Tensor = self.feed_forward(prompts)
        return prompts + update


class HybridCausalAttention(nn.Module):
    """Eq. 3 and 4: novel prompts attend to one another, then to base and background prompts.

    It starts as the identity, and returns the novel prompts alone: the others pass unchanged.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.among_novel, self.to_known = Attention(width, heads), Attention(width, heads)
        for part in (self.among_novel, self.to_known):
            nn.init.zeros_(part.attention.out_proj.weight)

    def forward(self, novel: Tensor, known: Tensor) -> Tensor:
        known = F.layer_norm(known, known.shape[-1:])
        updated: Tensor = self.to_known(self.among_novel(novel), (known, known))
        return updated
