"""Affine transforms of points and boxes. A matrix is `[3, 3]` and acts on `(x, y, 1)`."""

from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine.view import View, round_to_int, to_float
from detection_ops.ops import oriented

Affine = tuple[Any, Any, Any, Any, Any, Any]
"""The first two rows of a matrix, as floats or as scalar tensors. Both renderers use this form."""

Bounds = tuple[Any, Any, Any, Any]
"""The top, left, bottom and right edges of a rectangle, in pixels."""

_GRID = (np.mgrid[:8, :8].reshape(2, -1).T.astype(np.float32) + 0.5) / 8
_CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]], np.float32)


def to_entries(matrix: tf.Tensor) -> Affine:
    return tuple(tf.unstack(tf.reshape(matrix[:2], [6])))


def determinant(matrix: Affine) -> Any:
    return matrix[0] * matrix[4] - matrix[1] * matrix[3]


def adjugate(matrix: Affine) -> Affine:
    """Returns the inverse, multiplied by the determinant."""
    a, b, x, c, d, y = matrix
    return d, -b, b * y - d * x, -c, a, c * x - a * y


def translation(x: Any, y: Any) -> Affine:
    return 1, 0, x, 0, 1, y


def compose(second: Affine, first: Affine) -> Affine:
    """Returns the transform that applies `first` and then `second`."""
    a, b, x, c, d, y = second
    e, f, u, g, h, v = first
    return (
        a * e + b * g, a * f + b * h, a * u + b * v + x,
        c * e + d * g, c * f + d * h, c * u + d * v + y,
    )  # fmt: skip


def move_bounds(matrix: Affine, bounds: Bounds, within: Bounds) -> Bounds:
    """Moves a rectangle, encloses it, and clips the result. All are floats, not tensors."""
    (a, b, x, c, d, y), (top, left, bottom, right) = matrix, bounds
    corners = (left, top), (right, top), (left, bottom), (right, bottom)
    xs = sorted([a * u + b * v for u, v in corners])
    ys = sorted([c * u + d * v for u, v in corners])
    top, left, bottom, right = within
    return (
        min(max(ys[0] + y, top), bottom), min(max(xs[0] + x, left), right),
        min(max(ys[3] + y, top), bottom), min(max(xs[3] + x, left), right),
    )  # fmt: skip


def invert(matrix: tf.Tensor) -> tf.Tensor:
    """Inverts an affine `[3, 3]`. Unlike `tf.linalg.inv` it cannot fail, and LiteRT has its ops."""
    entries = to_entries(matrix)
    rows = tf.reshape(tf.stack(adjugate(entries)), [2, 3]) / determinant(entries)
    return tf.concat([rows, [[0.0, 0.0, 1.0]]], 0)


def move_points(matrix: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Applies a `[3, 3]` on `(x, y, 1)` to `[..., 2]` points `(y, x)`."""
    from_x, from_y, offset = tf.unstack(tf.reverse(matrix[:2], [0]), axis=1)
    return points[..., :1] * from_y + points[..., 1:] * from_x + offset


def normalize(matrix: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """Converts `matrix` from pixels to normalised coordinates, for canvases of the two sizes."""
    source, target = (tf.concat([tf.reverse(to_float(s), [0]), [1.0]], 0) for s in (before, after))
    return matrix * source / target[:, None]


def _move_box_points(matrix: tf.Tensor, boxes: tf.Tensor, places: np.ndarray) -> tf.Tensor:
    """Moves `[P, 2]` relative positions in each of `[..., 4]` boxes. Returns `[..., P, 2]`."""
    start, end = boxes[..., None, :2], boxes[..., None, 2:]
    return move_points(matrix, start + (end - start) * places)


def move_boxes(matrix: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Warps normalised `[..., 4]` boxes, and encloses the part of each that is on the canvas."""
    corners = _move_box_points(matrix, boxes, _CORNERS)
    return oriented.visible_bounds(corners, to_float([0, 0, 1, 1]))


def estimate_visible_fraction(matrix: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Estimates the fraction of each warped box that is on the canvas.

    The result is 1 only if the box is fully visible, and is never 0.
    """
    corners = _move_box_points(matrix, boxes, _CORNERS)
    grid = _move_box_points(matrix, boxes, _GRID)
    fraction = tf.reduce_mean(to_float(tf.reduce_all((grid >= 0) & (grid <= 1), -1)), -1)
    is_inside = tf.reduce_all((corners >= -1e-6) & (corners <= 1 + 1e-6), [-1, -2])
    half_cell = 0.5 / len(_GRID)
    return tf.where(is_inside, 1.0, tf.clip_by_value(fraction, half_cell, 1 - half_cell))


def prepare_warp(
    inner: View, matrix: tf.Tensor, view: View, detail: float
) -> tuple[View, tf.Tensor]:
    """Returns the resize to apply before a warp, and the matrix from the output to its result.

    It is rendered at `detail` times the output's resolution, so that the warp never shrinks by
    much, but is not enlarged past both its source and its own canvas.
    """
    total = view.matrix() @ matrix
    native = tf.maximum(1 / tf.reduce_min(tf.abs(inner.full_scale)), 1.0)
    zoom = tf.minimum(detail * tf.sqrt(tf.abs(determinant(to_entries(total)))), native)
    step = inner.resize_step(tf.maximum(round_to_int(to_float(inner.size) * zoom), 1))
    return step, step.matrix() @ invert(total)
