"""Converts and rotates boxes in NumPy, since converting a dataset does not load TensorFlow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detection_ops.errors import UsageError

_FORMATS = ("xyxy", "yxyx", "xywh", "center_xywh")


def check_format(box_format: str) -> str:
    if box_format.removeprefix("rel_") not in _FORMATS:
        raise UsageError(
            f'`box_format` must be one of {_FORMATS}, or one of them after "rel_". '
            f"Received: box_format={box_format!r}"
        )
    return box_format


def to_corners(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """Converts `[N, 4]` boxes to (xmin, ymin, xmax, ymax), in the same unit."""
    box_format = box_format.removeprefix("rel_")
    if box_format == "xyxy":
        return boxes
    if box_format == "yxyx":
        return boxes[:, [1, 0, 3, 2]]
    start = boxes[:, :2] - (boxes[:, 2:] / 2 if box_format == "center_xywh" else 0)
    return np.concatenate([start, start + boxes[:, 2:]], 1)


def rotate_offsets(offsets: Any, about: Sequence[float], degrees: float) -> np.ndarray:
    """Rotates `[N, 2]` offsets clockwise, and adds them to the point `about`."""
    with np.errstate(invalid="ignore"):  # What is not finite is noted when it is stored.
        moved = (np.asarray(offsets) @ [1, 1j]) * np.exp(1j * np.radians(degrees % 360))
    return np.stack([moved.real, moved.imag], 1) + about


def rotate_box(box: Sequence[float], degrees: float) -> np.ndarray:
    """Returns the `[4, 2]` (x, y) corners of a box rotated clockwise about its center."""
    x0, y0, x1, y1 = box
    offsets = np.multiply(
        [[-1, -1], [1, -1], [1, 1], [-1, 1]], (abs(x1 - x0) / 2, abs(y1 - y0) / 2)
    )
    return rotate_offsets(offsets, ((x0 + x1) / 2, (y0 + y1) / 2), degrees)
