"""Color changes as affine maps, so that any number of them costs one pass over the pixels."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine.view import pick

LUMA = np.array([0.2989, 0.587, 0.114], np.float32)
_GREY = np.tile(LUMA / LUMA.sum(), [3, 1])
_EYE = np.eye(3, dtype=np.float32)
_ONE, _ZERO = np.array([1], np.float32), np.array([0], np.float32)
_RANGES = {
    dtype: (np.array([dtype.min], np.float32), np.array([dtype.max], np.float32))
    for dtype in (tf.uint8, tf.uint16, tf.int16)
}


@dataclasses.dataclass(frozen=True, eq=False)
class ColorTransform:
    """Sends pixel `x` to `matrix @ x + of_mean @ mean + offset`, clipped to `limits`.

    `mean` is the image's mean pixel. Parts that are known when tracing are NumPy arrays.

    Attributes:
        matrix: `[out, in]`, or a gain for each channel, or `[1]` for one gain on all.
        offset: `[out]` or `[1]`.
        of_mean: `[out, in]`.
        limits: The lowest and highest result, each `[out]` or `[1]`.
    """

    matrix: Any = dataclasses.field(default_factory=lambda: _ONE)
    offset: Any = dataclasses.field(default_factory=lambda: _ZERO)
    of_mean: Any = None
    limits: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def mixes(self) -> bool:
        return len(self.matrix.shape) == 2

    def channels(self, before: int) -> int:
        return self.matrix.shape[0] if self.mixes else before

    def clip_to(self, dtype: tf.DType) -> "ColorTransform":
        """Returns this transform, clipped to the range of an 8-bit or 16-bit `dtype`."""
        return dataclasses.replace(self, limits=_RANGES[dtype]) if dtype in _RANGES else self

    def folds_into(self, earlier: "ColorTransform") -> bool:
        """Returns whether `earlier.then(self)` can keep the limits of `earlier`."""
        keeps_limits = isinstance(self.matrix, np.ndarray) and not self.mixes
        return earlier.limits is None or self.limits is not None or keeps_limits

    def then(self, step: "ColorTransform") -> "ColorTransform":
        """Returns this transform followed by `step`, with one clip at the end."""
        limits = step.limits
        if limits is None and self.limits is not None:
            ends = [end * step.matrix + step.offset for end in self.limits]
            limits = (np.minimum(*ends), np.maximum(*ends))
        of_mean = None if self.of_mean is None else _compose(step.matrix, self.of_mean)
        offset = _multiply(step.matrix, self.offset) + step.offset
        if step.of_mean is not None:
            more = _compose(step.of_mean, self.matrix)
            if self.of_mean is not None:
                more = more + of_mean + _compose(step.of_mean, self.of_mean)
            of_mean, offset = more, offset + _multiply(step.of_mean, self.offset)
        return ColorTransform(_compose(step.matrix, self.matrix), offset, of_mean, limits)

    def bind_mean(self, mean: tf.Tensor) -> "ColorTransform":
        """Returns this transform for an image whose mean pixel is `mean`."""
        if self.of_mean is None:
            return self
        offset = self.offset + _multiply(self.of_mean, mean)
        return dataclasses.replace(self, offset=offset, of_mean=None)

    def apply(self, pixel: Any) -> Any:
        """Transforms one color. The transform must not depend on the image's mean."""
        changed = _multiply(self.matrix, pixel) + self.offset
        if self.limits is None:
            return changed
        return (np.clip if isinstance(changed, np.ndarray) else clip)(changed, *self.limits)

    @staticmethod
    def choose(
        index: tf.Tensor, colors: Sequence["ColorTransform | None"]
    ) -> "ColorTransform | None":
        """Returns `colors[index]`. All must map RGB to RGB, in the same units."""
        if all(color is colors[0] for color in colors):
            return colors[0]
        given = [color or ColorTransform() for color in colors]
        of_means = [_EYE * 0 if c.of_mean is None else c.of_mean for c in given]
        return ColorTransform(
            pick(index, [_compose(c.matrix, _EYE) for c in given]),
            pick(index, [c.offset + np.zeros(3, np.float32) for c in given]),
            pick(index, of_means) if any(c.of_mean is not None for c in given) else None,
            next((c.limits for c in given if c.limits is not None), None),
        )


def clip(values: tf.Tensor, low: Any, high: Any) -> tf.Tensor:
    return tf.minimum(tf.maximum(values, low), high)


def _compose(second: Any, first: Any) -> Any:
    if len(second.shape) == 1:
        return second * first if len(first.shape) == 1 else second[:, None] * first
    return second * first if len(first.shape) == 1 else second @ first


def _multiply(matrix: Any, pixel: Any) -> Any:
    if len(matrix.shape) == 1:
        return matrix * pixel
    terms = matrix * pixel
    return terms.sum(1) if isinstance(terms, np.ndarray) else tf.reduce_sum(terms, 1)


def brightness(delta: tf.Tensor, white: float | tf.Tensor) -> ColorTransform:
    """Adds `delta` times the full range, which ends at `white`."""
    return ColorTransform(offset=tf.reshape(white * delta, [1]))


def gain(factor: tf.Tensor) -> ColorTransform:
    """Scales each value's distance from black."""
    return ColorTransform(tf.reshape(factor, [1]))


def contrast(factor: tf.Tensor) -> ColorTransform:
    """Scales each channel's distance from its mean."""
    return ColorTransform(factor * _EYE, of_mean=(1 - factor) * _EYE)


def saturation(factor: tf.Tensor) -> ColorTransform:
    """Scales each pixel's distance from its grey."""
    return ColorTransform(factor * (_EYE - _GREY) + _GREY)


def hue(turns: tf.Tensor) -> ColorTransform:
    """Rotates colors about the grey axis; a third of a turn takes red to green."""
    angle = 2 * math.pi * turns
    level = np.full([3, 3], 1 / 3, np.float32)
    cross = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]], np.float32) / np.float32(math.sqrt(3))
    return ColorTransform(tf.cos(angle) * (_EYE - level) + tf.sin(angle) * cross + level)
