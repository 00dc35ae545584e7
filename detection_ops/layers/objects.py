"""Layers that choose, relabel and pad the objects, and leave the image alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, asserts, fields
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import optional
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import SampleLayer


def _require_field(layer: SampleLayer, plan: Plan, key: str) -> tf.Tensor:
    if key not in plan.fields:
        raise ValueError(
            f"{type(layer).__name__} needs {key}. "
            f"Received: a sample with the keys {sorted(plan.fields)}"
        )
    return plan.fields[key]


def _is_in(classes: tf.Tensor, ids: Sequence[int]) -> tf.Tensor:
    return tf.reduce_any(tf.equal(classes[:, None], tf.constant(list(ids), classes.dtype)), 1)


class PadObjects(SampleLayer):
    """Pads every per-object field to `max_objects` rows, and adds `num_groundtruth_boxes`.

    Classes and track ids pad with -1, the rest with 0.

    Args:
        truncate: Whether a sample with more objects keeps its first ones, instead of failing.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_classes": [3, 7]}
        >>> layers.PadObjects(4)(sample)["groundtruth_classes"].numpy().tolist()
        [3, 7, -1, -1]
    """

    geometric = False

    def __init__(self, max_objects: int, *, truncate: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_objects = arguments.integer(max_objects, "max_objects")
        self.truncate = bool(truncate)
        self.supports_jit &= self.truncate

    def apply(self, plan: Plan, context: Context) -> Plan:
        if self.truncate:
            plan = plan.keep(tf.range(plan.count) < self.max_objects)
        elif _tf_compat.is_compiling():
            count = tf.get_static_value(plan.count)
            if count is None or count > self.max_objects:
                raise ValueError(
                    "Under XLA, PadObjects cannot report objects that do not fit. Pass "
                    "truncate=True to keep the first, or jit_compile=False."
                )
        return plan.with_state(max_objects=self.max_objects, min_rows=None)


class FilterObjects(SampleLayer):
    """Drops objects, in training and in evaluation. Each argument that is given is a condition.

    Args:
        min_size: The minimum height and width of a box, in pixels of the image at this step.
        max_size: The maximum height and width of a box, in those pixels.
        min_area: The minimum area of a box, in those pixels.
        max_aspect_ratio: The maximum ratio of a box's longer side to its shorter one.
        min_visible: The minimum fraction of an object that is visible after all crops so far.
        classes: The only class ids to keep.
        exclude_classes: Class ids to drop.
        drop_crowds: Whether to drop crowd regions.
        probability: Below 1, the chance of dropping an object that fails, in training only.

    Example:
        >>> boxes = [[0.0, 0.0, 1.0, 1.0], [0.0, 0.0, 0.1, 1.0]]
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": boxes}
        >>> result = layers.FilterObjects(min_size=8)(sample)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.0, 1.0, 1.0]]
    """

    geometric = False
    reads_boxes = True

    def __init__(
        self,
        *,
        min_size: float | None = None,
        max_size: float | None = None,
        min_area: float | None = None,
        max_aspect_ratio: float | None = None,
        min_visible: float | None = None,
        classes: Sequence[int] | None = None,
        exclude_classes: Sequence[int] | None = None,
        drop_crowds: bool = False,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.min_size = optional(arguments.number, min_size, "min_size")
        self.max_size = optional(arguments.number, max_size, "max_size")
        self.min_area = optional(arguments.number, min_area, "min_area")
        self.max_aspect_ratio = optional(arguments.number, max_aspect_ratio, "max_aspect_ratio", 1)
        self.min_visible = optional(arguments.fraction, min_visible, "min_visible")
        self.classes = optional(arguments.integers, classes, "classes", -1)
        self.exclude_classes = optional(arguments.integers, exclude_classes, "exclude_classes", -1)
        self.drop_crowds = bool(drop_crowds)
        self.probability = arguments.fraction(probability, "probability")

    def apply(self, plan: Plan, context: Context) -> Plan:
        has_objects = fields.BOXES in plan.fields or fields.CLASSES in plan.fields
        if not has_objects or (self.probability < 1 and not context.training):
            return plan.with_state(rows_vary=True)
        kept = tf.ones([plan.count], tf.bool)
        if fields.BOXES in plan.fields:
            kept &= self._test_boxes(plan)
        if self.classes is not None:
            kept &= _is_in(_require_field(self, plan, fields.CLASSES), self.classes)
        if self.exclude_classes is not None:
            kept &= ~_is_in(_require_field(self, plan, fields.CLASSES), self.exclude_classes)
        if self.drop_crowds and fields.IS_CROWD in plan.fields:
            kept &= ~tf.cast(plan.fields[fields.IS_CROWD], tf.bool)
        if self.probability < 1:
            kept |= tf.random.stateless_uniform([plan.count], context.seed()) >= self.probability
        return plan.keep(kept)

    def _test_boxes(self, plan: Plan) -> tf.Tensor | bool:
        """Returns which objects meet the conditions on their box."""
        start, end = tf.split(to_float(plan.fields[fields.BOXES]), 2, 1)
        sides, kept = (end - start) * to_float(plan.size), True
        # The thousandths allow for the rounding of normalised coordinates.
        if self.min_size is not None:
            kept &= tf.reduce_min(sides, 1) >= self.min_size - 1e-3
        if self.max_size is not None:
            kept &= tf.reduce_max(sides, 1) <= self.max_size + 1e-3
        if self.min_area is not None:
            kept &= tf.reduce_prod(sides + 1e-3, 1) >= self.min_area
        if self.max_aspect_ratio is not None:
            longest = self.max_aspect_ratio * tf.reduce_min(sides, 1)
            kept &= tf.reduce_max(sides, 1) <= longest + 1e-3
        if self.min_visible is not None and fields.VISIBLE_SHARE in plan.fields:
            kept &= plan.fields[fields.VISIBLE_SHARE] >= self.min_visible - 1e-5
        elif self.min_visible is not None and fields.TRANSFORM in plan.fields:
            raise ValueError(
                "FilterObjects cannot know how much earlier calls cropped away. Put it in one "
                f"Pipeline with them, or start the sample with {fields.VISIBLE_SHARE} of ones."
            )
        return kept


class RemapClasses(SampleLayer):
    """Gives objects new class ids.

    Args:
        mapping: Old id to new id.
        others: What becomes of objects of any other class: "keep", "drop" or "error".

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_classes": [3, 7]}
        >>> layers.RemapClasses({7: 1})(sample)["groundtruth_classes"].numpy().tolist()
        [3, 1]
    """

    geometric = False

    def __init__(self, mapping: Mapping[int, int], *, others: str = "keep", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        try:  # JSON turns keys to text.
            self.mapping = {str(int(old)): int(new) for old, new in mapping.items()}
        except (AttributeError, TypeError, ValueError):
            raise arguments.refuse("mapping", "a dict from old ids to new ids", mapping) from None
        if not self.mapping:
            raise arguments.refuse("mapping", "at least one pair of ids", mapping)
        self.others = arguments.one_of(others, "others", ("keep", "drop", "error"))
        self.supports_jit &= others != "error"

    def apply(self, plan: Plan, context: Context) -> Plan:
        if fields.CLASSES not in plan.fields:
            return plan
        classes = plan.fields[fields.CLASSES]
        pairs = sorted((int(old), new) for old, new in self.mapping.items())
        old, new = tf.unstack(tf.constant(pairs, classes.dtype), axis=1)
        at = tf.minimum(tf.searchsorted(old, classes), len(pairs) - 1)
        known = tf.equal(tf.gather(old, at), classes)
        remapped = tf.where(known, tf.gather(new, at), classes)
        if self.others == "error":

            def message() -> tf.Tensor:
                return asserts.join(
                    plan.name(), ": RemapClasses has no new id for class ",
                    classes[tf.argmax(~known)], '. Add one, or pass others="keep" or "drop".',
                )  # fmt: skip

            remapped = asserts.require(tf.reduce_all(known), message, remapped)
        plan = plan.with_fields({fields.CLASSES: remapped})
        return plan.keep(known) if self.others == "drop" else plan
