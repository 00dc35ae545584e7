"""Sorts mistakes into TIDE's six kinds, and works out what each kind costs.

TIDE is by Bolya, Foley, Hays and Hoffman (ECCV 2020).
"""

import functools
from collections.abc import Sequence

import hotcoco
import numpy as np

from detection_ops.evaluation.matching import BACKGROUND_IOU, IOU, Matches, first_of_each
from detection_ops.evaluation.objects import group_rows

KINDS = {
    "class": "the right place, but the wrong class",
    "location": "the right class, but an IoU from 0.1 to 0.5",
    "both": "the wrong class, and an IoU from 0.1 to 0.5",
    "duplicate": "an object that a better detection has found",
    "background": "no object is there",
    "missed": "an object that no detection is aimed at",
}
CLASS, LOCATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))


class Mistakes:
    """The wrong detections by falling score, and then the missed objects, the largest first.

    Attributes:
        kinds: Each mistake's index in `KINDS`.
        detections: The row of its detection, or -1.
        objects: The row of the object that it is about, or -1.
        ious: The IoU of the two.
        classes: The class that it counts against: the detection's, but the object's if the class
            is what was wrong or it was missed.
        images: The index of its image.
    """

    def __init__(self, matches: Matches) -> None:
        self._matches = matches
        found, objects, pairs = matches.found, matches.objects, matches.overlaps
        alike = found.classes[pairs.detections] == objects.classes[pairs.objects]
        rows = np.flatnonzero((matches.matched < 0) & ~matches.ignored)
        own, own_iou = (x[rows] for x in pairs.where(alike).best(len(found)))
        other, other_iou = (x[rows] for x in pairs.where(~alike).best(len(found)))
        tests = [(own >= 0) & (own_iou <= IOU), other_iou >= IOU, own >= 0]
        tests.append(other_iou > BACKGROUND_IOU)
        kinds = np.select(tests, [LOCATION, CLASS, DUPLICATE, BOTH], BACKGROUND)
        targets = np.select(tests, [own, other, own, other], -1)
        ious = np.select(tests, [own_iou, other_iou, own_iou, other_iou], 0.0)

        is_free = np.append(objects.required, False)
        is_free[matches.matched] = False
        # Of the detections that a fix would give a free object, the best becomes a hit.
        becomes_hit = first_of_each(targets, (kinds <= LOCATION) & is_free[targets])
        is_free[targets[becomes_hit]] = False
        missed = np.flatnonzero(is_free)
        missed = missed[np.argsort(-objects.areas[missed], kind="stable")]

        def extend(column: np.ndarray, value: float) -> np.ndarray:
            return np.append(column, np.full(len(missed), value, column.dtype))

        self.kinds, self.detections = extend(kinds, MISSED), extend(rows, -1)
        self.objects, self.ious = np.append(targets, missed), extend(ious, 0)
        self._becomes_hit = extend(becomes_hit, False)
        said = np.where(kinds == CLASS, objects.classes[targets], found.classes[rows])
        self.classes = np.append(said, objects.classes[missed])
        self.images = np.append(found.images[rows], objects.images[missed])
        self._by_class = dict.fromkeys(matches.counts, rows[:0]) | group_rows(self.classes)

    def __len__(self) -> int:
        return len(self.kinds)

    @functools.cached_property
    def costs(self) -> tuple[dict[str, float], dict[int, dict[str, float]]]:
        """The AP50 that fixing each kind alone would gain: in the mean, and for each class."""
        matches, found = self._matches, self._matches.found
        kind_of = np.full(len(found), -1)
        kind_of[self.detections[self.kinds != MISSED]] = self.kinds[self.kinds != MISSED]
        gains: dict[int, dict[str, float]] = {}
        before, after = [], [list[float]() for _ in KINDS]
        for number, count in matches.counts.items():
            rows, own = matches.by_class[number], self._by_class[number]
            hits, kinds = matches.matched[rows] >= 0, kind_of[rows]
            before.append(_average_precision(rows, hits, count))
            gains[number] = {}
            for kind, name in enumerate(KINDS):
                chosen, kept = own[self.kinds[own] == kind], kinds != kind
                new = self.detections[chosen[self._becomes_hit[chosen]]]
                left = count - len(chosen) * (kind == MISSED)
                fixed = np.append(rows[kept], new), np.append(hits[kept], new >= 0)
                value = _average_precision(*fixed, left) if left else 1.0
                gains[number][name] = max(value - before[-1], 0.0)
                # In TIDE's mean, a class without objects left is 0, or absent if never detected.
                after[kind] += [value] if left else [0.0] * bool(len(rows))
        means = (np.mean(values or [1.0]) - np.mean(before) for values in after)
        return {name: max(float(x), 0.0) for name, x in zip(KINDS, means, strict=True)}, gains

    def main_error(self, number: int) -> str | None:
        """The kind that costs a class most, or else its most frequent one."""
        counts = np.bincount(self.kinds[self._by_class[number]], minlength=len(KINDS)).tolist()
        gains = (round(gain, 9) for gain in self.costs[1][number].values())
        gain, count, name = max(zip(gains, counts, KINDS, strict=True))
        return name if gain or count else None

    @functools.cached_property
    def suspicion(self) -> np.ndarray:
        """How strongly each mistake suggests that the label is wrong or missing, from 0 to 1.

        It is the fraction of its class's right detections that are no surer than it, which does not
        depend on how a model scales its scores. It is 0 if a detection confirms the label.
        """
        matches, found = self._matches, self._matches.found
        result = np.zeros(len(self))
        rows = np.flatnonzero(self._becomes_hit | (self.kinds == BACKGROUND))
        for number, own in group_rows(found.classes[self.detections[rows]]).items():
            ranked = matches.by_class[number]
            right = found.scores[ranked[matches.matched[ranked] >= 0]][::-1]
            scores = found.scores[self.detections[rows[own]]]
            result[rows[own]] = right.searchsorted(scores, "right") / max(len(right), 1)
        return result


def _average_precision(rows: np.ndarray, hits: np.ndarray, count: int) -> float:
    """Detections are sorted, so their rows rank them, equal scores included."""
    return hotcoco.metrics.average_precision(-rows, hits, count)


def confusion_matrix(matches: Matches, ids: Sequence[int], threshold: float) -> np.ndarray:
    """The matrix over `ids` and then the background, for detections from `threshold` on."""
    found, objects, pairs = matches.found, matches.objects, matches.overlaps
    counts = (found.scores >= threshold) & ~matches.ignored
    taken, is_free = np.where(counts, matches.matched, -1), np.append(objects.required, False)
    is_free[taken] = False
    # What finds no object of its own class takes a free one of another.
    is_open = (counts & (taken < 0))[pairs.detections] & is_free[pairs.objects]
    other, _ = pairs.where(is_open & (pairs.ious >= IOU)).best(len(found))
    taken = np.where(first_of_each(other, other >= 0), other, taken)
    is_free[taken] = False
    true = np.append(np.searchsorted(ids, objects.classes), len(ids))
    matrix = np.zeros([len(ids) + 1] * 2, np.int64)
    np.add.at(matrix, (true[taken[counts]], np.searchsorted(ids, found.classes[counts])), 1)
    np.add.at(matrix, (true[is_free], -1), 1)
    return matrix
