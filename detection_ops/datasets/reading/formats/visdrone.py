"""Reads VisDrone's detection labels: eight numbers between commas."""

import re

import numpy as np

from detection_ops.datasets.annotations import Annotations, Entry, Instance
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import documents, rows, values
from detection_ops.errors import DataError

NAME = "VisDrone"

_CLASSES = (
    "pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus",
    "motor",
)  # fmt: skip
_COLUMN_NAMES = ("left", "top", "width", "height", "score", "category", "truncation", "occlusion")
_NEXT = r"(\.0)?[,;\t] *"
_PLACE = rf"(-?\d+(\.\d+)?{_NEXT}){{2}}((0|[1-9]\d*(\.\d+)?){_NEXT}){{2}}"
_ROW = re.compile(rf"{_PLACE}[01]{_NEXT}(\d|1[01])({_NEXT}(-1|[012])){{2}}(\.0)?[,;]*")


def find(context: ReadContext) -> list[str]:
    return rows.find(context, _ROW)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    ids = {name: number for number, name in enumerate(_CLASSES, 1)}
    return Annotations(context.read_entries(_read_entry, paths), ids, per_image=True)


def _read_entry(texts: TextReader, path: str) -> Entry:
    """Reads a label file. Objects that VisDrone does not score become `difficult`."""
    objects, ignored = [], []
    for place, line in rows.read_rows(texts, path):
        with documents.locate_errors(place, NAME):
            if len(words := re.split(r"\s*[,;]\s*|\s+", line.rstrip(",; "))) != len(_COLUMN_NAMES):
                raise DataError(
                    f"the row has {len(words)} values. Write {', '.join(_COLUMN_NAMES)}."
                )
            if values.may_be_thousands(words):
                raise DataError("a number such as 1.234 may be thousands. Write whole pixels.")
            x, y, width, height, score, category, cut, hidden = values.parse_numbers(
                words, _COLUMN_NAMES
            )
            if category not in range(12):
                raise DataError(f"there is no category {category:g}. Write one from 0 to 11.")
        box = (x, y, x + width, y + height)
        if category == 0:
            ignored.append(box)
            continue
        if category == 11:
            texts.left_out('"others", which are no class', place)
            continue
        if hidden > 0:
            texts.warn(values.UNUSED, f"{place}: occlusion")
        name = _CLASSES[int(category) - 1]
        objects.append(Instance(name, box, difficult=score == 0, truncated=cut > 0))
    regions = np.reshape(ignored, (-1, 4))
    for index, item in enumerate(objects if ignored else ()):
        low, high = np.reshape(item.box, (2, 2))
        shared = (np.minimum(regions[:, 2:], high) - np.maximum(regions[:, :2], low)).clip(0)
        if 2 * shared.prod(1).sum() >= (high - low).prod():
            objects[index] = item._replace(difficult=True)
    return Entry(path, get_stem(path), objects, ignored_regions=ignored)
