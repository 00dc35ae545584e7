"""The reference renderer, in stock TensorFlow ops. This module is a `Renderer`."""

from detection_ops.engine.render.tensorflow.images import draw_image
from detection_ops.engine.render.tensorflow.masks import binary, draw_masks, enclosing_boxes

__all__ = ["binary", "draw_image", "draw_masks", "enclosing_boxes"]
