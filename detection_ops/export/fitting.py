"""Images of any size through a model that takes one size."""

from typing import Any

import numpy as np

from detection_ops import fields, layers


class Fitter:
    """Brings `[H, W, 3]` pixels to `size`, and their detections back."""

    def __init__(self, size: Any, fit: str) -> None:
        self._size = tuple(size)
        self._layer = layers.Resize(*size) if fit == "stretch" else layers.Letterbox(size)

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Also gives the fraction of the height and the width that the image takes up."""
        if pixels.shape[:2] == self._size:
            return pixels, np.ones(2, np.float32)
        sample = self._layer({fields.IMAGE: pixels})
        return sample[fields.IMAGE].numpy(), (
            sample[fields.TRUE_SHAPE].numpy()[:2] / self._size
        ).astype("float32")

    @staticmethod
    def restored(found: dict[str, np.ndarray], fractions: np.ndarray) -> dict[str, np.ndarray]:
        """One image's real rows, without those that lie in the padding."""
        boxes = found[fields.DETECTION_BOXES] / np.tile(fractions, 2)
        changed = {
            fields.DETECTION_BOXES: boxes if fields.DETECTION_MASKS in found else boxes.clip(0, 1)
        }
        for key in found.keys() & {fields.DETECTION_KEYPOINTS, fields.DETECTION_ORIENTED_BOXES}:
            changed[key] = found[key] / fractions
        return {key: value[(boxes[:, :2] < 1).all(1)] for key, value in (found | changed).items()}
