"""Moves a model's masks onto the source image. `ops.masks` defines a box's mask."""

from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine.view import to_float
from detection_ops.ops.map_fn import static_or_dynamic_map_fn
from detection_ops.ops.masks import paste_binary_mask

BOX_SIDE = 64
"""The side of a box's mask, if it is cropped from a mask of the whole image."""

LONGEST_SIDE = 1024
"""The default limit on the sides of a whole-image mask, in pixels."""


class BatchGeometry:
    """The sizes of a batch's `source` images and `canvas`, and the `[B, 3, 3]` `matrix` between."""

    def __init__(self, batch: Any) -> None:
        shape = tf.shape(batch[fields.IMAGE])
        self.canvas = to_float(shape[1:3])
        size = batch.get(fields.ORIGINAL_SHAPE, batch.get(fields.TRUE_SHAPE))
        self.source = (
            tf.tile(self.canvas[None], [shape[0], 1]) if size is None else to_float(size[:, :2])
        )
        matrix = batch.get(fields.TRANSFORM)
        self.matrix = tf.eye(3, batch_shape=shape[:1]) if matrix is None else to_float(matrix)


def crop_to_boxes(
    masks: tf.Tensor, covered: tf.Tensor | None, boxes: tf.Tensor, geometry: BatchGeometry
) -> tf.Tensor:
    """Returns the `[B, N, h, w]` masks of `boxes`, which are normalised on the source image.

    `covered` are the boxes on the model's image that `masks` span. None means the whole image.
    """
    own = tf.shape(masks)[2:]
    shape = [BOX_SIDE] * 2 if covered is None else masks.shape[2:].as_list()
    along = []
    for axis in (0, 1):
        count = shape[axis] or own[axis]
        steps = to_float(tf.range(count)) / tf.maximum(to_float(count) - 1, 1.0)
        at = boxes[..., axis, None] + steps * (boxes[..., axis + 2] - boxes[..., axis])[..., None]
        side = geometry.source[:, axis, None, None]
        along.append(at * (side - 1) + 0.5 if covered is None else at * side)
    y, x = along[0][..., None], along[1][:, :, None]
    positions = []
    for axis, row in ((0, 1), (1, 0)):
        a, b, shift = (geometry.matrix[:, row, column, None, None, None] for column in range(3))
        at, count = (a * x + b * y + shift) / geometry.canvas[axis], to_float(own[axis])
        if covered is None:
            positions.append(at * count - 0.5)
        else:
            start, end = (covered[..., index, None, None] for index in (axis, axis + 2))
            positions.append((at - start) / tf.maximum(end - start, 1e-9) * (count - 1))
    sampled = _sample_bilinear(masks, *positions)
    sampled.set_shape([*masks.shape[:2], *shape])
    return sampled


def _sample_bilinear(masks: tf.Tensor, y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """Samples each of `[B, N, h, w]` at its own positions, with ops that LiteRT has."""
    batch, count, height, width = tf.unstack(tf.shape(masks))
    first = tf.reshape(tf.range(batch * count) * (height * width), [batch, count, 1, 1])
    taps = []
    for at, size in ((y, height), (x, width)):
        at = tf.minimum(tf.where(at > 0, at, 0.0), to_float(size - 1))
        low, weight = tf.cast(at, tf.int32), at - tf.floor(at)
        taps.append([(low, 1 - weight), (tf.minimum(low + 1, size - 1), weight)])
    flat = tf.reshape(masks, [-1])
    return sum(
        tf.gather(flat, first + row * width + column) * down * across
        for row, down in taps[0]
        for column, across in taps[1]
    )


def reframe(
    masks: tf.Tensor,
    boxes: tf.Tensor | None,
    counts: tf.Tensor,
    geometry: BatchGeometry,
    full_size: bool,
) -> tf.Tensor:
    """Returns uint8 `[B, N, H, W]` masks on the source images, padded to the largest image.

    `masks` span `boxes`, or the model's whole image if those are None. Without `full_size`, no side
    exceeds `LONGEST_SIDE`. Only the first `counts` masks of each image are drawn, and one at a
    time, since as floats they would take gigabytes.
    """
    sizes = tf.cast(geometry.source, tf.int32)
    if not full_size:
        longest = tf.maximum(tf.reduce_max(sizes, 1, keepdims=True), LONGEST_SIDE)
        sizes = tf.maximum(sizes * LONGEST_SIDE // longest, 1)
    largest, rows = tf.maximum(tf.reduce_max(sizes, 0), 0), tf.shape(masks)[1]
    blank = tf.zeros(largest, tf.uint8)

    def draw(image: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        mask, size = masks[image, row], sizes[image]
        if boxes is not None:
            mask = paste_binary_mask(mask, boxes[image, row], size)
        else:
            scale = tf.reverse(to_float(tf.shape(mask)) / geometry.canvas, [0])[:, None]
            linear, shift = tf.split(geometry.matrix[image, :2] * scale, [2, 1], 1)
            linear *= tf.reverse(geometry.source[image] / to_float(size), [0])
            shift += tf.reduce_sum(linear, 1, keepdims=True) / 2 - 0.5  # It counts from centres.
            entries = tf.pad(tf.reshape(tf.concat([linear, shift], 1), [1, 6]), [[0, 0], [0, 2]])
            warped = tf.raw_ops.ImageProjectiveTransformV3(
                images=mask[None, ..., None], transforms=entries, output_shape=size, fill_value=0.0,
                interpolation="BILINEAR",
            )[0, :, :, 0]  # fmt: skip
            mask = tf.cast(warped > 0.5, tf.uint8)
        return tf.pad(mask, tf.stack([[0, 0], largest - size], 1))

    def draw_or_skip(index: tf.Tensor) -> tf.Tensor:
        image, row = index // rows, index % rows
        return tf.cond(row < counts[image], lambda: draw(image, row), lambda: blank)

    spec, batch = tf.TensorSpec([None, None], tf.uint8), tf.shape(masks)[0]
    stacked = static_or_dynamic_map_fn(
        draw_or_skip, tf.range(batch * rows), spec, parallel_iterations=2
    )
    stacked = tf.reshape(stacked, [batch, rows, largest[0], largest[1]])
    stacked.set_shape([*masks.shape[:2], None, None])
    return stacked
