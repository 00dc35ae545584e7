"""Draws a lookup of slots, bit for bit as TensorFlow does. Only each object's extent is touched."""

import math
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.render import lookups
from detection_ops.engine.render.opencv import decoding, frames
from detection_ops.engine.render.opencv.slots import Values

Patch = tuple[int, int, np.ndarray] | None
"""The top, the left and the pixels of what is not 0 in a mask; None if all is."""


def draw(lookup: Any, values: Values, out: np.ndarray) -> None:
    """Writes the masks to `[N, H, W]`, and zeros to any further rows."""
    out.fill(0)
    for mask, patch in zip(out, _patches(lookup, values), strict=False):
        if patch is not None:
            top, left, pixels = patch
            mask[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels


def _patches(lookup: Any, values: Values) -> list[Patch]:
    if type(lookup) is lookups.Joined:
        return [patch for part in lookup.parts for patch in _patches(part, values)]
    if type(lookup) is lookups.Slanted:
        back, bounds = values[lookup.back], values[lookup.bounds]
        return [x and _slanted(x, back, bounds) for x in _patches(lookup.inner, values)]
    files, rows = lookup.source.files, np.asarray(values[lookup.rows]).tolist()
    return [_picked(decoding.mask(files, values, row), lookup.grid, values) for row in rows]


def _picked(mask: np.ndarray, grid: Any, values: Values) -> Patch:
    x, y, width, height = cv2.boundingRect(mask)
    if not width:
        return None
    pixels = np.minimum(mask[y : y + height, x : x + width], 1)
    if grid is None:
        return y, x, pixels
    if grid.swapped is not None and values[grid.swapped]:
        y, x, height, width, pixels = x, y, width, height, pixels.T
    top, ys = _among(np.asarray(values[grid.ys]), y, height)
    left, xs = _among(np.asarray(values[grid.xs]), x, width)
    if not (len(ys) and len(xs)):
        return None
    corner = values[grid.corner]
    return corner[0] + top, corner[1] + left, pixels.take(xs, 1).take(ys, 0)


def _among(indices: np.ndarray, start: int, count: int) -> tuple[int, np.ndarray]:
    """The run of rising or falling `indices` that reads `count` from `start`, and where it is."""
    if len(indices) and indices[0] > indices[-1]:
        last, first = (len(indices) - indices[::-1].searchsorted((start, start + count))).tolist()
    else:
        first, last = indices.searchsorted((start, start + count)).tolist()
    return first, indices[first:last] - start


def _slanted(patch: tuple[int, int, np.ndarray], back: Any, bounds: Any) -> Patch:
    y, x, pixels = patch
    a, b, u, c, d, v = frames.inverse((*back[0], *back[1]))
    corners = [
        (x + across, y + down) for across in (0, pixels.shape[1]) for down in (0, len(pixels))
    ]
    landed = [c * x + d * y + v for x, y in corners], [a * x + b * y + u for x, y in corners]
    (top, bottom), (left, right) = (
        (max(math.floor(min(along)) - 1, low), min(math.ceil(max(along)) + 1, high))
        for along, low, high in zip(landed, *bounds, strict=True)
    )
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
