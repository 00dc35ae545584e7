"""`Result`: an evaluation's figures and mistakes, as values, text, JSON, CSV and a page."""

import csv
import dataclasses
import functools
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from detection_ops.datasets.annotations import make_printable
from detection_ops.drawing import pages
from detection_ops.errors import UsageError, counted
from detection_ops.evaluation import curves, matching, metrics, page
from detection_ops.evaluation.mistakes import KINDS, Mistakes, confusion_matrix
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.evaluation.truth import Truth

_PRINTED_CLASSES = 100
_TITLES = {"bbox": "Boxes", "segm": "Masks", "keypoints": "Keypoints"}
_COCO_KEYPOINTS, _SIGMA, _POSES = 17, 0.05, 20
_FREQUENCIES = {"APr": 3, "APc": 2, "APf": 1}  # As in the label map's proto.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_VALUE = rf"true|false|(?=.*\d)([\d\s.,:/%$()+-]|(?<=\d)e|{_MONTH})+"
_CSV_COLUMNS = ("image", "kind", "class", "true_class", "score", "iou", "suspicion")


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Result:
    """What `evaluate` found. Printed it is the command's text; a notebook shows the page.

    Attributes:
        scores: COCO's twelve, "AP" to "AR_large", "AP/<class name>" for each class, and "VOC_AP50".
            Those of masks and keypoints start with "mask_" and "keypoint_". LVIS adds "APr", "APc"
            and "APf", Open Images "OpenImages_AP50", and oriented boxes "DOTA_mAP". A score for
            which there is no object is NaN.
        protocol: The rules that the source called for, such as "COCO" or "LVIS".
        max_detections: How many detections counted per image and class, or for LVIS per image.
        errors: The mAP50 that fixing each kind of error would gain, by TIDE's definitions: "class",
            "location", "both", "duplicate", "background" and "missed".
        mistakes: A dict for every wrong detection, by falling score, and then for every missed
            object. It has the `image`, the `kind`, the `box` as `[x, y, width, height]` in pixels,
            its `class` and `score`, and the `true_box`, `true_class` and `iou` of the object that
            it is about. `suspicion`, from 0 to 1, is high where the label may be at fault.
        classes: The `ClassScores` of each class that has objects, by id.
        names: The name of each id of the label map, the source and the detections, by id.
        thresholds: The score threshold with the best F1 for each class's name, as exports and
            `predict` take them.
        threshold: The score from which detections count in `confusion`.
        confusion: int64 `[C + 1, C + 1]`: how often an object of a row's class is detected as a
            column's, at an IoU of 0.5, in the order of `names`. The last row and column are the
            background: false alarms and misses.
        cause: The likely cause of an mAP near 0, or None.

    Example:
        >>> result = evaluation.evaluate([], datasets.read("annotated"), progress=False)
        >>> result.protocol, result.errors["missed"], result.mistakes[0]["kind"]
        ('COCO', 1.0, 'missed')
    """

    scores: dict[str, float]
    protocol: str
    max_detections: int
    names: dict[int, str]
    cause: str | None

    def __init__(
        self,
        truth: Truth,
        found: ObjectTable,
        limit: int,
        threshold: float | None = None,
        sigmas: Sequence[float] | None = None,
    ) -> None:
        self.protocol, self.max_detections = truth.protocol, limit
        self.cause = None
        self._truth, self._threshold = truth, threshold
        found = matching.apply_protocol(truth, found, limit)
        ids = sorted({*truth.names, *np.union1d(truth.objects.classes, found.classes).tolist()})
        self.names = _distinct({number: truth.names.get(number, str(number)) for number in ids})
        self._kinds = dict(_coco_scores(truth, found, limit, sigmas))
        self._matches = matching.Matches(truth, found)
        self._totals = {kind: dict(own.scores) for kind, own in self._kinds.items()}
        for name, frequency in _FREQUENCIES.items():
            items = truth.label_map.proto.item if truth.label_map else []
            chosen = {truth.new_id(item.id) for item in items if item.frequency == frequency}
            for kind, own in self._kinds.items() if any(x.frequency for x in items) else ():
                values = [ap for number, ap in own.per_class.items() if number in chosen]
                self._totals[kind][name] = metrics.mean(values)
        boxes = self._totals["bbox"]
        boxes["VOC_AP50"] = metrics.voc_ap50(truth.objects, found, self._matches.ignored)
        if self.protocol.startswith("Open Images"):
            challenge = metrics.open_images_ap50(truth.images, truth.objects, found, limit)
            boxes["OpenImages_AP50"] = challenge
        if found.oriented_boxes is not None and (turned := truth.with_extra("oriented_boxes")):
            boxes["DOTA_mAP"] = metrics.dota_map(turned, found)
        self.scores = {}
        for kind, own in self._kinds.items():
            named = {f"AP/{self.names[number]}": ap for number, ap in own.per_class.items()}
            prefix = metrics.PREFIXES[kind]
            self.scores |= {prefix + key: x for key, x in (self._totals[kind] | named).items()}

    def _drop_box_scores(self) -> None:
        """For rows of keypoints alone, whose boxes are merely the bounds of their points."""
        self._totals["bbox"] = dict.fromkeys(self._totals["bbox"], math.nan)
        self.scores |= {key: math.nan for key in self.scores if not key.startswith("keypoint_")}
        self.protocol += ", keypoints only: errors and mistakes go by the box around them"

    @functools.cached_property
    def _mistakes(self) -> Mistakes:
        return Mistakes(self._matches)

    def _best_f1(self, rows: np.ndarray, objects: int) -> tuple[float, float, float, float]:
        hits = self._matches.matched[rows] >= 0
        return curves.best_f1(self._matches.found.scores[rows], hits, objects)

    @functools.cached_property
    def classes(self) -> list[curves.ClassScores]:
        boxes, wrong = self._kinds["bbox"], self._mistakes
        return [
            curves.ClassScores(
                n, self.names[n], count, boxes.per_class[n], float(boxes.curves[n].mean()),
                *self._best_f1(self._matches.by_class[n], count), boxes.curves[n],
                wrong.costs[1][n], wrong.main_error(n),
            )
            for n, count in self._matches.counts.items()
        ]  # fmt: skip

    @property
    def thresholds(self) -> dict[str, float]:
        return {
            each.name: each.threshold for each in self.classes if not math.isnan(each.threshold)
        }

    @functools.cached_property
    def threshold(self) -> float:
        if self._threshold is not None:
            return self._threshold
        matches = self._matches
        counts = ~matches.ignored & np.isin(matches.found.classes, [*matches.counts])
        best = self._best_f1(np.flatnonzero(counts), sum(matches.counts.values()))[0]
        return 0.5 if math.isnan(best) else best

    @functools.cached_property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self._matches, [*self.names], self.threshold)

    @property
    def errors(self) -> dict[str, float]:
        return self._mistakes.costs[0]

    @functools.cached_property
    def mistakes(self) -> list[dict[str, Any]]:
        return [*map(self._describe, range(len(self._mistakes)))]

    def _describe(self, index: int) -> dict[str, Any]:
        wrong, found, objects = self._mistakes, self._matches.found, self._matches.objects
        row, target = wrong.detections[index], wrong.objects[index]
        table, at = (found, row) if row >= 0 else (objects, target)
        image = self._truth.images[table.images[at]]
        return {
            "image": image.name or image.source_id or f"Image {table.images[at]}",
            "kind": [*KINDS][wrong.kinds[index]],
            "class": self.names[table.classes[at]],
            "box": table.boxes[at].tolist(),
            "score": float(found.scores[row]) if row >= 0 else None,
            "true_class": self.names[objects.classes[target]] if target >= 0 else None,
            "true_box": objects.boxes[target].tolist() if target >= 0 else None,
            "iou": float(wrong.ious[index]),
            "suspicion": float(wrong.suspicion[index]),
        }

    def _summary(self) -> str:
        objects, found = sum(self._matches.counts.values()), len(self._matches.found)
        per = "image" if self.protocol.startswith("LVIS") else "image and class"
        return (
            f"{counted(len(self._truth.images), 'image')}, {counted(objects, 'object')}, "
            f"{counted(found, 'detection')}. Protocol: {self.protocol}, up to "
            f"{self.max_detections:,} detections per {per}."
        )

    def __repr__(self) -> str:
        lines = [self._summary()]
        for kind, scores in self._totals.items():
            cells = [f"{name} {page.figure(value)}" for name, value in scores.items()]
            rows = ("  ".join(cell for cell in cells if ("AR" in cell) == ar) for ar in (0, 1))
            lines += [f"{_TITLES[kind]:<11}{next(rows)}", f"{'':<11}{next(rows)}"]
        costs = "  ".join(f"{kind} {cost:.3f}" for kind, cost in self.errors.items())
        lines.append(f"{'AP50 lost':<11}{costs}")
        shown = self.classes
        if len(shown) > _PRINTED_CLASSES:
            shown = sorted(shown, key=lambda each: each.ap)[:_PRINTED_CLASSES]
            lines.append(f"The {len(shown)} worst of {len(self.classes):,} classes:")
        heads = "".join(f"{x:>10}" for x in ("objects", *page.COLUMNS.values()))
        lines += ["", f"{heads}  main error  class"]
        for each in shown:
            cells = [f"{each.objects:,}", *(page.figure(getattr(each, x)) for x in page.COLUMNS)]
            figures = "".join(f"{cell:>10}" for cell in cells)
            lines.append(f"{figures}  {each.main_error or '-':<10}  {make_printable(each.name)}")
        matrix = self.confusion
        right = int(np.trace(matrix))
        missed, confused = matrix[:, -1].sum(), matrix[:-1, :-1].sum() - right
        outcome = (
            f"From a score of {self.threshold:.3f}: {right:,} found, {missed:,} missed, "
            f"{confused:,} confused, {counted(int(matrix[-1].sum()), 'false alarm')}"
        )
        return "\n".join([*lines, "", outcome])

    def to_json(self) -> str:
        """All attributes but `mistakes`, with null for NaN. `confusion` has `ids` and `matrix`."""
        plain = ("scores", "protocol", "max_detections", "errors", "names", "thresholds")
        document = {name: getattr(self, name) for name in (*plain, "threshold", "cause")}
        document["classes"] = [vars(each) | {"curve": each.curve.tolist()} for each in self.classes]
        # Python writes NaN and infinity as constants that JSON lacks. They are read back as None.
        document = json.loads(json.dumps(document), parse_constant=lambda _: None)
        document["confusion"] = {"ids": [*self.names, None], "matrix": self.confusion.tolist()}
        return json.dumps(document)

    def to_csv(self) -> str:
        """The `mistakes` as a table. A name that a spreadsheet would compute or change gets a '."""
        sides = [f"{lead}{x}" for lead in ("", "true_") for x in ("x", "y", "width", "height")]
        writer = csv.writer(stream := io.StringIO())
        writer.writerow([*_CSV_COLUMNS, *sides])
        for each in map(self._describe, range(len(self._mistakes))):
            pixels = (round(side, 2) for side in each["box"] + (each["true_box"] or []))
            blanks = [None] * 4 * (not each["true_box"])
            writer.writerow([*(_cell(each[key]) for key in _CSV_COLUMNS), *pixels, *blanks])
        return stream.getvalue()

    def to_html(self) -> str:
        """One page that needs no other file. For its pictures the source is read again."""
        totals = {_TITLES[kind]: scores for kind, scores in self._totals.items()}
        pictured = page.pictures(self._truth, self._mistakes, self._describe, self.classes)
        return page.render(self, self._summary(), totals, *pictured)

    def _repr_html_(self) -> str:
        return pages.frame(self.to_html(), "detection-ops evaluate")


