"""`RandomTile`: crops a window from a large image without resizing it."""

from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Size, Values
from detection_ops.layers.context import Context
from detection_ops.layers.resizing import letterbox
from detection_ops.layers.sample_layer import SampleLayer, Zoom

_TRIES = 32


class RandomTile(SampleLayer):
    """Takes a window of `size`, a side or `(height, width)`, with no resizing.

    A smaller image is padded. An export cuts an image into such tiles. Outside training the layer
    itself shrinks a larger image to fit, as `Letterbox` does.

    Args:
        with_objects: The fraction of windows that are laid over an object, each object as likely
            as another and crowds never. The others touch none, if one of 32 tries does not.
        min_visible: Objects with less than this fraction of their box left are dropped.
        fill: The padding's value, or one for each channel.

    Example:
        >>> sample = {"image": tf.zeros([400, 600, 3]), "groundtruth_boxes": [[0.9, 0.9, 0.95, 1]]}
        >>> tile = layers.RandomTile(100, with_objects=1)(sample, training=True)
        >>> tile["image"].shape, len(tile["groundtruth_boxes"])
        (TensorShape([100, 100, 3]), 1)
    """

    def __init__(
        self,
        size: Size,
        *,
        with_objects: float = 0.8,
        min_visible: float = 0.25,
        fill: Values = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.size = arguments.size(size)
        self.with_objects = arguments.fraction(with_objects, "with_objects")
        self.min_visible = arguments.fraction(min_visible, "min_visible")
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return letterbox(plan, tuple(self.size), self.fill, enlarge=False)
        size, extent = to_float(tuple(self.size)), to_float(plan.size)
        room = tf.maximum(extent - size, 0.0)
        # A last row without area keeps every tensor from being empty.
        boxes = tf.pad(to_float(plan.fields.get(fields.BOXES, tf.zeros([0, 4]))), [[0, 1], [0, 0]])
        start, end = (corner * extent for corner in tf.split(boxes, 2, 1))
        real = tf.reduce_all(end > start, 1)
        if _tf_compat.is_compiling() and fields.NUM_BOXES in plan.fields:
            real &= tf.range(tf.size(real)) < tf.cast(plan.fields[fields.NUM_BOXES], tf.int32)

        tried = to_float(context.integer(tf.tile(room[None] + 1, [_TRIES, 1])))[:, None]
        touched = tf.reduce_any(real & tf.reduce_all((start < tried + size) & (end > tried), 2), 1)
        penalties = to_float(touched) + tf.range(_TRIES, dtype=tf.float32) / _TRIES
        elsewhere = tried[tf.argmin(penalties), 0]

        if fields.IS_CROWD in plan.fields and fields.BOXES in plan.fields:
            real &= ~tf.pad(tf.cast(plan.fields[fields.IS_CROWD], tf.bool), [[0, 1]])
        ranks = tf.cumsum(tf.cast(real, tf.int32))
        row = tf.reduce_sum(tf.cast(ranks[:-1] <= context.integer(ranks[-1]), tf.int32))
        # The window holds the object, or lies inside one that is larger.
        ends = tf.stack([tf.math.ceil(end[row] - size - 1e-3), tf.floor(start[row] + 1e-3)])
        low = tf.clip_by_value(tf.reduce_min(ends, 0), 0.0, room)
        high = tf.clip_by_value(tf.reduce_max(ends, 0), 0.0, room)
        over = low + to_float(context.integer(high - low + 1))
        corner = tf.where(context.chance(self.with_objects) & (ranks[-1] > 0), over, elsewhere)
        return plan.place(
            tuple(self.size), offset=-corner, fill=self.fill, min_visible=self.min_visible
        )

    def max_zoom(self, training: bool) -> Zoom:
        return Zoom(window=True) if training else Zoom(longer=max(self.size))
