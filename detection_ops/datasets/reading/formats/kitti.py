"""Reads KITTI's object labels: a class and 14 numbers, of which four are the box."""

import re

from detection_ops.datasets.annotations import Annotations, Entry, Instance
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, rows, values
from detection_ops.errors import DataError

NAME = "KITTI"

_VALUES = rf"((?:\s+{rows.NUMBER}){{14,15}})"
_ROW = re.compile(rf"(?![-+.\d\s,;|eE]*$)[^#:]+?{_VALUES}")
_PARTS = re.compile(rf"(\S.{{0,200}}?){_VALUES}")
_COLUMN_NAMES = [f"value {number}" for number in range(2, 17)]


def find(context: ReadContext) -> list[str]:
    return rows.find(context, _ROW)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries = context.read_entries(_read_entry, paths)
    return Annotations(entries, class_lists.read_ids(context, entries), per_image=True)


def _read_entry(texts: TextReader, path: str) -> Entry:
    objects, ignored = [], []
    for place, line in rows.read_rows(texts, path):
        with documents.locate_errors(place, NAME):
            if not (found := _PARTS.fullmatch(" ".join(line.split()))):
                raise DataError(
                    "write the class and then 14 numbers: truncated, occluded, alpha, left, top, "
                    "right, bottom, and seven of the 3D box."
                )
            name = values.parse_class(found[1])
            numbers = values.parse_numbers(found[2].split(), _COLUMN_NAMES)
        truncated, occluded, _, left, top, right, bottom, height = numbers[:8]
        if name.lower() == "dontcare":
            ignored.append((left, top, right, bottom))
            continue
        if height > 0 or occluded > 0 or numbers[14:]:
            texts.warn("objects whose 3D box, occlusion or score is not stored", place)
        objects.append(Instance(name, (left, top, right, bottom), truncated=truncated > 0))
    return Entry(path, get_stem(path), objects, ignored_regions=ignored)
