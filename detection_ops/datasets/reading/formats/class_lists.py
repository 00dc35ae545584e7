"""Text files that list the classes, one a line, such as classes.txt and obj.names."""

import os
from collections.abc import Iterable

from detection_ops.datasets.annotations import Entry
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import values

BACKGROUND = ("background", "__background__", "_background_")
_NAMES = ("classes.txt", "labels.txt", "labelmap.txt", "names.txt", "class_names.txt")


def is_class_list(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.lstrip("_") in _NAMES or name.endswith((".names", ".labels", "_classes.txt"))


def read(texts: Texts, path: str) -> list[str]:
    lines = [values.name(line.strip("\x1a\ufeff")) for line in texts.read(path).split("\n")]
    found = [line for line in lines if line and not line.startswith("# ")]
    if all(name.count(":") >= 3 for name in found):  # CVAT writes label:color:parts:actions.
        return [name.rsplit(":", 3)[0] for name in found]
    return found


def names(context: ReadContext) -> list[str]:
    """Those of the dataset's outermost list, if it has one."""
    lists = [path for path in context.folder.around if is_class_list(path)]
    return read(context.texts, min(lists, key=len)) if lists else []


def ids(context: ReadContext, entries: Iterable[Entry]) -> dict[str, int]:
    """The order of that list, if it is about these entries."""
    used = {item.name for entry in entries for item in entry.objects}
    listed = [
        x for x in names(context) if x in used or x.lower() not in (*BACKGROUND, "__ignore__")
    ]
    return (
        context.class_ids(enumerate(listed, 1), context.folder.source) if used & {*listed} else {}
    )
