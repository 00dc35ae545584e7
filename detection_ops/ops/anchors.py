"""Anchor boxes, and the encoding of a box relative to its anchor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops.ops import arguments

PYRAMID_LAYOUTS = ("od_api", "garden", "keras_hub")
SSD_RATIOS = (1.0, 2.0, 0.5, 3.0, 1 / 3)


class Level(NamedTuple):
    """A feature map's anchors in pixels: each of `sizes` `[K, 2]` at every center `(y, x)`."""

    y: tf.Tensor
    x: tf.Tensor
    sizes: tf.Tensor


@tf.autograph.experimental.do_not_convert
def pyramid_anchors(
    size: Any,
    *,
    layout: str,
    levels: Sequence[int] = (3, 7),
    scales: int = 3,
    ratios: Sequence[float] = (0.5, 1, 2),
    anchor_scale: float = 4.0,
) -> tf.Tensor:
    """Returns RetinaNet's anchors, `[A, 4]` as `(ymin, xmin, ymax, xmax)` in pixels, unclipped.

    They go by level from the finest, then by row, by column and by anchor in the cell.

    Args:
        size: The image's side, or `(height, width)`.
        layout: "od_api", "garden" or "keras_hub". These libraries order and center their anchors
            differently, so weights fit only the layout that they were trained with.
        levels: The first and the last level. Level `l` has a cell every `2 ** l` pixels.
        scales: How many sizes a level has, evenly spaced over one doubling.
        ratios: The shapes of each size, as width / height. "keras_hub" has height / width.
        anchor_scale: The side of a level's smallest anchor, in cells.

    Example:
        >>> anchors = ops.pyramid_anchors(640, layout="keras_hub")
        >>> anchors.shape, anchors[0].numpy().tolist()
        (TensorShape([76725, 4]), [-11.0, -23.0, 11.0, 23.0])
    """
    return to_boxes(pyramid_levels(size, layout, levels, scales, ratios, anchor_scale))


@tf.autograph.experimental.do_not_convert
def ssd_anchors(
    size: Any,
    *,
    levels: Sequence[int] = (4, 9),
    fractions: Sequence[float] = (0.2, 0.95),
    ratios: Sequence[float] = SSD_RATIOS,
    interpolated_ratio: float = 1.0,
    reduce_lowest: bool = True,
) -> tf.Tensor:
    """Returns SSD's anchors as the Object Detection API has them, `[A, 4]` pixels, y first.

    Args:
        size: The image's side, or `(height, width)`.
        levels: The first and the last level. Level `l` has `ceil(size / 2 ** l)` cells.
        fractions: The anchors' side as a fraction of the image's shorter one: on the first and
            the last level, or on each.
        ratios: The shapes in a cell, as width / height.
        interpolated_ratio: The shape of one more anchor, whose size lies between this level's and
            the next one's. 0 leaves it out.
        reduce_lowest: Whether the first level has only SSD's three fixed shapes.

    Example:
        >>> ops.ssd_anchors(300).shape
        TensorShape([1917, 4])
    """
    return to_boxes(ssd_levels(size, levels, fractions, ratios, interpolated_ratio, reduce_lowest))


