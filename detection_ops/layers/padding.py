"""Layers that put the image on a larger canvas."""

from typing import Any

import tensorflow as tf

from detection_ops.engine.lazy import MEAN
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.arguments import Size, Values, optional
from detection_ops.layers.context import Context
from detection_ops.layers.pipeline import LayerGroup
from detection_ops.layers.sample_layer import RANDOM_SIZE, SampleLayer


class PadToMultiple(SampleLayer):
    """Pads the bottom and right until both sides are multiples of `multiple`.

    Args:
        fill: The padding's value, or one for each channel.

    Example:
        >>> layers.PadToMultiple(32)(tf.zeros([20, 40, 3])).shape
        TensorShape([32, 64, 3])
    """

    def __init__(self, multiple: int = 32, *, fill: Values = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.multiple = arguments.integer(multiple, "multiple")
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        known = tf.get_static_value(plan.size)
        size = ((plan.size if known is None else known) + self.multiple - 1) // self.multiple
        return plan.place(tf.convert_to_tensor(size * self.multiple), fill=self.fill, cuts=False)

    def max_zoom(self, training: bool) -> float:
        return 1


class RandomPad(SampleLayer):
    """Zooms out: puts the image at a random place on a larger canvas. Training only.

    Each side of the canvas is a uniform integer from its minimum up to but not including its
    maximum, and is never smaller than the image's.

    Args:
        max_scale: The maximum, as a multiple of the image's side.
        max_padding: The maximum instead, as pixels added: one number or `(height, width)`.
        max_size: The maximum instead, in pixels.
        min_size: The minimum, in pixels; by default the image's side.
        keep_aspect: Whether both sides grow by one factor, the height's.
        probability: The probability of padding.
        fill: The padding's value, or one for each channel.
        mean_fill: Whether to pad with the image's mean color instead.

    Example:
        >>> layers.RandomPad(min_size=50, max_size=50)(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([50, 50, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        max_scale: float = 2.0,
        *,
        max_padding: Size | None = None,
        max_size: Size | None = None,
        min_size: Size | None = None,
        keep_aspect: bool = False,
        probability: float = 1.0,
        fill: Values = 0,
        mean_fill: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if max_padding is not None and max_size is not None:
            raise ValueError("Give `max_padding` or `max_size`. Received: both")
        self.max_scale = arguments.number(max_scale, "max_scale", 1)
        self.max_padding = optional(arguments.size, max_padding, "max_padding", 0)
        self.max_size = optional(arguments.size, max_size, "max_size")
        self.min_size = optional(arguments.size, min_size, "min_size")
        self.keep_aspect = bool(keep_aspect)
        self.probability = arguments.fraction(probability, "probability")
        self.fill = arguments.fill(fill)
        self.mean_fill = bool(mean_fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        least = tf.maximum(plan.size, tuple(self.min_size or (1, 1)))
        most = round_to_int(to_float(plan.size) * self.max_scale)
        if self.max_padding is not None:
            most = plan.size + tuple(self.max_padding)
        if self.max_size is not None:
            most = tf.constant(tuple(self.max_size))
        size = least + context.integer(most - least)
        if self.keep_aspect:
            size = round_to_int(to_float(plan.size) * to_float(size[0]) / to_float(plan.size[0]))
        size = tf.where(context.chance(self.probability), size, plan.size)
        offset = context.integer(size - plan.size)
        fill = MEAN if self.mean_fill else self.fill
        return plan.place(size, offset=offset, fill=fill, cuts=False)

    def max_zoom(self, training: bool) -> float:
        return 1


def _check_scales(min_scale: Any, max_scale: Any) -> list[tuple[float, float]]:
    """Returns both arguments as `(height, width)`."""
    least, most = (
        arguments.numbers(value, name, 0)
        for value, name in ((min_scale, "min_scale"), (max_scale, "max_scale"))
    )
    if max(len(least), len(most)) > 2 or least[0] > most[0] or least[-1] > most[-1]:
        rule = f"one number or (height, width), like `max_scale` and at most that, {max_scale}"
        raise arguments.refuse("min_scale", rule, min_scale)
    return [(least[0], least[-1]), (most[0], most[-1])]


class RandomCropPad(LayerGroup):
    """Runs `layers`, usually a crop, and pads as `RandomPad` does, by the size before them.

    Args:
        min_scale: The canvas's minimum sides, as multiples of those before `layers`: one number or
            `(height, width)`. The canvas always holds what `layers` gave.
        max_scale: Its maximum sides, in the same form.
        fill: The padding's value, or one for each channel.
        mean_fill: Whether to pad with the crop's mean color instead.

    Example:
        >>> layer = layers.RandomCropPad(layers.RandomCrop(), min_scale=2, max_scale=2)
        >>> layer(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([40, 80, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        layers: Any,
        min_scale: Values = 1.0,
        max_scale: Values = 2.0,
        *,
        fill: Values = 0,
        mean_fill: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__([layers] if callable(layers) else layers, **kwargs)
        self.min_scale, self.max_scale = _check_scales(min_scale, max_scale)
        self.fill = arguments.fill(fill)
        self.mean_fill = bool(mean_fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        ends = tf.cast(to_float(plan.size) * [[*self.min_scale], [*self.max_scale]], tf.int32)
        plan = composer.run(composer.as_steps(self.layers), plan, context)
        if not context.training:
            return plan
        least, most = tf.unstack(tf.maximum(ends, plan.size))
        size, fill = least + context.integer(most - least), MEAN if self.mean_fill else self.fill
        return plan.place(size, offset=context.integer(size - plan.size), fill=fill, cuts=False)


class RandomAspectPad(SampleLayer):
    """Pads bottom and right to a random canvas whose width over height is `aspect_ratio`.

    It does nothing outside training.

    Args:
        min_scale: The canvas's minimum sides, as multiples of the image's: one number or
            `(height, width)`. The canvas always holds the image.
        max_scale: Its maximum sides, which win over `min_scale`.
        fill: The padding's value, or one for each channel.

    Example:
        >>> layers.RandomAspectPad(1.0, max_scale=1)(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([40, 40, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        aspect_ratio: float = 1.0,
        min_scale: Values = 1.0,
        max_scale: Values = 2.0,
        *,
        fill: Values = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.aspect_ratio = arguments.number(aspect_ratio, "aspect_ratio", 1e-6)
        self.min_scale, self.max_scale = _check_scales(min_scale, max_scale)
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        shape = to_float([1, self.aspect_ratio])
        heights = to_float(plan.size) / shape  # Of the canvases that each side of the image needs.
        holding = tf.reduce_max(heights)
        most = tf.maximum(tf.reduce_min(heights * list(self.max_scale)), holding)
        least = tf.clip_by_value(tf.reduce_max(heights * list(self.min_scale)), holding, most)
        size = round_to_int(shape * context.uniform((), least, most))
        return plan.place(size, fill=self.fill, cuts=False)

    def max_zoom(self, training: bool) -> float:
        return 1
