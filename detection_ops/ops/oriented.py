"""Oriented boxes as `[..., 4, 2]` corners `(y, x)`, in order around each box."""

import math
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops.ops import arguments


class _Convention(NamedTuple):
    turn: float  # A clockwise full turn, in the angle's unit.
    start: float  # The angle's range, in turns.
    span: float
    longer: bool = False  # Whether the width is the longer side.
    corner: bool = False  # Whether the point is the first corner, and not the centre.


_RADIANS = 2 * math.pi
CONVENTIONS = {
    "le90": _Convention(_RADIANS, -1 / 4, 1 / 2, longer=True),
    "le135": _Convention(_RADIANS, -1 / 8, 1 / 2, longer=True),
    "oc": _Convention(_RADIANS, 0, 1 / 4),
    "ultralytics": _Convention(_RADIANS, -1 / 8, 1 / 2, longer=True),
    "opencv": _Convention(360, -1 / 4, 1 / 4),
    "torchvision": _Convention(-360, -1 / 2, 1),
    "torchvision_xywhr": _Convention(-360, -1 / 2, 1, corner=True),
    "cvat": _Convention(360, 0, 1),
    "rolabelimg": _Convention(_RADIANS, 0, 1 / 2),
    "label_studio": _Convention(360, 0, 1, corner=True),
}
_ROUNDING = 1e-6  # Of a turn. An angle at the end of its range must not jump to the other end.


def _get_convention(name: str) -> _Convention:
    arguments.expect_one_of(CONVENTIONS, convention=name)
    return CONVENTIONS[name]


def _as_corners(value: Any, rank: int | None = None) -> tf.Tensor:
    corners = tf.cast(tf.convert_to_tensor(value), tf.float32)
    fits = corners.shape[-2:].is_compatible_with([4, 2]) and rank in (None, corners.shape.rank)
    arguments.expect(
        fits, f"Corners must be [{'N' if rank else '...'}, 4, 2].", shape=str(corners.shape)
    )
    return corners


def _stack_size(height: Any, width: Any) -> tf.Tensor:
    return tf.stack([tf.cast(height, tf.float32), tf.cast(width, tf.float32)])


def _next_points(points: tf.Tensor) -> tf.Tensor:
    return tf.concat([points[..., 1:, :], points[..., :1, :]], -2)


