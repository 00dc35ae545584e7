"""What is missed, made up or taken for another class at one score threshold."""

import collections
import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detection_ops.evaluation.objects import IOU, Annotated, Objects

_WORST = 12


class Mistake(NamedTuple):
    """The rows of an image's true and detected objects that it is about; -1 for none."""

    badness: float
    image: int
    real: int
    detected: int


def confusion(
    truth: Sequence[Annotated], found: Sequence[Objects], ids: Sequence[int], threshold: float
) -> tuple[np.ndarray, dict[str, list[Mistake]]]:
    """The matrix over `ids` and then background, and the worst mistakes of each kind.

    The worst misses are the largest in their image, and the worst of the others the surest. An
    image gives at most one of each kind.
    """
    index = {number: place for place, number in enumerate(ids)}
    matrix = np.zeros([len(ids) + 1] * 2, np.int64)
    every: dict[str, list[Mistake]] = collections.defaultdict(list)
    for number, (image, detected) in enumerate(zip(truth, found, strict=True)):
        real, worst = image.objects, dict[str, Mistake]()
        for row, own in _pairs(real, detected, threshold):
            true = index[real.classes[row]] if row >= 0 else -1
            said = index[detected.classes[own]] if own >= 0 else -1
            matrix[true, said] += 1
            if true != said:
                kind = "misses" if own < 0 else "false_alarms" if row < 0 else "confusions"
                badness = (
                    detected.scores[own] if own >= 0 else real.areas[row] / np.prod(image.size)
                )
                mistake = Mistake(float(badness), number, row, own)
                worst[kind] = max(mistake, worst.get(kind, mistake))
        for kind, mistake in worst.items():
            every[kind].append(mistake)
    kinds = ("misses", "false_alarms", "confusions")
    return matrix, {kind: heapq.nlargest(_WORST, every[kind]) for kind in kinds}


def _pairs(real: Objects, detected: Objects, threshold: float) -> list[tuple[int, int]]:
    """Detections take objects of their own class, best first, and then the rest take any."""
    waiting = np.argsort(-detected.scores, kind="stable")
    waiting = waiting[detected.scores[waiting] >= threshold]
    overlaps = detected.overlaps(real, real.crowds)
    alike = detected.classes[:, None] == real.classes
    free, pairs = ~real.crowds, []
    for allowed in (overlaps * alike, overlaps):
        left = np.ones(len(waiting), bool)
        for place in np.flatnonzero((allowed[waiting] >= IOU).any(1)):
            own = int(waiting[place])
            row = int(np.argmax(allowed[own] * free))
            if free[row] and allowed[own, row] >= IOU:
                free[row] = left[place] = False
                pairs.append((row, own))
            elif ((overlaps[own] >= IOU) & alike[own] & real.crowds).any():
                left[place] = False
        waiting = waiting[left]
    return (
        pairs
        + [(-1, own) for own in waiting.tolist()]
        + [(int(row), -1) for row in np.flatnonzero(free)]
    )
