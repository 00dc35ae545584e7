"""The semantic masks of Pascal VOC: a PNG file per image in SegmentationClass."""

import os
import re

from detection_ops import fields
from detection_ops.datasets.annotations import Entry, Semantic
from detection_ops.datasets.label_images import color_code
from detection_ops.datasets.lookup.paths import ending, fold, stem
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, values

_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip
_COLOR = re.compile(r"(.*):(\d+),(\d+),(\d+):[^:]*:[^:]*")  # CVAT's label:color:parts:actions.


def attach(
    context: ReadContext, entries: list[Entry], listed: str | None, used: set[str]
) -> set[str]:
    """Gives entries their masks, and returns the names of the masks' classes.

    Those are the lines of the class list at `listed`, or else VOC's own twenty.
    """
    folders = {os.path.dirname(path) for path in context.folder.around if ending(path) == ".png"}
    for folder in sorted(x for x in folders if os.path.basename(x).lower() == "segmentationobject"):
        context.notes.warn("instance masks of Pascal VOC, not read", context.folder.short(folder))
    found = {
        (os.path.dirname(os.path.dirname(path)), fold(stem(path))): path
        for path in context.folder.around
        if ending(path) == ".png"
        and os.path.basename(os.path.dirname(path)).lower() == "segmentationclass"
    }
    if not found:
        return set()
    tables: tuple[dict[int, str | None], ...] = ()
    if listed or used <= set(_CLASSES):
        tables = _tables(context, listed)
    else:
        reason = "semantic masks with no labelmap.txt, whose values are taken for class ids"
        context.notes.warn(reason, context.folder.short(next(iter(found.values()))))
    for entry in entries:
        home = os.path.dirname(os.path.dirname(os.path.join(context.folder.root, entry.origin)))
        if path := found.get((home, fold(stem(entry.origin)))):
            entry.semantic = Semantic(path, *tables)
    return Semantic("", *tables).names


def _tables(context: ReadContext, listed: str | None) -> tuple[dict[int, str | None], ...]:
    """The names by index and by color."""
    names = class_lists.read(context.texts, listed) if listed else list(_CLASSES)
    names = ["" if name.lower() in class_lists.BACKGROUND else name for name in names]
    by_index: dict[int, str | None] = dict(enumerate(names if "" in names else ["", *names]))
    by_index[fields.IGNORE] = None
    by_color = {_voc_color(index): name for index, name in by_index.items()}
    lines = context.texts.read(listed).split("\n") if listed else []
    if stated := [found for line in lines if (found := _COLOR.fullmatch(line.strip()))]:
        by_color = {_voc_color(fields.IGNORE): None, 0: ""}
        for found in stated:
            name = values.name(found[1])
            by_color[color_code(*map(int, found.groups()[1:]))] = name if name in names else ""
    return by_index, by_color


def _voc_color(index: int) -> int:
    """The index's bits go to red, green and blue in turn, from each one's highest bit down."""
    channels = (
        sum((index >> (3 * bit + at) & 1) << (7 - bit) for bit in range(3)) for at in range(3)
    )
    return color_code(*channels)
