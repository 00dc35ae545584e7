"""What a plan knows beside its fields and their geometry."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.lazy import DenseMasks
from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.view import floats


class State(NamedTuple):
    """A plan's flags. They are one value, so that a plan which starts anew keeps them all.

    Attributes:
        boxes_from_masks: Whether objects were rotated or covered, after which a box no longer
            says where in it the object is. A tensor, if that happened before this plan.
        geometric: Whether a step may have moved the image, in this mode or the other.
        gives_fractions: Whether the result tells how much of each object is left, which it does
            if the sample did.
        rows_vary: Whether objects may have come or gone.
        max_objects: The row count that was asked for.
        min_rows: The row count that the sample came padded to.
        mask_stride: How many pixels one mask pixel spans.
        normalised: Whether the image has left the range 0 to 255.
        unchecked: Whether the fields are the user's, and no step has relied on them yet.
        renderer: What draws its pixels.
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


def namer(sample: Mapping[str, Any], origin: asserts.Text | None = None) -> asserts.Text:
    """Names a sample by its file name, or else by its id, after where it is from."""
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


def stride_of(source: DenseMasks) -> int | tf.Tensor:
    """Masks that come at a lower resolution stay at it."""
    masks, size = source
    known = tf.get_static_value(size)
    if known is not None and masks.shape[1:].is_fully_defined():
        return max(round(max(known) / max(*masks.shape[1:], 1)), 1)
    ratio = tf.math.divide_no_nan(*(floats(tf.reduce_max(s)) for s in (size, tf.shape(masks)[1:])))
    return tf.maximum(tf.cast(ratio + 0.5, tf.int32), 1)
