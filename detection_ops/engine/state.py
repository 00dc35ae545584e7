"""The state that a plan holds beside its fields and their geometry."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.lazy import DenseMasks
from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.view import to_float


class State(NamedTuple):
    """A plan's flags. They are one value, so that a restarted plan keeps them all.

    Attributes:
        boxes_from_masks: Whether objects were rotated or covered, so that boxes must be fitted to
            the masks. It is a tensor if that may have happened before this plan.
        geometric: Whether a step may move the image, in training or in evaluation.
        gives_fractions: Whether the input had visible fractions, so that the result has them too.
        rows_vary: Whether objects may have been added or dropped.
        max_objects: The row count that `PadObjects` asked for.
        min_rows: The row count that the input was padded to.
        mask_stride: How many pixels one mask pixel spans.
        normalised: Whether the image has left the range 0 to 255.
        unchecked: Whether the fields come from the user and have not been checked yet.
        renderer: The renderer that draws the pixels.
    """

    boxes_from_masks: bool | tf.Tensor = False
    geometric: bool = False
    gives_fractions: bool = False
    rows_vary: bool = False
    max_objects: int | None = None
    min_rows: int | tf.Tensor | None = None
    mask_stride: int | tf.Tensor = 1
    normalised: bool = False
    unchecked: bool = False
    renderer: Renderer = reference


def make_namer(sample: Mapping[str, Any], origin: asserts.Text | None = None) -> asserts.Text:
    """Returns a function that names a sample by its `origin` and its file name or id."""
    names = [sample[key] for key in (fields.FILENAME, fields.SOURCE_ID) if key in sample]

    def name() -> tf.Tensor:
        text = tf.constant("")
        for candidate in map(asserts.join, reversed(names)):
            text = tf.where(tf.equal(candidate, ""), text, candidate)
        is_known = tf.not_equal(text, "")
        if origin is None:
            return tf.where(is_known, text, "the sample")
        return asserts.join(origin(), tf.where(is_known, asserts.join(" (", text, ")"), ""))

    return name


def infer_mask_stride(source: DenseMasks) -> int | tf.Tensor:
    """Infers the stride of masks, so that those which come at a lower resolution stay at it."""
    masks, size = source
    known = tf.get_static_value(size)
    if known is not None and masks.shape[1:].is_fully_defined():
        return max(round(max(known) / max(*masks.shape[1:], 1)), 1)
    image_side, mask_side = (to_float(tf.reduce_max(s)) for s in (size, tf.shape(masks)[1:]))
    ratio = tf.math.divide_no_nan(image_side, mask_side)
    return tf.maximum(tf.cast(ratio + 0.5, tf.int32), 1)
