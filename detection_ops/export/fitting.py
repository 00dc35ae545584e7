"""Fits images of any size to a model that takes one size."""

from typing import Any

import numpy as np

from detection_ops import fields, layers
from detection_ops.export.metadata import ExportMetadata

_FULL_BOX = np.array([0, 0, 1, 1], np.float32)


class InputResizer:
    """Resizes `[H, W, 3]` pixels to `size` as the pipeline would, and maps detections back."""

    def __init__(self, size: Any, metadata: ExportMetadata) -> None:
        self._size = tuple(size)
        stretches = metadata.fit == "stretch"
        self._layer = (
            layers.Resize(*size) if stretches else layers.Letterbox(size, **metadata.letterbox)
        )

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the resized pixels, and the normalised box that the image takes up in them."""
        if pixels.shape[:2] == self._size:
            return pixels, _FULL_BOX
        sample = self._layer({fields.IMAGE: pixels, fields.BOXES: _FULL_BOX[None]})
        return sample[fields.IMAGE].numpy(), sample[fields.BOXES].numpy()[0]

    @staticmethod
    def restore(found: dict[str, np.ndarray], window: np.ndarray) -> dict[str, np.ndarray]:
        """Maps one image's detections back, and drops those that lie in the padding."""
        start, sides = window[:2], window[2:] - window[:2]
        boxes = (found[fields.DETECTION_BOXES] - np.tile(start, 2)) / np.tile(sides, 2)
        changed = {
            fields.DETECTION_BOXES: boxes if fields.DETECTION_MASKS in found else boxes.clip(0, 1)
        }
        for key in found.keys() & {fields.DETECTION_KEYPOINTS, fields.DETECTION_ORIENTED_BOXES}:
            changed[key] = (found[key] - start) / sides
        shown = ((boxes[:, :2] < 1) & (boxes[:, 2:] > 0)).all(1)
        return {key: value[shown] for key, value in (found | changed).items()}
