"""Rotations and shears: sources that need a true warp, and the boxes that they leave."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine.color import Color
from detection_ops.engine.masks import Masks
from detection_ops.engine.render import Picture
from detection_ops.engine.resample import convert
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


def move_boxes(matrix: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Warps normalised `[..., 4]` boxes.

    Returns:
        The boxes around the parts of the warped rectangles that lie on the canvas, and roughly
        what share that is: 1 for all of it, 0 for nothing.
    """
    start, end = boxes[..., None, :2], boxes[..., None, 2:]
    corners = move_points(matrix, start + (end - start) * _CORNERS)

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

    grid = move_points(matrix, start + (end - start) * _GRID)
    share = tf.reduce_mean(floats(tf.reduce_all((grid >= 0) & (grid <= 1), -1)), -1)
    whole = tf.reduce_all((corners >= -1e-6) & (corners <= 1 + 1e-6), [-1, -2])
    share = tf.clip_by_value(share, 0.5 / len(_GRID), 1 - 0.5 / len(_GRID))
    share = tf.where(whole, 1.0, share * floats(tf.reduce_any(real, [-1, -2])))
    return tf.concat([low, high], -1), share


def _read_at(inner: View, matrix: tf.Tensor, view: View, detail: float) -> tuple[View, tf.Tensor]:
    """How to render what is to be warped, and the matrix from output pixels to that rendering.

    It is rendered at `detail` times the output's resolution, so that the warp never shrinks by
    much, but is not enlarged past both its source and its own canvas.
    """
    total = view.matrix() @ matrix
    native = tf.maximum(1 / tf.reduce_min(tf.abs(inner.full_scale)), 1.0)
    zoom = tf.minimum(detail * tf.sqrt(tf.abs(determinant(total))), native)
    step = inner.resized(tf.maximum(rounded(floats(inner.size) * zoom), 1))
    return step, step.matrix() @ invert(total)


@dataclasses.dataclass(frozen=True, eq=False)
class WarpedPicture:
    """`picture` under `matrix`, with `fill` wherever that leaves a gap."""

    picture: Picture
    matrix: tf.Tensor
    fill: Any

    def draw(self, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
        step, back = _read_at(self.picture.view, self.matrix, view, detail=1.0)
        pixels = self.picture.move(step).render(tf.float32)
        # The op counts from pixel centres, and fills with one number for all channels.
        to_corner = tf.constant([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], tf.float32)
        back = invert(to_corner) @ back @ to_corner
        uniform = bool((self.fill == self.fill[0]).all())
        if not uniform:
            pixels = Color(offset=-self.fill).apply(pixels)
        pixels = tf.raw_ops.ImageProjectiveTransformV3(
            images=pixels[None],
            transforms=tf.reshape(back, [1, 9])[:, :8],
            output_shape=tf.maximum(view.size, 1),
            fill_value=self.fill[0] if uniform else 0.0,
            interpolation="NEAREST" if self.picture.nearest else "BILINEAR",
        )[0, : view.size[0], : view.size[1]]
        pixels.set_shape([None, None, self.picture.channels])
        if not uniform:
            pixels = Color(offset=self.fill).apply(pixels)
        return convert(pixels, color, dtype)


@dataclasses.dataclass(frozen=True, eq=False)
class WarpedMasks:
    """`masks` under `matrix`."""

    masks: Masks
    matrix: tf.Tensor

    def draw(self, view: View, rows: tf.Tensor) -> tf.Tensor:
        step, back = _read_at(self.masks.view, self.matrix, view, detail=4.0)
        masks = self.masks.take(rows).move(step).render()
        start, end = tf.unstack(view.bounds)
        ys, xs = (floats(tf.range(start[axis], end[axis])) + 0.5 for axis in (0, 1))
        x, y = (tf.floor(xs * back[i, 0] + (ys * back[i, 1] + back[i, 2])[:, None]) for i in (0, 1))
        height, width = tf.unstack(step.size)
        inside = (x >= 0) & (x < floats(width)) & (y >= 0) & (y < floats(height))
        # One index for all masks; gaps point at a zero after the last pixel.
        index = tf.cast(y, tf.int32) * width + tf.cast(x, tf.int32)
        flat = tf.pad(tf.reshape(masks, [tf.size(rows), height * width]), [[0, 0], [0, 1]])
        masks = tf.gather(flat, tf.where(inside, index, height * width), axis=1)
        return tf.pad(masks, tf.concat([[[0, 0]], tf.stack([start, view.size - end], 1)], 0))
