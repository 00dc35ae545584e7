"""Layers that change colors linearly. However many there are, they cost one pass together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts
from detection_ops.engine import color
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.arguments import Range, Values, optional
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import SampleLayer


def require_unnormalized(layer: SampleLayer, plan: Plan, rgb: bool = False) -> None:
    """Refuses an image that is normalised already, or with `rgb` one that is not RGB."""
    name = type(layer).__name__
    if plan.state.normalised:
        raise ValueError(f"{name} works on values from 0 to 255. Put it before Normalize.")
    if rgb and plan.image.channels != 3:
        raise ValueError(f"{name} needs an RGB image. Received: {plan.image.channels} channels")


class Normalize(SampleLayer):
    """Makes the image float32 `(image - mean) / std`, padding so far included.

    Values that do not suit the range of the image, such as 0.45 and 0.225 for uint8, are an error.

    Args:
        mean: One value or one for each channel, in the image's units: 0 to 255 for uint8.
        std: The standard deviation, in the same form.

    Example:
        >>> image = np.uint8([[[0, 128, 192]]])
        >>> layers.Normalize(mean=128, std=64)(image).numpy().tolist()
        [[[-2.0, 0.0, 1.0]]]
    """

    geometric = False

    def __init__(self, mean: Values = 0.0, std: Values = 255.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean = arguments.numbers(mean, "mean")
        self.std = arguments.numbers(std, "std")
        if min(self.std) <= 0:
            raise arguments.refuse("std", "above 0", std)

    def apply(self, plan: Plan, context: Context) -> Plan:
        channels = plan.image.channels
        for name, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                raise arguments.refuse(name, f"1 or {channels} values for this image", list(values))
        mean, std = np.array(self.mean), np.array(self.std)
        offset = self._check_range(plan, context, (-mean / std).astype(np.float32))
        step = ColorTransform((1 / std).astype(np.float32), offset)
        return plan.recolor(step, tf.float32).with_state(normalised=True)

    def _check_range(self, plan: Plan, context: Context, result: Any) -> Any:
        """Returns `result`, after raising an error if the figures are for another range."""
        mean, std = max(map(abs, self.mean)), max(self.std)
        for_units, for_bytes = std < 1 or 0 < mean <= 1, max(mean, std) > 16
        intro = f"Normalize has mean {[*self.mean]} and std {[*self.std]}, but the image"
        if plan.state.normalised:
            earlier = [x for x in composer.flatten(context.history) if isinstance(x, Normalize)]
            if for_bytes and np.prod([min(x.std) for x in earlier]) > 16:
                raise ValueError(f"{intro} is normalised already. Take out one Normalize.")
            return result
        dtype, pixels = plan.image.dtype, plan.image.source_pixels()
        if dtype.is_integer and for_units:
            raise ValueError(f"{intro} is {dtype.name}. Multiply figures for 0 to 1 by 255.")
        if pixels is None or not (dtype.is_floating or dtype == tf.uint16):
            return result
        pixels = to_float(tf.stop_gradient(pixels))
        if dtype == tf.uint16 and for_bytes and max(mean, std) <= 255:
            is_wrong = tf.reduce_mean(pixels) > mean + 50 * std
            cause = "has 16 bits. Multiply figures for 0 to 255 by 257."
        elif for_units:
            is_wrong = tf.reduce_mean(pixels) > max(16, mean + 50 * std)
            cause = "goes far above 1. Multiply figures for 0 to 1 by 255."
        elif for_bytes:  # The floats of a dark photo are whole numbers, or some are above 1.
            is_wrong = tf.reduce_max(pixels) <= 1.001
            is_wrong &= tf.reduce_any(tf.abs(pixels - tf.round(pixels)) > 1e-3)
            cause = "has floats from 0 to 1. Divide both by 255, or pass the image as uint8."
        else:
            return result
        message = lambda: asserts.join(plan.name(), f": {intro} {cause}")  # noqa: E731
        return asserts.require(~is_wrong, message, result)


class ColorJitter(SampleLayer):
    """Changes hue, contrast, saturation and brightness at random, in that order. Training only.

    Only what is given changes. With no argument at all, those four change by 0.02, (0.8, 1.25),
    (0.8, 1.25) and 0.2. Each takes `(min, max)`, or one number for that much either way.

    Args:
        brightness: What is added, as a fraction of white.
        contrast: The factor on each channel's distance from its mean.
        saturation: The factor on each pixel's distance from its grey.
        hue: The rotation about the grey axis, in turns.
        brightness_factor: The factor on every value, which is what brightness means in YOLO and
            torchvision. It comes before `brightness`.
        probability: The chance of each of the changes above, drawn for each on its own.
        grayscale: The chance of turning grey, in all three channels.
        shuffle_channels: The chance of putting the channels in a random order.

    Example:
        >>> image = np.uint8([[[0, 100, 250]]])
        >>> layers.ColorJitter(brightness=(0.2, 0.2))(image, training=True).numpy().tolist()
        [[[51, 151, 255]]]
    """

    geometric = False

    def __init__(
        self,
        brightness: Range | None = None,
        contrast: Range | None = None,
        saturation: Range | None = None,
        hue: Range | None = None,
        *,
        brightness_factor: Range | None = None,
        probability: float = 1.0,
        grayscale: float | None = None,
        shuffle_channels: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        given = brightness, contrast, saturation, hue, brightness_factor, grayscale
        if all(value is None for value in (*given, shuffle_channels)):
            brightness, contrast, saturation, hue = 0.2, (0.8, 1.25), (0.8, 1.25), 0.02
        self.brightness = optional(arguments.span, brightness, "brightness", -1, 1, around=0)
        self.contrast = optional(arguments.span, contrast, "contrast", 0, around=1)
        self.saturation = optional(arguments.span, saturation, "saturation", 0, around=1)
        self.hue = optional(arguments.span, hue, "hue", -0.5, 0.5, around=0)
        self.brightness_factor = optional(
            arguments.span, brightness_factor, "brightness_factor", 0, around=1
        )
        self.probability = arguments.fraction(probability, "probability")
        self.grayscale = optional(arguments.fraction, grayscale, "grayscale")
        self.shuffle_channels = optional(arguments.fraction, shuffle_channels, "shuffle_channels")

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        require_unnormalized(self, plan, rgb=True)
        units = tf.unstack(context.uniform([15]))
        changes = [  # Each with its range, the amount that changes nothing, and its draw.
            (color.hue, self.hue, 0.0, 0),
            (color.contrast, self.contrast, 1.0, 1),
            (color.saturation, self.saturation, 1.0, 2),
            (color.gain, self.brightness_factor, 1.0, 9),
            (lambda x: color.brightness(x, plan.image.white_level()), self.brightness, 0.0, 3),
        ]
        for (change, ends, neutral, draw), chance in zip(changes, units[10:], strict=True):
            if ends is not None:
                amount = ends[0] + units[draw] * (ends[1] - ends[0])
                if self.probability < 1:
                    amount = tf.where(chance < self.probability, amount, neutral)
                plan = plan.recolor(change(amount))
        if self.grayscale:
            plan = plan.recolor(color.saturation(tf.where(units[4] < self.grayscale, 0.0, 1.0)))
        if self.shuffle_channels:
            order = tf.where(units[5] < self.shuffle_channels, tf.argsort(units[6:9]), tf.range(3))
            plan = plan.recolor(ColorTransform(tf.one_hot(order, 3)))
        return plan


class Grayscale(SampleLayer):
    """Turns the image grey, `0.2989 R + 0.587 G + 0.114 B`, in 1 or 3 `channels`.

    Example:
        >>> image = np.uint8([[[200, 0, 0]]])
        >>> layers.Grayscale()(image).numpy().tolist()
        [[[60]]]
    """

    geometric = False

    def __init__(self, channels: int = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if channels not in (1, 3):
            raise arguments.refuse("channels", "1 or 3", channels)
        self.channels = channels

    def apply(self, plan: Plan, context: Context) -> Plan:
        if plan.image.channels != 3:
            raise ValueError(
                f"Grayscale needs an RGB image. Received: {plan.image.channels} channels"
            )
        return plan.recolor(ColorTransform(np.tile(color.LUMA, [self.channels, 1])))


class ReorderChannels(SampleLayer):
    """Makes output channel `i` from input channel `order[i]`. The default turns RGB to BGR.

    Example:
        >>> image = np.uint8([[[1, 2, 3]]])
        >>> layers.ReorderChannels()(image).numpy().tolist()
        [[[3, 2, 1]]]
    """

    geometric = False

    def __init__(self, order: Sequence[int] = (2, 1, 0), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.order = arguments.integers(order, "order", 0)

    def apply(self, plan: Plan, context: Context) -> Plan:
        channels = plan.image.channels
        if max(self.order) >= channels:
            raise arguments.refuse(
                "order", f"below the image's {channels} channels", list(self.order)
            )
        return plan.recolor(ColorTransform(np.eye(channels, dtype=np.float32)[list(self.order)]))
