"""The ways to write a box, for NumPy arrays: converting a dataset does not load TensorFlow."""

import numpy as np

from detection_ops.errors import UsageError

_FORMATS = ("xyxy", "yxyx", "xywh", "center_xywh")


def check(box_format: str) -> str:
    if box_format.removeprefix("rel_") not in _FORMATS:
        raise UsageError(
            f'`box_format` must be one of {_FORMATS}, or one of them after "rel_". '
            f"Received: box_format={box_format!r}"
        )
    return box_format


def corners(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """`[N, 4]` as (xmin, ymin, xmax, ymax), in the same unit."""
    box_format = box_format.removeprefix("rel_")
    if box_format == "xyxy":
        return boxes
    if box_format == "yxyx":
        return boxes[:, [1, 0, 3, 2]]
    start = boxes[:, :2] - (boxes[:, 2:] / 2 if box_format == "center_xywh" else 0)
    return np.concatenate([start, start + boxes[:, 2:]], 1)
