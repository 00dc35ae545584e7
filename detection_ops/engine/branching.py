"""Chooses one of several plans when the graph runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine import rows
from detection_ops.engine.kinds import Sample
from detection_ops.engine.lazy import ChosenImage, LazyImage, LazyMasks
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import View, pick

_CHOICES = "The results of all choices"


def unify_fields(plans: Sequence[Plan], what: str) -> list[Plan]:
    """Adds to every plan the fields that only some steps add, and checks that the rest match."""

    def describe(plan: Plan) -> dict[str, str]:
        return {
            key: f"{v.dtype.name}, {v.channels} channels" if isinstance(v, LazyImage) else "present"
            for key, v in plan.values.items()
        }

    plans = [_add_optional_fields(plan) for plan in plans]
    first = describe(plans[0])
    for other in map(describe, plans[1:]):
        for key in (first | other).keys() - {fields.TRANSFORM, fields.TRUE_SHAPE}:
            if first.get(key) != other.get(key):
                raise ValueError(
                    f"{what} must have the same fields and image type. Received: {key} is "
                    f"{first.get(key, 'absent')} in one and {other.get(key, 'absent')} in another"
                )
    return plans


def _add_optional_fields(plan: Plan) -> Plan:
    if plan.source_size is not None and fields.ORIGINAL_SHAPE not in plan.fields:
        plan = plan.with_fields({fields.ORIGINAL_SHAPE: plan.source_size})
    if _tf_compat.is_compiling() and rows.object_keys(plan.values, plan.table):
        count = plan.fields.get(fields.NUM_BOXES, plan.count)
        plan = plan.with_fields({fields.NUM_BOXES: tf.cast(count, tf.int32)})
    if fields.BOXES not in plan.fields or fields.VISIBLE_SHARE in plan.fields:
        return plan
    return plan.with_fields({fields.VISIBLE_SHARE: tf.ones_like(plan.fields[fields.BOXES][:, 0])})


def _select(index: tf.Tensor, values: Sequence[Any]) -> Any:
    """Returns `values[index]`. It avoids a branch, which would cost more than all these ops."""
    if all(value is values[0] for value in values):
        return values[0]
    if tf.executing_eagerly():
        return values[int(index)]
    specs = [tf.TensorSpec(value.shape, value.dtype) for value in values]
    spec = specs[0].most_specific_common_supertype(specs[1:])
    if _tf_compat.is_compiling() or spec is None:
        return tf.switch_case(index, [lambda value=value: value for value in values])
    if spec.shape.is_fully_defined():
        return pick(index, values)
    return rows.from_variant(pick(index, [rows.to_variant(value) for value in values]), spec)


def choose(index: tf.Tensor, plans: Sequence[Plan]) -> Plan | None:
    """Returns `plans[index]` without rendering, or None if the plans differ too much for that."""
    first, *_ = plans = unify_fields(plans, _CHOICES)
    common: dict[str, Any] = {
        "rows_vary": any(plan.state.rows_vary for plan in plans),
        "geometric": first.state.geometric,
        "unchecked": any(plan.state.unchecked for plan in plans),
    }
    if not first.masks:  # It matters only to masks.
        common["boxes_from_masks"] = first.state.boxes_from_masks
    states = [plan.state._replace(**common) for plan in plans]
    if any(
        one is not other for state in states for one, other in zip(state, states[0], strict=True)
    ):
        return None
    view, transform = View.choose(index, [plan.view for plan in plans]), first.transform
    if view is None or any(plan.transform is not transform for plan in plans):
        size = pick(index, [plan.size for plan in plans])
        visible = pick(index, [plan.view.visible for plan in plans])
        view, transform = View(size, visible), pick(index, [plan.matrix() for plan in plans])
    values = {}
    for key in first.values:
        if key not in first.fields:
            options = [plan.values[key] for plan in plans]
            values[key] = (
                _choose_masks(index, options)
                if key in first.masks
                else _choose_image(index, options, view)
            )
    if None in values.values():
        return None
    for key, own in first.fields.items():
        values[key] = _select(index, [plan.fields.get(key, own) for plan in plans])
    return first.replace(values=values, view=view, transform=transform, state=states[0])


def _choose_image(index: tf.Tensor, options: Sequence[LazyImage], view: View) -> LazyImage | None:
    if (folded := LazyImage.choose(index, options)) is not None or _tf_compat.is_compiling():
        return folded
    return options[0].with_source(ChosenImage(options, index), View.from_size(view.size))


def _choose_masks(index: tf.Tensor, options: Sequence[LazyMasks]) -> LazyMasks | None:
    source, view = options[0].source, View.choose(index, [option.view for option in options])
    if view is None or any(option.source is not source for option in options):
        return None
    indices = _select(index, [option.rows for option in options])
    return LazyMasks(source, view, indices)


def choose_rendered(index: tf.Tensor, start: Plan, branches: Sequence[Callable[[], Plan]]) -> Plan:
    """Runs only `branches[index]`, which continues `start`, and renders its result."""
    results: list[Plan] = []

    def run(branch: Callable[[], Plan]) -> tuple[Sample, tf.Tensor]:
        results[:] = unify_fields([*results, branch()], _CHOICES)
        return _render(results[-1]), tf.convert_to_tensor(results[-1].state.boxes_from_masks)

    runs = [functools.partial(run, branch) for branch in branches]
    sample, from_masks = _switch_by_conds(index, runs)
    sizes = {tuple(plan.view.static_size) for plan in results}
    size = sizes.pop() if len(sizes) == 1 else (None, None)
    sample[fields.IMAGE].set_shape([*size, results[0].image.channels])
    states, least = [plan.state for plan in results], start.state.min_rows
    if isinstance(least, int) and any(tf.is_tensor(each.min_rows) for each in states):
        start = start.with_state(min_rows=tf.constant(least))  # A mix may have more rows.
    for name in ("max_objects", "mask_stride") if len(states) > 1 else ():
        first, *others = (getattr(each, name) for each in states)
        if isinstance(first, int) and all(other is first for other in others):
            start = start.with_state(**{name: first})
    return _restart(start, sample).with_state(
        boxes_from_masks=any(each.boxes_from_masks is not False for each in states) and from_masks,
        rows_vary=tf.executing_eagerly() or any(each.rows_vary for each in states),
        normalised=states[0].normalised,
    )


def _switch_by_conds(index: tf.Tensor, branches: Sequence[Callable[[], Any]]) -> Any:
    """Switches with `tf.cond`. A `Dataset.map` with an assertion in a switch cannot be saved."""
    if len(branches) == 1:
        return branches[0]()
    half = len(branches) // 2
    return tf.cond(
        index < half,
        lambda: _switch_by_conds(index, branches[:half]),
        lambda: _switch_by_conds(index - half, branches[half:]),
    )


def materialize(plan: Plan) -> Plan:
    """Renders the pixels, and starts a new plan from them."""
    return _restart(plan, _render(plan))


def _render(plan: Plan) -> Sample:
    return plan.render_unpadded(geometric=True, mask_stride=1)


def _restart(plan: Plan, sample: Sample) -> Plan:
    return Plan.from_sample(sample, plan.table, plan.name, aligned=True).replace(state=plan.state)
