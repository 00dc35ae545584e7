"""The reference renderer, in stock TensorFlow ops. This module is a `Renderer`."""

from detection_ops.engine.render.tensorflow.images import blur, draw_image, map_image
from detection_ops.engine.render.tensorflow.masks import binarize, draw_masks, masks_to_boxes
from detection_ops.engine.render.tensorflow.resample import decode_shrunk

__all__ = [
    "binarize",
    "blur",
    "decode_shrunk",
    "defer",
    "draw_image",
    "draw_masks",
    "map_image",
    "masks_to_boxes",
]  # fmt: skip


def defer() -> None:
    """Returns None. No op can write into part of a batch, so each sample is drawn by itself."""
