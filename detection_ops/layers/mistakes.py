"""Checks a user's own samples for mistakes that would silently give wrong labels."""

import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.kinds import Sample
from detection_ops.engine.view import to_float

_WIDTHS = {"box": 4, "point": 2, "oriented_box": 2}
_ANNOTATION = re.compile(
    r"(?!(orig|raw|source|num|has|is|attention|padding|valid)(inal)?_)(\w+[_/])?"
    r"(annotations|objects|b?box(es)?|keypoints|kpts|kps|joints|landmarks|points|corners|polygons"
    r"|masks?|segmentations?)"
)
_PER_PIXEL = re.compile(r"(labels?|annotation|targets?|depth|disparity)(_(map|image))?")
_LABELS = ("labels", "classes", "class_ids", "class_labels", "category_ids", "gt_labels")


def check_coordinates(
    sample: Sample, table: fields.Table, name: asserts.Text | None = None
) -> Sample:
    """Returns the sample or batch, after raising an error if its boxes or points are in pixels."""
    checked = dict(sample)
    for key, value in sample.items():
        kind = table[key].kind if key in table else None
        if kind not in _WIDTHS or not isinstance(value, tf.Tensor) or 0 in value.shape.as_list():
            continue
        if value.shape[-1:] not in ([_WIDTHS[kind]], [None]):
            raise ValueError(
                f"{key} needs {_WIDTHS[kind]} coordinates on its last axis. ToSample takes "
                "keypoints with a visibility, and ops.oriented_box_to_corners makes corners of a "
                f"center, size and angle. Received: shape {value.shape}"
            )
        checked[key] = _check_fractions(key, value, kind, fields.TRANSFORM in sample, name)
    return checked


def _check_fractions(
    key: str, value: tf.Tensor, kind: str, was_moved: bool, name: asserts.Text | None
) -> tf.Tensor:
    """Raises an error if no value lies within 0 to 1, and some value lies far outside.

    A crop that does not clip leaves such values too, but its boxes start before the image's end.
    """
    rows = tf.reshape(
        to_float(value), [-1, 4, 2] if kind == "oriented_box" else [-1, _WIDTHS[kind]]
    )
    if kind == "box":
        start, end = tf.split(rows, 2, 1)
    elif kind == "oriented_box":
        start, end = tf.reduce_min(rows, 1), tf.reduce_max(rows, 1)
    else:
        start = end = tf.where(tf.math.is_nan(rows), 0.0, rows)
    starts_late = tf.reduce_max(start, 1) > 1
    if not was_moved:
        starts_late |= tf.reduce_min(start, 1) >= 0
    elif kind == "point":
        starts_late = tf.reduce_min(start, 1) > 8
    far = starts_late & (tf.reduce_min(end, 1) > 2) & (tf.reduce_max(end, 1) > 4)
    most = tf.reduce_max(tf.maximum(start, end), 1)
    is_fine = ~tf.reduce_any(far) | tf.reduce_any((most > 0) & (most <= 1))
    rule = "(y, x) as fractions of the image. Divide them by its height and width"
    if kind == "box":
        rule = (
            "(ymin, xmin, ymax, xmax) as fractions of the image. Name your format in "
            'ops.convert_box_format(boxes, "xyxy", "rel_yxyx", height=H, width=W)'
        )

    def message() -> tf.Tensor:
        values = tf.strings.reduce_join(asserts.join(rows[tf.argmax(far)]), separator=", ")
        return asserts.join(
            name() if name else "the input", f": {key} look like pixels, such as (", values,
            f"), but must be {rule}, or start the pipeline with ToSample.",
        )  # fmt: skip

    return asserts.require(is_fine, message, value)


def refuse_unknown_annotations(sample: Mapping[Any, Any], table: fields.Table) -> None:
    """Raises an error for undeclared keys that are named like boxes, points or masks."""
    image = sample.get(fields.IMAGE)
    found = [x for x in sample if x not in table and _is_annotation(x, sample[x], image)]
    if found:
        raise ValueError(
            f"The image may move, and {found} would stay behind: the layers do not know such "
            f'keys. Use "{fields.BOXES}", "{fields.MASKS}" and "{fields.KEYPOINTS}", or start the '
            "pipeline with ToSample or FromKerasTargets, or declare the key with "
            f'fields=[Field("{found[0]}", KIND)], where KIND is "box", "point" or "mask", and a '
            "mask of the whole image also needs per_object=False. "
            f'Field("{found[0]}", per_object=False) leaves it as it is.'
        )


def _is_annotation(key: Any, value: Any, image: Any) -> bool:
    name = str(key).lower()
    if _ANNOTATION.fullmatch(name):
        return _is_array(value)
    if not _PER_PIXEL.fullmatch(name):
        return False
    if isinstance(value, Mapping):  # As in torchvision's {"image": ..., "target": {"boxes": ...}}.
        return any(_is_annotation(inner, value[inner], image) for inner in value)
    own, size = (tuple(getattr(x, "shape", None) or ()) for x in (value, image))
    return len(size) > 2 and own[: len(size) - 1] == size[:-1]


def check_box_order(sample: Sample, name: asserts.Text | None) -> Sample:
    """Returns the sample, after raising an error for a box that is inside out or not a number."""
    boxes = sample.get(fields.BOXES)
    if not isinstance(boxes, tf.Tensor) or boxes.shape[-1:] != [4]:
        return sample
    rows = tf.reshape(to_float(boxes), [-1, 4])
    is_bad = ~tf.reduce_all(rows[:, :2] <= rows[:, 2:], 1)

    def message() -> tf.Tensor:
        values = tf.strings.reduce_join(asserts.join(rows[tf.argmax(is_bad)]), separator=", ")
        return asserts.join(
            name() if name else "the input", ": the box (", values, ") ends before it starts, or "
            "is not a number. Give (ymin, xmin, ymax, xmax), or name your format in ToSample.",
        )  # fmt: skip

    return sample | {fields.BOXES: asserts.require(~tf.reduce_any(is_bad), message, boxes)}


def refuse_unknown_labels(sample: Sample, table: fields.Table) -> None:
    """Raises an error for classes under an undeclared key, whose rows would not be dropped."""
    for key in _LABELS if fields.BOXES in sample and fields.CLASSES not in sample else ():
        if key in sample and key not in table and _is_array(sample[key]):
            raise ValueError(
                f'Objects may be dropped, and "{key}" would keep their rows. Name it '
                f'"{fields.CLASSES}", or declare it with fields=["{key}"]. If it describes the '
                f'whole image, declare Field("{key}", per_object=False).'
            )


def _is_array(value: Any) -> bool:
    """Returns whether a value can hold coordinates, which a count or a file name cannot."""
    if tf.is_tensor(value) or hasattr(value, "ndim"):
        return len(value.shape) > 0
    return isinstance(value, Mapping | list | tuple)
