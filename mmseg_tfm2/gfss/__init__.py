"""Generalized few-shot segmentation: the base/novel protocol and a reconstruction of Beh-VPT.

Importing this registers its components. Nothing else in the package depends on it.
"""

from mmseg_tfm2 import plugin  # noqa: F401
from mmseg_tfm2.gfss import metric, model, protocol, training  # noqa: F401
