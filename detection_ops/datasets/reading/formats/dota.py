"""Reads DOTA: rows of four corners in pixels, a class and `difficult`."""

import re

from detection_ops.datasets.annotations import Annotations, Instance, bounds
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import class_lists, documents, rows, values
from detection_ops.errors import DataError

NAME = "DOTA"

_CORNERS = rf"(?:{rows.NUMBER}\s+){{8}}"
_ROW = re.compile(rf"imagesource:.*|{_CORNERS}(?![-+.\d]*(\s|$))[^#].*")
# Some coordinate after the first is 10 or more, which no fraction is.
_NUMBERS = re.compile(rf"(?=(\S+\s+){{1,7}}[1-9]\d){_CORNERS}\d+(\s+[012])?")
_WHATS = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]


def find(context: ReadContext) -> list[str]:
    return rows.find(context, _ROW)


def doubtful(context: ReadContext) -> list[str]:
    """Files of pixels whose classes are numbers, so that the class could be first as well."""
    return rows.find(context, _NUMBERS)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries = rows.entries(context, paths, _objects)
    return Annotations(entries, class_lists.ids(context, entries), per_image=True)


def _objects(texts: Texts, path: str) -> list[Instance]:
    objects = []
    for place, line in rows.numbered(texts, path):
        if re.match(r"[A-Za-z][\w ]*:", line):  # Such as imagesource and gsd.
            continue
        words = line.split()
        with documents.at(place, NAME):
            if len(words) < 9:
                raise DataError(
                    f"the row has {len(words)} values. Write x and y of four corners, the class, "
                    "and 0 or 1 for difficult."
                )
            corners = values.numbers(words[:8], _WHATS)
            difficult = words.pop() if words[9:] and words[-1] in ("0", "1", "2") else "0"
            item = Instance(values.class_name(" ".join(words[8:])), bounds([corners]))
            objects.append(item._replace(difficult=difficult != "0", corners=corners))
    return objects
