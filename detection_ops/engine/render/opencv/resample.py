"""Reads the window of a stored image that a frame shows, and warps it once."""

import math
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.lazy import RATIOS, Shrunk
from detection_ops.engine.render.opencv import decoding
from detection_ops.engine.render.opencv.frames import Affine, Frame, Pair
from detection_ops.engine.render.opencv.slots import Slot, Values
from detection_ops.engine.view import Sampling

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
    pixels, halved = decoding.image(image, values, _level(frame))
    return resample(pixels, frame, into, halved)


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
    level = max(_level(frame), halved)
    more, swapped, (top, left, bottom, right) = level - halved, frame.swapped, frame.visible
    height, width = pixels.shape[1::-1] if swapped else pixels.shape[:2]
    y_scale, x_scale = frame.scale[0] * RATIOS[level], frame.scale[1] * RATIOS[level]
    is_tf1 = frame.sampling is not None and frame.sampling.convention == "tf1"
    ys, y = _span(top, bottom, y_scale, frame.offset[0], height, more, is_tf1)
    xs, x = _span(left, right, x_scale, frame.offset[1], width, more, is_tf1)
    window = pixels[xs, ys] if swapped else pixels[ys, xs]
    if more:
        window = _pooled(window, RATIOS[more])
    height, width = frame.size
    if not swapped and window.shape[:2] == (height, width):
        y_off, x_off = y - (height - 1) * (y_scale < 0), x - (width - 1) * (x_scale < 0)
        drift = abs(abs(y_scale) - 1) * height + abs(abs(x_scale) - 1) * width
        if drift + abs(y_off) + abs(x_off) < _ROUNDING:  # Pixels land on pixels.
            if y_scale > 0 and x_scale > 0:
                return window
            axes = 1 if y_scale > 0 else 0 if x_scale > 0 else -1
            return cv2.flip(window, axes, room(into, frame.size, window))
    back = (1 / x_scale, 0, x, 0, 1 / y_scale, y)
    return warp(window, (*back[3:], *back[:3]) if swapped else back, frame.size, into)


def _span(
    first: float, last: float, scale: float, offset: float, length: int, more: int, is_tf1: bool
) -> tuple[slice, float]:
    """Along one axis: the stored pixels that show, and where among them the first pixel reads."""
    low, high = (first - offset) / scale, (last - offset) / scale
    if scale < 0:
        low, high = high, low
    extent = -(-length >> more)
    start = max(min(math.floor(low + _ROUNDING), extent - 1), 0)
    end = max(min(math.ceil(high - _ROUNDING), extent), start + 1)
    centre = 0.5 * (abs(scale) if is_tf1 else 1)
    return slice(start << more, end << more), (centre - offset) / scale - start - 0.5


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
