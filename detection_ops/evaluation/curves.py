"""Precision and recall along the scores of one class, or of all."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from detection_ops.evaluation.metrics import Ranking, best_precision

RECALLS = np.linspace(0, 1, 101)


@dataclasses.dataclass(frozen=True)
class ClassScores:
    """How well the boxes of one class are found. All but `ap` are at an IoU of 0.5.

    Attributes:
        id: The class id.
        name: Its name, or else its id.
        objects: How many there are, without crowds.
        ap: COCO's mAP.
        ap50: The area under `curve`.
        threshold: The score from which to keep detections for the best F1; NaN if none is right.
        precision: The fraction of those detections that are right.
        recall: The fraction of the objects that they find.
        f1: The harmonic mean of the two.
        curve: `[101]`, the best precision at a recall of at least 0, 0.01, ... 1.

    Example:
        >>> circle = evaluation.evaluate([], "train-*.tfrecord", progress=False).classes[0]
        >>> circle.id, circle.recall, circle.curve.shape
        (1, 0.0, (101,))
    """

    id: int
    name: str
    objects: int
    ap: float
    ap50: float
    threshold: float
    precision: float
    recall: float
    f1: float
    curve: np.ndarray = dataclasses.field(repr=False, compare=False)


def of_class(number: int, name: str, ap: float, ranking: Ranking) -> ClassScores:
    found = np.cumsum(ranking.hits)
    best = np.append(best_precision(ranking.hits), 0)
    curve = best[np.searchsorted(found / ranking.objects, RECALLS)]
    return ClassScores(
        number, name, ranking.objects, ap, float(curve.mean()), *best_f1([ranking]), curve
    )


def best_f1(rankings: Iterable[Ranking]) -> tuple[float, float, float, float]:
    """The threshold, precision, recall and F1, where that is best for the classes together."""
    every_score, every_hit, counts = zip(*rankings, strict=True)
    scores, objects = np.concatenate(every_score), sum(counts)
    order = np.argsort(-scores, kind="stable")
    scores, found = scores[order], np.cumsum(np.concatenate(every_hit)[order])
    if not found.any():
        return float("nan"), 0.0, 0.0, 0.0
    kept = np.arange(1, len(found) + 1)
    f1 = 2 * found / (kept + objects) * (np.diff(scores, append=-np.inf) < 0)  # Ties go together.
    at = int(np.argmax(f1))
    return float(scores[at]), float(found[at] / kept[at]), float(found[at] / objects), float(f1[at])
