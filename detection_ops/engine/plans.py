"""Several plans into one: a choice among them, or a mix of them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import annotations, compose, rows
from detection_ops.engine.masks import DenseMasks, Masks, binary, enclosing_boxes
from detection_ops.engine.plan import Plan
from detection_ops.engine.render import Picture, Source
from detection_ops.engine.view import View, floats


def _tracked(plan: Plan) -> Plan:
    """Adds the fields that only some steps add, so that plans which took others still match."""
    if plan.source_size is not None and fields.ORIGINAL_SHAPE not in plan.fields:
        plan = plan.with_fields({fields.ORIGINAL_SHAPE: plan.source_size})
    if fields.BOXES not in plan.fields or fields.VISIBLE_SHARE in plan.fields:
        return plan
    return plan.with_fields({fields.VISIBLE_SHARE: tf.ones_like(plan.fields[fields.BOXES][:, 0])})


def _require_alike(plans: Sequence[Plan], what: str) -> None:
    def traits(plan: Plan) -> dict[str, Any]:
        pictures = {
            key: f"{p.dtype.name}, {p.channels} channels" for key, p in plan.pictures.items()
        }
        return dict.fromkeys([*plan.fields, *plan.masks], "present") | pictures

    first = traits(plans[0])
    for other in map(traits, plans[1:]):
        for key in (first | other).keys() - {fields.TRANSFORM, fields.TRUE_SHAPE}:
            if first.get(key) != other.get(key):
                raise ValueError(
                    f"{what} must have the same fields and image type. Received: {key} is "
                    f"{first.get(key, 'absent')} in one and {other.get(key, 'absent')} in another"
                )


def _switch(index: tf.Tensor, options: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = options[0]
    differing = [key for key in first if any(other[key] is not first[key] for other in options)]
    if not differing:
        return first
    branches = [lambda option=option: {key: option[key] for key in differing} for option in options]
    return first | tf.switch_case(index, branches)


def choose(index: tf.Tensor, plans: Sequence[Plan]) -> Plan | None:
    """`plans[index]` with nothing rendered, or None if they do not share their sources."""
    plans = [_tracked(plan) for plan in plans]
    _require_alike(plans, "The results of all choices")
    first = plans[0]
    settings = ("transform", "boxes_from_masks", "max_objects", "mask_stride", "normalised")
    if any(getattr(plan, name) is not getattr(first, name) for plan in plans for name in settings):
        return None
    pictures = {
        key: Picture.choose(index, [p.pictures[key] for p in plans]) for key in first.pictures
    }
    view = View.choose(index, [plan.view for plan in plans])
    if view is None or None in pictures.values():
        return None
    masks = {}
    for key, own in first.masks.items():
        options = [plan.masks[key] for plan in plans]
        seen = View.choose(index, [option.view for option in options])
        if seen is None or any(option.source is not own.source for option in options):
            return None
        masks[key] = Masks(own.source, seen, **_switch(index, [{"rows": m.rows} for m in options]))
    return first.replace(
        fields=_switch(index, [plan.fields for plan in plans]),
        pictures=pictures,
        masks=masks,
        view=view,
        rows_vary=any(plan.rows_vary for plan in plans),
    )


def choose_rendered(index: tf.Tensor, start: Plan, branches: Sequence[Callable[[], Plan]]) -> Plan:
    """Runs only `branches[index]`, which continues `start`, and renders its result."""
    results: list[Plan] = []

    def run(branch: Callable[[], Plan]) -> dict[str, Any]:
        plan = _tracked(branch())
        results.append(plan)
        _require_alike(results, "The results of all choices")
        return _freeze(plan)

    frozen = _either(index, [functools.partial(run, branch) for branch in branches])
    sizes = {tuple(plan.view.static_size) for plan in results}
    size = sizes.pop() if len(sizes) == 1 else (None, None)
    frozen[fields.IMAGE].set_shape([*size, results[0].image.channels])
    slanted = frozen.pop("boxes_from_masks")
    return _thaw(frozen, start).replace(
        boxes_from_masks=any(plan.boxes_from_masks is not False for plan in results) and slanted,
        rows_vary=True if tf.executing_eagerly() else any(plan.rows_vary for plan in results),
        normalised=results[0].normalised,
    )


def _either(index: tf.Tensor, branches: Sequence[Callable[[], Any]]) -> Any:
    """`tf.switch_case` as conds: an iterator with an assertion inside a switch cannot be saved."""
    if len(branches) == 1:
        return branches[0]()
    half = len(branches) // 2
    return tf.cond(
        index < half,
        lambda: _either(index, branches[:half]),
        lambda: _either(index - half, branches[half:]),
    )


def settle(plan: Plan) -> Plan:
    """Renders what is pending, and starts planning again."""
    frozen = _freeze(plan)
    del frozen["boxes_from_masks"]
    return _thaw(frozen, plan)


def _freeze(plan: Plan) -> dict[str, Any]:
    sample = plan.replace(
        geometric=True, gives_shares=True, max_objects=None, min_rows=None, mask_stride=1
    ).render()
    sample.pop(fields.NUM_BOXES, None)
    return sample | {"boxes_from_masks": tf.convert_to_tensor(plan.boxes_from_masks)}


def _thaw(sample: dict[str, Any], like: Plan) -> Plan:
    fresh = Plan.of(sample, like.table, like.name, aligned=True)
    return like.replace(
        fields=fresh.fields,
        pictures=fresh.pictures,
        masks=fresh.masks,
        view=fresh.view,
        transform=fresh.transform,
    )


def _mix(plans: Sequence[Plan], source: Callable[[str, list[Picture]], Source]) -> Plan:
    """The objects of plans that lie on one canvas, with pictures that `source` makes of theirs."""
    plans = [_tracked(plan) for plan in plans]
    _require_alike(plans, "Samples that are mixed")
    first = plans[0]
    canvas = View.of(first.size)
    corners = tf.stack([plan.view.visible for plan in plans])
    content = tf.stack([tf.reduce_min(corners[:, 0], 0), tf.reduce_max(corners[:, 1], 0)])
    pictures = {key: [plan.pictures[key] for plan in plans] for key in first.pictures}
    slanted = [plan.boxes_from_masks for plan in plans if plan.boxes_from_masks is not False]
    padded = first.min_rows is not None
    return first.replace(
        fields=rows.join([plan.fields for plan in plans], first.table),
        pictures={key: own[0].drawn_by(source(key, own), canvas) for key, own in pictures.items()},
        masks={key: Masks.join([plan.masks[key] for plan in plans], canvas) for key in first.masks},
        view=View(first.size, content),
        transform=tf.fill([3, 3], float("nan")),
        boxes_from_masks=bool(slanted) and tf.reduce_any(tf.stack(slanted)),
        rows_vary=True,
        min_rows=tf.convert_to_tensor(first.min_rows) if padded else None,
    )


def mosaic(tiles: Sequence[Plan], centre: tf.Tensor) -> Plan:
    """Joins four plans on one canvas that each keep to their quarter around `centre`."""
    return _mix(tiles, lambda _, pictures: compose.Quartered(pictures, centre))


def blend(first: Plan, second: Plan, share: tf.Tensor) -> Plan:
    """Overlays two plans on one canvas. Label images are the first's, as labels cannot blend."""

    def source(_: str, pictures: list[Picture]) -> Source:
        return compose.Blended(
            pictures[0], pictures[1], tf.constant(1.0) if pictures[0].nearest else share
        )

    return _mix([first, second], source)


