"""Layers that change the values of annotations, and leave the image alone."""

from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import SampleLayer


class RandomJitterBoxes(SampleLayer):
    """Multiplies each side's distance from its box's centre by a random factor. Training only.

    Boxes stay within the image. Masks, keypoints and areas do not change.

    Args:
        scale: The range of the factor; one number `d` means `(1 - d, 1 + d)`.
        per: Whether a factor is drawn for each "side", "axis" or "box". With the last two, the
            factor is lowered so that the box keeps its centre at the image's edge.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 1.0]]}
        >>> result = layers.RandomJitterBoxes((0.5, 0.5))(sample, training=True)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.25, 0.25, 0.75, 0.75]]
    """

    geometric = False
    reads_boxes = True

    def __init__(self, scale: arguments.Range = 0.05, per: str = "side", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = arguments.span(scale, "scale", 0, around=1)
        self.per = arguments.one_of(per, "per", ("side", "axis", "box"))

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training or fields.BOXES not in plan.fields:
            return plan
        start, end = tf.split(to_float(plan.fields[fields.BOXES]), 2, 1)
        centre, half = (start + end) / 2, tf.maximum(end - start, 1e-6) / 2
        draws = tf.random.stateless_uniform([plan.count, 4], context.seed(), *self.scale)
        before, after = tf.split(draws, 2, 1)
        most = tf.abs(tf.minimum(centre, 1 - centre)) / half
        if self.per == "axis":
            before = after = tf.minimum(before, most)
        elif self.per == "box":
            before = after = tf.minimum(before[:, :1], tf.reduce_min(most, 1, keepdims=True))
        boxes = tf.concat([centre - half * before, centre + half * after], 1)
        return plan.with_fields({fields.BOXES: tf.clip_by_value(boxes, 0, 1)})


class SoftmaxScores(SampleLayer):
    """Turns `multiclass_scores`, if the sample has them, from logits into probabilities.

    Args:
        temperature: What the logits are divided by first.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "multiclass_scores": [[3.0, 3.0]]}
        >>> layers.SoftmaxScores()(sample)["multiclass_scores"].numpy().tolist()
        [[0.5, 0.5]]
    """

    geometric = False

    def __init__(self, temperature: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.temperature = arguments.number(temperature, "temperature", 1e-6)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if (logits := plan.fields.get(fields.MULTICLASS_SCORES)) is None:
            return plan
        scores = tf.nn.softmax(to_float(logits) / self.temperature)
        return plan.with_fields({fields.MULTICLASS_SCORES: scores})
