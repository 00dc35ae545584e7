"""Maps the detection records of TensorFlow Datasets to the keys of `schema`."""

from collections.abc import Mapping, Sequence
from typing import Any

from detection_ops.records import schema

IMAGE = "image"
OBJECTS = ("objects/", "panoptic_objects/", "bobjects/")
BOXES, LABELS = "bbox", "label"
"""Under one of `OBJECTS`: `(ymin, xmin, ymax, xmax)` of each in turn, and classes from 0."""

RENAMED = {
    IMAGE: schema.ENCODED,
    "image/id": schema.SOURCE_ID,
    **{
        prefix + theirs: ours
        for prefix in OBJECTS
        for theirs, ours in (
            (LABELS, schema.LABEL),
            ("area", schema.AREA),
            ("is_crowd", schema.IS_CROWD),
            ("is_difficult", schema.DIFFICULT),
            ("is_group_of", schema.GROUP_OF),
        )
    },
}
BOX_KEYS = tuple(prefix + BOXES for prefix in OBJECTS)
"""A record has this layout if it has one of these and `IMAGE`, but not our key for the image."""


def get_box_keys(key: str) -> list[str]:
    """Returns the box keys that `key` needs beside it. Open Images' `objects/` have none."""
    return [box for box in BOX_KEYS if key.startswith(box.removesuffix(BOXES))] or [*BOX_KEYS]


def convert_features(record: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Returns the values of a TFDS record under our keys, and nothing for other records."""
    boxes = [record[key] for key in BOX_KEYS if key in record]
    if schema.ENCODED in record or IMAGE not in record or not boxes:
        return {}
    used = [key for key in RENAMED if key in record and record.keys() & get_box_keys(key)]
    ours = {RENAMED[key]: list(record[key]) for key in used}
    ours |= {key: list(boxes[0][axis::4]) for axis, key in enumerate(schema.CORNERS)}
    for key, change in (
        (schema.LABEL, lambda label: label + (label >= 0)),
        (schema.GROUP_OF, lambda flag: max(flag, 0)),  # Open Images writes -1 for "unknown".
        (schema.SOURCE_ID, lambda number: str(number).encode()),
        (schema.AREA, float),
    ):
        ours[key] = [change(x) if isinstance(x, int) else x for x in ours.get(key, ())]
    return ours
