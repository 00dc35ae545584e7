"""Renderers: the only code that turns a plan's lazy images and masks into pixels."""

from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from detection_ops.engine.lazy import LazyImage, LazyMasks


class UndecodableError(Exception):
    """A file's compressed pixels are damaged."""


class Canvas(Protocol):
    """What the end of a plan needs of a renderer."""

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        """The `[H, W, C]` pixels, of the image's `dtype`."""

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        """The `[N, H, W]` masks."""


class Renderer(Canvas, Protocol):
    def map_image(self, image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """What TensorFlow ops make of the image's pixels."""

    def blurred(self, image: LazyImage, sigma: tf.Tensor) -> LazyImage:
        """The image under a Gaussian blur of `sigma` pixels, which may be 0."""

    def later(self) -> Any:
        """A `Canvas` whose `jobs` draw a whole batch at once, or None if it has no such thing."""
