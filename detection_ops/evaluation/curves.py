"""Precision and recall along the scores of one class, or of all."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class ClassScores:
    """How well the boxes of one class are found. All but `ap` are at an IoU of 0.5.

    Attributes:
        id: The class id.
        name: Its name, or else its id.
        objects: How many there are, without crowds and difficult ones.
        ap: COCO's mAP.
        ap50: The area under `curve`.
        threshold: The score from which to keep detections for the best F1; NaN if none is right.
        precision: The fraction of those detections that are right.
        recall: The fraction of the objects that they find.
        f1: The harmonic mean of the two.
        curve: `[101]`, the best precision at a recall of at least 0, 0.01, ... 1.
        errors: The AP50 that the class would gain if each kind of error were fixed.
        main_error: The kind that costs it most, or None if it has no mistake.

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
    errors: dict[str, float] = dataclasses.field(repr=False, compare=False)
    main_error: str | None


def best_f1(
    scores: np.ndarray, hits: np.ndarray, objects: int
) -> tuple[float, float, float, float]:
    """The threshold, precision, recall and F1 where that is best, for falling `scores`."""
    if not hits.any():
        return float("nan"), 0.0, 0.0, 0.0
    found, kept = np.cumsum(hits), np.arange(1, len(hits) + 1)
    f1 = 2 * found / (kept + objects) * (np.diff(scores, append=-np.inf) < 0)  # Ties go together.
    at = int(np.argmax(f1))
    return float(scores[at]), float(found[at] / kept[at]), float(found[at] / objects), float(f1[at])
