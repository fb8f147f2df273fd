import os
from pathlib import Path

import pytest
import torch
from helpers import ROOT, make_scenes, tiny_config

from mmseg_tfm2 import Segmenter


@pytest.fixture(scope="session", autouse=True)
def scratch(tmp_path_factory):
    os.environ["TFM2_HOME"] = str(tmp_path_factory.mktemp("scratch"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    path = Path(os.environ.get("TFM2_SHARED", ROOT.parent / "shared"))
    if not (path / "golden").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data at {path}")
    return path


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Blocks of three colours, in images/ and labels/, train and val."""
    return make_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, scenes):
    """A config of the public-encoder host, with a few layers of random weights."""
    return tiny_config(tmp_path_factory.mktemp("tiny"), "clip_dino", scenes)


@pytest.fixture(scope="session")
def tiny_san(tmp_path_factory, scenes):
    return tiny_config(tmp_path_factory.mktemp("tiny_san"), "san_vitb", scenes)


@pytest.fixture(scope="session")
def cache(tiny, scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("cache") / "scenes.safetensors"
    segmenter = Segmenter(config=tiny, classes=scenes / "classes.txt")
    segmenter.build(scenes / "images/train", scenes / "labels/train", shots=4).save(path)
    return path