def pyramid_levels(
    size: Any,
    layout: str,
    levels: Sequence[int],
    scales: int,
    ratios: Sequence[float],
    anchor_scale: float,
) -> list[Level]:
    """Returns the anchors of `pyramid_anchors` by level. The sides of `size` may be tensors."""
    arguments.expect_one_of(PYRAMID_LAYOUTS, layout=layout)
    arguments.expect(
        min(scales, anchor_scale, min(ratios, default=0)) > 0,
        "`scales`, `ratios` and `anchor_scale` must be above 0.",
        scales=scales, ratios=ratios, anchor_scale=anchor_scale,
    )  # fmt: skip

    def centers(side: Any, stride: int) -> tf.Tensor:
        cells = _cell_indices(side, stride)
        if layout == "keras_hub":
            return cells * tf.cast(side // tf.size(cells), tf.float32)
        is_centered = layout == "garden" or tf.equal(side % stride, 0)
        return (cells + tf.where(is_centered, 0.5, 0.0)) * stride

    found = []
    for stride in _level_strides(levels):
        sides = [anchor_scale * stride * 2 ** (k / scales) for k in range(scales)]
        if layout == "garden":
            sizes = _anchor_sizes([(side, ratio) for side in sides for ratio in ratios])
        elif layout == "od_api":
            sizes = _anchor_sizes([(side, ratio) for ratio in ratios for side in sides])
        else:
            sizes = _anchor_sizes([(int(side), 1 / ratio) for ratio in ratios for side in sides])
            sizes = 2 * tf.round(sizes / 2)
        y, x = (centers(side, stride) for side in _parse_size(size))
        found.append(Level(y, x, sizes))
    return found


def ssd_levels(
    size: Any,
    levels: Sequence[int],
    fractions: Sequence[float],
    ratios: Sequence[float],
    interpolated_ratio: float,
    reduce_lowest: bool,
) -> list[Level]:
    """Returns the anchors of `ssd_anchors` by level. The sides of `size` may be tensors."""
    strides, sides = _level_strides(levels), _parse_size(size)
    arguments.expect(
        len(fractions) in (2, len(strides)) and min(*fractions, min(ratios, default=0)) > 0,
        "`fractions` needs two values or one for each level. They and `ratios` must be above 0.",
        fractions=fractions, ratios=ratios,
    )  # fmt: skip
    if len(fractions) != len(strides):
        fractions = np.linspace(fractions[0], fractions[1], len(strides)).tolist()
    found: list[Level] = []
    for stride, own, following in zip(strides, fractions, [*fractions[1:], 1.0], strict=True):
        shapes = [(own, ratio) for ratio in ratios]
        if interpolated_ratio > 0:
            shapes.append((math.sqrt(own * following), interpolated_ratio))
        if reduce_lowest and not found:
            shapes = [(0.1, 1.0), (own, 2.0), (own, 0.5)]
        y, x = (
            (_cell_indices(side, stride) + 0.5) * tf.cast(side / -(-side // stride), tf.float32)
            for side in sides
        )
        found.append(Level(y, x, _anchor_sizes(shapes) * tf.cast(tf.minimum(*sides), tf.float32)))
    return found


def to_boxes(levels: Sequence[Level]) -> tf.Tensor:
    """Returns all anchors of `levels` as `[A, 4]` corners."""
    boxes = []
    for y, x, sizes in levels:
        # One row of a level is one row of these sums, which keeps the last axis long and fast.
        is_y = tf.tile([1.0, 0.0], [2 * sizes.shape[0]])
        corners = tf.reshape(tf.concat([-sizes, sizes], 1) / 2, [-1])
        rows = y[:, None, None] * is_y + (x[:, None] * (1 - is_y) + corners)
        boxes.append(tf.reshape(rows, [-1, 4]))
    return tf.concat(boxes, 0)


def encode(boxes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """Encodes as Faster R-CNN does: the center's shift in anchor sizes, and the log size ratio."""
    (center, size), (origin, unit) = _center_and_size(boxes), _center_and_size(anchors)
    return tf.concat([(center - origin) / unit, tf.math.log(size / unit)], -1)


def decode(codes: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """Reverses `encode`."""
    origin, unit = _center_and_size(anchors)
    center, half = origin + codes[..., :2] * unit, tf.exp(codes[..., 2:]) * unit / 2
    return tf.concat([center - half, center + half], -1)


def _center_and_size(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def _parse_size(size: Any) -> list[Any]:
    size = tf.unstack(size) if tf.is_tensor(size) and size.shape.rank else size
    sides = list(size) if isinstance(size, Sequence | np.ndarray) else [size, size]
    is_valid = len(sides) == 2 and all(tf.is_tensor(x) or (x > 0 and x % 1 == 0) for x in sides)
    arguments.expect(is_valid, "`size` must be a side or (height, width) in pixels.", size=size)
    return [tf.cast(side, tf.int32) if tf.is_tensor(side) else int(side) for side in sides]


def _level_strides(levels: Sequence[int]) -> list[int]:
    is_valid = len(levels) == 2 and 0 <= levels[0] <= levels[1] <= 16
    arguments.expect(is_valid, "`levels` must be (first, last), from 0 to 16.", levels=levels)
    return [2**level for level in range(levels[0], levels[1] + 1)]


def _cell_indices(side: Any, stride: int) -> tf.Tensor:
    return tf.cast(tf.range(-(-side // stride)), tf.float32)


def _anchor_sizes(shapes: Sequence[tuple[float, float]]) -> tf.Tensor:
    """Returns `(height, width)` for each pair of a side and an aspect ratio."""
    return tf.constant([(side / r**0.5, side * r**0.5) for side, r in shapes], tf.float32)
