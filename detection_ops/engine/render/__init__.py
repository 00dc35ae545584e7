"""Renderers: the only code that turns a plan's lazy images and masks into pixels."""

from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from detection_ops.engine.lazy import LazyImage, LazyMasks


class UndecodableError(Exception):
    """Raised when the compressed pixels of an image file are damaged."""


class Canvas(Protocol):
    """The part of a renderer that `Plan.render` needs."""

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        """Draws the `[H, W, C]` pixels, in the image's `dtype`."""

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        """Draws the `[N, H, W]` masks."""


class Renderer(Canvas, Protocol):
    def map_image(self, image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """Draws the image, and applies the TensorFlow function `change` to it."""

    def blur(self, image: LazyImage, sigma: tf.Tensor) -> LazyImage:
        """Applies a Gaussian blur of `sigma` pixels, which may be 0."""

    def defer(self) -> Any:
        """Returns a `Canvas` whose `jobs` draw a whole batch at once, or None if unsupported."""
