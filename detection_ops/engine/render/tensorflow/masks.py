"""Draws `LazyMasks`, with one function for each kind of lookup."""

import functools
from typing import Any

import tensorflow as tf

from detection_ops.engine import lazy
from detection_ops.engine.render import lookups
from detection_ops.engine.view import to_float
from detection_ops.images.masks import StoredMasks


def draw_masks(masks: lazy.LazyMasks) -> tf.Tensor:
    """Draws the `[N, H, W]` masks."""
    drawn = draw_lookup(lookups.build(masks))
    drawn.set_shape(masks.static_shape)
    return drawn


@functools.singledispatch
def draw_lookup(lookup: Any) -> tf.Tensor:
    """Draws the `[N, H, W]` masks. This default handles a `GridLookup`."""
    source, rows, size, grid = lookup
    if isinstance(source, lazy.EncodedMasks):
        return _draw_encoded(source.files, rows, size, grid)
    masks = stored = tf.gather(source.masks, rows)
    if grid is None:
        return masks
    if grid.swapped is not None:
        masks = tf.cond(grid.swapped, lambda: tf.transpose(stored, [0, 2, 1]), lambda: stored)
    masks = tf.gather(tf.gather(masks, grid.ys, axis=1), grid.xs, axis=2)
    return _pad_to_canvas(masks, grid.corner, size)


@draw_lookup.register
def _draw_joined(lookup: lookups.JoinedLookup) -> tf.Tensor:
    return tf.concat([draw_lookup(part) for part in lookup.parts], 0)


@draw_lookup.register
def _draw_warped(lookup: lookups.WarpLookup) -> tf.Tensor:
    masks, back = draw_lookup(lookup.inner), lookup.back
    start, end = tf.unstack(lookup.bounds)
    ys, xs = (to_float(tf.range(start[axis], end[axis])) + 0.5 for axis in (0, 1))
    x, y = (tf.floor(xs * back[i, 0] + (ys * back[i, 1] + back[i, 2])[:, None]) for i in (0, 1))
    height, width = tf.unstack(lookup.inner.size)
    inside = (x >= 0) & (x < to_float(width)) & (y >= 0) & (y < to_float(height))
    # One index for all masks; gaps point at a zero after the last pixel.
    index = tf.cast(y, tf.int32) * width + tf.cast(x, tf.int32)
    flat = tf.pad(tf.reshape(masks, [tf.shape(masks)[0], height * width]), [[0, 0], [0, 1]])
    warped = tf.gather(flat, tf.where(inside, index, height * width), axis=1)
    return _pad_to_canvas(warped, start, lookup.size)


def _pad_to_canvas(masks: tf.Tensor, corner: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    margins = tf.stack([corner, size - corner - tf.shape(masks)[1:]], 1)
    return tf.pad(masks, tf.concat([[[0, 0]], margins], 0))


def _draw_encoded(
    files: Any, rows: tf.Tensor, size: tf.Tensor, grid: lookups.Grid | None
) -> tf.Tensor:
    decode = files.decode_raw if isinstance(files, StoredMasks) else files

    def draw_one(row: tf.Tensor) -> tf.Tensor:
        mask = stored = decode(row)
        if grid is None:
            return tf.minimum(mask, 1)
        if grid.swapped is not None:
            mask = tf.cond(grid.swapped, lambda: tf.transpose(stored), lambda: stored)
        # Work on columns is slow and most objects are small, so only their extent is touched.
        top, bottom = _find_extent(tf.gather(tf.reduce_max(mask, 1), grid.ys) > 0)
        band = tf.gather(mask, grid.ys[top:bottom])
        left, right = _find_extent(tf.gather(tf.reduce_max(band, 0), grid.xs) > 0)
        patch = tf.minimum(tf.gather(band, grid.xs[left:right], axis=1), 1)
        start = grid.corner + tf.stack([top, left])
        return tf.pad(patch, tf.stack([start, size - start - tf.shape(patch)], 1))

    def draw_all() -> tf.Tensor:
        spec = tf.TensorSpec([None, None], tf.uint8)
        return tf.map_fn(draw_one, rows, fn_output_signature=spec, parallel_iterations=1)

    masks = tf.cond(
        tf.size(rows) > 0, draw_all, lambda: tf.zeros(tf.concat([[0], size], 0), tf.uint8)
    )
    masks.set_shape([None, None, None])
    return masks


def _find_extent(filled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the start and end of the true entries on the last axis, or else (0, 0)."""
    count = tf.shape(filled)[-1]
    positions = tf.range(count)
    end = tf.maximum(tf.reduce_max(tf.where(filled, positions + 1, 0), -1), 0)
    return tf.minimum(tf.reduce_min(tf.where(filled, positions, count), -1), end), end


def binarize(masks: tf.Tensor) -> tf.Tensor:
    """Converts masks of any type to uint8."""
    return masks if masks.dtype == tf.uint8 else tf.cast(to_float(masks) >= 0.5, tf.uint8)


def masks_to_boxes(masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the normalised `[N, 4]` boxes of `[N, H, W]` masks, and which masks are not empty."""
    masks = binarize(masks)
    top, bottom = _find_extent(tf.reduce_max(masks, 2) > 0)
    left, right = _find_extent(tf.reduce_max(masks, 1) > 0)
    size = tf.tile(tf.maximum(tf.shape(masks)[1:], 1), [2])
    return to_float(tf.stack([top, left, bottom, right], 1)) / to_float(size), bottom > top
