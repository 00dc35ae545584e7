"""Geometry of boxes. Unless a format is named, a box is `(ymin, xmin, ymax, xmax)`."""

import math
import types
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import errors
from detection_ops.ops import arguments

FORMATS = (
    "xyxy",
    "yxyx",
    "xywh",
    "center_xywh",
    "center_yxhw",
    "rel_xyxy",
    "rel_yxyx",
    "rel_xywh",
    "rel_center_xywh",
)
"""Keras's box formats. Samples hold "rel_yxyx"."""

IOU_KINDS = ("iou", "giou", "diou", "ciou")
_TF_OPS = types.SimpleNamespace(
    maximum=tf.maximum, minimum=tf.minimum, where=tf.where, ones_like=tf.ones_like,
    arctan2=tf.atan2, stop_gradient=tf.stop_gradient,
)  # fmt: skip


def as_boxes(boxes: Any, name: str = "boxes", dtype_hint: Any = None) -> tf.Tensor:
    """Returns `boxes` as a floating-point tensor whose last axis is checked to be 4."""
    boxes = tf.convert_to_tensor(boxes, dtype_hint=dtype_hint)
    if not boxes.dtype.is_floating:
        boxes = tf.cast(boxes, tf.float32)
    rule = f"The last axis of `{name}` must have size 4."
    if boxes.shape.rank == 0 or (boxes.shape.rank and boxes.shape[-1] is not None):
        arguments.expect(boxes.shape[-1:] == [4], rule, shape=boxes.shape.as_list())
        return boxes
    shape = tf.shape(boxes)
    checks = arguments.expect(tf.equal(shape[-1], 4), rule, shape=shape)
    wanted = tf.concat([shape[:-1], [4]], axis=0)
    return arguments.confirm_shape(boxes, wanted, boxes.shape[:-1].concatenate([4]), checks)


@tf.autograph.experimental.do_not_convert
def area(boxes: Any) -> tf.Tensor:
    """Returns the area of each box, `[...]`. An inverted box has area 0.

    Args:
        boxes: `[..., 4]` as `(ymin, xmin, ymax, xmax)`, in any unit; dense or ragged.

    Example:
        >>> ops.box_area([[0, 0, 2, 3], [2, 0, 0, 3]]).numpy().tolist()
        [6.0, 0.0]
    """
    if isinstance(boxes, tf.RaggedTensor):
        return boxes.with_flat_values(area(boxes.flat_values))
    ymin, xmin, ymax, xmax = tf.unstack(as_boxes(boxes), num=4, axis=-1)
    return tf.maximum(ymax - ymin, 0) * tf.maximum(xmax - xmin, 0)


@tf.autograph.experimental.do_not_convert
def iou(a: Any, b: Any, kind: str = "iou") -> tf.Tensor:
    """Returns the intersection over union (IoU) of every box of `a` with every box of `b`.

    Args:
        a: `[..., N, 4]` as `(ymin, xmin, ymax, xmax)`, in any unit.
        b: `[..., M, 4]`. The leading axes of the two broadcast.
        kind: "giou" subtracts the empty fraction of the box around both. "diou" subtracts the
            squared distance of the centers over that box's squared diagonal, and "ciou" also a
            term for unequal shapes.

    Returns:
        `[..., N, M]`. The plain IoU is 0 where neither box has an area.

    Example:
        >>> ops.box_iou([[0, 0, 2, 2]], [[0, 0, 2, 1], [5, 5, 6, 6]]).numpy().tolist()
        [[0.5, 0.0]]
    """
    arguments.expect_one_of(IOU_KINDS, kind=kind)
    a = as_boxes(a, "a")
    b = tf.cast(as_boxes(b, "b", a.dtype), a.dtype)
    # A lone box counts as a list of one.
    a, b = (x[None] if x.shape.rank == 1 else x for x in (a, b))
    a, b = tf.expand_dims(a, -2), tf.expand_dims(b, -3)
    return paired_iou(tf.unstack(a, 4, -1), tf.unstack(b, 4, -1), kind)


