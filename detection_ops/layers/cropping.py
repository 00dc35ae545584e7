"""Layers that keep a window of the image. All do nothing outside training.

An object is dropped if none of its box, or less than `min_visible` of it, is in the window.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Range, Values
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import RANDOM_SIZE, SampleLayer, Zoom
from detection_ops.ops import boxes as box_ops


def _get_boxes(plan: Plan) -> tf.Tensor:
    return to_float(plan.fields.get(fields.BOXES, tf.zeros([0, 4])))


class _CoveringCrop(SampleLayer):
    """Crops to a window that covers enough of some object, or not at all if 100 tries fail."""

    not_compiled = RANDOM_SIZE

    def __init__(
        self, aspect_ratio: Range, area: Range, probability: float, clip_boxes: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.aspect_ratio = arguments.factors(aspect_ratio, "aspect_ratio")
        self.area = arguments.factors(area, "area", 1)
        self.probability = arguments.fraction(probability, "probability")
        self.clip_boxes = bool(clip_boxes)

    def _crop(self, plan: Plan, context: Context, covered: Any, min_visible: Any) -> Plan:
        corner, size, _ = tf.image.stateless_sample_distorted_bounding_box(
            tf.concat([plan.size, [3]], 0),
            tf.clip_by_value(_get_boxes(plan), 0.0, 1.0)[None],
            seed=context.seed(),
            min_object_covered=covered,
            aspect_ratio_range=list(self.aspect_ratio),
            area_range=list(self.area),
            max_attempts=100,
            use_image_if_no_bounding_boxes=True,
        )
        crops = context.chance(self.probability)
        return plan.place(
            tf.where(crops, size[:2], plan.size),
            offset=tf.where(crops, -corner[:2], 0),
            min_visible=tf.where(crops, min_visible, 0.0),
            clip=self.clip_boxes,
            pads=False,
            also_drop=crops & (box_ops.area(_get_boxes(plan)) <= 0),
        )

    def max_zoom(self, training: bool) -> float:
        stretch = max(self.aspect_ratio[1], 1 / self.aspect_ratio[0])
        return math.sqrt(stretch / self.area[0]) if training else 1


class RandomCrop(_CoveringCrop):
    """Crops to a random window that holds at least `min_object_covered` of some object's box.

    Boxes without area are dropped. If 100 tries find no such window, it is the whole image.

    Args:
        aspect_ratio: The range of the window's width over its height.
        area: The range of the window's fraction of the image.
        min_visible: Objects with less than this fraction of their box left are dropped.
        probability: The probability of cropping.
        clip_boxes: Whether boxes and points are clipped to the window.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.4, 0.4, 0.6, 0.6]]}
        >>> result = layers.RandomCrop(area=(0.3, 0.5))(sample, training=True, seed=0)
        >>> len(result["groundtruth_boxes"]), result["image"].shape[1] < 40
        (1, True)
    """

    def __init__(
        self,
        *,
        min_object_covered: float = 1.0,
        aspect_ratio: Range = (0.75, 1.33),
        area: Range = (0.1, 1.0),
        min_visible: float = 0.3,
        probability: float = 1.0,
        clip_boxes: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(aspect_ratio, area, probability, clip_boxes, **kwargs)
        self.min_object_covered = arguments.fraction(min_object_covered, "min_object_covered")
        self.min_visible = arguments.fraction(min_visible, "min_visible")

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        return self._crop(plan, context, self.min_object_covered, self.min_visible)


class SSDRandomCrop(_CoveringCrop):
    """`RandomCrop` with one of `thresholds` as both `min_object_covered` and `min_visible`.

    Args:
        aspect_ratio: The range of the window's width over its height.
        area: The range of the window's fraction of the image.
        probability: The probability of cropping.
        clip_boxes: Whether boxes and points are clipped to the window.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.4, 0.4, 0.6, 0.6]]}
        >>> steps = layers.Pipeline([layers.SSDRandomCrop(), layers.Resize(300, 300)])
        >>> steps(sample, training=True)["image"].shape
        TensorShape([300, 300, 3])
    """

    def __init__(
        self,
        *,
        thresholds: Values = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0),
        aspect_ratio: Range = (0.5, 2.0),
        area: Range = (0.1, 1.0),
        probability: float = 0.85,
        clip_boxes: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(aspect_ratio, area, probability, clip_boxes, **kwargs)
        self.thresholds = arguments.numbers(thresholds, "thresholds", 0, 1)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        threshold = tf.gather(list(self.thresholds), context.integer(len(self.thresholds)))
        return self._crop(plan, context, threshold, threshold)


class RandomIoUCrop(SampleLayer):
    """The SSD paper's crop: a window whose IoU with some object reaches one of `thresholds`.

    Objects stay if their centre is in the window. If 50 tries find none, it is the whole image.

    Args:
        scale: The range of each side of the window, as a fraction of the image's.
        aspect_ratio: The range of the window's width over its height.
        probability: The probability of cropping.
        redraw: Whether to draw among only the thresholds that some try reaches, and one more choice
            that does not crop. torchvision's crop comes to the same, by drawing again.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.2, 0.2, 0.8, 0.8]]}
        >>> layers.RandomIoUCrop()(sample, training=True)["groundtruth_boxes"].shape
        TensorShape([1, 4])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        *,
        thresholds: Values = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9),
        scale: Range = (0.3, 1.0),
        aspect_ratio: Range = (0.5, 2.0),
        probability: float = 0.85,
        redraw: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.thresholds = arguments.numbers(thresholds, "thresholds", 0, 1)
        self.scale = arguments.factors(scale, "scale", 1)
        self.aspect_ratio = arguments.factors(aspect_ratio, "aspect_ratio")
        self.probability = arguments.fraction(probability, "probability")
        self.redraw = bool(redraw)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        extent, boxes = to_float(plan.size), _get_boxes(plan)
        sizes = tf.maximum(round_to_int(extent * context.uniform([50, 2], *self.scale)), 1)
        corners = context.integer(plan.size - sizes + 1)
        start, end = to_float(corners) / extent, to_float(corners + sizes) / extent
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        inside = tf.reduce_all((centres > start[:, None]) & (centres < end[:, None]), -1)
        overlaps = box_ops.iou(tf.concat([start, end], 1), boxes)
        best = tf.reduce_max(tf.where(inside, overlaps, -1), 1)
        aspect = to_float(sizes[:, 1]) / to_float(sizes[:, 0])
        fits = (aspect >= self.aspect_ratio[0]) & (aspect <= self.aspect_ratio[1])
        thresholds, count = list(self.thresholds), len(self.thresholds)
        if self.redraw:  # The first threshold that no try reaches stands for not cropping.
            thresholds = [*sorted(thresholds), 2.0]
            count = tf.math.count_nonzero(tf.reduce_max(tf.where(fits, best, -1)) >= thresholds) + 1
        else:
            best = tf.where(tf.size(boxes) > 0, best, 1)
        good = fits & (best >= tf.gather(thresholds, context.integer(count)))
        first = tf.argmax(good)
        crops = context.chance(self.probability) & good[first]
        return plan.place(
            tf.where(crops, sizes[first], plan.size),
            offset=tf.where(crops, -corners[first], 0),
            pads=False,
            also_drop=crops & ~inside[first],
        )

    def max_zoom(self, training: bool) -> float:
        return 1 / self.scale[0] if training else 1


