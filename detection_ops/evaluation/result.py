"""`Result`: an evaluation's figures, as values, text, JSON and a page."""

import dataclasses
import functools
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detection_ops.datasets.annotations import printable
from detection_ops.errors import counted
from detection_ops.evaluation import curves, metrics, mistakes, page
from detection_ops.evaluation.objects import Objects
from detection_ops.evaluation.truth import Truth

_PRINTED_CLASSES = 100
_TITLES = {"bbox": "Boxes", "segm": "Masks", "keypoints": "Keypoints"}


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Result:
    """What `evaluate` found. Printing it gives the tables that the command shows.

    Attributes:
        scores: COCO's twelve, "AP" to "AR_large", "AP/<class name>" for each class, and "VOC_AP50".
            Those of masks and keypoints start with "mask_" and "keypoint_". Oriented boxes add
            "DOTA_mAP". A score for which there is no object is NaN.
        classes: The `ClassScores` of each class that has objects, by id.
        names: The name of each id of the label map, the source and the detections, by id.
        threshold: The score from which detections count in `confusion`.
        confusion: int64 `[C + 1, C + 1]`: how often an object of a row's class is detected as a
            column's, at an IoU of 0.5, in the order of `names`. The last row and column are the
            background: false alarms and misses.
        cause: The likely cause of an mAP near 0, or None.

    Example:
        >>> result = evaluation.evaluate([], datasets.read("annotated"), progress=False)
        >>> result.confusion.shape, result.cause
        ((5, 5), 'There is no detection at all.')
    """

    scores: dict[str, float]
    classes: list[curves.ClassScores]
    names: dict[int, str]
    threshold: float
    cause: str | None

    def __init__(
        self,
        truth: Truth,
        found: Sequence[Objects],
        names: Mapping[int, str],
        kinds: Mapping[str, metrics.Coco],
        threshold: float | None,
    ) -> None:
        self._truth, self._found, self._kinds, self.cause = truth, found, kinds, None
        boxes = kinds["bbox"]
        seen = np.unique(np.concatenate([each.classes for each in found])).tolist()
        self.names = _distinct(
            {n: names.get(n, str(n)) for n in sorted({*names, *boxes.per_class, *seen})}
        )
        self.scores = {}
        for kind, own in kinds.items():
            named = own.scores | {f"AP/{self.names[n]}": ap for n, ap in own.per_class.items()}
            self.scores |= {metrics.PREFIXES[kind] + key: value for key, value in named.items()}
        self.scores["VOC_AP50"] = metrics.voc_ap50(truth.images, found)
        self.classes = [
            curves.of_class(number, self.names[number], boxes.per_class[number], ranking)
            for number, ranking in boxes.rankings.items()
            if ranking.objects
        ]
        best = curves.best_f1(boxes.rankings.values())[0]
        self.threshold = (0.5 if math.isnan(best) else best) if threshold is None else threshold

    @functools.cached_property
    def _mistakes(self) -> tuple[np.ndarray, dict[str, list[mistakes.Mistake]]]:
        return mistakes.confusion(self._truth.images, self._found, [*self.names], self.threshold)

    @property
    def confusion(self) -> np.ndarray:
        return self._mistakes[0]

    def _summary(self) -> str:
        objects = sum(each.objects for each in self.classes)
        return (
            f"{counted(len(self._found), 'image')}, {counted(objects, 'object')}, "
            f"{counted(sum(map(len, self._found)), 'detection')}"
        )

    def _totals(self) -> dict[str, dict[str, float]]:
        totals = {_TITLES[kind]: dict(own.scores) for kind, own in self._kinds.items()}
        totals["Boxes"] |= {
            key: self.scores[key] for key in ("VOC_AP50", "DOTA_mAP") if key in self.scores
        }
        return totals

    def __repr__(self) -> str:
        lines = [self._summary()]
        for title, scores in self._totals().items():
            cells = [f"{name} {page.figure(value)}" for name, value in scores.items()]
            rows = ("  ".join(cell for cell in cells if ("AR" in cell) == ar) for ar in (0, 1))
            lines += [f"{title:<11}{next(rows)}", f"{'':<11}{next(rows)}"]
        shown = self.classes
        if len(shown) > _PRINTED_CLASSES:
            shown = sorted(shown, key=lambda each: each.ap)[:_PRINTED_CLASSES]
            lines.append(f"The {len(shown)} worst of {len(self.classes):,} classes:")
        lines += ["", "".join(f"{x:>10}" for x in ("objects", *page.COLUMNS.values())) + "  class"]
        for each in shown:
            cells = [f"{each.objects:,}", *(page.figure(getattr(each, x)) for x in page.COLUMNS)]
            lines.append("".join(f"{cell:>10}" for cell in cells) + f"  {printable(each.name)}")
        matrix = self.confusion
        right = int(np.trace(matrix))
        missed, confused = matrix[:, -1].sum(), matrix[:-1, :-1].sum() - right
        outcome = (
            f"From a score of {self.threshold:.3f}: {right:,} found, {missed:,} missed, "
            f"{confused:,} confused, {counted(int(matrix[-1].sum()), 'false alarm')}"
        )
        return "\n".join([*lines, "", outcome])

    def to_json(self) -> str:
        """All attributes, with null for NaN. `confusion` has its `ids`, and then its `matrix`."""
        document = {
            "scores": self.scores,
            "classes": [vars(each) | {"curve": each.curve.tolist()} for each in self.classes],
            "names": self.names,
            "threshold": self.threshold,
            "confusion": {"ids": [*self.names, None], "matrix": self.confusion.tolist()},
            "cause": self.cause,
        }
        return json.dumps(_without_nan(document))

    def to_html(self) -> str:
        """One page that needs no other file. For its pictures the source is read again."""
        worst = page.pictures(
            self._truth, self._found, self.names, self._mistakes[1], self.threshold
        )
        return page.render(self, self._summary(), self._totals(), worst)


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Scores are keyed by name, so a name that comes again gets its id."""
    first = {name: number for number, name in reversed(names.items())}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return [*map(_without_nan, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value
