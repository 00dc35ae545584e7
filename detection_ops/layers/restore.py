"""Layers that follow a detector: NMS, and mapping boxes back to the source image."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import kinds, rows
from detection_ops.engine.moves import Move
from detection_ops.engine.view import to_float
from detection_ops.fields import table
from detection_ops.layers import arguments
from detection_ops.layers.base import TensorLayer, as_tensor, describe_input, to_dense
from detection_ops.ops import boxes as box_ops
from detection_ops.ops import nms, oriented
from detection_ops.ops.boxes import align_leading, convert_points

SOURCE_KEYS = (fields.IMAGE, fields.TRANSFORM, fields.ORIGINAL_SHAPE, fields.TRUE_SHAPE)
"""The fields of a sample that are needed to map boxes back to the source image."""

_GATHERED_KEYS = ("keypoints", "keypoint_scores", "masks", "box_masks", "oriented_boxes")
_TRUTH = (fields.BOXES, fields.KEYPOINTS, fields.ORIENTED_BOXES)
_PREDICTED = table(
    [fields.Field(key, "box") for key in ("boxes", "detection_boxes", fields.BOXES)]
    + [fields.Field(key, "point") for key in ("keypoints", "detection_keypoints", fields.KEYPOINTS)]
    + [
        fields.Field(f"{lead}oriented_boxes", "oriented_box")
        for lead in ("", "detection_", "groundtruth_")
    ]
)


class RestoreBoxes(TensorLayer):
    """Takes boxes and keypoints from a pipeline's output back onto the source image.

    Called on `(predictions, sample)`, it returns the predictions: a tensor of boxes, or a dict
    in which `boxes`, `keypoints` and `oriented_boxes` are restored, with or without the prefix
    `detection_`. Called on a sample alone, it restores those keys and the ground truth in it.
    Either may be a batch.

    The sample gives `image`, `transform` and `original_image_spatial_shape`. A mirrored box has
    ordered corners again, and a rotated one becomes the box that encloses it. Rows beyond
    `num_detections` or `num_groundtruth_boxes` become 0. After mixing the result is NaN.

    Args:
        box_format: The format of predicted boxes, one of Keras's nine, on the pipeline's image.
            Predicted keypoints are `[..., K, 2]` in its units and axis order.
        output_format: The format of the result, on the source image.
        clip: Whether to clip boxes to the source image.
        fields: Your own `fields.Field`s, which are restored too and stay normalised `(y, x)`.

    Example:
        >>> sample = layers.Letterbox(10)({"image": tf.zeros([20, 40, 3])})
        >>> restore = layers.RestoreBoxes("xyxy", output_format="xyxy")
        >>> restore(([[0.0, 0.0, 5.0, 5.0]], sample)).numpy().tolist()
        [[0.0, 0.0, 20.0, 20.0]]
    """

    takes_batches = True

    def __init__(
        self,
        box_format: str = "rel_yxyx",
        *,
        output_format: str = "rel_yxyx",
        clip: bool = True,
        fields: Iterable[Any] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.box_format = arguments.one_of(box_format, "box_format", box_ops.FORMATS)
        self.output_format = arguments.one_of(output_format, "output_format", box_ops.FORMATS)
        self.clip = bool(clip)
        self.fields = tuple(table(fields).values())

    def _as_tensors(self, x: Any) -> Any:
        if not (isinstance(x, list | tuple) and len(x) == 2 and isinstance(x[1], Mapping)):
            raise ValueError(
                "RestoreBoxes takes (predictions, sample) or a sample. "
                f"Received: {type(x).__name__}"
            )
        predictions = x[0]
        sample = {key: as_tensor(x[1][key]) for key in SOURCE_KEYS if key in x[1]}
        if isinstance(predictions, Mapping):
            return {key: as_tensor(value) for key, value in predictions.items()}, sample
        return as_tensor(predictions), sample

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        given, sample = (x, x) if isinstance(x, Mapping) else x
        if not isinstance(given, Mapping):
            return self.call(({"boxes": given}, sample))["boxes"]
        known = {**_PREDICTED, **table(self.fields)}
        keys = [key for key in known if key in given]
        if not keys:
            raise ValueError(
                f"RestoreBoxes needs one of {tuple(known)}. Received: the keys {sorted(given)}"
            )
        restored = dict(given)
        for key in keys:
            value = given[key]
            ragged = isinstance(value, tf.RaggedTensor)
            is_truth = key in _TRUTH or key not in _PREDICTED
            source = "rel_yxyx" if is_truth else self.box_format
            target = self.output_format if key in _PREDICTED else "rel_yxyx"
            back = _InverseMove(sample, source, target, self.clip)
            dense = kinds.get(key, known).move(to_dense(value), back)
            count = given.get(fields.NUM_BOXES if is_truth else "num_detections")
            if ragged:
                dense = tf.RaggedTensor.from_tensor(dense, value.row_lengths())
            elif count is not None and known[key].per_object:
                dense = rows.reset_padding(dense, count, kinds.get(key, known).padding(dense.dtype))
            restored[key] = dense
        return restored


class _InverseMove(Move):
    """Undoes the moves of a sample, or of each sample in a batch, and converts the box format."""

    def __init__(self, sample: Mapping[str, Any], given: str, wanted: str, clip: bool) -> None:
        self.formats, self.clip = (given, wanted), clip
        moved = fields.TRANSFORM in sample
        for key in (fields.IMAGE, fields.ORIGINAL_SHAPE) if moved else (fields.IMAGE,):
            if key not in sample:
                raise ValueError(
                    f'RestoreBoxes needs "{key}" in the sample. Pass the sample as the pipeline '
                    f"gave it. Received: the keys {sorted(sample)}"
                )
        canvas = tf.shape(sample[fields.IMAGE])[-3:-1]
        source = sample.get(fields.ORIGINAL_SHAPE, sample.get(fields.TRUE_SHAPE, canvas))
        self.canvas = tf.unstack(to_float(canvas), 2)
        self.source = tf.unstack(to_float(source)[..., :2], 2, -1)
        matrix = to_float(sample[fields.TRANSFORM]) if moved else tf.eye(3)
        self.rows = [tf.unstack(matrix[..., row, :], 3, -1) for row in (0, 1)]

    def _to_source(self, y: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Maps pixels of the canvas to pixels of the source."""
        (a, b, tx), (c, d, ty) = ([align_leading(entry, y) for entry in row] for row in self.rows)
        x, y, determinant = x - tx, y - ty, a * d - b * c
        return (a * y - c * x) / determinant, (d * x - b * y) / determinant

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        (source, target), (height, width) = self.formats, self.canvas
        boxes = box_ops.convert_format(to_float(boxes), source, "yxyx", height=height, width=width)
        y, x = self._to_source(*tf.unstack(oriented.from_boxes(boxes), 2, -1))
        boxes = oriented.bounds(tf.stack([y, x], -1))
        height, width = self.source
        if self.clip:
            bottom, right = (align_leading(side, y[..., 0]) for side in self.source)
            window = tf.stack([0 * bottom, 0 * right, bottom, right], -1)
            boxes = box_ops.clip_to_window(boxes, window)
        return box_ops.convert_format(boxes, "yxyx", target, height=height, width=width)

    def points(self, points: tf.Tensor) -> tf.Tensor:
        (source, target), (height, width) = self.formats, self.canvas
        points = convert_points(to_float(points), source, "yxyx", height=height, width=width)
        points = tf.stack(self._to_source(*tf.unstack(points, 2, -1)), -1)
        return convert_points(points, "yxyx", target, height=self.source[0], width=self.source[1])


