"""Renderers: the only code that turns a plan's lazy images and masks into pixels."""

from typing import Protocol

import tensorflow as tf

from detection_ops.engine.lazy import LazyImage, LazyMasks


class Renderer(Protocol):
    def draw_image(self, image: LazyImage) -> tf.Tensor:
        """The `[H, W, C]` pixels, of the image's `dtype`."""

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        """The `[N, H, W]` masks."""
