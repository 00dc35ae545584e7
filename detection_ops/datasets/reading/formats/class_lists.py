"""Text files that list the classes, one a line, such as classes.txt and obj.names."""

import os
from collections.abc import Collection

from detection_ops.datasets.annotations import Entry
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import values

BACKGROUND = ("background", "__background__", "_background_")
RESERVED = (*BACKGROUND, "__ignore__")
_NAMES = ("classes.txt", "labels.txt", "labelmap.txt", "names.txt", "class_names.txt")


def is_class_list(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.lstrip("_") in _NAMES or name.endswith((".names", ".labels", "_classes.txt"))


def read(texts: Texts, path: str) -> list[str]:
    lines = [values.name(line.strip("\x1a\ufeff")) for line in texts.read(path).split("\n")]
    found = [line for line in lines if line and not line.startswith("# ")]
    if 2 * sum(name.count(":") >= 3 for name in found) > len(
        found
    ):  # CVAT writes label:color:parts:actions.
        found = [name for name in found if not name.startswith('"#')]
        return [name.rsplit(":", 3)[0].strip('"') for name in found]
    return found


def outermost(context: ReadContext) -> str | None:
    return min(filter(is_class_list, context.folder.around), key=len, default=None)


def names(context: ReadContext) -> list[str]:
    """Those of the dataset's outermost list, if it has one."""
    return read(context.texts, path) if (path := outermost(context)) else []


def ids(context: ReadContext, entries: Collection[Entry]) -> dict[str, int]:
    """The order of that list, if it is about these entries."""
    used = {item.name for entry in entries for item in entry.objects}
    used.update(*(entry.semantic.names for entry in entries if entry.semantic))
    listed = [x for x in names(context) if x in used or x.lower() not in RESERVED]
    if used.isdisjoint(listed):
        return {}
    return context.class_ids(enumerate(listed, 1), str(outermost(context)))
