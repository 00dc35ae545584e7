"""Merges the detections of overlapping tiles, in time that is linear in their number.

Only pairs from neighbouring tiles are compared. Greedy NMS is then solved on that sparse graph.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops.ops import boxes as box_ops
from detection_ops.ops import oriented

METHODS = ("seams", "ios", "nms")
_EDGE = 0.01  # Of a tile's side: a box that ends this near to a seam may be cut by it.
_CUT_WEIGHT = 0.5  # Lowers a cut box's score, as models are often too sure of a part.


class TileDetections(NamedTuple):
    """All detections, in the order of their tiles. Boxes and corners are in pixels of the image."""

    boxes: tf.Tensor
    scores: tf.Tensor
    classes: tf.Tensor
    tiles: tf.Tensor
    corners: tf.Tensor | None


class Grid(NamedTuple):
    """The tiles of an image.

    `windows`, `[T + 1, 4]`, are the tiles row by row and then the whole image. `counts` is the
    number of tiles along y and x.

    A tile may overlap those up to `reach` away.
    """

    windows: tf.Tensor
    counts: tf.Tensor
    reach: int


def merge(
    found: TileDetections, grid: Grid, method: str, threshold: float, grows: bool
) -> tuple[tf.Tensor, ...]:
    """Returns the rows that are kept, best first, with their boxes and scores.

    If `grows` is true, a kept box may grow to enclose its matches.
    """
    count, is_cut = tf.size(found.scores), _is_cut(found, grid)
    scores = found.scores * (tf.where(is_cut, _CUT_WEIGHT, 1.0) if method == "seams" else 1.0)
    order = tf.argsort(scores, direction="DESCENDING", stable=True)
    rank = tf.math.invert_permutation(order)

    def matches(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
        return _overlap(found, grid, is_cut, method, a, b) >= threshold

    better, worse = (tf.gather(rank, rows) for rows in _find_pairs(found, grid, rank, matches))
    owner = _greedy_nms(better, worse, count)
    boxes, scores, is_cut = (tf.gather(x, order) for x in (found.boxes, scores, is_cut))
    if method == "seams" and grows:
        owner = _join_cut_parts(owner, better, worse, is_cut)
    if grows and method != "nms":
        joins = tf.gather(is_cut, owner) if method == "seams" else tf.ones_like(is_cut)
        target = tf.where(joins, owner, tf.range(count))
        start = tf.math.unsorted_segment_min(boxes[:, :2], target, count)
        boxes = tf.concat([start, tf.math.unsorted_segment_max(boxes[:, 2:], target, count)], 1)
    kept = tf.where(tf.equal(owner, tf.range(count)))[:, 0]
    return tuple(tf.gather(each, kept) for each in (order, boxes, scores))


def _is_cut(found: TileDetections, grid: Grid) -> tf.Tensor:
    windows = tf.gather(grid.windows, found.tiles)
    sides = tf.tile(windows[:, 2:] - windows[:, :2], [1, 2])
    is_near = tf.abs(found.boxes - windows) <= tf.maximum(_EDGE * sides, 1.0)
    return tf.reduce_any(is_near & tf.not_equal(windows, grid.windows[-1]), 1)


def _find_pairs(
    found: TileDetections, grid: Grid, rank: tf.Tensor, matches: Callable[..., tf.Tensor]
) -> list[tf.Tensor]:
    """Returns the rows of the better and the worse box of each same-class pair that `matches`."""
    total = tf.reduce_prod(grid.counts)
    splits = tf.searchsorted(found.tiles, tf.range(total + 2))
    untiled = tf.range(splits[-2], splits[-1])

    def find_in_tile(tile: tf.Tensor) -> tf.Tensor:
        at = tf.stack([tile // grid.counts[1], tile % grid.counts[1]])
        low, high = tf.maximum(at - grid.reach, 0), tf.minimum(at + grid.reach + 1, grid.counts)
        firsts = tf.range(low[0], tf.where(tile < total, high[0], low[0])) * grid.counts[1]
        near = tf.ragged.range(*(tf.gather(splits, firsts + end[1]) for end in (low, high)))
        own = tf.range(splits[tile], splits[tile + 1])
        others = tf.concat([near.flat_values, untiled], 0)
        ours, theirs = tf.gather(found.boxes, own)[:, None], tf.gather(found.boxes, others)
        touch = tf.reduce_all((ours[..., :2] < theirs[:, 2:]) & (ours[..., 2:] > theirs[:, :2]), 2)
        touch &= tf.equal(tf.gather(found.classes, own)[:, None], tf.gather(found.classes, others))
        a, b = tf.unstack(tf.where(touch & (own[:, None] < others)), 2, 1)
        a, b = tf.gather(own, a), tf.gather(others, b)
        pairs = tf.boolean_mask(tf.stack([a, b], 1), matches(a, b))
        ranks = tf.gather(rank, pairs)
        return tf.where(ranks[:, :1] < ranks[:, 1:], pairs, tf.reverse(pairs, [1]))

    return tf.unstack(map_and_concat(find_in_tile, total + 1), 2, 1)


def map_and_concat(function: Callable[[tf.Tensor], Any], count: tf.Tensor) -> Any:
    """Calls `function` on each index below `count` in turn, and concatenates the results."""
    spec = tf.TensorSpec([], tf.int32)
    traced = tf.function(function, autograph=False).get_concrete_function(spec)
    results = tf.nest.flatten(traced.structured_outputs)
    shapes = [tf.TensorShape([None, *each.shape[1:]]) for each in results]
    arrays = [
        tf.TensorArray(each.dtype, count, infer_shape=False, element_shape=shape)
        for each, shape in zip(results, shapes, strict=True)
    ]

    def step(index: tf.Tensor, arrays: list[Any]) -> tuple[tf.Tensor, list[Any]]:
        pairs = zip(arrays, tf.nest.flatten(traced(index)), strict=True)
        return index + 1, [array.write(index, value) for array, value in pairs]

    _, arrays = tf.while_loop(lambda i, _: i < count, step, (0, arrays), parallel_iterations=1)
    return tf.nest.pack_sequence_as(traced.structured_outputs, [each.concat() for each in arrays])


def _overlap(
    found: TileDetections, grid: Grid, is_cut: tf.Tensor, method: str, a: tf.Tensor, b: tf.Tensor
) -> tf.Tensor:
    first, second = (tf.gather(found.boxes, rows) for rows in (a, b))
    tiles = [tf.gather(found.tiles, rows) for rows in (a, b)]
    by_smaller: Any = method == "ios"
    if found.corners is not None:
        first, second = (tf.gather(found.corners, rows) for rows in (a, b))
        shared, areas = oriented.intersection(first, second), [*map(oriented.area, (first, second))]
        if method == "seams":
            by_smaller = tf.gather(is_cut, a) | tf.gather(is_cut, b)
    else:
        if method == "seams":  # Compare only the area that both tiles see.
            window = _intersection(*(tf.gather(grid.windows, each) for each in tiles))
            first, second = _intersection(first, window), _intersection(second, window)
        shared = box_ops.area(_intersection(first, second))
        areas = [box_ops.area(first), box_ops.area(second)]
    total = tf.where(by_smaller, tf.minimum(*areas), areas[0] + areas[1] - shared)
    overlap = tf.math.divide_no_nan(shared, total)
    return tf.where(tf.equal(*tiles), -1.0, overlap) if method == "seams" else overlap


def _intersection(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    start = tf.maximum(a[:, :2], b[:, :2])
    return tf.concat([start, tf.maximum(tf.minimum(a[:, 2:], b[:, 2:]), start)], 1)


def _repeat_until_stable(step: Callable[[tf.Tensor], tf.Tensor], start: tf.Tensor) -> tf.Tensor:
    """Repeats `step` until it changes nothing."""
    return tf.while_loop(
        lambda before, now: tf.reduce_any(tf.not_equal(before, now)),
        lambda _, now: (now, step(now)),
        (start, step(start)),
        (tf.TensorShape([None]),) * 2,
    )[1]


def _greedy_nms(better: tf.Tensor, worse: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns for each rank the best kept box that matches it, which is itself if it is kept."""
    own = tf.range(count)

    def step(owner: tf.Tensor) -> tf.Tensor:
        claims = tf.where(tf.equal(tf.gather(owner, better), better), better, count)
        return tf.minimum(tf.math.unsorted_segment_min(claims, worse, count), own)

    return _repeat_until_stable(step, own)


def _join_cut_parts(
    owner: tf.Tensor, better: tf.Tensor, worse: tf.Tensor, is_cut: tf.Tensor
) -> tf.Tensor:
    """Joins the parts of an object that no tile sees whole, however many tiles it crosses."""
    ends = tf.stack([tf.gather(owner, each) for each in (better, worse)], 1)
    ends = tf.boolean_mask(ends, tf.reduce_all(tf.gather(is_cut, ends), 1))
    flat, count = tf.reshape(ends, [-1]), tf.size(owner)

    def step(group: tf.Tensor) -> tf.Tensor:
        least = tf.repeat(tf.reduce_min(tf.gather(group, ends), 1), 2)
        return tf.minimum(tf.math.unsorted_segment_min(least, flat, count), group)

    return tf.gather(_repeat_until_stable(step, tf.range(count)), owner)