def paired_iou(a: Sequence[Any], b: Sequence[Any], kind: str, ops: Any = _TF_OPS) -> Any:
    """Computes `iou` pair by pair, for boxes given as four columns. `ops` may be `keras.ops`."""

    def divide(x: Any, y: Any) -> Any:
        return x / ops.where(y > 0, y, ops.ones_like(y))

    def sides(box: Sequence[Any]) -> list[Any]:
        return [ops.maximum(box[2] - box[0], 0.0), ops.maximum(box[3] - box[1], 0.0)]

    def combine(start: Any, end: Any) -> list[Any]:
        return sides([start(a[0], b[0]), start(a[1], b[1]), end(a[2], b[2]), end(a[3], b[3])])

    (h1, w1), (h2, w2), (height, width) = sides(a), sides(b), combine(ops.maximum, ops.minimum)
    union = h1 * w1 + h2 * w2 - height * width
    plain = divide(height * width, union)
    if kind == "iou":
        return plain
    height, width = combine(ops.minimum, ops.maximum)
    if kind == "giou":
        return plain - divide(height * width - union, height * width)
    y, x = ((a[i] + a[i + 2] - b[i] - b[i + 2]) / 2 for i in (0, 1))
    distance = divide(y * y + x * x, height * height + width * width)
    if kind == "diou":
        return plain - distance
    # The gradient of arctan2 is not finite at (0, 0).
    turn = (ops.arctan2(w1, h1 + 1e-7) - ops.arctan2(w2, h2 + 1e-7)) * (2 / math.pi)
    shape = turn * turn
    return plain - distance - shape * ops.stop_gradient(divide(shape, 1 - plain + shape))


@tf.autograph.experimental.do_not_convert
def clip_to_window(boxes: Any, window: Any) -> tf.Tensor:
    """Clips boxes to `window`. The shape stays: a box outside it keeps its row, with area 0.

    Args:
        boxes: `[..., 4]` as `(ymin, xmin, ymax, xmax)`; dense or ragged.
        window: `[4]`, in the units of `boxes`, or any `[..., 4]` that broadcasts against them.

    Example:
        >>> ops.clip_to_window([[-1.0, 0.5, 2.0, 0.75]], [0, 0, 1, 1]).numpy().tolist()
        [[0.0, 0.5, 1.0, 0.75]]
    """
    if isinstance(boxes, tf.RaggedTensor):
        window = tf.reshape(as_boxes(window, "window", boxes.dtype), [4])
        return boxes.with_flat_values(clip_to_window(boxes.flat_values, window))
    boxes = as_boxes(boxes)
    window = tf.cast(as_boxes(window, "window", boxes.dtype), boxes.dtype)
    low, high = (tf.concat([corner, corner], axis=-1) for corner in tf.split(window, 2, axis=-1))
    return clamp(boxes, low, high)


def clamp(values: tf.Tensor, low: Any, high: Any) -> tf.Tensor:
    """Returns `max(min(values, high), low)`, keeping NaN, which not every runtime's min does."""
    values = tf.where(values > high, high, values)
    return tf.where(values < low, low, values)


