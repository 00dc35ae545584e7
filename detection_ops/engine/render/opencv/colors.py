"""Transforms the color and the type of `[H, W, C]` pixels as they are written out."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from detection_ops.engine.color import ColorTransform
from detection_ops.engine.render.slots import Slot, Values


def read_array(part: Any, values: Values) -> np.ndarray:
    """Reads a part of a color transform, which is either a constant or a slot."""
    return np.array(values[part], np.float32) if type(part) is Slot else part


def read(color: Any, values: Values) -> ColorTransform:
    """Fills in the slots of a `ColorTransform`. None gives the identity."""
    if color is None:
        return ColorTransform()
    matrix, offset = read_array(color.matrix, values), read_array(color.offset, values)
    return ColorTransform(matrix, offset, read_array(color.of_mean, values), color.limits)


def is_scaling(color: ColorTransform) -> bool:
    """Returns whether a transform is only a gain and an offset for each channel."""
    return color.matrix.ndim == 1 and color.of_mean is None and color.limits is None


def write(color: ColorTransform, pixels: np.ndarray, out: np.ndarray) -> np.ndarray | None:
    """Writes the transformed pixels into `out`. Returns their mean if the transform needs it."""
    matrix, limits, before, mean = color.matrix, color.limits, pixels.shape[2], None
    if is_scaling(color):
        scale(pixels, out, matrix.tolist(), color.offset.tolist())
        return None
    both = np.empty((out.shape[2], before + 1), np.float32)
    both[:, :-1] = matrix if matrix.ndim == 2 else np.eye(before) * matrix
    both[:, -1] = color.offset
    if color.of_mean is not None:
        mean = np.array(cv2.mean(pixels)[:before], np.float32)
        both[:, -1] += color.of_mean @ mean
    gain = np.zeros(1) if limits is None else (limits[1] - limits[0]) / 255
    if limits is None or pixels.dtype != np.uint8 or not gain.all():
        changed = np.empty(out.shape, np.float32)
        cv2.transform(pixels.astype(np.float32, copy=False), both, changed)
        scale(changed if limits is None else np.clip(changed, *limits, out=changed), out)
    elif out.dtype == np.uint8:
        cv2.transform(pixels, both, out)
    else:  # Bytes clip by themselves, and are quicker. Their range is then mapped onto the limits.
        both[:, -1] -= limits[0]
        clipped = cv2.transform(pixels, both / gain[:, None], np.empty(out.shape, np.uint8))
        scale(clipped, out, gain.tolist(), limits[0].tolist())
    return mean


def scale(
    pixels: np.ndarray,
    out: np.ndarray,
    gain: Sequence[float] = (1,),
    offset: Sequence[float] = (0,),
) -> None:
    """Writes `pixels * gain + offset` into `out`. Only float32 takes a value for each channel."""
    if len({*gain}) > 1 or len({*offset}) > 1:
        gains, offsets = ((*each,) * 4 for each in (gain, offset))  # OpenCV's scalars have 4.
        cv2.add(cv2.multiply(pixels, gains[:4], out, 1, cv2.CV_32F), offsets[:4], out)
    elif (gain[0], offset[0]) == (1, 0) and pixels.dtype == out.dtype:
        np.copyto(out, pixels)
    else:
        depth = cv2.CV_8U if out.itemsize == 1 else cv2.CV_32F
        cv2.addWeighted(pixels, gain[0], pixels, 0, offset[0], out, depth)
