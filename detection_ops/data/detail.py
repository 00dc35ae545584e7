"""The most detail that a pipeline can show of an image, whatever it draws."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import layers
from detection_ops.engine.view import floats
from detection_ops.layers.sample_layer import SampleLayer

# Layers that neither enlarge nor make the image's longer side shorter.
_HARMLESS = (layers.RandomFlip, layers.RandomPad, layers.PadToMultiple, layers.DownsampleMasks)


def largest_scale(
    pipeline: layers.Pipeline, training: bool
) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """Returns a function from an image's size to the most output pixels for one of its own.

    None means no bound: nothing sets the size, or a step reads the pixels before anything has, or
    a step is not known here.
    """
    longer = shorter = 0.0  # The most that the image's longer and its shorter side are resized to.
    zoom, reshaped = 1.0, False
    for layer in pipeline.flat_layers():
        if (
            not isinstance(layer, SampleLayer)
            or getattr(layer, "sampling", "half_pixel") != "half_pixel"
        ):
            return None
        if getattr(layer, "method", "bilinear") != "bilinear":
            return None
        if (sides := _sides(layer, training)) is not None:
            # Once the aspect has changed, either side of the source may be the one that is fitted.
            shorter = max(shorter, sides[1], sides[0] if reshaped else 0)
            longer, reshaped = max(longer, sides[0]), True
        elif layer.needs_pixels and not (longer or shorter):
            return None
        elif layer.geometric and not isinstance(layer, _HARMLESS):
            more = _zoom(layer) if training else 1.0
            if more is None or layer.sublayers():
                return None
            zoom, reshaped = zoom * more, True
    if not (longer or shorter):
        return None

    def scale(size: tf.Tensor) -> tf.Tensor:
        sides = floats(size)
        return zoom * tf.maximum(longer / tf.reduce_max(sides), shorter / tf.reduce_min(sides))

    return scale


def _sides(layer: Any, training: bool) -> tuple[float, float] | None:
    """For a layer that sets the size, the most for the longer and the shorter side, or 0."""
    if isinstance(layer, layers.Resize):
        return 0, max(layer.height, layer.width)
    if isinstance(layer, layers.ResizeShortestSide):
        return 0, max(layer.min_size)
    if isinstance(layer, layers.Letterbox):
        return max(layer.size), 0
    if isinstance(layer, layers.ScaleJitter):
        return max(layer.size) * (layer.scale[1] if training else 1), 0
    if isinstance(layer, layers.Mosaic):
        tile = layer.scale[1] / 2 if training else 1
        return max(layer.size) * (tile if layer.probability == 1 else max(tile, 1)), 0
    if isinstance(layer, layers.RandomAffine) and layer.size is not None and not training:
        return max(layer.size), 0
    return None


def _zoom(layer: Any) -> float | None:
    """The most that a layer enlarges, or by which its crop shortens the shorter side."""
    if isinstance(layer, layers.RandomCrop | layers.SSDRandomCrop):
        return math.sqrt(max(layer.aspect_ratio[1], 1 / layer.aspect_ratio[0]) / layer.area[0])
    if isinstance(layer, layers.RandomIoUCrop | layers.RandomSquareCrop):
        return max(1 / layer.scale[0], 1)
    if isinstance(layer, layers.RandomAspectCrop):
        return max(layer.aspect_ratio, 1 / layer.aspect_ratio)
    if isinstance(layer, layers.RandomAffine | layers.RandomScale):
        return max(layer.scale[1], 1)
    if isinstance(
        layer, layers.RandomRotation90 | layers.RandAugment | layers.MixUp | layers.CopyPaste
    ):
        return 1.0
    return None
