"""Reads DOTA: rows of four corners in pixels, a class and `difficult`."""

import collections
import os
import re

from detection_ops.datasets.annotations import Annotations, Entry, Instance, compute_bounds
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, rows, values
from detection_ops.errors import DataError

NAME = "DOTA"

_CORNERS = rf"(?:{rows.NUMBER}\s+){{8}}"
_ROW = re.compile(rf"imagesource:.*|{_CORNERS}(?![-+.\d]*(\s|$))[^#].*")
# Some coordinate after the first is 10 or more, which no fraction is.
_NUMBERS = re.compile(rf"(?=(\S+\s+){{1,7}}[1-9]\d){_CORNERS}\d+(\s+[012])?")
_UPRIGHT, _VERSION = r"(?i:hbb|reclabel|task2)", r"(?i:v\d\.\d)"
_COLUMN_NAMES = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]


def find(context: ReadContext) -> list[str]:
    return rows.find(context, _ROW)


def find_ambiguous(context: ReadContext) -> list[str]:
    """Returns files of pixels and numeric classes, in which the class may be first or last."""
    return rows.find(context, _NUMBERS)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries = context.read_entries(_read_entry, _keep_newest_version(context, paths))
    return Annotations(entries, class_lists.read_ids(context, entries), per_image=True)


def _keep_newest_version(context: ReadContext, paths: list[str]) -> list[str]:
    """Keeps the oriented label file of the newest version for each image.

    DOTA is published in several versions, each with oriented and with upright boxes.
    """

    def rank(path: str) -> tuple:
        home = os.path.dirname(context.folder.shorten(path))
        return not re.search(_UPRIGHT, home), max(re.findall(_VERSION, home), default="")

    versions = collections.defaultdict(list)
    for path in paths:
        # The folders above the labels tell the images of one name apart.
        above = re.split(
            rf"[^/\\]*({_UPRIGHT}|{_VERSION}|(?i:labeltxt))", context.folder.shorten(path)
        )[0]
        versions[above, context.folder.get_split(path), os.path.basename(path)].append(path)
    passed = {x for found in versions.values() for x in found if rank(x) < max(map(rank, found))}
    for home in sorted({*map(os.path.dirname, passed)}):
        reason = "other versions of DOTA's labels, not read; name one as the source, with --images"
        context.notes.warn(reason, context.folder.shorten(home))
    return [path for path in paths if path not in passed]


def _read_entry(texts: TextReader, path: str) -> Entry:
    objects = []
    for place, line in rows.read_rows(texts, path, "(imagesource|gsd|acquisition dates?):"):
        words = line.split()
        with documents.locate_errors(place, NAME):
            if len(words) < 9:
                raise DataError(
                    f"the row has {len(words)} values. Write x and y of four corners, the class, "
                    "and 0 or 1 for difficult."
                )
            corners = values.parse_numbers(words[:8], _COLUMN_NAMES)
            difficult = words.pop() if words[9:] and words[-1] in ("0", "1", "2") else "0"
            item = Instance(values.parse_class(" ".join(words[8:])), compute_bounds([corners]))
            objects.append(item._replace(difficult=difficult != "0", corners=corners))
    return Entry(path, get_stem(path), objects)
