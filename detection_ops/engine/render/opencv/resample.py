"""Reads the window of a stored image that a frame shows, and warps it once."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.affine import Affine
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.lazy import MAX_SCALE, RATIOS
from detection_ops.engine.render.decoding import ImageFile
from detection_ops.engine.render.opencv import colors
from detection_ops.engine.render.opencv.frames import Frame, Pair
from detection_ops.engine.render.slots import Slot, Values
from detection_ops.engine.view import EDGE_ERROR, Sampling
from detection_ops.images import headers

Window = Callable[[slice, slice], np.ndarray]
Destination = np.ndarray | None
"""An array that a function may draw into, if it has the type of the pixels that are returned."""

SAMPLINGS = (None, Sampling(), Sampling(convention="tf1"))
"""The resize methods that this module supports."""

_BACKWARDS = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
_SCRATCH_BYTES = 2**24


class _Scratch(threading.local):
    """Each thread's buffer for intermediate results. Fresh pages would cost more than the work."""

    def __init__(self) -> None:
        self.memory = np.empty(_SCRATCH_BYTES, np.uint8)


_scratch = _Scratch()


def reuse_or_allocate(into: Destination, size: Pair, channels: int, dtype: Any) -> np.ndarray:
    """Returns `into` if it has this type, and otherwise a new array."""
    return into if into is not None and into.dtype == dtype else np.empty((*size, channels), dtype)


def draw_stored(
    source: Any,
    frame: Frame,
    values: Values,
    into: Destination,
    color: ColorTransform | None = None,
) -> np.ndarray:
    """Draws `frame` from a `StoredImage` that holds slots.

    If `color` is given, it converts the stored pixels to float32 before they are resampled.
    """
    window, size, halved = _open_stored(source.image, level := _choose_level(frame), values)
    if halved > level:
        frame = frame._replace(sampling=Sampling())
    if color is None:
        return _draw_window(window, size, halved, frame, into)

    def convert(ys: slice, xs: slice) -> np.ndarray:
        pixels = window(ys, xs)
        colors.write(color, pixels, out := np.empty(pixels.shape, np.float32))
        return out

    return _draw_window(convert, size, halved, frame, into)


def draw_array(pixels: np.ndarray, frame: Frame, into: Destination) -> np.ndarray:
    return _draw_window(lambda ys, xs: pixels[ys, xs], pixels.shape[:2], 0, frame, into)


def _open_stored(image: Any, level: int, values: Values) -> tuple[Window, Pair, int]:
    """Returns a reader of windows, and the size and the number of halvings of what it reads."""
    if type(image) is Slot:
        return lambda ys, xs: values[image][ys, xs], values[image].shape[:2], 0
    data, size, kind = values[image.data], values[image.size], values[image.format]
    file = ImageFile(data, size, kind, image.use_tensorflow_io)
    if (cache := image.cache) is not None:
        halved = cache.level(file, level)
        return functools.partial(cache.window, file, halved), file.size_at(halved), halved
    halved = level if file.format == headers.JPEG else 0
    return functools.partial(file.decode_window, halved), file.size_at(halved), halved


def _choose_level(frame: Frame) -> int:
    """Does what `lazy.choose_level` does. The OD API's sampling never averages pixels."""
    scale = max(map(abs, frame.scale))
    if scale > 0.51 or frame.sampling is None or frame.sampling.convention != "half_pixel":
        return 0
    return sum(scale * ratio <= MAX_SCALE for ratio in RATIOS[1:])


def _draw_window(
    window: Window, size: Pair, halved: int, frame: Frame, into: Destination
) -> np.ndarray:
    """Draws `frame`. `window` reads from a source that has `size` after `halved` halvings."""
    level = max(_choose_level(frame), halved)
    more = level - halved
    ys, xs, back = _find_window(frame, (-(-size[0] >> more), -(-size[1] >> more)), level)
    if not more:
        return _resize(window(ys, xs), back, frame, into)
    part = [
        slice(x.start << more, min(x.stop << more, n)) for x, n in zip((ys, xs), size, strict=True)
    ]
    return _resize(_pool(window(*part), RATIOS[more]), back, frame, into)


