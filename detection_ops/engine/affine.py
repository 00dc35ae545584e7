"""Affine maps: `[3, 3]` matrices on `(x, y, 1)`, and what they make of points and boxes."""

import numpy as np
import tensorflow as tf

from detection_ops.engine.view import View, floats, rounded

_GRID = (np.mgrid[:8, :8].reshape(2, -1).T.astype(np.float32) + 0.5) / 8
_CORNERS = np.array([[0, 0], [0, 1], [1, 1], [1, 0]], np.float32)


def invert(matrix: tf.Tensor) -> tf.Tensor:
    """Inverts an affine `[3, 3]`. Unlike `tf.linalg.inv` it cannot fail, and LiteRT has its ops."""
    a, b, x, c, d, y = tf.unstack(tf.reshape(matrix[:2], [6]))
    rows = tf.stack([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / (a * d - b * c)
    return tf.concat([rows, [[0.0, 0.0, 1.0]]], 0)


def determinant(matrix: tf.Tensor) -> tf.Tensor:
    return matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]


def move_points(matrix: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Applies a `[3, 3]` on `(x, y, 1)` to `[..., 2]` points `(y, x)`."""
    from_x, from_y, offset = tf.unstack(tf.reverse(matrix[:2], [0]), axis=1)
    return points[..., :1] * from_y + points[..., 1:] * from_x + offset


def normalised(matrix: tf.Tensor, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
    """`matrix` between coordinates that run from 0 to 1, for canvases of the two sizes."""
    source, target = (tf.concat([tf.reverse(floats(s), [0]), [1.0]], 0) for s in (before, after))
    return matrix * source / target[:, None]


def _spread(matrix: tf.Tensor, boxes: tf.Tensor, places: np.ndarray) -> tf.Tensor:
    """Where `[P, 2]` places within each of `[..., 4]` boxes land, `[..., P, 2]`."""
    start, end = boxes[..., None, :2], boxes[..., None, 2:]
    return move_points(matrix, start + (end - start) * places)


def move_boxes(matrix: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Warps normalised `[..., 4]` boxes, and encloses the part of each that is on the canvas."""
    start, end = boxes[..., None, :2], boxes[..., None, 2:]
    corners = _spread(matrix, boxes, _CORNERS)

    # The visible polygon's vertices: where its edges enter and leave, and covered canvas corners.
    along = tf.roll(corners, -1, -2) - corners
    along = tf.where(tf.abs(along) < 1e-9, 1e-9, along)
    crossings = (-1e-6 - corners) / along, (1 + 1e-6 - corners) / along
    enters = tf.maximum(tf.reduce_max(tf.minimum(*crossings), -1, keepdims=True), 0.0)
    leaves = tf.minimum(tf.reduce_min(tf.maximum(*crossings), -1, keepdims=True), 1.0)
    origins = move_points(invert(matrix), tf.constant(_CORNERS))
    covered = tf.reduce_all((origins >= start) & (origins <= end), -1, keepdims=True)
    vertices = [
        corners + enters * along,
        corners + leaves * along,
        tf.zeros_like(corners) + _CORNERS,
    ]
    points = tf.clip_by_value(tf.concat(vertices, -2), 0.0, 1.0)
    real = tf.concat([enters <= leaves, enters <= leaves, covered], -2)
    low = tf.reduce_min(tf.where(real, points, 1.0), -2)
    high = tf.maximum(tf.reduce_max(tf.where(real, points, 0.0), -2), low)
    return tf.concat([low, high], -1)


def fraction_on_canvas(matrix: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Roughly how much of each warped box is on the canvas: 1 only for all of it, and never 0."""
    corners, grid = _spread(matrix, boxes, _CORNERS), _spread(matrix, boxes, _GRID)
    fraction = tf.reduce_mean(floats(tf.reduce_all((grid >= 0) & (grid <= 1), -1)), -1)
    whole = tf.reduce_all((corners >= -1e-6) & (corners <= 1 + 1e-6), [-1, -2])
    return tf.where(whole, 1.0, tf.clip_by_value(fraction, 0.5 / len(_GRID), 1 - 0.5 / len(_GRID)))


def before_warp(
    inner: View, matrix: tf.Tensor, view: View, detail: float
) -> tuple[View, tf.Tensor]:
    """How to render what is to be warped, and the matrix from output pixels to that rendering.

    It is rendered at `detail` times the output's resolution, so that the warp never shrinks by
    much, but is not enlarged past both its source and its own canvas.
    """
    total = view.matrix() @ matrix
    native = tf.maximum(1 / tf.reduce_min(tf.abs(inner.full_scale)), 1.0)
    zoom = tf.minimum(detail * tf.sqrt(tf.abs(determinant(total))), native)
    step = inner.resized(tf.maximum(rounded(floats(inner.size) * zoom), 1))
    return step, step.matrix() @ invert(total)
