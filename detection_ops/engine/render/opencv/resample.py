"""Reads the window of a stored image that a frame shows, and warps it once."""

import math
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.lazy import RATIOS, Shrunk
from detection_ops.engine.render.opencv import decoding
from detection_ops.engine.render.opencv.frames import Affine, Frame, Pair
from detection_ops.engine.render.slots import Slot, Values
from detection_ops.engine.view import Sampling
from detection_ops.images import headers

SAMPLINGS = (None, Sampling(), Sampling(convention="tf1"))
"""The ways to resize that `resample` has."""

_ROUNDING = 0.01  # Of a source pixel: the error that float32 can leave in a window's edge.
_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def room(into: np.ndarray | None, size: Pair, like: np.ndarray) -> np.ndarray:
    """Where to put pixels of the type of `like`: `into` if that will do."""
    if into is not None and into.dtype == like.dtype:
        return into
    return np.empty((*size, like.shape[2]), like.dtype)


def stored(image: Any, frame: Frame, values: Values, into: np.ndarray | None) -> np.ndarray:
    """The pixels of `frame`, from what `Stored.image` may be, in slots."""
    if type(image) is Slot:
        return resample(np.asarray(values[image]), frame, into)
    if type(image) is Shrunk:
        frame = frame._replace(sampling=Sampling())
        return resample(np.asarray(values[image.pixels]), frame, into, values[image.level])
    if values[image.format] != headers.JPEG:
        return resample(decoding.image(image, values), frame, into)
    level, (height, width) = _level(frame), values[image.size]
    size = -(-height >> level), -(-width >> level)
    ys, xs, back = _window(frame, size, level)
    return _fitted(decoding.jpeg_window(values[image.data], size, ys, xs, level), back, frame, into)


def _level(frame: Frame) -> int:
    """As `lazy.level_for`. The OD API's convention never averages."""
    scale = max(abs(frame.scale[0]), abs(frame.scale[1]))
    if scale > 0.51 or frame.sampling is None or frame.sampling.convention != "half_pixel":
        return 0
    return sum(scale * ratio <= 1.0001 for ratio in RATIOS[1:])


def resample(
    pixels: np.ndarray, frame: Frame, into: np.ndarray | None, halved: int = 0
) -> np.ndarray:
    """The pixels of `frame`, from those of its source after so many halvings."""
    level, (height, width, _) = max(_level(frame), halved), pixels.shape
    more = level - halved
    ys, xs, back = _window(frame, (-(-height >> more), -(-width >> more)), level)
    window = pixels[ys.start << more : ys.stop << more, xs.start << more : xs.stop << more]
    return _fitted(_pooled(window, RATIOS[more]) if more else window, back, frame, into)


def _window(frame: Frame, size: Pair, level: int) -> tuple[slice, slice, Affine]:
    """What shows of a source of `size` after `level` halvings, and the `back` of its `warp`."""
    (top, left, bottom, right), (y_offset, x_offset) = frame.visible, frame.offset
    height, width = size[::-1] if frame.swapped else size
    y_scale, x_scale = frame.scale[0] * RATIOS[level], frame.scale[1] * RATIOS[level]
    is_tf1 = frame.sampling is not None and frame.sampling.convention == "tf1"
    ys, y = _span(top, bottom, y_scale, y_offset, height, is_tf1)
    xs, x = _span(left, right, x_scale, x_offset, width, is_tf1)
    if frame.swapped:
        return xs, ys, (0, 1 / y_scale, y, 1 / x_scale, 0, x)
    return ys, xs, (1 / x_scale, 0, x, 0, 1 / y_scale, y)


def _fitted(window: np.ndarray, back: Affine, frame: Frame, into: np.ndarray | None) -> np.ndarray:
    (height, width), (rows, columns, _), (x_step, _, x, _, y_step, y) = (
        frame.size,
        window.shape,
        back,
    )
    drift = _drift(y, y_step, rows, height) + _drift(x, x_step, columns, width)
    if frame.swapped or drift > _ROUNDING:
        return warp(window, back, frame.size, into)
    # The window fills the frame exactly, for which there are quicker calls.
    is_resized = (rows, columns) != (height, width)
    if y_step < 0 or x_step < 0:
        axes = 1 if y_step > 0 else 0 if x_step > 0 else -1
        window = cv2.flip(window, axes, room(None if is_resized else into, (rows, columns), window))
    if is_resized:
        return cv2.resize(window, (width, height), room(into, frame.size, window))
    return window


def _drift(first: float, step: float, stored: int, shown: int) -> float:
    """How far from where a plain resize reads the first and the last pixel read."""
    centre = stored / shown / 2 - 0.5
    wanted = centre if step > 0 else stored - 1 - centre
    return abs(first - wanted) + abs(shown * abs(step) - stored)


def _span(
    first: float, last: float, scale: float, offset: float, extent: int, is_tf1: bool
) -> tuple[slice, float]:
    """Along one axis: the stored pixels that show, and where among them the first pixel reads."""
    low, high = (first - offset) / scale, (last - offset) / scale
    if scale < 0:
        low, high = high, low
    start = max(min(math.floor(low + _ROUNDING), extent - 1), 0)
    end = max(min(math.ceil(high - _ROUNDING), extent), start + 1)
    centre = 0.5 * (abs(scale) if is_tf1 else 1)
    return slice(start, end), (centre - offset) / scale - start - 0.5


def _pooled(pixels: np.ndarray, ratio: int) -> np.ndarray:
    """What a JPEG decoder's DCT scaling gives, from pixels."""
    height, width, channels = pixels.shape
    if height % ratio or width % ratio:
        below, beside = -height % ratio, -width % ratio
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    height, width = -(-height // ratio), -(-width // ratio)
    out = np.empty((height, width, channels), pixels.dtype)
    return cv2.resize(pixels, (width, height), out, interpolation=cv2.INTER_AREA)


def warp(
    pixels: np.ndarray, back: Affine, size: Pair, into: np.ndarray | None, fill: Any = None
) -> np.ndarray:
    """`back` sends an output pixel's index to the source's. Without `fill`, the edge repeats."""
    matrix, out = np.array((back[:3], back[3:])), room(into, size, pixels)
    border = (cv2.BORDER_REPLICATE, 0) if fill is None else (cv2.BORDER_CONSTANT, fill)
    return cv2.warpAffine(pixels, matrix, (size[1], size[0]), out, _BACKWARDS, *border)
