"""Layers that decide which steps run: at random, or by the epoch."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine import branching, color
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.arguments import Values, optional
from detection_ops.layers.color import require_unnormalized
from detection_ops.layers.context import Context
from detection_ops.layers.flip_rotate import affine_matrix, center_matrix
from detection_ops.layers.pipeline import LayerGroup
from detection_ops.layers.sample_layer import SampleLayer, Zoom


def _run_one(
    index: tf.Tensor, options: Sequence[Sequence[Any]], plan: Plan, context: Context
) -> Plan:
    """Runs the steps of `options[index]`."""
    contexts = [context.branch() for _ in options]
    steps = [step for option in options for step in option]
    if len(options) > 2 and any(step.needs_pixels for step in steps):
        plan = branching.materialize(plan)  # Or every option would hold a copy of the decoder.

    def run(steps: Sequence[Any], own: Context) -> Plan:
        return composer.run(steps, plan, own.rewind())

    runs = [functools.partial(run, *each) for each in zip(options, contexts, strict=True)]
    return composer.choose(index, runs, steps, plan, context)


class RandomApply(LayerGroup):
    """Runs `layers`, a layer or a list, with `probability`.

    Outside training they run only if `probability` is 1, in evaluation mode.

    Example:
        >>> maybe = layers.RandomApply(layers.Resize(8, 8), probability=0.5)
        >>> sorted({len(maybe(tf.zeros([20, 40, 3]), True, seed)) for seed in range(9)})
        [8, 20]
    """

    def __init__(self, layers: Any, probability: float = 0.5, **kwargs: Any) -> None:
        super().__init__([layers] if callable(layers) else layers, **kwargs)
        self.probability = arguments.fraction(probability, "probability")
        if self.probability < 1:
            self._compile_only_at_one_size()

    def apply(self, plan: Plan, context: Context) -> Plan:
        steps = composer.as_steps(self.layers)
        if self.probability == 1:
            return composer.run(steps, plan, context)
        if not context.training:
            return plan
        index = tf.cast(context.chance(self.probability), tf.int32)
        return _run_one(index, [[], steps], plan, context)


class RandomChoice(LayerGroup):
    """Runs one of `layers`; use a `Pipeline` for a choice of several steps.

    Outside training it runs the first, in evaluation mode, so that a choice among resizers
    still resizes.

    Args:
        probabilities: How likely each is, in any unit; by default all alike.

    Example:
        >>> either = layers.RandomChoice([layers.Letterbox(8), layers.Letterbox(16)])
        >>> sorted({len(either(tf.zeros([20, 40, 3]), True, seed)) for seed in range(9)})
        [8, 16]
    """

    chooses = True

    def __init__(
        self,
        layers: Iterable[Callable[..., Any]],
        probabilities: Values | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(layers, **kwargs)
        if not self.layers:
            raise arguments.refuse("layers", "at least one layer", layers)
        self._compile_only_at_one_size()
        self.probabilities = None
        if probabilities is not None:
            self.probabilities = arguments.numbers(probabilities, "probabilities", 0)
            if len(self.probabilities) != len(self.layers) or not sum(self.probabilities):
                rule = "one number for each layer, not all 0"
                raise arguments.refuse("probabilities", rule, probabilities)

    def apply(self, plan: Plan, context: Context) -> Plan:
        options = [[step] for step in composer.as_steps(self.layers)]
        if not context.training:
            return composer.run(options[0], plan, context)
        ends = np.cumsum(self.probabilities or [1.0] * len(options))
        passed = context.uniform() >= (ends[:-1] / ends[-1]).astype(np.float32)
        return _run_one(tf.reduce_sum(tf.cast(passed, tf.int32)), options, plan, context)


class Schedule(LayerGroup):
    """Trains with `layers`, a layer or a list, only in some epochs.

    In the other epochs they act as in evaluation: a mosaic letterboxes, and a flip does nothing.
    `data.load` counts the epochs from 0. Anywhere else the epoch is 0.

    Args:
        start_epoch: The first epoch in which they train.
        stop_epoch: The first epoch in which they no longer train, or None for no end.

    Example:
        >>> flip = layers.Schedule(layers.RandomFlip(1), stop_epoch=1)
        >>> sample = {"image": np.uint8([[[1, 1, 1], [2, 2, 2]]])}
        >>> batches = data.load([sample], flip, batch_size=1, training=True, epochs=2)
        >>> [batch["image"][0, 0, :, 0].numpy().tolist() for batch in batches]
        [[2, 1], [1, 2]]
    """

    def __init__(
        self, layers: Any, start_epoch: int = 0, stop_epoch: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__([layers] if callable(layers) else layers, **kwargs)
        self.start_epoch = arguments.integer(start_epoch, "start_epoch", 0)
        self.stop_epoch = optional(arguments.integer, stop_epoch, "stop_epoch", self.start_epoch)

    def apply(self, plan: Plan, context: Context) -> Plan:
        steps, own = composer.as_steps(self.layers), context.branch()

        def run(training: bool) -> Plan:
            return composer.run(steps, plan, own.rewind().replace(training=training))

        if not context.training:
            return run(False)
        known = tf.get_static_value(epoch := context.epoch)
        epoch = epoch if known is None else known
        is_on = epoch >= self.start_epoch
        if self.stop_epoch is not None:
            is_on = is_on & (epoch < self.stop_epoch)
        if known is not None:
            return run(bool(is_on))
        runs = [functools.partial(run, training) for training in (False, True)]
        return composer.choose(tf.cast(is_on, tf.int32), runs, steps, plan, context)

    def max_zoom(self, training: bool) -> float | Zoom | None:
        first, *others = composer.flatten(self.layers) or [None]
        is_single = isinstance(first, SampleLayer) and not others
        max_zoom = first.max_zoom if is_single else super().max_zoom
        zooms: list[Any] = [max_zoom(training), max_zoom(False)]
        if None in zooms:
            return None
        if not any(isinstance(zoom, Zoom) for zoom in zooms):
            return max(zooms)
        on, off = (zoom if isinstance(zoom, Zoom) else Zoom(zoom) for zoom in zooms)
        # A size that only one mode sets is no bound on the other.
        is_bound = bool(on.longer or on.shorter) == bool(off.longer or off.shorter)
        return Zoom._make(map(max, on, off)) if is_bound else None


class RandAugment(SampleLayer):
    """Applies `num_ops` operations, each drawn from 14, at one `magnitude` from 0 to 1.

    They are: nothing, autocontrast, equalize, solarize, posterize, sharpness, brightness, contrast,
    saturation, rotation (30 degrees at most), and shear (17 degrees) and shift (30%) along each
    axis. Those drawn run in that order, and the geometric ones as a single warp.

    Args:
        fill: The padding's value, or one for each channel.
        min_visible: Objects with less than this fraction of their box left are dropped.

    Example:
        >>> layers.RandAugment(magnitude=0.5)(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([20, 40, 3])
    """

    needs_pixels = True
    not_compiled = "XLA has no kernel for the warp."

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: float = 0.3,
        *,
        fill: Values = 0,
        min_visible: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_ops = arguments.integer(num_ops, "num_ops")
        self.magnitude = arguments.fraction(magnitude, "magnitude")
        self.fill = arguments.fill(fill)
        self.min_visible = arguments.fraction(min_visible, "min_visible")

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        require_unnormalized(self, plan, rgb=True)
        chosen = context.integer(tf.fill([self.num_ops], 14))
        amounts = tf.where(context.uniform([self.num_ops]) < 0.5, -self.magnitude, self.magnitude)
        white = plan.image.white_level()
        for op, amount in zip(tf.unstack(chosen), tf.unstack(amounts), strict=True):
            change = functools.partial(self._filter, op=op, amount=amount)
            plan = plan.map_image(functools.partial(filters.apply_in_byte_range, change, white))
        totals = tf.clip_by_value(tf.math.unsorted_segment_sum(amounts, chosen, 14), -1.0, 1.0)
        plan = plan.recolor(color.brightness(0.4 * totals[6], white))
        plan = plan.recolor(color.contrast(1 + 0.9 * totals[7]))
        plan = plan.recolor(color.saturation(1 + 0.9 * totals[8]))

        def warp() -> Plan:
            matrix = affine_matrix(30 * totals[9], 17 * totals[10:12])
            shift = tf.round(0.3 * totals[12:] * to_float(plan.size)) / to_float(plan.size)
            matrix = center_matrix(matrix, plan.size, plan.size, shift)
            return plan.warp(matrix, fill=self.fill, min_visible=self.min_visible)

        moves = tf.cast(tf.reduce_any(tf.not_equal(totals[9:], 0)), tf.int32)
        return branching.choose_rendered(moves, plan, [lambda: plan, warp])

    def max_zoom(self, training: bool) -> float:
        return 1

    def _filter(self, image: tf.Tensor, op: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
        changes = [
            lambda: image,
            lambda: filters.autocontrast(image),
            lambda: filters.equalize(image),
            lambda: filters.solarize(image, 256 * (1 - tf.abs(amount))),
            lambda: filters.posterize(image, tf.round(4 * tf.abs(amount))),
            lambda: filters.sharpen(image, 1 + 0.9 * amount),
        ]
        return tf.switch_case(tf.where(op < len(changes), op, 0), changes)
