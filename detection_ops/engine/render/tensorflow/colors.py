"""Transforms the color and the type of `[H, W, C]` pixels in one pass."""

from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.color import ColorTransform, clip


def convert(pixels: tf.Tensor, color: ColorTransform | None, dtype: tf.DType) -> tf.Tensor:
    """Applies `color` and casts, rounding to the nearest whole number where `dtype` needs it."""
    if color is not None:
        pixels = _recolor(tf.cast(pixels, tf.float32), color)
    if pixels.dtype.is_floating and not dtype.is_floating:
        # The cast truncates, and adding a half is quicker than tf.round.
        pixels = pixels + 0.5 if dtype.is_unsigned else tf.round(pixels)
    return tf.cast(pixels, dtype)


def _recolor(pixels: tf.Tensor, color: ColorTransform) -> tf.Tensor:
    height, width, _ = tf.unstack(tf.shape(pixels))
    after = color.channels(pixels.shape[-1])
    offset = (color if color.of_mean is None else color.bind_mean(mean_pixel(pixels))).offset
    if color.mixes and _tf_compat.is_compiling():  # A product of matrices would be in TF32.
        pixels = tf.reduce_sum(pixels[..., None, :] * color.matrix, -1)
    elif color.mixes:
        pixels = _mix_channels(pixels, color.matrix, height * width)

    # A last axis of 3 defeats vectorisation, so whole rows meet values repeated along a row.
    def repeat_along_row(values: Any) -> Any:
        if isinstance(values, np.ndarray) and (values == values[0]).all():
            return values[0]
        return values if values.shape[0] == 1 else tf.tile(values, [width])

    rows = tf.reshape(pixels, [height, width * after])
    if not color.mixes and not _is_constant(color.matrix, 1):
        rows = rows * repeat_along_row(color.matrix)
    if not _is_constant(offset, 0):
        added = repeat_along_row(offset)
        rows = tf.nn.bias_add(rows, added) if added.shape[:1] not in ((), (1,)) else rows + added
    if color.limits is not None:
        rows = clip(rows, *map(repeat_along_row, color.limits))
    return tf.reshape(rows, [height, width, after])


def _mix_channels(pixels: tf.Tensor, matrix: Any, count: tf.Tensor) -> tf.Tensor:
    """Multiplies `count` pixels by `matrix`. Four at a time take half as long as one at a time."""
    after, before = matrix.shape
    together = tf.gather([4, 1, 2, 1], count % 4)
    blocks = np.eye(4, dtype=np.float32)[:, None, :, None] * tf.transpose(matrix)[:, None]
    blocks = tf.reshape(blocks, [4 * before, 4 * after])[: together * before, : together * after]
    return tf.matmul(tf.reshape(pixels, [-1, together * before]), blocks)


def _is_constant(values: Any, number: float) -> bool:
    return isinstance(values, np.ndarray) and bool((values == number).all())


def mean_pixel(pixels: tf.Tensor) -> tf.Tensor:
    """Returns the float32 `[C]` mean of `[H, W, C]`, which is 0 for an empty image."""
    height, width, channels = tf.unstack(tf.shape(pixels))
    rows = tf.reshape(tf.cast(pixels, tf.float32), [height, width * channels])
    total = tf.reduce_sum(tf.reshape(tf.reduce_sum(rows, 0), [width, pixels.shape[-1]]), 0)
    return total / tf.cast(tf.maximum(height * width, 1), tf.float32)
