"""The scores: COCO's and Open Images' by hotcoco, Pascal VOC's AP50, and DOTA's mAP."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops.evaluation import matching
from detection_ops.evaluation.matching import IOU, Overlaps
from detection_ops.evaluation.objects import ObjectTable, group_rows
from detection_ops.evaluation.truth import ImageInfo
from detection_ops.ops import oriented

PREFIXES = {"bbox": "", "segm": "mask_", "keypoints": "keypoint_"}

_paired_iou = tf.function(oriented.paired_iou, [tf.TensorSpec([None, 4, 2])] * 2, autograph=False)


class CocoScores(NamedTuple):
    """The summary `scores`, and each class's mAP and its precision at 101 recalls and IoU 0.5."""

    scores: dict[str, float]
    per_class: dict[int, float]
    curves: dict[int, np.ndarray]


def coco(
    images: Sequence[ImageInfo], objects: ObjectTable, found: ObjectTable, kind: str, **params: Any
) -> CocoScores:
    """`kind` is a key of `PREFIXES`, and `params` are hotcoco's."""
    classes = np.unique(objects.classes).tolist()
    found = found[np.isin(found.classes, classes)]
    scorer = matching.evaluator(images, objects, found, kind, **params)
    scorer.accumulate()
    # Their axes are IoU, recall (of precision only), class, size and limit.
    tables = scorer.eval
    precision, recall = tables["precision"][..., -1], tables["recall"]
    sizes = [*enumerate(scorer.params.area_rng_lbl)][1:]
    parts = {"AP": precision[..., 0], "AP50": precision[0, ..., 0], "AP75": precision[5, ..., 0]}
    parts |= {f"AP_{name}": precision[..., index] for index, name in sizes}
    if kind == "keypoints":
        parts |= {"AR": recall[..., 0, 0], "AR50": recall[0, :, 0], "AR75": recall[5, :, 0]}
    else:
        parts |= {f"AR{most}": recall[..., 0, index] for index, most in enumerate((1, 10, 100))}
    parts |= {f"AR_{name}": recall[..., index, -1] for index, name in sizes}
    return CocoScores(
        {name: mean(values) for name, values in parts.items()},
        {number: mean(precision[:, :, index, 0]) for index, number in enumerate(classes)},
        {number: precision[0, :, index, 0].copy() for index, number in enumerate(classes)},
    )


def mean(values: Any) -> float:
    """Leaves out the NaN, or hotcoco's -1, of what has no objects."""
    known = (values := np.asarray(values, float))[values >= 0]
    return float(known.mean()) if known.size else float("nan")


def open_images_ap50(
    images: Sequence[ImageInfo], objects: ObjectTable, found: ObjectTable, limit: int
) -> float:
    """The metric of the Open Images Challenge, in which a group counts as one object."""
    found = found[np.isin(found.classes, objects.classes)]
    scorer = matching.evaluator(images, objects, found, oid_style=True, max_dets=[limit])
    scorer.accumulate()
    scorer.summary_lines()
    return mean([scorer.get_results()["AP"]])


def voc_ap50(objects: ObjectTable, found: ObjectTable, ignored: Any = False) -> float:
    """Pascal VOC's since 2010: the area under the whole curve. A box has both its end pixels."""
    found, objects = (x.replace(boxes=np.add(x.boxes, [0, 0, 1, 1])) for x in (found, objects))
    curves = _voc_curves(objects, found, _pairs(objects, found, IOU), ignored)
    return mean([precision.sum() / count for precision, count in curves])


def dota_map(objects: ObjectTable, found: ObjectTable) -> float:
    """DOTA's: VOC's rule for oriented boxes whose IoU is above 0.5, at eleven recalls."""
    pairs = _pairs(objects, found, 1e-9)
    ours, theirs = found.oriented_boxes[pairs.detections], objects.oriented_boxes[pairs.objects]
    ious = _paired_iou(*(np.float32(x - theirs[:, :1]) for x in (ours, theirs))).numpy()

    def at_eleven(precision: np.ndarray, count: int) -> float:
        needed = np.maximum(-(-np.arange(11) * count // 10), 1)
        return np.append(precision, 0)[np.minimum(needed - 1, len(precision))].mean()

    pairs = pairs._replace(ious=ious).where(ious > IOU)
    return mean([at_eleven(*curve) for curve in _voc_curves(objects, found, pairs, found.optional)])


def _pairs(objects: ObjectTable, found: ObjectTable, least: float) -> Overlaps:
    pairs = matching.find_overlaps(found, objects, least)
    alike = found.classes[pairs.detections] == objects.classes[pairs.objects]
    return pairs.where(alike & ~objects.crowds[pairs.objects])


def _voc_curves(
    objects: ObjectTable, found: ObjectTable, pairs: Overlaps, ignored: Any
) -> list[tuple[np.ndarray, int]]:
    """For each class: the best precision from each found object on, and how many objects there are.

    VOC needs no matching, since a detection only ever looks at the object that it overlaps most.
    `found` is sorted by falling score.
    """
    nearest, _ = pairs.best(len(found))
    hits = matching.first_of_each(nearest, nearest >= 0)
    counts = ~np.append(objects.optional, False)[nearest] & (hits | ~np.asarray(ignored))
    by_class, curves = group_rows(found.classes[counts]), []
    hits = hits[counts]
    for number, rows in group_rows(objects.classes[objects.required]).items():
        own = hits[by_class.get(number, rows[:0])]
        precision = np.cumsum(own) / np.arange(1, len(own) + 1)
        curves.append((np.maximum.accumulate(precision[::-1])[::-1][own], len(rows)))
    return curves
