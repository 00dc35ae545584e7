"""What a step does to the canvas, in terms that any kind of field can follow.

Points are normalised `[..., 2]` `(y, x)`, and boxes `[..., 4]` `(ymin, xmin, ymax, xmax)`.
"""

import functools
from typing import Any

import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.view import Sampling, View, floats

_ROUNDING = 1e-6


class Move:
    """The step that changes nothing. Each subclass overrides what it does change.

    Attributes:
        zoom: The factor on areas, or None for 1.
        fill: The image's padding.
        cuts: Whether the canvas's edges may hide something.
    """

    zoom: tf.Tensor | None = None
    fill: Any = lazy.BLACK
    cuts = False

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return points

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return boxes

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        return image

    def masks(self, masks: LazyMasks) -> LazyMasks:
        return masks

    def shown(self, points: tf.Tensor) -> tf.Tensor | None:
        """Which moved points can still be seen; None for all."""
        return None

    def clipped(self, boxes: tf.Tensor) -> tf.Tensor:
        """Moved boxes, confined to the canvas."""
        return boxes

    def fraction_left(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor | None:
        """How much of each object is left, given its box before and after; None for all of it."""
        return None


class HideLostPoints(Move):
    """Marks the points that are NaN as out of view."""

    def shown(self, points: tf.Tensor) -> tf.Tensor:
        return ~tf.reduce_any(tf.math.is_nan(points), -1)


def _on_canvas(points: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.abs(points - 0.5) <= 0.5 + _ROUNDING, -1)


class Place(Move):
    """An axis-aligned `step` from a canvas of `size`. Without `clip`, annotations may stick out."""

    def __init__(self, step: View, size: tf.Tensor, fill: Any, clip: bool) -> None:
        self.step, self.fill, self._clips = step, fill, clip and step.cuts
        self.cuts = step.cuts
        # A plain resize leaves normalised values alone.
        self._relative = step.normalised(size) if step.pads or step.cuts or step.flips else None
        if step.sampling is not None:
            self.zoom = tf.abs(tf.reduce_prod(step.full_scale))
        # A plan, its image and its masks mostly have one view, which is then folded once.
        self.view = functools.cache(lambda view: view.then(step))

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return points if self._relative is None else self._relative.points(floats(points))

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        if self._relative is None:
            return boxes
        moved = self._relative.corners(tf.reshape(floats(boxes), [-1, 2, 2]))
        moved = tf.reshape(moved, [-1, 4] if boxes.shape.rank == 2 else tf.shape(boxes))
        moved.set_shape(boxes.shape)
        return moved

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        return image.move(self.step, fill, self.view(image.view))

    def masks(self, masks: LazyMasks) -> LazyMasks:
        return masks.move(self.step, self.view(masks.view))

    def shown(self, points: tf.Tensor) -> tf.Tensor | None:
        return _on_canvas(points) if self._clips else None

    def clipped(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.maximum(boxes, 0.0), 1.0) if self._clips else boxes

    def fraction_left(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor | None:
        if not self.step.cuts:
            return None
        start, end = tf.split(after, 2, 1)
        left, whole = tf.minimum(end, 1.0) - tf.maximum(start, 0.0), end - start
        # A remnant too thin to hold a pixel's centre counts as nothing.
        fraction = tf.where(left * floats(self.step.size) >= 0.5, left / whole, 0.0)
        return tf.reduce_prod(tf.where(whole - left <= _ROUNDING, 1.0, fraction), 1)


class Warp(Move):
    """An affine `matrix` in pixels, from a canvas of size `before` to one of size `after`."""

    def __init__(self, matrix: tf.Tensor, before: tf.Tensor, after: Any, fill: Any) -> None:
        self.matrix, self.fill, self.cuts = matrix, fill, True
        self.canvas = View.of(after, sampling=Sampling())
        self.zoom = tf.abs(affine.determinant(affine.to_entries(matrix)))
        self._relative = affine.normalised(matrix, before, self.canvas.size)

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return affine.move_points(self._relative, floats(points))

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return affine.move_boxes(self._relative, floats(boxes))

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        return image.drawn_by(lazy.Warped(image, self.matrix, fill), self.canvas)

    def masks(self, masks: LazyMasks) -> LazyMasks:
        rows = tf.range(tf.size(masks.rows))
        return LazyMasks(lazy.WarpedMasks(masks, self.matrix), self.canvas, rows)

    def shown(self, points: tf.Tensor) -> tf.Tensor:
        return _on_canvas(points)

    def fraction_left(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        fraction = affine.fraction_on_canvas(self._relative, floats(before))
        start, end = tf.split(after, 2, 1)
        shows = tf.reduce_all((end - start) * floats(self.canvas.size) >= 0.5, 1)
        return tf.where(shows | (fraction >= 1), fraction, 0.0)


class Scale(Move):
    """A batch's padding: each image takes up `fractions`, `[B, 2]`, of the padded one."""

    def __init__(self, fractions: tf.Tensor) -> None:
        self._fractions = fractions

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return points * tf.reshape(self._fractions, [-1, *[1] * (points.shape.rank - 2), 2])

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.concat([self.points(corner) for corner in tf.split(boxes, 2, -1)], -1)