class NonMaxSuppression(TensorLayer):
    """`ops.non_max_suppression` on a batch of `{"boxes", "scores"}`, whose boxes are corners.

    It takes `"labels"` too. `"keypoints"`, `"keypoint_scores"`, `"masks"` and `"box_masks"`, each
    `[B, N, ...]`, follow their boxes. So do `"oriented_boxes"`, whose IoU then counts.

    Args:
        iou_threshold: A box is dropped if its IoU with a better one is above this.
        score_threshold: A box is dropped unless its score is above this.
        max_detections: The rows of the result.
        max_candidates: Only this many of the best boxes are considered.
        per_class: Whether only boxes of one class suppress each other.

    Example:
        >>> boxes, scores = [[[0.0, 0.0, 1.0, 1.0], [0.0, 0.0, 1.0, 0.9]]], [[[0.5], [0.75]]]
        >>> kept = layers.NonMaxSuppression(max_detections=2)({"boxes": boxes, "scores": scores})
        >>> kept["scores"].numpy().tolist()
        [[0.75, 0.0]]
    """

    takes_batches = True
    not_compiled = "The number of candidates varies."

    def __init__(
        self,
        iou_threshold: float = 0.5,
        score_threshold: float = 0.05,
        max_detections: int = 100,
        *,
        max_candidates: int = 5000,
        per_class: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_threshold = arguments.fraction(iou_threshold, "iou_threshold")
        self.score_threshold = arguments.number(score_threshold, "score_threshold", tf.float32.min)
        self.max_detections = arguments.integer(max_detections, "max_detections")
        self.max_candidates = arguments.integer(max_candidates, "max_candidates")
        self.per_class = bool(per_class)

    def call(self, x: Any, training: bool = False, seed: Any = None) -> dict[str, tf.Tensor]:
        if not isinstance(x, Mapping) or not {"boxes", "scores"} <= x.keys():
            received = describe_input(x)
            raise ValueError(f'NonMaxSuppression takes {{"boxes", "scores"}}. Received: {received}')
        options = {name: getattr(self, name) for name in self.argument_names()}
        kept = nms.non_max_suppression(
            x["boxes"],
            x["scores"],
            x.get("labels"),
            oriented_boxes=x.get("oriented_boxes"),
            **options,
        )
        for key in filter(x.__contains__, _GATHERED_KEYS):
            padded = tf.pad(x[key], [[0, 0], [1, 0], *[[0, 0]] * (x[key].shape.rank - 2)])
            kept[key] = tf.gather(padded, kept["indices"] + 1, batch_dims=1)
        return kept
