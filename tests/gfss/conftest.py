import numpy as np
import pytest
from helpers import ROOT, save, tool

from mmseg_tfm2 import gfss  # noqa: F401


@pytest.fixture(scope="session")
def voc(tmp_path_factory):
    """Image i has base class 1 + i % 3 above, and novel class 16 + i % 5 below. Two are unusual."""
    root, generator = tmp_path_factory.mktemp("voc"), np.random.default_rng(0)
    colours = generator.integers(0, 235, (21, 3))
    for split in ("train", "val"):
        for index in range(12):
            labels = np.zeros((64, 64), np.uint8)
            labels[:20], labels[40:] = 1 + index % 3, 16 + index % 5
            if index == 10:
                labels[30, 30] = 17  # a second novel class
            if index == 11:
                labels[:] = 0
            save(
                root / f"images/{split}/{index}.png",
                (colours[labels] + generator.integers(0, 20, (64, 64, 3))).astype(np.uint8),
            )
            save(root / f"labels/{split}/{index}.png", labels)
    return root


@pytest.fixture(scope="session")
def small(voc):
    """Options that shrink the small configs to seconds."""
    return [
        *(f"protocol.{split}.data_root={voc}" for split in ("train", "val")),
        "protocol.min_pixels=100",
        "model.encoder.name=resnet10t",
        "model.encoder.pretrained=False",
        "model.width=16",
        "model.hidden=32",
        "model.depth=2",
        "model.data_preprocessor.size=(64,64)",
        *["train_dataloader.batch_size=2", "train_cfg.max_iters=4", "test_pipeline.1.size=64"],
        "train_dataloader.dataset.pipeline.1.scale=(64,64)",
        "train_dataloader.dataset.pipeline.2.crop_size=(64,64)",
    ]


@pytest.fixture(scope="session")
def stage1(small, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stage1")
    tool(
        "train.py",
        ROOT / "configs/gfss/behvpt_r50_small_base.py",
        "--work-dir",
        folder,
        "--cfg-options",
        *small,
    )
    return folder / "iter_4.pth"
