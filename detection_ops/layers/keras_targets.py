"""Converts between samples and the `(images, {"boxes", "labels"})` of Keras's detectors."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine import rows
from detection_ops.engine.kinds import Sample
from detection_ops.engine.view import to_float
from detection_ops.layers import arguments, composer
from detection_ops.layers.base import (
    TensorLayer,
    as_tensor,
    count_objects,
    describe_input,
    to_dense,
)
from detection_ops.layers.mistakes import check_coordinates
from detection_ops.ops import boxes as box_ops

# Each option's targets with their keys in a sample. The others go only with the first.
_EXTRAS = {
    "masks": {"masks": fields.MASKS, "mask_weights": fields.MASK_WEIGHTS},
    "keypoints": {
        "keypoints": fields.KEYPOINTS,
        "keypoint_visibilities": fields.KEYPOINT_VISIBILITIES,
        "keypoint_weights": fields.KEYPOINT_WEIGHTS,
    },
    "oriented_boxes": {"oriented_boxes": fields.ORIENTED_BOXES},
    "semantic": {"semantic_mask": fields.SEMANTIC_MASK},
    "object_weights": {"weights": fields.WEIGHTS},
}
_SAMPLE_KEYS = {name: key for group in _EXTRAS.values() for name, key in group.items()}


def _measure(image: Any) -> dict[str, tf.Tensor]:
    """Returns the `height` and `width` of an image or a batch, or of each image if ragged."""
    if isinstance(image, tf.RaggedTensor) and image.shape.rank == 4:
        return {"height": image.row_lengths(1), "width": tf.reduce_max(image.row_lengths(2), 1)}
    shape = image.bounding_shape() if isinstance(image, tf.RaggedTensor) else tf.shape(image)
    return {"height": shape[-3], "width": shape[-2]}


class _Targets(TensorLayer):
    takes_batches = True

    def __init__(self, box_format: str, extras: Sequence[bool | None], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.box_format = arguments.one_of(box_format, "box_format", box_ops.FORMATS)
        for option, value in zip(_EXTRAS, extras, strict=True):
            setattr(self, option, None if value is None else bool(value))

    def _select_extras(self, present: Container[str]) -> list[str]:
        """Lists the optional targets to pass on: those that are `present`, and those asked for."""
        names = []
        for option, (first, *others) in _EXTRAS.items():
            if getattr(self, option) or (getattr(self, option) is None and first in present):
                names += [first, *(name for name in others if name in present)]
        return names

    def _convert_format(self, values: Sample, source: str, target: str, image: Any) -> Sample:
        """Converts boxes and points. Hidden keypoints are NaN in a sample, and 0 in targets."""
        values = {name: to_dense(value) for name, value in values.items()}
        size = _measure(image)
        values["boxes"] = box_ops.convert_format(to_float(values["boxes"]), source, target, **size)
        for name in values.keys() & {"keypoints", "oriented_boxes"}:
            values[name] = box_ops.convert_points(to_float(values[name]), source, target, **size)
        if "keypoints" in values:
            visible = ~tf.math.is_nan(values["keypoints"][..., 0])
            visible &= tf.cast(values.get("keypoint_visibilities", True), tf.bool)
            hidden = 0.0 if isinstance(self, ToKerasTargets) else float("nan")
            values["keypoints"] = tf.where(visible[..., None], values["keypoints"], hidden)
            values["keypoint_visibilities"] = visible
        return values


class ToKerasTargets(_Targets):
    """Turns a sample or a batch into `(images, {"boxes", "labels"})` for `fit`.

    A label is the class id minus 1, so gaps in the ids stay gaps. Padding rows come last and are
    -1 in both boxes (float32) and labels (int32). The options from `masks` on add their targets
    if the sample has them. False leaves them out, and True demands them.

    Args:
        box_format: One of Keras's nine, such as "yxyx", "xywh" or "rel_center_xywh".
        keep_crowds: Whether crowd regions become targets too.
        masks: Adds "masks", uint8 `[N, H, W]`, or smaller after `DownsampleMasks`, and any
            "mask_weights" `[N]`, which are 0 for an object whose mask is not annotated.
        keypoints: Adds "keypoints", `[N, K, 2]` in the units and axis order of the boxes and 0
            where they are not visible, "keypoint_visibilities", bool `[N, K]`, and any
            "keypoint_weights".
        oriented_boxes: Adds "oriented_boxes", `[N, 4, 2]` corners in the same units and order.
        semantic: Adds "semantic_mask", int32 `[H, W, 1]` class ids.
        object_weights: Adds "weights", float32 `[N]`. Keras refuses a target without a loss, so
            the weights of 1 that the pipeline's reader fills in are left out. Records that store
            other weights are then an error, which asks for True or False.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.5, 0.5, 1.0]]}
        >>> image, targets = layers.ToKerasTargets("xyxy")(sample | {"groundtruth_classes": [1]})
        >>> targets["boxes"].numpy().tolist(), targets["labels"].numpy().tolist()
        ([[20.0, 0.0, 40.0, 10.0]], [0])
    """

    def __init__(
        self,
        box_format: str,
        *,
        keep_crowds: bool = False,
        masks: bool | None = None,
        keypoints: bool | None = None,
        oriented_boxes: bool | None = None,
        semantic: bool | None = None,
        object_weights: bool | None = None,
        **kwargs: Any,
    ) -> None:
        extras = (masks, keypoints, oriented_boxes, semantic, object_weights)
        super().__init__(box_format, extras, **kwargs)
        self.keep_crowds = bool(keep_crowds)
        self._expects_unit_weights = False

    def after(self, steps: Sequence[Any]) -> "ToKerasTargets":
        """Adapts this layer to the earlier `steps`, which show if weights are defaults."""
        inner = composer.flatten(steps, composer.Group)
        weighs = any(getattr(step, "weigh_objects", False) for step in inner)
        if self.object_weights is not None or weighs or not composer.reading_steps(steps):
            return self
        layer = self.from_config(self.get_config() | {"object_weights": False})
        layer._expects_unit_weights = True
        return layer

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tuple[Any, Any]:
        keys = x if isinstance(x, Mapping) else {}
        extras = self._select_extras([name for name, key in _SAMPLE_KEYS.items() if key in keys])
        needed = (fields.IMAGE, fields.BOXES, fields.CLASSES, *(_SAMPLE_KEYS[x] for x in extras))
        self._require_keys(x, needed)
        classes = tf.cast(to_dense(x[fields.CLASSES], -1), tf.int32)
        real = tf.sequence_mask(count_objects(x), tf.shape(classes)[-1])
        real.set_shape(classes.shape)
        wrong = real & (classes < 1)

        def message() -> tf.Tensor:
            at = tf.where(wrong)[0]
            name = x.get(fields.FILENAME, tf.constant(""))
            name = name[at[0]] if name.shape.rank else name
            return asserts.join(
                tf.where(tf.equal(name, ""), "the sample", name), ": object ", at[-1],
                " has class id ", tf.gather_nd(classes, at), ", but ids must start at 1 to become "
                "Keras labels. Renumber the label map, or use RemapClasses.",
            )  # fmt: skip

        classes = asserts.require(~tf.reduce_any(wrong), message, classes)
        if not self.keep_crowds and fields.IS_CROWD in x:
            real &= ~tf.cast(to_dense(x[fields.IS_CROWD]), tf.bool)
        if self._expects_unit_weights and fields.WEIGHTS in x:
            weighted = real & tf.not_equal(to_dense(x[fields.WEIGHTS]), 1)
            text = (
                "Objects have weights other than 1. Give ToKerasTargets object_weights=True to "
                'pass them to your loss as "weights", or False to leave them out.'
            )
            classes = asserts.require(~tf.reduce_any(weighted), lambda: tf.constant(text), classes)
        image = x[fields.IMAGE]
        given = {key: to_dense(x[key]) for key in (*needed[1:], fields.TRANSFORM) if key in x}
        given = check_coordinates(given, fields.STANDARD)
        targets = {"boxes": given[fields.BOXES], "labels": classes - 1}
        targets |= {name: given[_SAMPLE_KEYS[name]] for name in extras if name != "semantic_mask"}
        targets = self._convert_format(targets, "rel_yxyx", self.box_format, image)
        per_image = {"semantic_mask": x[fields.SEMANTIC_MASK]} if "semantic_mask" in extras else {}
        return image, rows.compact(targets, real, {"boxes": -1, "labels": -1}) | per_image


class FromKerasTargets(_Targets):
    """The reverse of `ToKerasTargets`: rows with a negative label are padding.

    Takes `(images, {"boxes", "labels"})` or `{"images", "bounding_boxes"}`, batched or not.
    KerasCV's key "classes" serves for "labels". A batch's last rows of zeros are padding too.

    Args:
        box_format: One of Keras's nine, such as "yxyx", "xywh" or "rel_center_xywh".
        masks: By default any "masks" are read too. False leaves them out, and True demands them.
        keypoints: Likewise for the other targets of `ToKerasTargets`, as are `oriented_boxes`,
            `semantic` and `object_weights`. Keras's "segmentation_masks" are a "semantic_mask".

    Example:
        >>> pair = tf.zeros([20, 40, 3]), {"boxes": [[20.0, 0.0, 40.0, 10.0]], "labels": [0]}
        >>> layers.FromKerasTargets("xyxy")(pair)["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.5, 0.5, 1.0]]
    """

    def __init__(
        self,
        box_format: str,
        *,
        masks: bool | None = None,
        keypoints: bool | None = None,
        oriented_boxes: bool | None = None,
        semantic: bool | None = None,
        object_weights: bool | None = None,
        **kwargs: Any,
    ) -> None:
        extras = (masks, keypoints, oriented_boxes, semantic, object_weights)
        super().__init__(box_format, extras, **kwargs)

    def _select_input(self, x: Any) -> Any:
        needed = ["boxes", *self._select_extras(())]
        if (
            isinstance(x, Mapping)
            and "images" in x
            and isinstance(x.get("bounding_boxes"), Mapping)
        ):
            masks = {"semantic_mask": x["segmentation_masks"]} if "segmentation_masks" in x else {}
            x = (x["images"], {**masks, **x["bounding_boxes"]})
        if isinstance(x, list | tuple) and len(x) == 2 and isinstance(x[1], Mapping):
            labels = x[1].get("labels", x[1].get("classes"))
            if labels is not None and all(key in x[1] for key in needed):
                read = ["boxes", *self._select_extras(x[1])]
                return x[0], {key: x[1][key] for key in read} | {"labels": labels}
        keys = x[-1] if isinstance(x, list | tuple) and x and isinstance(x[-1], Mapping) else x
        raise ValueError(
            f'FromKerasTargets takes (images, targets) or {{"images", "bounding_boxes"}}, with '
            f"the targets {[*needed, 'labels']}. Received: {describe_input(keys)}"
        )

    def _as_tensors(self, x: Any) -> Any:
        return as_tensor(x[0]), {key: as_tensor(value) for key, value in x[1].items()}

    def call(self, x: Any, training: bool = False, seed: Any = None) -> dict[str, Any]:
        image, targets = self._select_input(x)
        labels = tf.cast(to_dense(targets["labels"], -1), tf.int64)
        boxes = to_dense(targets["boxes"])
        if boxes.shape.rank == labels.shape.rank and boxes.shape[-1] == 0:  # An empty list.
            boxes = tf.repeat(boxes[..., None], 4, -1)
        if labels.shape.rank == 2 and not isinstance(targets["labels"], tf.RaggedTensor):
            labels = rows.reset_padding(labels, rows.count_unpadded(boxes, labels), -1)
        values = {name: value for name, value in targets.items() if name in _SAMPLE_KEYS}
        per_image = (
            {fields.SEMANTIC_MASK: values.pop("semantic_mask")} if "semantic_mask" in values else {}
        )
        values = self._convert_format(values | {"boxes": boxes}, self.box_format, "rel_yxyx", image)
        objects = {fields.BOXES: values.pop("boxes"), fields.CLASSES: labels + 1}
        objects |= {_SAMPLE_KEYS[name]: value for name, value in values.items()}
        count = tf.reduce_sum(tf.cast(labels >= 0, tf.int32), -1)
        objects = rows.compact(objects, labels >= 0, {fields.CLASSES: -1})
        return {fields.IMAGE: image, fields.NUM_BOXES: count, **objects, **per_image}
