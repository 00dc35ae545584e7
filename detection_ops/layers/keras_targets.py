"""Between samples and the `(images, {"boxes", "labels"})` that Keras's detectors take."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine import rows
from detection_ops.layers import arguments
from detection_ops.layers.base import TensorLayer, as_tensor
from detection_ops.layers.mistakes import with_checked_boxes
from detection_ops.ops import boxes as box_ops


def _dense(value: Any, padding: int) -> tf.Tensor:
    return (
        value.to_tensor(tf.cast(padding, value.dtype))
        if isinstance(value, tf.RaggedTensor)
        else value
    )


def _to_front(
    real: tf.Tensor, padding: dict[str, int], values: dict[str, tf.Tensor]
) -> dict[str, tf.Tensor]:
    """Moves the `real` rows of each image ahead of the others, which become `padding`."""
    order = tf.argsort(tf.cast(~real, tf.int32), stable=True)
    moved = {}
    for key, value in values.items():
        shown = real[(..., *[None] * (value.shape.rank - real.shape.rank))]
        masked = tf.where(shown, value, tf.cast(padding.get(key, 0), value.dtype))
        moved[key] = tf.gather(masked, order, batch_dims=real.shape.rank - 1)
        moved[key].set_shape(value.shape)
    return moved


def _convert(boxes: tf.Tensor, source: str, target: str, image: tf.Tensor) -> tf.Tensor:
    if isinstance(image, tf.RaggedTensor) and image.shape.rank == 4:
        height, width = image.row_lengths(1), tf.reduce_max(image.row_lengths(2), 1)
    else:
        is_ragged = isinstance(image, tf.RaggedTensor)
        height, width = tf.unstack(
            (image.bounding_shape() if is_ragged else tf.shape(image))[-3:-1]
        )
    return box_ops.convert_format(
        tf.cast(boxes, tf.float32), source, target, height=height, width=width
    )


def _convert_points(points: tf.Tensor, source: str, target: str, image: tf.Tensor) -> tf.Tensor:
    """`[..., N, K, 2]` from the units and axis order of one box format to those of another."""
    source, target = map(box_ops.corner_format, (source, target))
    flat = tf.reshape(
        points, tf.concat([tf.shape(points)[:-3], [tf.reduce_prod(tf.shape(points)[-3:-1]), 2]], 0)
    )
    moved = _convert(tf.concat([flat, flat], -1), source, target, image)[..., :2]
    moved = tf.reshape(moved, tf.shape(points))
    moved.set_shape(points.shape)
    return moved


class ToKerasTargets(TensorLayer):
    """Turns a sample or a batch into `(images, {"boxes", "labels"})` for `fit`.

    A label is the class id minus 1, so gaps in the ids stay gaps. Padding rows come last and are
    -1 in both boxes (float32) and labels (int32).

    Args:
        box_format: One of Keras's nine, such as "yxyx", "xywh" or "rel_center_xywh".
        keep_crowds: Whether crowd regions become targets too.
        masks: Adds "masks", uint8 `[N, H, W]`, or smaller after `DownsampleMasks`.
        keypoints: Adds "keypoints", `[N, K, 2]` in the units and axis order of the boxes and 0
            where they are not visible, and "keypoint_visibilities", bool `[N, K]`.
        oriented_boxes: Adds "oriented_boxes", `[N, 4, 2]` corners in the same units and order.
        semantic: Adds "semantic_mask", int32 `[H, W, 1]` class ids.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.5, 0.5, 1.0]]}
        >>> image, targets = layers.ToKerasTargets("xyxy")(sample | {"groundtruth_classes": [1]})
        >>> targets["boxes"].numpy().tolist(), targets["labels"].numpy().tolist()
        ([[20.0, 0.0, 40.0, 10.0]], [0])
    """

    takes_batches = True

    def __init__(
        self,
        box_format: str,
        *,
        keep_crowds: bool = False,
        masks: bool = False,
        keypoints: bool = False,
        oriented_boxes: bool = False,
        semantic: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.box_format = arguments.one_of(box_format, "box_format", box_ops.FORMATS)
        self.keep_crowds, self.masks, self.keypoints = map(bool, (keep_crowds, masks, keypoints))
        self.oriented_boxes, self.semantic = bool(oriented_boxes), bool(semantic)

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tuple[Any, Any]:
        more = (*[fields.MASKS] * self.masks, *[fields.KEYPOINTS] * self.keypoints)
        more += (
            *[fields.ORIENTED_BOXES] * self.oriented_boxes,
            *[fields.SEMANTIC_MASK] * self.semantic,
        )
        needed = (fields.IMAGE, fields.BOXES, fields.CLASSES, *more)
        if not isinstance(x, Mapping) or any(key not in x for key in needed):
            received = f"the keys {sorted(x)}" if isinstance(x, Mapping) else type(x).__name__
            raise ValueError(f"ToKerasTargets takes a sample with {needed}. Received: {received}")
        classes = tf.cast(_dense(x[fields.CLASSES], -1), tf.int32)
        if fields.NUM_BOXES in x:
            real = tf.sequence_mask(x[fields.NUM_BOXES], tf.shape(classes)[-1])
            real.set_shape(classes.shape)
        elif isinstance(x[fields.CLASSES], tf.RaggedTensor):
            real = tf.ones_like(x[fields.CLASSES], tf.bool).to_tensor()
        elif classes.shape.rank == 2:
            count = rows.count_before_zeros(_dense(x[fields.BOXES], 0), classes)
            real = tf.sequence_mask(count, tf.shape(classes)[-1])
            real.set_shape(classes.shape)
        else:
            real = tf.ones_like(classes, tf.bool)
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
            real &= ~tf.cast(_dense(x[fields.IS_CROWD], 0), tf.bool)
        image = x[fields.IMAGE]
        boxes = with_checked_boxes({**x, fields.BOXES: _dense(x[fields.BOXES], 0)})[fields.BOXES]
        boxes = _convert(boxes, "rel_yxyx", self.box_format, image)
        targets = {"boxes": boxes, "labels": classes - 1}
        if self.masks:
            targets["masks"] = _dense(x[fields.MASKS], 0)
        if self.keypoints:
            points = _dense(x[fields.KEYPOINTS], 0)
            visible = ~tf.math.is_nan(points[..., 0])
            if fields.KEYPOINT_VISIBILITIES in x:
                visible &= tf.cast(_dense(x[fields.KEYPOINT_VISIBILITIES], 0), tf.bool)
            points = _convert_points(points, "rel_yxyx", self.box_format, image)
            targets["keypoints"] = tf.where(visible[..., None], points, 0.0)
            targets["keypoint_visibilities"] = visible
        if self.oriented_boxes:
            corners = _dense(x[fields.ORIENTED_BOXES], 0)
            targets["oriented_boxes"] = _convert_points(corners, "rel_yxyx", self.box_format, image)
        whole = {"semantic_mask": x[fields.SEMANTIC_MASK]} if self.semantic else {}
        return image, _to_front(real, {"boxes": -1, "labels": -1}, targets) | whole


class FromKerasTargets(TensorLayer):
    """The reverse of `ToKerasTargets`: rows with a negative label are padding.

    Takes `(images, {"boxes", "labels"})` or `{"images", "bounding_boxes"}`, batched or not.
    KerasCV's key "classes" serves for "labels". A batch's last rows of zeros are padding too.

    Args:
        box_format: One of Keras's nine, such as "yxyx", "xywh" or "rel_center_xywh".
        masks: Whether to read "masks" too.
        keypoints: Whether to read "keypoints" too, and any "keypoint_visibilities".

    Example:
        >>> pair = tf.zeros([20, 40, 3]), {"boxes": [[20.0, 0.0, 40.0, 10.0]], "labels": [0]}
        >>> layers.FromKerasTargets("xyxy")(pair)["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.5, 0.5, 1.0]]
    """

    takes_batches = True

    def __init__(
        self, box_format: str, *, masks: bool = False, keypoints: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.masks, self.keypoints = bool(masks), bool(keypoints)
        self.box_format = arguments.one_of(box_format, "box_format", box_ops.FORMATS)

    def _selected(self, x: Any) -> Any:
        needed = ["boxes", *["masks"] * self.masks, *["keypoints"] * self.keypoints]
        if isinstance(x, Mapping) and "images" in x and "bounding_boxes" in x:
            x = (x["images"], x["bounding_boxes"])
        if isinstance(x, list | tuple) and len(x) == 2 and isinstance(x[1], Mapping):
            labels = x[1].get("labels", x[1].get("classes"))
            if labels is not None and all(key in x[1] for key in needed):
                read = [*needed, *["keypoint_visibilities"] * self.keypoints]
                return x[0], {key: x[1][key] for key in read if key in x[1]} | {"labels": labels}
        keys = x[-1] if isinstance(x, list | tuple) and x else x
        received = f"the keys {sorted(keys)}" if isinstance(keys, Mapping) else type(x).__name__
        raise ValueError(
            f'FromKerasTargets takes (images, targets) or {{"images", "bounding_boxes"}}, with '
            f"the targets {[*needed, 'labels']}. Received: {received}"
        )

    def _as_tensors(self, x: Any) -> Any:
        return as_tensor(x[0]), {key: as_tensor(value) for key, value in x[1].items()}

    def call(self, x: Any, training: bool = False, seed: Any = None) -> dict[str, Any]:
        image, targets = self._selected(x)
        labels = tf.cast(_dense(targets["labels"], -1), tf.int64)
        boxes = _dense(targets["boxes"], 0)
        if boxes.shape.rank == labels.shape.rank and boxes.shape[-1] == 0:  # An empty list.
            boxes = tf.repeat(boxes[..., None], 4, -1)
        if labels.shape.rank == 2 and not isinstance(targets["labels"], tf.RaggedTensor):
            labels = rows.repadded(labels, rows.count_before_zeros(boxes, labels), labels * 0 - 1)
        boxes = _convert(boxes, self.box_format, "rel_yxyx", image)
        objects = {fields.BOXES: boxes, fields.CLASSES: labels + 1}
        if self.masks:
            objects[fields.MASKS] = _dense(targets["masks"], 0)
        if self.keypoints:
            points = _dense(targets["keypoints"], 0)
            points = _convert_points(points, self.box_format, "rel_yxyx", image)
            visible = ~tf.math.is_nan(points[..., 0])
            if "keypoint_visibilities" in targets:
                visible &= tf.cast(_dense(targets["keypoint_visibilities"], 0), tf.bool)
            objects[fields.KEYPOINTS] = tf.where(visible[..., None], points, float("nan"))
            objects[fields.KEYPOINT_VISIBILITIES] = visible
        count = tf.reduce_sum(tf.cast(labels >= 0, tf.int32), -1)
        objects = _to_front(labels >= 0, {fields.BOXES: 0, fields.CLASSES: -1}, objects)
        return {fields.IMAGE: image, fields.NUM_BOXES: count, **objects}
