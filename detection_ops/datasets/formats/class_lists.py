"""Text files that list the classes, one a line, such as classes.txt and obj.names."""

import os

from detection_ops.datasets.context import Texts
from detection_ops.datasets.formats import values

BACKGROUND = ("background", "__background__", "_background_")
_NAMES = ("classes.txt", "labels.txt", "labelmap.txt", "names.txt", "class_names.txt")


def is_class_list(path: str) -> bool:
    name = os.path.basename(path).lower()
    return name.lstrip("_") in _NAMES or name.endswith((".names", ".labels", "_classes.txt"))


def read(texts: Texts, path: str) -> list[str]:
    lines = [values.name(line.strip("\x1a\ufeff")) for line in texts.read(path).split("\n")]
    names = [line for line in lines if line and not line.startswith("# ")]
    if all(name.count(":") >= 3 for name in names):  # CVAT writes label:color:parts:actions.
        return [name.rsplit(":", 3)[0] for name in names]
    return names
