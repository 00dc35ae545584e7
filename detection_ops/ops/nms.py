"""Non-maximum suppression (NMS) over a batch."""

from typing import Any

import tensorflow as tf

from detection_ops.ops import arguments, oriented
from detection_ops.ops.boxes import as_boxes
from detection_ops.ops.map_fn import static_or_dynamic_map_fn

_GRID = 32


@tf.autograph.experimental.do_not_convert
def non_max_suppression(
    boxes: Any,
    scores: Any,
    labels: Any = None,
    *,
    iou_threshold: float = 0.5,
    score_threshold: float = 0.05,
    max_detections: int = 100,
    max_candidates: int = 5000,
    per_class: bool = True,
    oriented_boxes: Any = None,
) -> dict[str, tf.Tensor]:
    """NMS: keeps each image's highest-scoring boxes, and drops those that overlap a better one.

    Args:
        boxes: `[B, N, 4]` corners, y or x first, in any unit. Those not finite are dropped.
        scores: `[B, N]`, or `[B, N, C]` for a score for each label.
        labels: `[B, N]` beside scores `[B, N]`; all 0 by default. A negative one marks padding.
        iou_threshold: A box is dropped if its IoU with a better one is above this.
        score_threshold: Only scores above this count.
        max_detections: `M`, the rows of the result.
        max_candidates: Only this many of an image's best scores are looked at.
        per_class: Whether only boxes of one label suppress each other.
        oriented_boxes: `[B, N, 4, 2]` corners, whose exact IoU then decides (rotated NMS).

    Returns:
        `boxes` `[B, M, 4]` and `scores` `[B, M]` in float32, best first; `labels` and `indices`
        (into `N`) `[B, M]` and `num_detections` `[B]` in int32. Padding is 0, and -1 for `labels`
        and `indices`.

    Example:
        >>> boxes = [[[0, 0, 10, 10], [0, 1, 10, 10], [20, 20, 30, 30]]]
        >>> kept = ops.non_max_suppression(boxes, [[0.8, 0.9, 0.7]], max_detections=3)
        >>> kept["indices"].numpy().tolist()
        [[1, 2, -1]]
    """
    boxes = tf.cast(as_boxes(boxes), tf.float32)
    scores = tf.cast(tf.convert_to_tensor(scores), tf.float32)
    arguments.expect(
        boxes.shape.rank == 3
        and scores.shape.rank in ((2, 3) if labels is None else (2,))
        and scores.shape[:2].is_compatible_with(boxes.shape[:2]),
        "`boxes` must be [B, N, 4], and `scores` [B, N], or [B, N, C] without `labels`.",
        boxes=str(boxes.shape),
        scores=str(scores.shape),
    )
    arguments.expect(
        0 <= iou_threshold <= 1 and min(max_detections, max_candidates) >= 1,
        "`iou_threshold` must be from 0 to 1, and the two maxima at least 1.",
        iou_threshold=iou_threshold,
        max_detections=max_detections,
        max_candidates=max_candidates,
    )
    if scores.shape.rank == 2:
        scores = scores[:, :, None]
    if labels is None:
        labels = tf.zeros(tf.shape(boxes)[:2], tf.int32)
    floor = max(float(score_threshold), tf.float32.min)

    def suppress(image: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        # One row that is never chosen stands for padding, and keeps every tensor from being empty.
        boxes, scores = (tf.pad(value, [[0, 1], [0, 0]]) for value in image[:2])
        labels = tf.pad(image[2], [[0, 1]], constant_values=-1)
        valid = tf.reduce_all(tf.abs(boxes) < tf.float32.max, 1) & (labels >= 0)
        flat = tf.reshape(tf.where(valid[:, None] & (scores > floor), scores, floor), [-1])
        best, at = tf.math.top_k(flat, tf.minimum(tf.size(flat), max_candidates))
        rows, columns = at // tf.shape(scores)[1], at % tf.shape(scores)[1]
        labels = tf.gather(labels, rows) + columns
        boxes = tf.where((best > floor)[:, None], tf.gather(boxes, rows), 0.0)
        if oriented_boxes is None:
            chosen, count = tf.raw_ops.NonMaxSuppressionV4(
                boxes=_offset_boxes_by_class(boxes, labels) if per_class else boxes,
                scores=best,
                max_output_size=max_detections,
                iou_threshold=float(iou_threshold),
                score_threshold=floor,
                pad_to_max_output_size=True,
            )
        else:
            corners = tf.gather(tf.pad(image[3], [[0, 1], [0, 0], [0, 0]]), rows)
            limits = (max_detections, float(iou_threshold), floor)
            chosen, count = _suppress_rotated(corners, best, labels * int(per_class), *limits)
        real = tf.range(max_detections) < count
        chosen = tf.where(real, chosen, 0)
        return {
            "boxes": tf.where(real[:, None], tf.gather(boxes, chosen), 0.0),
            "scores": tf.where(real, tf.gather(best, chosen), 0.0),
            "labels": tf.where(real, tf.gather(labels, chosen), -1),
            "indices": tf.where(real, tf.gather(rows, chosen), -1),
            "num_detections": count,
        }

    corners = [] if oriented_boxes is None else [tf.cast(oriented_boxes, tf.float32)]
    return static_or_dynamic_map_fn(suppress, (boxes, scores, tf.cast(labels, tf.int32), *corners))


def _suppress_rotated(
    corners: tf.Tensor,
    scores: tf.Tensor,
    labels: tf.Tensor,
    most: int,
    overlap: float,
    floor: float,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Runs greedy NMS by exact IoU, which is computed only where the upright boxes overlap."""
    start, end = tf.split(oriented.bounds(corners), 2, 1)

    def step(count: tf.Tensor, chosen: tf.Tensor, left: tf.Tensor) -> tuple[tf.Tensor, ...]:
        best = tf.argmax(left, output_type=tf.int32)
        near = tf.reduce_all((start < end[best]) & (end > start[best]), 1) & (left > floor)
        near = tf.cast(tf.where(near & tf.equal(labels, labels[best]))[:, 0], tf.int32)
        gone = near[oriented.paired_iou(tf.gather(corners, near), corners[best][None]) > overlap]
        gone = tf.concat([gone, [best]], 0)[:, None]
        left = tf.tensor_scatter_nd_update(left, gone, tf.fill(tf.shape(gone)[:1], floor))
        return count + 1, tf.where(tf.equal(tf.range(most), count), best, chosen), left

    count, chosen, _ = tf.while_loop(
        lambda count, _, left: (count < most) & (tf.reduce_max(left) > floor),
        step,
        (tf.constant(0), tf.zeros([most], tf.int32), scores),
        (tf.TensorShape([]), tf.TensorShape([most]), tf.TensorShape([None])),
    )
    return chosen, count


def _offset_boxes_by_class(boxes: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Moves each class's boxes to their own grid cell. A grid loses less precision than a row."""
    span = tf.reduce_max(boxes) - tf.reduce_min(boxes)
    cell = tf.cast(tf.stack([labels // _GRID, labels % _GRID] * 2, 1), tf.float32)
    return boxes + 2 * span * cell