def paste(under: Plan, over: Plan, min_visible: float) -> Plan:
    """Pastes the objects of `over` on `under`, on one canvas, and hides what they cover."""
    over = _with_dense_masks(over)
    over = over.keep(enclosing_boxes(over.masks[fields.MASKS].render())[1])
    pasted = binary(over.masks[fields.MASKS].render())
    cover = tf.reduce_max(pasted, 0) > 0

    def source(_: str, pictures: list[Picture]) -> Source:
        below, above = (picture.render() for picture in pictures)
        chosen = tf.where(cover[..., None], above, below)
        chosen.set_shape(below.shape)
        return Picture.of(chosen, nearest=pictures[0].nearest).source

    return _mix([_cover(_with_dense_masks(under), cover, min_visible), over], source)


def _with_dense_masks(plan: Plan, change: Callable[[tf.Tensor], tf.Tensor] = tf.identity) -> Plan:
    canvas = View.of(plan.size)
    masks = {}
    for key, own in plan.masks.items():
        drawn = change(own.move(own.view.resized(plan.size, own.view.sampling)).render())
        masks[key] = Masks(DenseMasks(drawn, plan.size), canvas, tf.range(tf.shape(drawn)[0]))
    return plan.replace(masks=masks)


def _cover(plan: Plan, cover: tf.Tensor, min_visible: float) -> Plan:
    """Takes the pixels where `cover` is true out of the masks, boxes and points of `plan`."""
    before = binary(plan.masks[fields.MASKS].render())
    # An object without a mask is taken to fill its box.
    edges = plan.fields[fields.BOXES] * tf.tile(floats(plan.size), [2])
    ys, xs = (floats(tf.range(plan.size[axis])) + 0.5 for axis in (0, 1))
    bare = tf.reduce_max(before, [1, 2])[:, None] <= 0
    in_rows = tf.cast(bare & (ys >= edges[:, :1]) & (ys < edges[:, 2:3]), tf.uint8)
    in_columns = tf.cast((xs >= edges[:, 1:2]) & (xs < edges[:, 3:]), tf.uint8)
    before = tf.maximum(before, in_rows[:, :, None] * in_columns[:, None])
    after = before * tf.cast(~cover, tf.uint8)
    whole, left = (tf.reduce_sum(tf.cast(masks, tf.int32), [1, 2]) for masks in (before, after))
    share = tf.where(left < whole, floats(left) / floats(whole), 1.0)

    sample = annotations.scale_areas(plan.fields, plan.table, None, share)
    tight, _ = enclosing_boxes(after)
    sample[fields.BOXES] = tf.where(share[:, None] < 1, tight, sample[fields.BOXES])

    def shown(points: tf.Tensor) -> tf.Tensor:
        known = tf.where(tf.math.is_nan(points), 0.0, points)
        pixel = tf.clip_by_value(tf.cast(known * floats(plan.size), tf.int32), 0, plan.size - 1)
        return ~tf.gather_nd(cover, pixel) & ~tf.reduce_any(tf.math.is_nan(points), -1)

    for key in annotations.of_kind(sample, plan.table, "point"):
        sample = annotations.hide_points(sample, key, shown(sample[key]))
    if fields.DP_SURFACE_COORDS in sample:
        positions = sample[fields.DP_SURFACE_COORDS][..., :2]
        sample = annotations.keep_dense_pose(sample, shown(positions))
    hidden = _with_dense_masks(
        plan, lambda masks: tf.where(cover, tf.zeros([], masks.dtype), masks)
    )
    return hidden.replace(fields=sample).keep((share > 0) & (share >= min_visible))
