"""What a plan takes from the sample that it starts with."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.masks import DenseMasks, Masks
from detection_ops.engine.render import Picture
from detection_ops.engine.rows import Sample
from detection_ops.engine.view import View, floats


def take_rasters(
    sample: Sample, table: fields.Table, image: Picture
) -> tuple[Sample, dict[str, Picture], dict[str, Masks], int | tf.Tensor]:
    """Returns the sample without its pixels, its pictures, its masks, and the masks' stride."""
    rest, pictures, masks = {}, {fields.IMAGE: image}, {}
    stride: int | tf.Tensor = 1
    for key, value in sample.items():
        if key not in table or table[key].kind not in ("mask", "pixels"):
            rest[key] = value
        elif table[key].per_object:
            count = value.shape[0] if value.shape[0] is not None else tf.shape(value)[0]
            masks[key] = Masks(DenseMasks(value, image.view.size), image.view, tf.range(count))
            stride = _stride(image.view.size, value)
        else:
            pictures[key] = _plane(key, value, image.view, table[key].kind == "mask")
    return rest, pictures, masks, stride


def namer(sample: Mapping[str, Any]) -> asserts.Text:
    names = [sample[key] for key in (fields.FILENAME, fields.SOURCE_ID) if key in sample]

    def name() -> tf.Tensor:
        text = tf.constant("the sample")
        for candidate in map(asserts.join, reversed(names)):
            text = tf.where(tf.equal(candidate, ""), text, candidate)
        return text

    return name


def _stride(size: tf.Tensor, masks: tf.Tensor) -> int | tf.Tensor:
    """Masks that come at a lower resolution stay at it."""
    known = tf.get_static_value(size)
    if known is not None and masks.shape[1:].is_fully_defined():
        return max(round(max(known) / max(*masks.shape[1:], 1)), 1)
    ratio = tf.math.divide_no_nan(*(floats(tf.reduce_max(s)) for s in (size, tf.shape(masks)[1:])))
    return tf.maximum(tf.cast(ratio + 0.5, tf.int32), 1)


def _plane(key: str, value: tf.Tensor, view: View, nearest: bool) -> Picture:
    if value.shape.rank != 3 or value.shape[-1] is None:
        raise ValueError(
            f"{key} must be [height, width, channels] with a known channel count. "
            f"Received: shape {value.shape}"
        )
    picture = Picture.of(value, nearest=nearest)
    stored, wanted = picture.view.static_size, view.static_size
    if None not in stored and stored == wanted:
        return picture
    return picture.move(picture.view.resized(view.size))
