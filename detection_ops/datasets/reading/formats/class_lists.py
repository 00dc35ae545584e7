"""Reads text files that list one class per line, such as classes.txt and obj.names."""

import os
from collections.abc import Collection

from detection_ops.datasets.annotations import Entry, number_repeats
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import values

BACKGROUND = ("background", "__background__", "_background_")
RESERVED = (*BACKGROUND, "__ignore__")
_NAMES = ("classes.txt", "labels.txt", "labelmap.txt", "names.txt", "class_names.txt")


def is_class_list(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.lstrip("_") in _NAMES or name.endswith((".names", ".labels", "_classes.txt"))


def read(texts: TextReader, path: str) -> list[str]:
    lines = [values.clean_name(line) for line in texts.read(path).split("\n")]
    found = [line for line in lines if line and not line.startswith("# ")]
    # CVAT writes label:color:parts:actions.
    if 2 * sum(name.count(":") >= 3 for name in found) > len(found):
        found = [name.rsplit(":", 3)[0].strip('"') for name in found if not name.startswith('"#')]
    return make_unique(found)


def make_unique(names: list[str]) -> list[str]:
    """Numbers the names that are repeated. Several lines may mean the background."""
    unique = number_repeats({at: x for at, x in enumerate(names) if x.lower() not in RESERVED})
    return [unique.get(at, name) for at, name in enumerate(names)]


def find_outermost(context: ReadContext) -> str | None:
    return min(filter(is_class_list, context.folder.all_files), key=len, default=None)


def read_names(context: ReadContext) -> list[str]:
    """Returns the names in the dataset's outermost class list, if it has one."""
    return read(context.texts, path) if (path := find_outermost(context)) else []


def read_ids(context: ReadContext, entries: Collection[Entry]) -> dict[str, int]:
    """Returns ids in the order of the class list, if it names any class of `entries`."""
    used = {item.name for entry in entries for item in entry.objects}
    used.update(*(entry.semantic.names for entry in entries if entry.semantic))
    listed = [x for x in read_names(context) if x in used or x.lower() not in RESERVED]
    return {} if used.isdisjoint(listed) else {x: number for number, x in enumerate(listed, 1)}