def _coco_scores(
    truth: Truth, found: ObjectTable, limit: int, sigmas: Any
) -> Iterator[tuple[str, metrics.CocoScores]]:
    """Yields the scores of the boxes, and of the masks and keypoints that both sides have."""
    limits = [1, 10, limit]
    yield "bbox", metrics.coco(truth.images, truth.objects, found, "bbox", max_dets=limits)
    if found.masks is not None and (objects := truth.with_extra("masks")):
        masked = found[found.masks.astype(bool)]
        yield "segm", metrics.coco(truth.images, objects, masked, "segm", max_dets=limits)
    count = 0 if found.keypoints is None else found.keypoints.shape[1]
    if sigmas is not None and count and not (len(sigmas) == count and min(sigmas) > 0):
        raise UsageError(f"`keypoint_sigmas` needs {count} numbers above 0. Received: {sigmas}")
    if count and (objects := truth.with_extra("keypoints", count)):
        if (stored := objects.keypoints.shape[1]) != count:
            raise UsageError(f"The model gives {count} keypoints, and the source has {stored}.")
        params: dict[str, Any] = {"max_dets": [truth.detection_limit(_POSES)]}
        if sigmas is not None or count != _COCO_KEYPOINTS:
            params["kpt_oks_sigmas"] = [_SIGMA] * count if sigmas is None else [*sigmas]
        posed = found[~np.isnan(found.keypoints[:, 0, 0])]
        yield "keypoints", metrics.coco(truth.images, objects, posed, "keypoints", **params)


def _cell(value: Any) -> Any:
    return _as_text(value) if isinstance(value, str) else value and round(value, 5)


@functools.lru_cache(maxsize=4096)
def _as_text(name: str) -> str:
    """Spreadsheets run "=1+1", and turn "007", "1e5", "3/4", "Mar-1" and "TRUE" into values."""
    name = make_printable(name)
    is_value = re.fullmatch(_VALUE, name, re.IGNORECASE)
    return f"'{name}" if is_value or name.lstrip()[:1] in "=+-@'" else name


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Scores are keyed by name, so a name that comes again gets its id."""
    first = {name: number for number, name in reversed(names.items())}
    return {n: name if first[name] == n else f"{name} ({n})" for n, name in names.items()}
