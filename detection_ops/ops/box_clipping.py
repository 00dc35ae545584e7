"""Clips pixel boxes to their images, by PaddlePaddle's rule."""

import math
from typing import Any

import tensorflow as tf

from detection_ops.ops import arguments
from detection_ops.ops import boxes as geometry


@tf.autograph.experimental.do_not_convert
def box_clip(boxes: Any, im_info: Any) -> Any:
    """Clips each image's boxes to `[0, W - 1]` and `[0, H - 1]`.

    `H` and `W` are `height / scale` and `width / scale`, rounded with halves away from zero. The
    boxes are not scaled, reordered or dropped, and NaN stays NaN.

    Args:
        boxes: Dense `[B, ..., 4]` or ragged `[B, (N), ..., 4]`, float32 or float64:
            **`(xmin, ymin, xmax, ymax)` in pixels**.
        im_info: `[B, 3]`: the `(height, width, scale)` of each resized image.

    Returns:
        Boxes of the same shape and type.

    Raises:
        ValueError: For a wrong shape, or a scale that is not positive. What is known only at run
            time raises `tf.errors.InvalidArgumentError`; XLA and LiteRT, which drop assertions,
            fail on a wrong shape and give NaN for a bad scale.

    Example:
        >>> ops.box_clip([[[-3.0, 2.5, 900.0, 700.0]]], [[600, 800, 1]]).numpy().tolist()
        [[[0.0, 2.5, 799.0, 599.0]]]
    """
    if isinstance(boxes, tf.RaggedTensor):
        return _clip_ragged(boxes, im_info)
    boxes = geometry.as_boxes(_as_floats(boxes))
    shape = tf.shape(boxes)
    rule = "`boxes` must have shape [B, ..., 4]."
    if boxes.shape.rank is None:
        with tf.control_dependencies(arguments.expect(tf.rank(boxes) > 1, rule, shape=shape)):
            images, each = shape[0], tf.reduce_prod(shape[1:-1])
    else:
        arguments.expect(boxes.shape.rank > 1, rule, shape=boxes.shape.as_list())
        images, *middle, _ = arguments.dimensions(boxes)
        each = math.prod(middle)
    limits = _compute_limits(im_info, images, boxes.dtype)
    clipped = _clip(tf.reshape(boxes, [images, each, 4]), tf.expand_dims(limits, 1))
    clipped = tf.reshape(clipped, shape)
    clipped.set_shape(boxes.shape)
    return clipped


def _as_floats(boxes: Any) -> tf.Tensor:
    hint = None if hasattr(boxes, "dtype") else tf.float32
    boxes = tf.convert_to_tensor(boxes, dtype_hint=hint)
    if boxes.dtype not in (tf.float32, tf.float64):
        raise ValueError(f"`boxes` must be float32 or float64. Received: dtype={boxes.dtype.name}")
    return boxes


def _clip_ragged(boxes: tf.RaggedTensor, im_info: Any) -> tf.RaggedTensor:
    values = _as_floats(boxes.flat_values)
    if values.shape.rank == 1:
        # tf.ragged.constant makes the coordinates' axis ragged too, unless told otherwise.
        arguments.expect(
            boxes.ragged_rank > 1,
            "Ragged `boxes` must have shape [B, (N), ..., 4].",
            shape=str(boxes.shape),
        )
        lengths = arguments.get_static(boxes.nested_row_lengths()[-1])
        rule = "The last axis of `boxes` must have size 4."
        is_complete = arguments.equal(lengths, 4)
        with tf.control_dependencies(arguments.expect(is_complete, rule, sizes=lengths)):
            values = tf.where(
                tf.reduce_all(is_complete), values, tf.constant(math.nan, values.dtype)
            )
            rows = tf.reshape(values, [-1, 4])
        splits = boxes.nested_row_splits[:-1]
        dense_ended = tf.RaggedTensor.from_nested_row_splits(rows, splits, validate=False)
        clipped = _clip_ragged(dense_ended, im_info).flat_values
        return boxes.with_flat_values(tf.reshape(clipped, [-1]))
    values = geometry.as_boxes(values)
    images = boxes.nrows(tf.int32) if boxes.shape[0] is None else boxes.shape[0]
    limits = _compute_limits(im_info, images, values.dtype)
    limits = tf.gather(limits, geometry.image_indices(boxes))
    limits = limits[(slice(None), *[None] * (values.shape.rank - 2))]
    return boxes.with_flat_values(_clip(values, limits))


def _compute_limits(im_info: Any, images: Any, dtype: tf.DType) -> tf.Tensor:
    """Returns `[B, 4]`, the largest value of each coordinate, or NaN where `im_info` is bad."""
    info = tf.convert_to_tensor(im_info, dtype_hint=dtype)
    shape_rule = "`im_info` must have shape [B, 3], with a row for each image of `boxes`."
    static = tf.TensorShape([images if isinstance(images, int) else None, 3])
    arguments.expect(
        info.shape.is_compatible_with(static), shape_rule, shape=str(info.shape), images=images
    )
    checks = []
    if not (static.is_fully_defined() and info.shape.is_fully_defined()):
        shape = tf.shape(info)
        # The padding lets a tensor of any rank reach the assertion.
        padded = tf.concat([shape, [-1, -1, -1]], axis=0)[:3]
        fits = tf.equal(padded, [images, 3, -1])
        checks = arguments.expect(fits, shape_rule, shape=shape, images=images)
    values = arguments.get_static(info)
    with tf.control_dependencies(checks):
        positive = values[:, 2] > 0
    rule = "Every scale in `im_info`, its third column, must be positive."
    with tf.control_dependencies(checks + arguments.expect(positive, rule, im_info=values)):
        info = tf.cast(tf.identity(info), dtype)
    height, width, scale = (info[:, column] for column in range(3))
    sizes = tf.stack([width, height, width, height], axis=1) / scale[:, None]
    # tf.round goes to even, and floor(x + 0.5) is wrong just below a half.
    floor = tf.floor(sizes)
    limits = floor + tf.cast(sizes - floor >= 0.5, dtype) - 1
    valid = scale[:, None] > 0
    if checks:
        # One row would otherwise broadcast over all images where assertions are dropped.
        valid = tf.logical_and(valid, tf.reduce_all(fits))
    return tf.where(valid, limits, tf.constant(math.nan, dtype))


def _clip(boxes: tf.Tensor, limits: tf.Tensor) -> tf.Tensor:
    clipped = geometry.clamp(boxes, tf.zeros([], boxes.dtype), limits)
    # Only NaN fails this comparison, and LiteRT has no builtin for is_nan.
    return tf.where(limits >= -math.inf, clipped, limits)