@tf.autograph.experimental.do_not_convert
def convert_format(
    boxes: Any, source: str, target: str, *, height: Any = None, width: Any = None
) -> tf.Tensor:
    """Converts boxes from one of Keras's nine formats to another. The shape stays.

    Args:
        boxes: `[..., 4]`. Integers become float32.
        source: One of "xyxy", "yxyx", "xywh", "center_xywh" and "center_yxhw", in pixels, or of
            "rel_xyxy", "rel_yxyx", "rel_xywh" and "rel_center_xywh", in fractions of the image.
        target: The format of the result, one of the same nine.
        height: The image's height, needed between pixels and fractions. A scalar, or a tensor
            over the leading axes of `boxes`: `[B]` or `[B, 1]` for boxes `[B, N, 4]`.
        width: The image's width, in the same form.

    Example:
        >>> box = [0.0, 0.5, 1.0, 1.0]
        >>> ops.convert_box_format(box, "rel_yxyx", "xywh", height=10, width=40).numpy().tolist()
        [20.0, 0.0, 20.0, 10.0]
    """
    for name, value in (("source", source), ("target", target)):
        if value not in FORMATS:
            raise ValueError(
                f"`{name}` must be one of {FORMATS}. Received: {name}={value!r}."
                + errors.did_you_mean(str(value), FORMATS)
            )
    rescale = source.startswith("rel_") != target.startswith("rel_")
    if rescale and (height is None or width is None):
        raise ValueError(
            f'Converting "{source}" to "{target}" needs `height` and `width`. '
            f"Received: height={height}, width={width}"
        )
    if isinstance(boxes, tf.RaggedTensor):
        if rescale:
            height, width = (_repeat_per_box(size, boxes) for size in (height, width))
        values = convert_format(boxes.flat_values, source, target, height=height, width=width)
        return boxes.with_flat_values(values)
    boxes = as_boxes(boxes)
    if source == target:
        return boxes
    columns = tf.unstack(boxes, num=4, axis=-1)
    axes = [columns[0::2], columns[1::2]]
    y, x = axes if is_y_first(source) else axes[::-1]
    y, x = (_convert_axis(a, b, _get_encoding(source), _get_encoding(target)) for a, b in (y, x))
    if rescale:
        scale = tf.multiply if source.startswith("rel_") else tf.divide
        height, width = (align_leading(size, columns[0]) for size in (height, width))
        y, x = [scale(value, height) for value in y], [scale(value, width) for value in x]
    first, second = (y, x) if is_y_first(target) else (x, y)
    return tf.stack([first[0], second[0], first[1], second[1]], axis=-1)


def convert_points(
    points: tf.Tensor, source: str, target: str, *, height: Any, width: Any
) -> tf.Tensor:
    """Converts `[..., 2]` points between the units and axis orders of two box formats."""
    y, x = tf.unstack(points, 2, -1)[:: 1 if is_y_first(source) else -1]
    if source.startswith("rel_") != target.startswith("rel_"):
        scale = tf.multiply if source.startswith("rel_") else tf.divide
        y, x = scale(y, align_leading(height, y)), scale(x, align_leading(width, x))
    return tf.stack([y, x] if is_y_first(target) else [x, y], -1)


def is_y_first(box_format: str) -> bool:
    return box_format[-4] == "y"


def _get_encoding(box_format: str) -> str:
    if "center" in box_format:
        return "center"
    return "size" if box_format.endswith("wh") else "corners"


def _convert_axis(a: tf.Tensor, b: tf.Tensor, source: str, target: str) -> list[tf.Tensor]:
    """Converts the two numbers that place a box along one axis."""
    if source == target:
        return [a, b]
    start = a - b / 2 if source == "center" else a
    size = b - a if source == "corners" else b
    if target == "corners":
        return [start, start + size]
    return [start + size / 2 if target == "center" else start, size]


def align_leading(size: Any, column: tf.Tensor) -> tf.Tensor:
    """Aligns `size` with the first axes of `column`, where broadcasting would use the last."""
    size = tf.cast(tf.convert_to_tensor(size, dtype_hint=column.dtype), column.dtype)
    if size.shape.rank and column.shape.rank:
        return size[(..., *[None] * (column.shape.rank - size.shape.rank))]
    return size


def _repeat_per_box(size: Any, boxes: tf.RaggedTensor) -> tf.Tensor:
    size = tf.convert_to_tensor(size)
    return tf.gather(tf.reshape(size, [-1]), image_indices(boxes)) if size.shape.rank else size


def image_indices(boxes: tf.RaggedTensor) -> tf.Tensor:
    """Returns, for each row of `boxes.flat_values`, its index on axis 0 of `boxes`."""
    splits, *inner = boxes.nested_row_splits
    for finer in inner:
        splits = tf.gather(finer, splits)
    # Unlike value_rowids, this has a size that XLA knows.
    rows = tf.range(tf.shape(boxes.flat_values)[0])
    return tf.searchsorted(tf.cast(splits[1:], tf.int32), rows, side="right")


def corner_format(box_format: str) -> str:
    """Returns the corner format that has the units and the axis order of `box_format`."""
    order = "yxyx" if is_y_first(box_format) else "xyxy"
    return f"rel_{order}" if box_format.startswith("rel_") else order
