"""Base, novel and mean mIoU."""

from __future__ import annotations

from mmseg.registry import METRICS
from torch import Tensor

from mmseg_tfm2.evaluation.confusion import class_iou
from mmseg_tfm2.evaluation.metric import SegMetric


def base_novel_scores(areas: Tensor, num_base: int) -> dict[str, float]:
    """Without background or classes of empty union. ``mean`` weighs both groups alike."""
    iou = class_iou(areas)
    base, novel = (
        float(group.nanmean().nan_to_num())
        for group in (iou[1 : 1 + num_base], iou[1 + num_base :])
    )
    return {"base": base, "novel": novel, "mean": (base + novel) / 2}


@METRICS.register_module()
class BaseNovelMetric(SegMetric):
    def compute_metrics(self, results: Tensor) -> dict[str, float]:
        return base_novel_scores(results, self.dataset_meta["num_base"])
