"""Instance masks to be: which rows of which source, seen through what view."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import tensorflow as tf

from detection_ops.engine.view import View, floats


class MaskSource(Protocol):
    def draw(self, view: View, rows: tf.Tensor) -> tf.Tensor:
        """The `[len(rows), H, W]` masks on the canvas of `view`. `rows` ascend."""


@dataclasses.dataclass(frozen=True, eq=False)
class Masks:
    """Nothing is decoded or copied until `render`, so dropped objects cost nothing."""

    source: MaskSource
    view: View
    rows: tf.Tensor

    def move(self, step: View, folded: View | None = None) -> "Masks":
        return dataclasses.replace(self, view=folded or self.view.then(step))

    def take(self, rows: tf.Tensor) -> "Masks":
        return dataclasses.replace(self, rows=tf.gather(self.rows, rows))

    def render(self) -> tf.Tensor:
        masks = self.source.draw(self.view, self.rows)
        if self.view.moves:
            masks.set_shape([self.rows.shape[0], *self.view.static_size])
        return masks

    @classmethod
    def join(cls, parts: Sequence["Masks"], view: View) -> "Masks":
        """All rows of `parts`, which lie on one canvas; `view` is that canvas unmoved."""
        count = tf.add_n([tf.size(part.rows) for part in parts])
        return cls(_Joined(parts), view, tf.range(count))


@dataclasses.dataclass(frozen=True, eq=False)
class DenseMasks:
    """`[N, h, w]` masks, at any resolution, of an image of `size`."""

    masks: tf.Tensor
    size: tf.Tensor

    def draw(self, view: View, rows: tf.Tensor) -> tf.Tensor:
        masks = tf.gather(self.masks, rows)
        if not view.moves:
            return masks
        if view.swapped is not None:
            stored = masks
            masks = tf.cond(view.swapped, lambda: tf.transpose(stored, [0, 2, 1]), lambda: stored)
        ys, xs = _nearest(view, self.size, tf.shape(masks)[1:])
        masks = tf.gather(tf.gather(masks, ys, axis=1), xs, axis=2)
        start, end = tf.unstack(view.bounds)
        return tf.pad(masks, tf.concat([[[0, 0]], tf.stack([start, view.size - end], 1)], 0))


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedMasks:
    """Masks of an image of `size` that `decode(row)` gives one at a time, as uint8 of that size.

    Any value but 0 counts as covered.
    """

    decode: Callable[[tf.Tensor], tf.Tensor]
    size: tf.Tensor

    def draw(self, view: View, rows: tf.Tensor) -> tf.Tensor:
        def many() -> tf.Tensor:
            place = _placer(view, self.size) if view.moves else _as_ones
            spec = tf.TensorSpec([None, None], tf.uint8)
            return tf.map_fn(
                lambda row: place(self.decode(row)),
                rows,
                fn_output_signature=spec,
                parallel_iterations=1,
            )

        nothing = tf.concat([[0], view.size], 0)
        masks = tf.cond(tf.size(rows) > 0, many, lambda: tf.zeros(nothing, tf.uint8))
        masks.set_shape([None, None, None])
        return masks


def _as_ones(mask: tf.Tensor) -> tf.Tensor:
    return tf.minimum(mask, 1)


def _placer(view: View, size: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
    """The function that puts one mask of `size` on the view's canvas."""
    ys, xs = _nearest(view, size, view.orient(size))
    corner = view.bounds[0]

    def place(stored: tf.Tensor) -> tf.Tensor:
        mask = stored
        if view.swapped is not None:
            mask = tf.cond(view.swapped, lambda: tf.transpose(stored), lambda: stored)
        # Work on columns is slow and most objects are small, so only their extent is touched.
        top, bottom = _extent(tf.gather(tf.reduce_max(mask, 1), ys) > 0)
        band = tf.gather(mask, ys[top:bottom])
        left, right = _extent(tf.gather(tf.reduce_max(band, 0), xs) > 0)
        patch = _as_ones(tf.gather(band, xs[left:right], axis=1))
        start = corner + tf.stack([top, left])
        return tf.pad(patch, tf.stack([start, view.size - start - tf.shape(patch)], 1))

    return place


@dataclasses.dataclass(frozen=True, eq=False)
class _Joined:
    parts: Sequence[Masks]

    def draw(self, view: View, rows: tf.Tensor) -> tf.Tensor:
        drawn, first = [], 0
        for part in self.parts:
            count = tf.size(part.rows)
            own = tf.boolean_mask(rows - first, (rows >= first) & (rows < first + count))
            # The resize brings masks that are stored at another resolution to the canvas's.
            drawn.append(
                part.take(own).move(view).move(view.resized(view.size, view.sampling)).render()
            )
            first += count
        return tf.concat(drawn, 0)


def _nearest(view: View, size: tf.Tensor, stored: tf.Tensor) -> list[tf.Tensor]:
    """For y and x, the stored index of each visible canvas pixel."""
    extent = view.orient(floats(size))
    scale, offset = view.full_scale, view.full_offset
    convention = view.sampling.convention if view.sampling else "half_pixel"
    start, end = tf.unstack(view.bounds)
    # Indices stay inside the visible window, so that nothing cropped away comes back.
    window = (view.visible - offset) / scale * floats(stored) / extent
    last = floats(stored) - 1
    low = tf.clip_by_value(tf.floor(tf.reduce_min(window, 0) + 0.01), 0.0, last)
    high = tf.clip_by_value(tf.math.ceil(tf.reduce_max(window, 0) - 0.01) - 1, low, last)
    indices = []
    for axis in (0, 1):
        canvas = floats(tf.range(start[axis], end[axis]))
        if convention == "tf1_corners":
            along = (canvas - floats(start[axis])) / tf.maximum(floats(tf.size(canvas)) - 1, 1.0)
            along = tf.where(scale[axis] < 0, 1 - along, along)
            position = low[axis] + along * (high[axis] - low[axis]) + 0.5
        else:
            centre = 0.5 if convention == "half_pixel" else 0.0
            position = (canvas + centre - offset[axis]) / scale[axis]
            # A position on the border of two pixels belongs to the one that comes later on canvas.
            position = position * (floats(stored) / extent)[axis] + 2e-4 * tf.sign(scale[axis])
        indices.append(tf.cast(tf.clip_by_value(position, low[axis], high[axis]), tf.int32))
    return indices


def _extent(filled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The first true index along the last axis and one past the last; (0, 0) if there is none."""
    count = tf.shape(filled)[-1]
    positions = tf.range(count)
    end = tf.maximum(tf.reduce_max(tf.where(filled, positions + 1, 0), -1), 0)
    return tf.minimum(tf.reduce_min(tf.where(filled, positions, count), -1), end), end


def binary(masks: tf.Tensor) -> tf.Tensor:
    """Masks of any type as uint8."""
    return masks if masks.dtype == tf.uint8 else tf.cast(floats(masks) >= 0.5, tf.uint8)


def enclosing_boxes(masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The normalised `[N, 4]` boxes of `[N, H, W]` masks, and which masks are not empty."""
    masks = binary(masks)
    top, bottom = _extent(tf.reduce_max(masks, 2) > 0)
    left, right = _extent(tf.reduce_max(masks, 1) > 0)
    size = tf.tile(tf.maximum(tf.shape(masks)[1:], 1), [2])
    return floats(tf.stack([top, left, bottom, right], 1)) / floats(size), bottom > top