def _find_window(frame: Frame, size: Pair, level: int) -> tuple[slice, slice, Affine]:
    """Returns the visible rows and columns of a source, and the matrix from the frame to them."""
    (top, left, bottom, right), (_, _, x_offset, _, _, y_offset) = frame.visible, frame.matrix
    height, width = size[::-1] if frame.is_swapped else size
    y_scale, x_scale = (along * RATIOS[level] for along in frame.scale)
    is_tf1 = frame.sampling is not None and frame.sampling.convention == "tf1"
    ys, y = _find_span(top, bottom, y_scale, y_offset, height, is_tf1)
    xs, x = _find_span(left, right, x_scale, x_offset, width, is_tf1)
    if frame.is_swapped:
        return xs, ys, (0, 1 / y_scale, y, 1 / x_scale, 0, x)
    return ys, xs, (1 / x_scale, 0, x, 0, 1 / y_scale, y)


def _resize(pixels: np.ndarray, back: Affine, frame: Frame, into: Destination) -> np.ndarray:
    (height, width, channels), size = pixels.shape, frame.size
    x_step, _, x, _, y_step, y = back
    drift = _measure_drift(y, y_step, height, size[0]) + _measure_drift(x, x_step, width, size[1])
    if frame.is_swapped or drift > EDGE_ERROR:
        return warp(pixels, back, reuse_or_allocate(into, size, channels, pixels.dtype))
    # The window fills the frame exactly, for which there are quicker calls.
    is_resized = (height, width) != tuple(size)
    if y_step < 0 or x_step < 0:
        flipped = None if is_resized else into
        out = reuse_or_allocate(flipped, (height, width), channels, pixels.dtype)
        pixels = cv2.flip(pixels, 1 if y_step > 0 else 0 if x_step > 0 else -1, out)
    if not is_resized:
        return pixels
    return cv2.resize(pixels, size[::-1], reuse_or_allocate(into, size, channels, pixels.dtype))


def _measure_drift(first: float, step: float, stored: int, shown: int) -> float:
    """Measures how far the first and last samples are from those of a plain resize."""
    centre = stored / shown / 2 - 0.5
    wanted = centre if step > 0 else stored - 1 - centre
    return abs(first - wanted) + abs(shown * abs(step) - stored)


def _find_span(
    first: float, last: float, scale: float, offset: float, extent: int, is_tf1: bool
) -> tuple[slice, float]:
    """Returns the visible source pixels along one axis, and the position of the first sample."""
    low, high = (first - offset) / scale, (last - offset) / scale
    if scale < 0:
        low, high = high, low
    start = max(min(math.floor(low + EDGE_ERROR), extent - 1), 0)
    end = max(min(math.ceil(high - EDGE_ERROR), extent), start + 1)
    centre = 0.5 * (abs(scale) if is_tf1 else 1)
    return slice(start, end), (centre - offset) / scale - start - 0.5


def _pool(pixels: np.ndarray, ratio: int) -> np.ndarray:
    """Averages blocks of pixels, as a JPEG decoder's DCT scaling does."""
    height, width, channels = pixels.shape
    if height % ratio or width % ratio:
        below, beside = -height % ratio, -width % ratio
        pixels = cv2.copyMakeBorder(pixels, 0, below, 0, beside, cv2.BORDER_REPLICATE)
    height, width = -(-height // ratio), -(-width // ratio)
    out = np.empty((height, width, channels), pixels.dtype)
    return cv2.resize(pixels, (width, height), out, interpolation=cv2.INTER_AREA)


def warp(pixels: np.ndarray, back: Affine, out: np.ndarray, fill: Any = None) -> np.ndarray:
    """Warps into `out`, which `back` maps to `pixels`. Without `fill`, the edge repeats."""
    matrix, (height, width, channels) = np.array((back[:3], back[3:])), out.shape
    border = (cv2.BORDER_REPLICATE, 0) if fill is None else (cv2.BORDER_CONSTANT, fill)
    split = pixels.size // 3 * 4
    fits = pixels.size <= 2 * out.size and split + out.size // 3 * 4 <= _SCRATCH_BYTES
    if channels != 3 or pixels.dtype != np.uint8 or not fits:
        return cv2.warpAffine(pixels, matrix, (width, height), out, _BACKWARDS, *border)
    # Pixels of four bytes are warped more quickly, which saves a mosaic a sixth of its time.
    before = np.ndarray((*pixels.shape[:2], 4), np.uint8, _scratch.memory)
    after = np.ndarray((height, width, 4), np.uint8, _scratch.memory, split)
    cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA, before)
    cv2.warpAffine(before, matrix, (width, height), after, _BACKWARDS, *border)
    return cv2.cvtColor(after, cv2.COLOR_RGBA2RGB, out)
