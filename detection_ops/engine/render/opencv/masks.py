"""Draws mask lookups exactly as TensorFlow does, and touches only each object's extent."""

from typing import Any

import cv2
import numpy as np

from detection_ops.engine.render import lookups
from detection_ops.engine.render.opencv import frames
from detection_ops.engine.render.opencv.mask_files import Patch, decode_mask
from detection_ops.engine.render.slots import Values


def draw(lookup: Any, values: Values, out: np.ndarray) -> None:
    """Writes the masks into an `[N, H, W]` array of zeros."""
    for mask, patch in zip(out, _draw_patches(lookup, values), strict=False):
        if patch is not None:
            top, left, pixels = patch
            mask[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels


def _draw_patches(lookup: Any, values: Values) -> list[Patch]:
    if type(lookup) is lookups.JoinedLookup:
        return [patch for part in lookup.parts for patch in _draw_patches(part, values)]
    if type(lookup) is lookups.WarpLookup:
        back, bounds = values[lookup.back], values[lookup.bounds]
        return [x and _warp_patch(x, back, bounds) for x in _draw_patches(lookup.inner, values)]
    files, rows = lookup.source.files, np.asarray(values[lookup.rows]).tolist()
    stored = [decode_mask(files, values, row) for row in rows]
    if lookup.grid is None:
        return stored
    return [x and _resample_patch(x, lookup.grid, values) for x in stored]


def _resample_patch(patch: tuple[int, int, np.ndarray], grid: Any, values: Values) -> Patch:
    y, x, pixels = patch
    if grid.swapped is not None and values[grid.swapped]:
        y, x, pixels = x, y, pixels.T
    top, ys = _find_run(np.asarray(values[grid.ys]), y, pixels.shape[0])
    left, xs = _find_run(np.asarray(values[grid.xs]), x, pixels.shape[1])
    if not (len(ys) and len(xs)):
        return None
    corner = values[grid.corner]
    return corner[0] + top, corner[1] + left, pixels.take(xs, 1).take(ys, 0)


def _find_run(indices: np.ndarray, start: int, count: int) -> tuple[int, np.ndarray]:
    """Finds the monotonic `indices` that read `count` pixels from `start`, and their position."""
    if len(indices) and indices[0] > indices[-1]:
        last, first = (len(indices) - indices[::-1].searchsorted((start, start + count))).tolist()
    else:
        first, last = indices.searchsorted((start, start + count)).tolist()
    return first, indices[first:last] - start


def _warp_patch(patch: tuple[int, int, np.ndarray], back: Any, bounds: Any) -> Patch:
    y, x, pixels = patch
    reach = y - 1, x - 1, y + pixels.shape[0] + 1, x + pixels.shape[1] + 1
    matrix, within = (*back[0], *back[1]), (*bounds[0], *bounds[1])
    top, left, bottom, right = frames.find_warped_bounds(matrix, reach, within)
    if top >= bottom or left >= right:
        return None
    # TensorFlow's own float32 arithmetic, so that a position on a border falls to the same side.
    ys, xs = (np.arange(*ends, dtype=np.float32) + 0.5 for ends in ((top, bottom), (left, right)))
    maps = []
    for (along_x, along_y, offset), start in zip(
        np.array(back[:2], np.float32), (x, y), strict=True
    ):
        position = xs * along_x + (ys * along_y + offset)[:, None]
        maps.append(np.subtract(np.floor(position, out=position), start, out=position))
    return top, left, cv2.remap(pixels, maps[0], maps[1], cv2.INTER_NEAREST)
