"""Reads the window of a stored image that a frame shows, and warps it once."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.affine import Affine
from detection_ops.engine.lazy import MAX_SCALE, RATIOS
from detection_ops.engine.render.decoding import ImageFile
from detection_ops.engine.render.opencv.frames import Frame, Pair
from detection_ops.engine.render.slots import Slot, Values
from detection_ops.engine.view import EDGE_ERROR, Sampling
from detection_ops.images import headers

Into = np.ndarray | None
Pixels = Callable[[Into], np.ndarray]
"""Gives `[H, W, C]` pixels: in the array that it is offered, if that is convenient and of their
type, and otherwise in another."""

SAMPLINGS = (None, Sampling(), Sampling(convention="tf1"))
"""The ways to resize that `resample` has."""

_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_SCRATCH_BYTES = 2**24


class _Scratch(threading.local):
    """Each thread's memory for a result in between. Fresh pages would cost more than the work."""

    def __init__(self) -> None:
        self.memory = np.empty(_SCRATCH_BYTES, np.uint8)


_scratch = _Scratch()


def room(into: Into, size: Pair, like: np.ndarray) -> np.ndarray:
    """Where to put pixels of the type of `like`: `into` if that will do."""
    if into is not None and into.dtype == like.dtype:
        return into
    return np.empty((*size, like.shape[2]), like.dtype)


def stored(image: Any, frame: Frame, values: Values) -> Pixels:
    """The pixels of `frame`, from what `Stored.image` may be, in slots."""
    if type(image) is Slot:
        return resampled(lambda _: values[image], values[image].shape[:2], frame)
    data, size, kind = values[image.data], values[image.size], values[image.format]
    file, level = ImageFile(data, size, kind, image.use_tensorflow_io), _level(frame)
    if (cache := image.cache) is not None:
        halved = cache.level(file, level)
        window = functools.partial(cache.window, file, halved)
    else:
        halved = level if file.format == headers.JPEG else 0
        window = functools.partial(file.decode_window, halved)
    if halved > level:
        frame = frame._replace(sampling=Sampling())
    return _resampled(window, file.size_at(halved), frame, halved)


def _level(frame: Frame) -> int:
    """As `lazy.level_for`. The OD API's convention never averages."""
    scale = max(abs(frame.scale[0]), abs(frame.scale[1]))
    if scale > 0.51 or frame.sampling is None or frame.sampling.convention != "half_pixel":
        return 0
    return sum(scale * ratio <= MAX_SCALE for ratio in RATIOS[1:])


def resampled(source: Pixels, size: Pair, frame: Frame) -> Pixels:
    """The pixels of `frame`, from those of its source, which is of `size`."""
    return _resampled(lambda ys, xs: source(None)[ys, xs], size, frame, 0)


def _resampled(window: Callable[..., np.ndarray], size: Pair, frame: Frame, halved: int) -> Pixels:
    """The same from a function that gives any window of a source that was halved so often."""
    level = max(_level(frame), halved)
    more = level - halved
    ys, xs, back = _window(frame, (-(-size[0] >> more), -(-size[1] >> more)), level)
    if not more:
        return _fitted(lambda: window(ys, xs), ys, xs, back, frame)
    part = [
        slice(x.start << more, min(x.stop << more, n)) for x, n in zip((ys, xs), size, strict=True)
    ]
    return _fitted(lambda: _pooled(window(*part), RATIOS[more]), ys, xs, back, frame)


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


def _fitted(
    window: Callable[[], np.ndarray], ys: slice, xs: slice, back: Affine, frame: Frame
) -> Pixels:
    size, stored = frame.size, (ys.stop - ys.start, xs.stop - xs.start)
    x_step, _, x, _, y_step, y = back
    drift = _drift(y, y_step, stored[0], size[0]) + _drift(x, x_step, stored[1], size[1])
    if frame.swapped or drift > EDGE_ERROR:
        warp = warper(back, size)
        return lambda into: warp(window(), into)
    # The window fills the frame exactly, for which there are quicker calls.
    is_resized, is_mirrored = stored != tuple(size), y_step < 0 or x_step < 0
    axes = 1 if y_step > 0 else 0 if x_step > 0 else -1

    def fitted(into: Into) -> np.ndarray:
        pixels = window()
        if is_mirrored:
            pixels = cv2.flip(pixels, axes, room(None if is_resized else into, stored, pixels))
        return cv2.resize(pixels, size[::-1], room(into, size, pixels)) if is_resized else pixels

    return fitted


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
    start = max(min(math.floor(low + EDGE_ERROR), extent - 1), 0)
    end = max(min(math.ceil(high - EDGE_ERROR), extent), start + 1)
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


def warper(back: Affine, size: Pair, fill: Any = None) -> Callable[[np.ndarray, Into], np.ndarray]:
    """`back` sends an output pixel's index to the source's. Without `fill`, the edge repeats."""
    matrix, extent = np.array((back[:3], back[3:])), size[::-1]
    border = (cv2.BORDER_REPLICATE, 0) if fill is None else (cv2.BORDER_CONSTANT, fill)

    def warp(pixels: np.ndarray, into: Into) -> np.ndarray:
        out = room(into, size, pixels)
        shape, split = pixels.shape, pixels.size // 3 * 4
        fits = pixels.size <= 2 * out.size and split + out.size // 3 * 4 <= _SCRATCH_BYTES
        if shape[2] != 3 or pixels.dtype != np.uint8 or not fits:
            return cv2.warpAffine(pixels, matrix, extent, out, _BACKWARDS, *border)
        # Pixels of four bytes are warped more quickly, which saves a mosaic a sixth of its time.
        before = np.ndarray((*shape[:2], 4), np.uint8, _scratch.memory)
        after = np.ndarray((*size, 4), np.uint8, _scratch.memory, split)
        cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA, before)
        cv2.warpAffine(before, matrix, extent, after, _BACKWARDS, *border)
        return cv2.cvtColor(after, cv2.COLOR_RGBA2RGB, out)

    return warp
