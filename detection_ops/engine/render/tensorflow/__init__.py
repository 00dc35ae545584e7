"""The reference renderer, in stock TensorFlow ops. This module is a `Renderer`."""

from detection_ops.engine.render.tensorflow.images import blurred, draw_image, map_image
from detection_ops.engine.render.tensorflow.masks import binary, draw_masks, enclosing_boxes
from detection_ops.engine.render.tensorflow.resample import shrunk

__all__ = [
    "binary", "blurred", "draw_image", "draw_masks", "enclosing_boxes", "later", "map_image",
    "shrunk",
]  # fmt: skip


def later() -> None:
    """No op writes into a part of another's result, so each sample is drawn by itself."""