def _cross(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    return a[..., 1] * b[..., 0] - a[..., 0] * b[..., 1]


@tf.autograph.experimental.do_not_convert
def to_corners(boxes: Any, convention: str, *, height: Any, width: Any) -> tf.Tensor:
    """Converts rotated boxes in pixels to the normalised corners that samples hold.

    Args:
        boxes: `[..., 5]`: the centre's x and y, the width, the height and the angle.
        convention: The angle's rule. Clockwise radians: "le90", "le135" and "oc" (MMRotate),
            "ultralytics", "rolabelimg". Clockwise degrees: "opencv" (4.13), "cvat", "label_studio".
            Anticlockwise degrees: "torchvision", "torchvision_xywhr". For that one and Label
            Studio, x and y are the box's own top-left corner.
        height: The image's height, in pixels.
        width: The image's width, in pixels.

    Returns:
        float32 `[..., 4, 2]` `(y, x)`: clockwise from the box's own top-left corner.

    Example:
        >>> corners = ops.oriented_box_to_corners([50, 20, 8, 4, 90], "cvat", height=1, width=1)
        >>> corners.numpy().round().tolist()
        [[16.0, 52.0], [24.0, 52.0], [24.0, 48.0], [16.0, 48.0]]
    """
    rule, boxes = _get_convention(convention), tf.cast(tf.convert_to_tensor(boxes), tf.float32)
    fits = boxes.shape[-1:].is_compatible_with([5])
    arguments.expect(fits, "`boxes` must be [..., 5].", shape=str(boxes.shape))
    x, y, along, across, angle = tf.split(boxes, 5, -1)
    cos, sin = (function(angle * (_RADIANS / rule.turn)) for function in (tf.cos, tf.sin))
    shift = 0.0 if rule.corner else 0.5
    u = along * (tf.constant([0.0, 1, 1, 0]) - shift)
    v = across * (tf.constant([0.0, 0, 1, 1]) - shift)
    return tf.stack([y + u * sin + v * cos, x + u * cos - v * sin], -1) / _stack_size(height, width)


@tf.autograph.experimental.do_not_convert
def from_corners(corners: Any, convention: str, *, height: Any, width: Any) -> tf.Tensor:
    """Returns the smallest `[..., 5]` rectangles around normalised `[..., 4, 2]` `corners`.

    It reverses `oriented_box_to_corners`, with the same `convention`, `height` and `width`.
    The angle is in that convention's range. If that is a full turn, the first edge is the width.

    Example:
        >>> corners = [[0.25, 0.25], [0.25, 0.5], [0.75, 0.5], [0.75, 0.25]]
        >>> ops.oriented_box_from_corners(corners, "cvat", height=20, width=80).numpy().tolist()
        [30.0, 10.0, 20.0, 10.0, 0.0]
    """
    rule, points = _get_convention(convention), _as_corners(corners) * _stack_size(height, width)
    edges = _next_points(points) - points
    turns = tf.atan2(edges[..., 0], edges[..., 1]) / _RADIANS
    # Turn each edge by quarter turns to lie nearest to the first.
    turns -= tf.round(4 * (turns - turns[..., :1])) / 4
    areas = tf.reduce_prod(_fit_rectangle(points[..., None, :, :], turns)[1], -1)
    best = tf.argmin(areas * tf.constant([1 - 1e-4, 1, 1, 1]), -1)
    turn = tf.reduce_sum(turns * tf.one_hot(best, 4), -1)
    if rule.longer:
        sides = _fit_rectangle(points, turn)[1]
        turn += tf.where(sides[..., 0] < sides[..., 1] * (1 - 1e-5), 0.25, 0.0)
    shift = -_ROUNDING if convention == "oc" else _ROUNDING  # Its range has the upper end.
    turn -= tf.floor((turn + shift - rule.start) / rule.span) * rule.span
    start, sides = _fit_rectangle(points, turn)
    u, v = tf.unstack(start if rule.corner else start + sides / 2, 2, -1)
    cos, sin = tf.cos(turn * _RADIANS), tf.sin(turn * _RADIANS)
    angle = tf.clip_by_value(turn, rule.start, rule.start + rule.span) * rule.turn
    return tf.stack([u * cos - v * sin, u * sin + v * cos, *tf.unstack(sides, 2, -1), angle], -1)


def _fit_rectangle(points: tf.Tensor, turn: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the start and the sides of the rectangle around `points`, rotated by `turn`."""
    cos, sin = (function(turn * _RADIANS)[..., None] for function in (tf.cos, tf.sin))
    y, x = tf.unstack(points, 2, -1)
    turned = tf.stack([x * cos + y * sin, y * cos - x * sin], -1)
    start = tf.reduce_min(turned, -2)
    return start, tf.reduce_max(turned, -2) - start


def _signed_area(points: tf.Tensor) -> tf.Tensor:
    """Returns the signed area, or 0 if it is within the rounding error of XLA's fused products."""
    points -= points[..., :1, :]
    signed = tf.reduce_sum(_cross(points, _next_points(points)), -1) / 2
    rounding = 1e-6 * tf.reduce_prod(tf.reduce_max(tf.abs(points), -2), -1)
    return tf.where(tf.abs(signed) > rounding, signed, 0.0)


def area(corners: tf.Tensor) -> tf.Tensor:
    return tf.abs(_signed_area(corners))


def intersection(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Returns the intersection area of each pair of convex `[..., 4, 2]` quadrilaterals.

    `a` is clipped by each edge of `b`. What lies outside is projected onto that edge's line, where
    it has no area. So the result needs no tolerance, and equal or touching boxes are no special
    case.
    """
    centre = tf.reduce_mean(b, -2, keepdims=True)
    points, b = a - centre, b - centre
    edges = (_next_points(b) - b) * tf.sign(_signed_area(b))[..., None, None]
    for side in range(4):
        edge, start = edges[..., side : side + 1, :], b[..., side : side + 1, :]
        inward = tf.stack([edge[..., 1], -edge[..., 0]], -1)
        inward /= tf.sqrt(tf.maximum(tf.reduce_sum(inward * inward, -1, keepdims=True), 1e-30))
        depth = tf.reduce_sum((points - start) * inward, -1, keepdims=True)
        pressed, later = points - tf.minimum(depth, 0.0) * inward, _next_points(depth)
        crosses = tf.not_equal(depth < 0, later < 0)
        fraction = depth / tf.where(crosses, depth - later, 1.0)
        crossing = points + fraction * (_next_points(points) - points)
        both = tf.stack([pressed, tf.where(crosses, crossing, pressed)], -2)
        points = tf.reshape(both, tf.concat([tf.shape(both)[:-3], [8 << side, 2]], 0))
    return tf.minimum(area(points), tf.minimum(area(a), area(b)))


def paired_iou(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    shared = intersection(a, b)
    union = area(a) + area(b) - shared
    return shared / tf.where(union > 0, union, 1.0)


@tf.autograph.experimental.do_not_convert
def iou(a: Any, b: Any) -> tf.Tensor:
    """Returns the exact `[N, M]` IoU of convex quadrilaterals. One without area has an IoU of 0.

    Args:
        a: `[N, 4, 2]` corners, which go around either way, in any unit.
        b: `[M, 4, 2]`, in the same unit.

    Example:
        >>> square, diamond = [[0, 0], [0, 2], [2, 2], [2, 0]], [[0, 1], [1, 2], [2, 1], [1, 0]]
        >>> ops.oriented_box_iou([square], [square, diamond]).numpy().round(3).tolist()
        [[1.0, 0.5]]
    """
    a, b = _as_corners(a, 3), _as_corners(b, 3)
    found = paired_iou(a[:, None], b[None])
    found.set_shape([a.shape[0], b.shape[0]])
    return found


def from_boxes(boxes: tf.Tensor) -> tf.Tensor:
    """Returns the corners of upright `[..., 4]` boxes."""
    ys, xs = (tf.gather(boxes, at, axis=-1) for at in ([0, 0, 2, 2], [1, 3, 3, 1]))
    return tf.stack([ys, xs], -1)


def bounds(corners: tf.Tensor) -> tf.Tensor:
    """Returns the upright `[..., 4]` boxes that enclose the corners."""
    return tf.concat([tf.reduce_min(corners, -2), tf.reduce_max(corners, -2)], -1)


def visible_bounds(corners: tf.Tensor, windows: tf.Tensor) -> tf.Tensor:
    """Returns the upright box around the part of each quadrilateral in its `[..., 4]` window."""
    low, high = windows[..., None, :2], windows[..., None, 2:]
    edges = _next_points(corners) - corners
    along = tf.where(tf.abs(edges) < 1e-9, 1e-9, edges)
    crossings = (low - 1e-6 - corners) / along, (high + 1e-6 - corners) / along
    enters = tf.maximum(tf.reduce_max(tf.minimum(*crossings), -1, keepdims=True), 0.0)
    leaves = tf.minimum(tf.reduce_min(tf.maximum(*crossings), -1, keepdims=True), 1.0)
    own = from_boxes(windows)
    sides = _cross(edges[..., None, :, :], own[..., None, :] - corners[..., None, :, :])
    covered = (tf.reduce_min(sides, -1) > 0) | (tf.reduce_max(sides, -1) < 0)
    # The visible polygon's vertices: where its edges enter and leave, and covered window corners.
    vertices = [corners + enters * along, corners + leaves * along, tf.zeros_like(corners) + own]
    points = tf.minimum(tf.maximum(tf.concat(vertices, -2), low), high)
    real = tf.concat([enters <= leaves, enters <= leaves, covered[..., None]], -2)
    start = tf.reduce_min(tf.where(real, points, high), -2)
    return tf.concat([start, tf.maximum(tf.reduce_max(tf.where(real, points, low), -2), start)], -1)


def shrink_to_windows(corners: tf.Tensor, windows: tf.Tensor) -> tf.Tensor:
    """Shrinks each box, at its own angle, to enclose only its part in the upright window."""
    first, second, third, fourth = (corners[..., at : at + 1, :] for at in range(4))
    u, v = (second - first + third - fourth) / 2, (fourth - first + third - second) / 2
    offsets, scale = from_boxes(windows) - tf.reduce_mean(corners, -2, keepdims=True), _cross(u, v)
    own = tf.stack([_cross(u, offsets), _cross(offsets, v)], -1)
    own = own / tf.where(tf.equal(scale, 0), 1.0, scale)[..., None] + 0.5
    down, across = tf.split(from_boxes(visible_bounds(own, tf.constant([0.0, 0, 1, 1]))), 2, -1)
    top, bottom = first + across * (second - first), fourth + across * (third - fourth)
    is_inside = (corners >= windows[..., None, :2]) & (corners <= windows[..., None, 2:])
    is_inside = tf.reduce_all(is_inside, [-1, -2], keepdims=True)
    return tf.where(is_inside, corners, top + down * (bottom - top))
