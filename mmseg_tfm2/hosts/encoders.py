"""Fast forward passes of open_clip's image tower and timm's DINOv2, at any input size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_tfm2.hosts.transformer import Block, PatchEmbedding, prepend

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


def imagenet_to_rgb(images: Tensor) -> Tensor:
    """Undo ImageNet's normalisation of [..., 3, H, W], to values in 0..1."""
    mean, std = images.new_tensor(_IMAGENET)[..., None, None]
    return images * std + mean


def imagenet_to_clip(images: Tensor) -> Tensor:
    mean, std = images.new_tensor(_CLIP)[..., None, None]
    return (imagenet_to_rgb(images) - mean) / std


def build_clip(architecture: str | dict[str, Any]) -> Any:
    """An open_clip model without weights, from the name or the settings of its architecture."""
    import open_clip  # slow to import, and SAN does without it

    if isinstance(architecture, str):
        return open_clip.CLIP(**open_clip.get_model_config(architecture))
    return open_clip.CLIP(**architecture)


class ClipVision:
    """A view of an ``open_clip`` vision transformer."""

    def __init__(self, visual: Any, dtype: torch.dtype) -> None:
        self.visual = visual
        self.embed = PatchEmbedding(visual.conv1, visual.positional_embedding[1:])
        self.blocks = [Block.of(layer, dtype) for layer in visual.transformer.resblocks]

    def start(self, patches: Tensor) -> Tensor:
        """Add the class token to embedded patches [B, L, D] and apply the first norm."""
        visual = self.visual
        return visual.ln_pre(
            prepend(visual.class_embedding + visual.positional_embedding[0], patches)
        )

    def values(self, images: Tensor) -> Tensor:
        """The last block's value and output projections alone, as a map [B, h, w, D].

        Without that block's attention, residual and MLP, a token describes its own patch.
        """
        patches, grid = self.embed(images)
        x = self.start(patches)
        for block in self.blocks[:-1]:
            x = block(x)
        last = self.blocks[-1]
        return last.merge(last.project(x[:, 1:])[2]).float().unflatten(1, grid)

    def embed_images(self, images: Tensor, masks: Tensor, prompts: Tensor | None) -> Tensor:
        """Image embeddings [B, C].

        With OVSeg's mask ``prompts`` [depth, L, D], a patch with no pixel in ``masks`` [B, 1, H, W]
        is replaced by its prompt before each of the first ``depth`` blocks.
        """
        x, grid = self.embed(images)
        inside = F.max_pool2d(masks, self.embed.size).flatten(2).mT > 0
        if prompts is not None:
            x = torch.where(inside, x, prompts[0] + self.embed.positions(grid))
        x = self.start(x)
        for index, block in enumerate(self.blocks):
            if prompts is not None and 0 < index < len(prompts):
                x[:, 1:] = torch.where(inside, x[:, 1:], prompts[index])
            x = block(x)
        return self.finish(x[:, 0])

    def finish(self, tokens: Tensor) -> Tensor:
        """Project tokens [..., D] into the space shared with text, [..., C]."""
        return self.visual.ln_post(tokens) @ self.visual.proj


class Dino:
    """A view of a ``timm`` DINOv2, with or without registers."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        table, prefix = model.pos_embed[0], model.cls_token[0]
        if model.reg_token is not None:
            prefix = torch.cat([prefix, model.reg_token[0]])
        if not model.no_embed_class:
            prefix, table = prefix + table[: len(prefix)], table[len(prefix) :]
        self.prefix, self.norm = prefix, model.norm
        self.embed = PatchEmbedding(model.patch_embed.proj, table, antialias=True)
        self.blocks = [Block.of(layer, dtype) for layer in model.blocks]

    def __call__(self, images: Tensor, depths: Sequence[int]) -> list[Tensor]:
        """Normed patch tokens [B, h, w, D] after each of ``depths`` blocks."""
        patches, grid = self.embed(images)
        x, maps = prepend(self.prefix, patches), {}
        for depth, block in enumerate(self.blocks, start=1):
            x = block(x)
            if depth in depths:
                maps[depth] = self.norm(x[:, len(self.prefix) :]).unflatten(1, grid)
        return [maps[depth] for depth in depths]
