"""Layers that make one sample of several.

The further samples go through the same earlier steps. `data.load` reads them from the dataset; in
a batch they are the next elements; a single sample is mixed with itself, with a warning. Per-image
fields are the first sample's, track ids that collide are replaced, and `transform` is NaN.
"""

from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import mixing
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.arguments import Range, Size, Values
from detection_ops.layers.context import Context
from detection_ops.layers.resizing import fit_size, letterbox
from detection_ops.layers.sample_layer import RANDOM_SIZE, SampleLayer, Zoom

_QUARTERS = ([0, 0], [0, 1], [1, 0], [1, 1])


class _Mixing(SampleLayer):
    needs_pixels = is_lazy = True
    not_compiled = "The number of objects that it joins varies."
    _others = 1

    def __init__(self, probability: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.probability = arguments.fraction(probability, "probability")
        self.partners = self._others if self.probability else 0

    def _skip(self, plan: Plan) -> Plan:
        return plan

    def _mix(self, plan: Plan, others: list[Plan], context: Context) -> Plan:
        raise NotImplementedError

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training or not self.probability:
            return self._skip(plan)
        branch = context.branch()

        def mix() -> Plan:
            own = branch.rewind()
            return self._mix(plan, composer.plan_partners(self.partners, own), own)

        if self.probability == 1:
            return mix()
        index = tf.cast(context.chance(self.probability), tf.int32)
        return composer.choose(index, [lambda: self._skip(plan), mix], [self], plan, context)

    def max_zoom(self, training: bool) -> float | Zoom:
        return 1


class Mosaic(_Mixing):
    """Puts four samples around a random centre, each with a corner there.

    Each is scaled to fit half of `size`; what passes the canvas is cropped and gaps are padded.
    Outside training, or when it is not applied, it is `Letterbox(size)`.

    Args:
        size: The canvas: a side or `(height, width)`.
        layout: "corners" is as above. "yolo" doubles the canvas and the samples, for a later step
            to crop to `size`, and centres its letterbox. "grid" is DEIM's: each sample is scaled
            to cover half of `size`, and lies at the top left of a cell as large as the largest.
        center: The range of the centre along each axis, as a fraction of the canvas.
        scale: The range of a further zoom, drawn for each tile.
        fill: The padding's value, or one for each channel.
        min_visible: Objects with less than this fraction of their box left are dropped.
        probability: The probability that the layer is applied.

    Example:
        >>> steps = [layers.DecodeExample(), layers.Mosaic(64)]
        >>> batches = data.load("train-*.tfrecord", steps, batch_size=2, training=True)
        >>> batches.element_spec["image"].shape
        TensorShape([2, 64, 64, 3])
    """

    _others = 3

    def __init__(
        self,
        size: Size,
        *,
        layout: str = "corners",
        center: Range = (0.25, 0.75),
        scale: Range = 1.0,
        fill: Values = 0,
        min_visible: float = 0.0,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.size = arguments.size(size)
        self.layout = arguments.one_of(layout, "layout", ("corners", "yolo", "grid"))
        self.center = arguments.span(center, "center", 0, 1)
        self.scale = arguments.factors(scale, "scale")
        self.fill = arguments.fill(fill)
        self.min_visible = arguments.fraction(min_visible, "min_visible")

    def _skip(self, plan: Plan) -> Plan:
        return letterbox(plan, tuple(self.size), self.fill, center=self.layout == "yolo")

    def _mix(self, plan: Plan, others: list[Plan], context: Context) -> Plan:
        if self.layout == "grid":
            return self._mix_in_grid([plan, *others], context)
        size = tf.constant([side * (2 if self.layout == "yolo" else 1) for side in self.size])
        centre = round_to_int(to_float(size) * context.uniform([2], *self.center))
        zooms = tf.unstack(context.uniform([4], *self.scale) / 2)
        tiles = []
        for tile, zoom, before in zip([plan, *others], zooms, _QUARTERS[::-1], strict=True):
            resized = tf.maximum(round_to_int(fit_size(tile.size, size) * zoom), 1)
            offset = centre - resized * before
            options: dict[str, Any] = {"fill": self.fill, "min_visible": self.min_visible}
            tiles.append(tile.place(size, resize=resized, offset=offset, **options))
        return mixing.mosaic(tiles, centre)

    def _mix_in_grid(self, plans: list[Plan], context: Context) -> Plan:
        sizes = to_float(tf.stack([plan.size for plan in plans]))
        zooms = tf.reduce_max(to_float(tuple(self.size)) / 2 / sizes, 1, keepdims=True)
        sizes = tf.maximum(round_to_int(sizes * zooms * context.uniform([4, 1], *self.scale)), 1)
        cell = tf.reduce_max(sizes, 0)
        tiles = [
            plan.place(2 * cell, resize=size, offset=cell * at, fill=self.fill, cuts=False)
            for plan, size, at in zip(plans, tf.unstack(sizes), _QUARTERS, strict=True)
        ]
        return mixing.mosaic(tiles, cell)

    def max_zoom(self, training: bool) -> Zoom:
        if training and self.layout == "grid":
            return Zoom(max(self.scale[1] / 2, 1), shorter=max(self.size))
        tile = self.scale[1] / (1 if self.layout == "yolo" else 2) if training else 1
        least = tile if self.probability == 1 else 1
        return Zoom(max(tile, 1), longer=max(self.size) * min(least, 1))


class MixUp(_Mixing):
    """Blends with another sample, letterboxed to this one's size, and keeps the objects of both.

    Args:
        alpha: The blend is drawn from Beta(alpha, alpha); large values stay near a half.
        weigh_objects: Whether each object's weight is multiplied by its image's fraction.
        probability: The probability that the layer is applied.

    Example:
        >>> batch = {"image": tf.zeros([2, 20, 40, 3]), "groundtruth_classes": [[3], [7]]}
        >>> layers.MixUp()(batch, training=True)["groundtruth_classes"].numpy().tolist()
        [[3, 7], [7, 3]]
    """

    def __init__(
        self,
        alpha: float = 8.0,
        *,
        weigh_objects: bool = False,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.alpha = arguments.number(alpha, "alpha", 0.01)
        self.weigh_objects = bool(weigh_objects)

    def _mix(self, plan: Plan, others: list[Plan], context: Context) -> Plan:
        gammas = tf.random.stateless_gamma([2], context.seed(), self.alpha, dtype=tf.float64)
        fractions = tf.unstack(to_float(gammas / tf.reduce_sum(gammas)))
        pair = [plan, letterbox(others[0], plan.size)]
        if self.weigh_objects:
            for index, (one, fraction) in enumerate(zip(pair, fractions, strict=True)):
                weights = one.fields.get(fields.WEIGHTS, tf.ones([one.count]))
                pair[index] = one.with_fields({fields.WEIGHTS: weights * fraction})
        return mixing.blend(pair[0], pair[1], fractions[0])


class CopyPaste(_Mixing):
    """Pastes objects of another sample, letterboxed to this one's size, by their masks.

    What they cover leaves the masks, boxes and keypoints below. Crowds are never pasted.

    Args:
        share: The probability that an object is pasted. At least one always is.
        min_visible: Objects with less than this fraction of their mask uncovered are dropped.
        probability: The probability that the layer is applied.

    Example:
        >>> steps = [layers.DecodeExample(masks=True), layers.Letterbox(64), layers.CopyPaste()]
        >>> batches = data.load("train-*.tfrecord", steps, batch_size=2, training=True)
        >>> batches.element_spec["groundtruth_instance_masks"].shape
        TensorShape([2, None, 64, 64])
    """

    def __init__(
        self,
        share: float = 0.5,
        *,
        min_visible: float = 0.0,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.share = arguments.fraction(share, "share")
        self.min_visible = arguments.fraction(min_visible, "min_visible")

    def _mix(self, plan: Plan, others: list[Plan], context: Context) -> Plan:
        if fields.MASKS not in plan.masks or fields.BOXES not in plan.fields:
            raise ValueError(
                "CopyPaste needs boxes and instance masks. Read them with "
                "DecodeExample(masks=True). "
                f"Received: a sample with the keys {sorted([*plan.fields, *plan.masks])}"
            )
        other = letterbox(others[0], plan.size)
        draws = tf.random.stateless_uniform([other.count], context.seed())
        draws += 2 * to_float(other.fields.get(fields.IS_CROWD, False))
        chosen = (draws < self.share) | ((draws <= tf.reduce_min(draws)) & (draws < 1))
        return mixing.paste(plan, other.keep(chosen), self.min_visible)


class RandomSelfConcat(SampleLayer):
    """Repeats the image and its objects below it, then all that on its right. Training only.

    Args:
        vertical: The chance of the copy below.
        horizontal: The chance of the copy on the right.

    Example:
        >>> layers.RandomSelfConcat(1, 0)(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([40, 40, 3])
    """

    needs_pixels = is_lazy = True
    not_compiled = RANDOM_SIZE

    def __init__(self, vertical: float = 0.1, horizontal: float = 0.1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.vertical = arguments.fraction(vertical, "vertical")
        self.horizontal = arguments.fraction(horizontal, "horizontal")

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        repeats = tf.cast(context.uniform([2]) < [self.vertical, self.horizontal], tf.int32)

        def repeat() -> Plan:
            tiles, order, size = [], (0, 2, 1, 3), plan.size * (repeats + 1)
            for at in (_QUARTERS[index] for index in order):
                tile = plan.keep(tf.fill([plan.count], tf.reduce_all(at <= repeats)))
                tiles.append(tile.place(size, offset=plan.size * at, clip=False))
            return mixing.mosaic(tiles, plan.size, order)

        index = tf.reduce_max(repeats)
        return composer.choose(index, [lambda: plan, repeat], [self], plan, context)

    def max_zoom(self, training: bool) -> float:
        return 1
