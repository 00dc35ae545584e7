"""Moves: how a geometric step transforms points, boxes, images and masks.

Points are normalised `[..., 2]` `(y, x)`, and boxes `[..., 4]` `(ymin, xmin, ymax, xmax)`.
"""

import functools
from typing import Any

import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.view import Sampling, View, to_float

_ROUNDING = 1e-6


class Move:
    """The move that changes nothing. Each subclass overrides the methods for what it changes.

    Attributes:
        zoom: The factor on areas, or None for 1.
        fill: The color of the image's padding.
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

    def is_visible(self, points: tf.Tensor) -> tf.Tensor | None:
        """Returns which moved points are still visible, or None if all are."""
        return None

    def clip_boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        """Clips moved boxes to the canvas."""
        return boxes

    def visible_fraction(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor | None:
        """Returns each object's visible fraction from its old and new box, or None if all are 1."""
        return None


class NanPointFilter(Move):
    """Marks the points that are NaN as invisible."""

    def is_visible(self, points: tf.Tensor) -> tf.Tensor:
        return ~tf.reduce_any(tf.math.is_nan(points), -1)


def _is_on_canvas(points: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.abs(points - 0.5) <= 0.5 + _ROUNDING, -1)


class Placement(Move):
    """An axis-aligned `step` from a canvas of `size`. Without `clip`, annotations may stick out."""

    def __init__(self, step: View, size: tf.Tensor, fill: Any, clip: bool) -> None:
        self.step, self.fill, self._clips = step, fill, clip and step.cuts
        self.cuts = step.cuts
        # A plain resize leaves normalised values alone.
        self._relative = step.normalize(size) if step.pads or step.cuts or step.flips else None
        if step.sampling is not None:
            self.zoom = tf.abs(tf.reduce_prod(step.full_scale))
        # A plan, its image and its masks mostly have one view, which is then folded once.
        self.view = functools.cache(lambda view: view.then(step))

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return points if self._relative is None else self._relative.points(to_float(points))

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        if self._relative is None:
            return boxes
        moved = self._relative.corners(tf.reshape(to_float(boxes), [-1, 2, 2]))
        moved = tf.reshape(moved, [-1, 4] if boxes.shape.rank == 2 else tf.shape(boxes))
        moved.set_shape(boxes.shape)
        return moved

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        return image.move(self.step, fill, self.view(image.view))

    def masks(self, masks: LazyMasks) -> LazyMasks:
        return masks.move(self.step, self.view(masks.view))

    def is_visible(self, points: tf.Tensor) -> tf.Tensor | None:
        return _is_on_canvas(points) if self._clips else None

    def clip_boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.minimum(tf.maximum(boxes, 0.0), 1.0) if self._clips else boxes

    def visible_fraction(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor | None:
        if not self.step.cuts:
            return None
        start, end = tf.split(after, 2, 1)
        left, sides = tf.minimum(end, 1.0) - tf.maximum(start, 0.0), end - start
        # A remnant too thin to hold a pixel's centre counts as nothing.
        fraction = tf.where(left * to_float(self.step.size) >= 0.5, left / sides, 0.0)
        return tf.reduce_prod(tf.where(sides - left <= _ROUNDING, 1.0, fraction), 1)


class Warp(Move):
    """An affine `matrix` in pixels, from a canvas of size `before` to one of size `after`."""

    def __init__(self, matrix: tf.Tensor, before: tf.Tensor, after: Any, fill: Any) -> None:
        self.matrix, self.fill, self.cuts = matrix, fill, True
        self.canvas = View.from_size(after, sampling=Sampling())
        self.zoom = tf.abs(affine.determinant(affine.to_entries(matrix)))
        self._relative = affine.normalize(matrix, before, self.canvas.size)

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return affine.move_points(self._relative, to_float(points))

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return affine.move_boxes(self._relative, to_float(boxes))

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        return image.with_source(lazy.WarpedImage(image, self.matrix, fill), self.canvas)

    def masks(self, masks: LazyMasks) -> LazyMasks:
        rows = tf.range(tf.size(masks.rows))
        return LazyMasks(lazy.WarpedMasks(masks, self.matrix), self.canvas, rows)

    def is_visible(self, points: tf.Tensor) -> tf.Tensor:
        return _is_on_canvas(points)

    def visible_fraction(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        fraction = affine.estimate_visible_fraction(self._relative, to_float(before))
        start, end = tf.split(after, 2, 1)
        shows = tf.reduce_all((end - start) * to_float(self.canvas.size) >= 0.5, 1)
        return tf.where(shows | (fraction >= 1), fraction, 0.0)


class BatchPadding(Move):
    """Rescales annotations for a padded batch, in which each image covers `fractions`, `[B, 2]`."""

    def __init__(self, fractions: tf.Tensor) -> None:
        self._fractions = fractions

    def points(self, points: tf.Tensor) -> tf.Tensor:
        return points * tf.reshape(self._fractions, [-1, *[1] * (points.shape.rank - 2), 2])

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.concat([self.points(corner) for corner in tf.split(boxes, 2, -1)], -1)
