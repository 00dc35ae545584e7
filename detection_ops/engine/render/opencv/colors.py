"""The pass that changes the color and the type of `[H, W, C]` pixels, and writes them out."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.color import Color
from detection_ops.engine.render.slots import Slot, Values


def array(part: Any, values: Values) -> np.ndarray:
    """A part of a color that is known when tracing, or in a slot."""
    return np.array(values[part], np.float32) if type(part) is Slot else part


def mean_pixel(pixels: np.ndarray) -> np.ndarray:
    return np.array(cv2.mean(pixels)[: pixels.shape[2]], np.float32)


def read(color: Any, values: Values, mean: Callable[[], np.ndarray]) -> Color:
    """From a `Color` of slots, for an image whose mean pixel `mean` gives."""
    offset = array(color.offset, values)
    if color.of_mean is not None:
        offset = offset + array(color.of_mean, values) @ mean()
    return Color(array(color.matrix, values), offset, None, color.limits)


def convert(pixels: np.ndarray, color: Color | None, out: np.ndarray) -> None:
    """Writes `pixels` under `color` to `out`."""
    if color is None:
        _scale(pixels, [1.0], [0.0], out)
        return
    matrix, offset, before, after = color.matrix, color.offset, pixels.shape[2], out.shape[2]
    if matrix.ndim == 1 and color.limits is None:
        _scale(pixels, matrix.tolist(), offset.tolist(), out)
        return
    both = np.empty((after, before + 1), np.float32)
    both[:, :-1] = matrix if matrix.ndim == 2 else np.eye(after) * matrix
    both[:, -1] = offset
    if color.limits is not None and pixels.dtype == np.uint8:
        low, high = color.limits
        if (gain := (high - low) / 255).all():  # Bytes clip by themselves, and are quicker.
            both[:, -1] -= low
            both /= gain[:, None]
            is_last = out.dtype == np.uint8
            levels = cv2.transform(pixels, both, out if is_last else _like(out, np.uint8))
            if not is_last:
                _scale(levels, gain.tolist(), low.tolist(), out)
            return
    changed = cv2.transform(pixels.astype(np.float32, copy=False), both, _like(out, np.float32))
    if color.limits is not None:
        np.clip(changed, *color.limits, out=changed)
    _scale(changed, [1.0], [0.0], out)


def _like(out: np.ndarray, dtype: Any) -> np.ndarray:
    return np.empty(out.shape, dtype)


def _scale(pixels: np.ndarray, gain: list[float], offset: list[float], out: np.ndarray) -> None:
    """A gain and an offset: one for all channels or, for float32 output, one for each."""
    if len({*gain}) > 1 or len({*offset}) > 1:
        # A last axis of 3 defeats vectorisation, so whole rows meet values repeated along a row.
        along_row = np.empty((2, *out.shape[1:]), np.float32)
        along_row[0], along_row[1] = gain, offset
        np.multiply(pixels, along_row[0], out=out)
        np.add(out, along_row[1], out=out)
    elif pixels.dtype == out.dtype and (gain[0], offset[0]) == (1, 0):
        np.copyto(out, pixels)
    else:
        depth = cv2.CV_8U if out.dtype == np.uint8 else cv2.CV_32F
        cv2.addWeighted(pixels, gain[0], pixels, 0, offset[0], out, depth)
