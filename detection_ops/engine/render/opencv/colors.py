"""Transforms the color and the type of `[H, W, C]` pixels as they are written out."""

import functools
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.color import ColorTransform
from detection_ops.engine.render.slots import Slot, Values

Write = Callable[[np.ndarray, np.ndarray], Any]
"""Writes pixels into the array that is its second argument. It may be called only once."""


def read_array(part: Any, values: Values) -> np.ndarray:
    """Reads a part of a color transform, which is either a constant or a slot."""
    return np.array(values[part], np.float32) if type(part) is Slot else part


def mean_pixel(pixels: np.ndarray) -> np.ndarray:
    return np.array(cv2.mean(pixels)[: pixels.shape[2]], np.float32)


def read(color: Any, values: Values) -> ColorTransform:
    """Fills in the slots of a `ColorTransform`. None gives the identity."""
    if color is None:
        return ColorTransform()
    matrix, offset = read_array(color.matrix, values), read_array(color.offset, values)
    return ColorTransform(matrix, offset, read_array(color.of_mean, values), color.limits)


def is_scaling(color: ColorTransform) -> bool:
    """Returns whether a transform is only a gain and an offset for each channel."""
    return color.matrix.ndim == 1 and color.of_mean is None and color.limits is None


def make_writer(color: ColorTransform, before: int) -> Write:
    """Returns a writer for pixels of `before` channels. It returns their mean if it needed that."""
    matrix, of_mean, limits = color.matrix, color.of_mean, color.limits
    if is_scaling(color):
        return _make_scaler(matrix.tolist(), color.offset.tolist())
    both = np.empty((color.channels(before), before + 1), np.float32)
    both[:, :-1] = matrix if matrix.ndim == 2 else np.eye(before) * matrix
    both[:, -1] = color.offset
    in_bytes = (
        None if limits is None else _map_bytes_to_limits(*(tuple(end.tolist()) for end in limits))
    )

    def write(pixels: np.ndarray, out: np.ndarray) -> np.ndarray | None:
        mean = None if of_mean is None else mean_pixel(pixels)
        if mean is not None:
            both[:, -1] = color.offset + of_mean @ mean
        if in_bytes is None or pixels.dtype != np.uint8:
            changed = np.empty(out.shape, np.float32)
            cv2.transform(pixels.astype(np.float32, copy=False), both, changed)
            COPY(changed if limits is None else np.clip(changed, *limits, out=changed), out)
        elif out.dtype == np.uint8:
            cv2.transform(pixels, both, out)
        else:  # Bytes clip by themselves, and are quicker.
            gain, low, scale = in_bytes
            both[:, -1] -= low
            scale(cv2.transform(pixels, both / gain, np.empty(out.shape, np.uint8)), out)
        return mean

    return write


@functools.lru_cache(64)
def _map_bytes_to_limits(lowest: Any, highest: Any) -> tuple[np.ndarray, np.ndarray, Write] | None:
    """Returns the gain and offset that map 0 to 255 onto the limits, and a writer for them."""
    low, high = np.array(lowest, np.float32), np.array(highest, np.float32)
    gain = (high - low) / 255
    return (gain[:, None], low, _make_scaler(gain.tolist(), low.tolist())) if gain.all() else None


def _make_scaler(gain: list[float], offset: list[float]) -> Write:
    """Returns a writer that applies a gain and an offset. Only float32 takes one per channel."""

    def scale_per_channel(pixels: np.ndarray, out: np.ndarray) -> None:
        gains, offsets = ((*each * 4,)[:4] for each in (gain, offset))  # OpenCV's scalars have 4.
        cv2.add(cv2.multiply(pixels, gains, out, 1, cv2.CV_32F), offsets, out)

    def scale_uniformly(pixels: np.ndarray, out: np.ndarray) -> None:
        if is_plain and pixels.dtype == out.dtype:
            np.copyto(out, pixels)
        else:
            depth = cv2.CV_8U if out.itemsize == 1 else cv2.CV_32F
            cv2.addWeighted(pixels, gain[0], pixels, 0, offset[0], out, depth)

    is_plain = (gain[0], offset[0]) == (1, 0)
    return scale_per_channel if len({*gain}) > 1 or len({*offset}) > 1 else scale_uniformly


COPY = _make_scaler([1.0], [0.0])
