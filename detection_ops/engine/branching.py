"""A choice among plans that is made when the graph runs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine import rows
from detection_ops.engine.kinds import Sample
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import View

_CHOICES = "The results of all choices"


def alike(plans: Sequence[Plan], what: str) -> list[Plan]:
    """The plans with the same fields: those that only some steps add are added to all."""

    def traits(plan: Plan) -> dict[str, str]:
        return {
            key: f"{v.dtype.name}, {v.channels} channels" if isinstance(v, LazyImage) else "present"
            for key, v in plan.values.items()
        }

    plans = [_completed(plan) for plan in plans]
    first = traits(plans[0])
    for other in map(traits, plans[1:]):
        for key in (first | other).keys() - {fields.TRANSFORM, fields.TRUE_SHAPE}:
            if first.get(key) != other.get(key):
                raise ValueError(
                    f"{what} must have the same fields and image type. Received: {key} is "
                    f"{first.get(key, 'absent')} in one and {other.get(key, 'absent')} in another"
                )
    return plans


def _completed(plan: Plan) -> Plan:
    if plan.source_size is not None and fields.ORIGINAL_SHAPE not in plan.fields:
        plan = plan.with_fields({fields.ORIGINAL_SHAPE: plan.source_size})
    if _tf_compat.is_compiling() and rows.keys(plan.values, plan.table):
        count = plan.fields.get(fields.NUM_BOXES, plan.count)
        plan = plan.with_fields({fields.NUM_BOXES: tf.cast(count, tf.int32)})
    if fields.BOXES not in plan.fields or fields.VISIBLE_SHARE in plan.fields:
        return plan
    return plan.with_fields({fields.VISIBLE_SHARE: tf.ones_like(plan.fields[fields.BOXES][:, 0])})


def _switch(index: tf.Tensor, options: Sequence[dict[str, Any]]) -> dict[str, Any]:
    first = options[0]
    differing = [key for key in first if any(other[key] is not first[key] for other in options)]
    if not differing:
        return first
    branches = [lambda option=option: {key: option[key] for key in differing} for option in options]
    return first | tf.switch_case(index, branches)


def choose(index: tf.Tensor, plans: Sequence[Plan]) -> Plan | None:
    """`plans[index]` with nothing rendered, or None if they do not share their sources."""
    first, *_ = plans = alike(plans, _CHOICES)
    state = first.state._replace(rows_vary=any(plan.state.rows_vary for plan in plans))
    for plan in plans:
        own = plan.state._replace(rows_vary=state.rows_vary, geometric=state.geometric)
        pairs = zip((plan.transform, *own), (first.transform, *state), strict=True)
        if any(one is not other for one, other in pairs):
            return None
    values = {}
    for key in first.values:
        if key not in first.fields:
            options = [plan.values[key] for plan in plans]
            values[key] = (_masks if key in first.masks else LazyImage.choose)(index, options)
    view = View.choose(index, [plan.view for plan in plans])
    if view is None or None in values.values():
        return None
    values |= _switch(index, [plan.fields for plan in plans])
    return first.replace(values=values, view=view, state=state)


def _masks(index: tf.Tensor, options: Sequence[LazyMasks]) -> LazyMasks | None:
    source, view = options[0].source, View.choose(index, [option.view for option in options])
    if view is None or any(option.source is not source for option in options):
        return None
    return LazyMasks(source, view, **_switch(index, [{"rows": each.rows} for each in options]))


def choose_rendered(index: tf.Tensor, start: Plan, branches: Sequence[Callable[[], Plan]]) -> Plan:
    """Runs only `branches[index]`, which continues `start`, and renders its result."""
    results: list[Plan] = []

    def run(branch: Callable[[], Plan]) -> tuple[Sample, tf.Tensor]:
        results[:] = alike([*results, branch()], _CHOICES)
        return _rendered(results[-1]), tf.convert_to_tensor(results[-1].state.boxes_from_masks)

    sample, slanted = _either(index, [functools.partial(run, branch) for branch in branches])
    sizes = {tuple(plan.view.static_size) for plan in results}
    size = sizes.pop() if len(sizes) == 1 else (None, None)
    sample[fields.IMAGE].set_shape([*size, results[0].image.channels])
    states = [plan.state for plan in results]
    return _restarted(start, sample).with_state(
        boxes_from_masks=any(each.boxes_from_masks is not False for each in states) and slanted,
        rows_vary=tf.executing_eagerly() or any(each.rows_vary for each in states),
        normalised=states[0].normalised,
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
    return _restarted(plan, _rendered(plan))


def _rendered(plan: Plan) -> Sample:
    return plan.unpadded(geometric=True, mask_stride=1)


def _restarted(plan: Plan, sample: Sample) -> Plan:
    return Plan.of(sample, plan.table, plan.name, aligned=True).replace(state=plan.state)
