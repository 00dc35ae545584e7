"""Computes which stored pixel each mask pixel shows. All renderers use this, so they agree."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.view import View, cover_with_pixels, to_float


class Grid(NamedTuple):
    """Copies the rows `ys` and columns `xs` of a mask, transposed if `swapped`, to `corner`."""

    ys: tf.Tensor
    xs: tf.Tensor
    corner: tf.Tensor
    swapped: tf.Tensor | None


class GridLookup(NamedTuple):
    """Puts the `rows` of `source` on a canvas of `size`. Without a `grid` they are unchanged."""

    source: lazy.DenseMasks | lazy.EncodedMasks
    rows: tf.Tensor
    size: tf.Tensor
    grid: Grid | None


class WarpLookup(NamedTuple):
    """Within `bounds`, each pixel shows the pixel of `inner` that the affine `back` maps it to."""

    inner: "Lookup"
    back: tf.Tensor
    bounds: tf.Tensor
    size: tf.Tensor


class JoinedLookup(NamedTuple):
    """Concatenates the masks of all `parts`, on one canvas of `size`."""

    parts: Sequence["Lookup"]
    size: tf.Tensor


Lookup = GridLookup | WarpLookup | JoinedLookup


def build(masks: lazy.LazyMasks) -> Lookup:
    source, view, rows = masks.source, masks.view, masks.rows
    if isinstance(source, lazy.WarpedMasks):
        step, back = affine.prepare_warp(source.masks.view, source.matrix, view, detail=4.0)
        return WarpLookup(build(source.masks.take(rows).move(step)), back, view.bounds, view.size)
    if isinstance(source, lazy.JoinedMasks):
        parts, first = [], 0
        for part in source.parts:
            count = tf.size(part.rows)
            own = tf.boolean_mask(rows - first, (rows >= first) & (rows < first + count))
            # The resize brings masks that are stored at another resolution to the canvas's.
            resize = view.resize_step(view.size, view.sampling)
            parts.append(build(part.take(own).move(view).move(resize)))
            first += count
        return JoinedLookup(parts, view.size)
    if not view.moves:
        return GridLookup(source, rows, view.size, None)
    stored = tf.shape(source.masks)[1:] if isinstance(source, lazy.DenseMasks) else source.size
    ys, xs = find_nearest(view, source.size, view.orient(stored))
    return GridLookup(source, rows, view.size, Grid(ys, xs, view.bounds[0], view.swapped))


def find_nearest(
    view: View, size: tf.Tensor, stored: tf.Tensor, with_padding: bool = False
) -> list[tf.Tensor]:
    """Returns the stored y and x indices of the visible pixels, or of all if `with_padding`."""
    extent, stored = view.orient(to_float(size)), to_float(stored)
    scale, offset = view.full_scale, view.full_offset
    convention = view.sampling.convention if view.sampling else "half_pixel"
    start, end = tf.unstack(view.bounds)
    # Indices stay inside the visible window, so that nothing cropped away comes back.
    first, stop = cover_with_pixels((view.visible - offset) / scale * stored / extent, stored)
    low, high, density = tf.unstack(first), tf.unstack(stop - 1), stored / extent
    indices = []
    for axis in (0, 1):
        ends = (0, view.size[axis]) if with_padding else (start[axis], end[axis])
        canvas = to_float(tf.range(*ends))
        if convention == "tf1_corners":
            span = tf.maximum(to_float(end[axis] - start[axis]) - 1, 1.0)
            along = (canvas - to_float(start[axis])) / span
            along = tf.where(scale[axis] < 0, 1 - along, along)
            position = low[axis] + along * (high[axis] - low[axis]) + 0.5
        else:
            centre = 0.5 if convention == "half_pixel" else 0.0
            position = (canvas + centre - offset[axis]) / scale[axis]
            # A position on the border of two pixels belongs to the one that comes later on canvas.
            position = position * density[axis] + 2e-4 * tf.sign(scale[axis])
        indices.append(tf.cast(tf.clip_by_value(position, low[axis], high[axis]), tf.int32))
    return indices
