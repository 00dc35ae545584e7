"""Draws `LazyMasks`: one function for each of their sources."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.view import View, floats


def draw_masks(masks: lazy.LazyMasks) -> tf.Tensor:
    """The `[N, H, W]` masks."""
    drawn = _draw(masks.source, masks.view, masks.rows)
    if masks.view.moves:
        drawn.set_shape([masks.rows.shape[0], *masks.view.static_size])
    return drawn


@functools.singledispatch
def _draw(source: Any, view: View, rows: tf.Tensor) -> tf.Tensor:
    """The masks of `rows` on the canvas of `view`. `DenseMasks` are the usual source."""
    masks = tf.gather(source.masks, rows)
    if not view.moves:
        return masks
    if view.swapped is not None:
        stored = masks
        masks = tf.cond(view.swapped, lambda: tf.transpose(stored, [0, 2, 1]), lambda: stored)
    ys, xs = _nearest(view, source.size, tf.shape(masks)[1:])
    masks = tf.gather(tf.gather(masks, ys, axis=1), xs, axis=2)
    start, end = tf.unstack(view.bounds)
    return tf.pad(masks, tf.concat([[[0, 0]], tf.stack([start, view.size - end], 1)], 0))


@_draw.register
def _encoded(source: lazy.EncodedMasks, view: View, rows: tf.Tensor) -> tf.Tensor:
    def many() -> tf.Tensor:
        place = _placer(view, source.size) if view.moves else lambda mask: tf.minimum(mask, 1)
        spec = tf.TensorSpec([None, None], tf.uint8)
        return tf.map_fn(
            lambda row: place(source.decode(row)),
            rows,
            fn_output_signature=spec,
            parallel_iterations=1,
        )

    nothing = tf.concat([[0], view.size], 0)
    masks = tf.cond(tf.size(rows) > 0, many, lambda: tf.zeros(nothing, tf.uint8))
    masks.set_shape([None, None, None])
    return masks


@_draw.register
def _joined(source: lazy.JoinedMasks, view: View, rows: tf.Tensor) -> tf.Tensor:
    drawn, first = [], 0
    for part in source.parts:
        count = tf.size(part.rows)
        own = tf.boolean_mask(rows - first, (rows >= first) & (rows < first + count))
        # The resize brings masks that are stored at another resolution to the canvas's.
        drawn.append(
            draw_masks(part.take(own).move(view).move(view.resized(view.size, view.sampling)))
        )
        first += count
    return tf.concat(drawn, 0)


@_draw.register
def _warped(source: lazy.WarpedMasks, view: View, rows: tf.Tensor) -> tf.Tensor:
    step, back = affine.before_warp(source.masks.view, source.matrix, view, detail=4.0)
    masks = draw_masks(source.masks.take(rows).move(step))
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
        patch = tf.minimum(tf.gather(band, xs[left:right], axis=1), 1)
        start = corner + tf.stack([top, left])
        return tf.pad(patch, tf.stack([start, view.size - start - tf.shape(patch)], 1))

    return place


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
