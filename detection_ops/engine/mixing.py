"""Joins several plans into one, as a mosaic, a blend or a paste."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import branching, kinds, lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.moves import Move
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import binarize, draw_masks, masks_to_boxes
from detection_ops.engine.view import View, to_float

_FIRST_NEW_TRACK = 1_000_000
"""New track ids start far above the usual ones, which may name individuals across a dataset."""


def mosaic(tiles: Sequence[Plan], centre: tf.Tensor, order: Sequence[int] = range(4)) -> Plan:
    """Joins four plans that each fill a quarter around `centre`. `order` is their reading order."""
    return _mix(tiles, lambda images: lazy.MosaicImage([images[at] for at in order], centre))


def blend(first: Plan, second: Plan, fraction: tf.Tensor) -> Plan:
    """Overlays two plans. Label images are the first's, as labels cannot blend."""

    def source(images: Sequence[LazyImage]) -> lazy.ImageSource:
        weight = to_float(1) if images[0].nearest else fraction
        return lazy.BlendedImage(images[0], images[1], weight)

    return _mix([first, second], source)


def paste(under: Plan, over: Plan, min_visible: float) -> Plan:
    """Pastes the objects of `over` on `under`, and hides what they cover."""
    under, over = _render_masks(under), _render_masks(over)
    over = over.keep(masks_to_boxes(draw_masks(over.masks[fields.MASKS]))[1])
    cover = _Occlusion(under, tf.reduce_max(binarize(draw_masks(over.masks[fields.MASKS])), 0) > 0)
    (under, _), left = under.apply_move(cover), cover.left
    boxes = tf.where(left[:, None] < 1, cover.tight, under.values[fields.BOXES])
    under = under.with_fields({fields.BOXES: boxes}).keep((left > 0) & (left >= min_visible))
    return _mix([under, over], lambda images: lazy.PastedImage(images[0], images[1], cover.pixels))


def _mix(plans: Sequence[Plan], source: Callable[[Sequence[LazyImage]], lazy.ImageSource]) -> Plan:
    first, *_ = plans = branching.unify_fields(plans, "Samples that are mixed")
    if fields.TRACK_IDS in first.values:
        plans = _separate_tracks(plans)
    mix = kinds.Mix(View.from_size(first.size), source)
    values = {
        key: kinds.get(key, first.table).mix([plan.values.get(key) for plan in plans], mix)
        for key in first.values
    }
    corners = tf.stack([plan.view.visible for plan in plans])
    content = tf.stack([tf.reduce_min(corners[:, 0], 0), tf.reduce_max(corners[:, 1], 0)])
    from_masks = [p.state.boxes_from_masks for p in plans if p.state.boxes_from_masks is not False]
    rows = first.state.min_rows
    return first.replace(
        values=values, view=View(first.size, content), transform=tf.fill([3, 3], float("nan"))
    ).with_state(
        boxes_from_masks=bool(from_masks) and tf.reduce_any(tf.stack(from_masks)),
        rows_vary=True,
        min_rows=None if rows is None else tf.convert_to_tensor(rows),
    )


def _separate_tracks(plans: Sequence[Plan]) -> list[Plan]:
    """Gives a new id to each track whose id an earlier plan has. Negative ids mean no track."""
    tracks = [plan.values[fields.TRACK_IDS] for plan in plans]
    least = tf.cast(min(_FIRST_NEW_TRACK, tracks[0].dtype.max // 2), tracks[0].dtype)
    for index, ids in enumerate(tracks[1:], 1):
        is_taken = (ids >= 0) & tf.reduce_any(ids[:, None] == tf.concat(tracks[:index], 0), 1)
        unused = tf.reduce_max(tf.concat([[least - 1], *tracks], 0)) + 1
        tracks[index] = tf.where(is_taken, unused + tf.cast(tf.unique(ids).idx, ids.dtype), ids)
    return [
        plan.with_fields({fields.TRACK_IDS: ids}) for plan, ids in zip(plans, tracks, strict=True)
    ]


def _render_masks(plan: Plan) -> Plan:
    draw = plan.state.renderer.draw_masks
    drawn = {key: draw(masks.resize(plan.size)) for key, masks in plan.masks.items()}
    view = View.from_size(plan.size)
    return plan.with_fields({key: LazyMasks.wrap(v, view) for key, v in drawn.items()})


class _Occlusion(Move):
    """Hides what lies under the bool `[H, W]` `pixels`.

    `left` is each object's visible fraction, and `tight` is the box around its visible part.
    """

    def __init__(self, plan: Plan, pixels: tf.Tensor) -> None:
        self.pixels, self._size = pixels, plan.size
        before = binarize(draw_masks(plan.masks[fields.MASKS]))
        # An object without a mask is taken to fill its box.
        edges = plan.values[fields.BOXES] * tf.tile(to_float(plan.size), [2])
        ys, xs = (to_float(tf.range(plan.size[axis])) + 0.5 for axis in (0, 1))
        is_empty = tf.reduce_max(before, [1, 2])[:, None] <= 0
        in_rows = tf.cast(is_empty & (ys >= edges[:, :1]) & (ys < edges[:, 2:3]), tf.uint8)
        in_columns = tf.cast((xs >= edges[:, 1:2]) & (xs < edges[:, 3:]), tf.uint8)
        before = tf.maximum(before, in_rows[:, :, None] * in_columns[:, None])
        after = before * tf.cast(~pixels, tf.uint8)
        total, left = (tf.reduce_sum(tf.cast(masks, tf.int32), [1, 2]) for masks in (before, after))
        self.left = tf.where(left < total, to_float(left) / to_float(total), 1.0)
        self.tight, _ = masks_to_boxes(after)

    def masks(self, masks: LazyMasks) -> LazyMasks:
        drawn = draw_masks(masks)
        return LazyMasks.wrap(tf.where(self.pixels, tf.zeros([], drawn.dtype), drawn), masks.view)

    def is_visible(self, points: tf.Tensor) -> tf.Tensor:
        known = tf.where(tf.math.is_nan(points), 0.0, points)
        pixel = tf.clip_by_value(tf.cast(known * to_float(self._size), tf.int32), 0, self._size - 1)
        return ~tf.gather_nd(self.pixels, pixel) & ~tf.reduce_any(tf.math.is_nan(points), -1)

    def visible_fraction(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        return self.left