class RandomAspectCrop(SampleLayer):
    """Crops to the largest window whose width over height is `aspect_ratio`, at a random place.

    Args:
        min_visible: Objects with less than this fraction of their box left are dropped.
        clip_boxes: Whether boxes and points are clipped to the window.

    Example:
        >>> layers.RandomAspectCrop(1.5)(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([20, 30, 3])
    """

    def __init__(
        self,
        aspect_ratio: float = 1.0,
        *,
        min_visible: float = 0.3,
        clip_boxes: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.aspect_ratio = arguments.number(aspect_ratio, "aspect_ratio", 1e-6)
        self.min_visible = arguments.fraction(min_visible, "min_visible")
        self.clip_boxes = bool(clip_boxes)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        matching = tf.reverse(to_float(plan.size), [0]) * [1 / self.aspect_ratio, self.aspect_ratio]
        size = tf.clip_by_value(round_to_int(matching), 1, plan.size)
        return plan.place(
            size,
            offset=-context.integer(plan.size - size + 1),
            min_visible=self.min_visible,
            clip=self.clip_boxes,
            pads=False,
        )

    def max_zoom(self, training: bool) -> float | Zoom:
        return Zoom(max(self.aspect_ratio, 1 / self.aspect_ratio)) if training else 1


class RandomSquareCrop(SampleLayer):
    """CenterNet's crop: a square around a random centre, padded where it passes the image.

    Args:
        scale: The range of the square's side, as a multiple of the image's longer side.
        num_scales: How many evenly spaced values of that range there are to pick from.
        max_border: How far the centre keeps from the edges; halved until the image has room.
        fill: The padding's value, or one for each channel.

    Example:
        >>> layers.RandomSquareCrop(scale=(0.5, 0.5))(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([20, 20, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        scale: Range = (0.6, 1.3),
        *,
        num_scales: int = 8,
        max_border: int = 128,
        fill: Values = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.scale = arguments.factors(scale, "scale")
        self.num_scales = arguments.integer(num_scales, "num_scales")
        self.max_border = arguments.integer(max_border, "max_border")
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        scales = np.linspace(self.scale[0], self.scale[1], self.num_scales, dtype=np.float32)
        factor = tf.gather(scales, context.integer(self.num_scales))
        side = tf.maximum(tf.cast(factor * to_float(tf.reduce_max(plan.size)), tf.int32), 1)
        powers = 2 ** np.arange(self.max_border.bit_length() + 1)[:, None]
        roomy = to_float(plan.size) * powers >= 2 * self.max_border
        divisor = tf.reduce_min(tf.where(roomy, powers.astype(np.int32), self.max_border), 0)
        border = tf.minimum(self.max_border // tf.minimum(divisor, self.max_border), plan.size // 2)
        centre = border + context.integer(plan.size - 2 * border + 1)
        return plan.place(tf.stack([side, side]), offset=side // 2 - centre, fill=self.fill)

    def max_zoom(self, training: bool) -> float | Zoom:
        return Zoom(max(1 / self.scale[0], 1)) if training else 1
