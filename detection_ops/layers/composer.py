"""Runs layers as the steps of one plan, on a single input or on a batch.

`process` runs every step on one sample: `start_plan` makes a plan, `run` lets each step extend it,
and the plan is rendered once.
"""

import dataclasses
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine import batching, branching, rows
from detection_ops.engine.plan import Plan
from detection_ops.engine.render import Canvas, Renderer, xla
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.state import make_namer
from detection_ops.fields import IMAGE, NUM_BOXES, STANDARD, TRANSFORM, Field, Table
from detection_ops.images import codecs
from detection_ops.layers import mistakes
from detection_ops.layers.base import call_with_options
from detection_ops.layers.context import Context, Input, add_salt, as_seed
from detection_ops.ops.map_fn import batch_size


class Step:
    """The interface that the composer needs of a layer."""

    geometric = True
    """Whether it may move the image. Its results then have `true_image_shape` and `transform`."""

    resizes = True
    """If it is geometric: whether it may change the image's size."""

    reads_boxes = False
    """Whether it needs normalised boxes even if it is not geometric."""

    needs_pixels = False
    """Whether it reads pixels or other samples, which `RandomChoice` then does only if chosen."""

    is_lazy = False
    """Whether a step that `needs_pixels` draws nothing itself if the sample has no masks."""

    partners = 0
    """The number of further samples that it mixes in during training."""

    fields: Sequence[Field] = ()

    def apply(self, plan: Plan, context: Context) -> Plan:
        """Returns `plan` after this step. `context` has the mode and the random numbers."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(plan, context).")


class Reader(Step):
    """A first step that makes the plan, from a record or from a dict with other keys."""

    geometric = False
    image_key = IMAGE

    def select(self, x: Any) -> Any:
        """Returns what `read` needs of `x`, without nested dicts."""
        return x

    def read(self, given: Input, context: Context) -> Plan:
        raise NotImplementedError

    def apply(self, plan: Plan, context: Context) -> Plan:
        return plan


class Group(Step):
    """A step made of `layers`. It runs all in order, or only one if `chooses` is true."""

    layers: list[Any]
    chooses = False


class Chain(Group):
    """A group that always runs, so that its layers can take its place."""


class _ExternalStep(Step):
    """Adapts any other layer or function as a step, which is given the rendered sample."""

    geometric = False
    needs_pixels = True

    def __init__(self, layer: Callable[..., Any]) -> None:
        self.layer, self.name = layer, getattr(layer, "name", "function")

    def call(self, sample: Any, context: Context) -> Any:
        seed = context.seed() if context.training else None
        x = sample[IMAGE] if _input_is_image(context) and batching.is_sample(sample) else sample
        return call_with_options(self.layer, x, training=context.training, seed=seed)

    def apply(self, plan: Plan, context: Context) -> Plan:
        sample = plan.render_unpadded()
        result = self.call(sample, context)
        if _input_is_image(context) and hasattr(result, "dtype"):
            result = sample | {IMAGE: result}
        if not batching.is_sample(result):
            raise ValueError(
                f"A step that others follow must return a sample, a dict with an image. Received: "
                f"{type(result).__name__} from {self.layer!r}"
            )
        fresh = plan_from_input(Input(result), plan.table).replace(name=plan.name)
        normalised = plan.state.normalised and fresh.image.dtype.is_floating
        state = plan.state._replace(rows_vary=True, normalised=normalised, unchecked=True)
        return fresh.replace(state=state)


def process(
    layer: Step,
    inputs: Callable[[int], Input],
    training: bool,
    seed: Any,
    pad_masks: bool = True,
    renderer: Renderer = reference,
    canvas: Canvas | None = None,
) -> tuple[Any, Plan]:
    """Makes one result from `inputs(0)`, and from further inputs if a step mixes.

    `canvas` is for `Plan.render`, if no step comes after that.
    """
    if _tf_compat.is_compiling():
        renderer = xla
    steps = as_steps(flatten([layer]))
    context = Context(training, seed, field_table(layer), inputs, 0, renderer, tuple(steps))
    parsers = len(reading_steps(steps, inputs(0).raw))
    last: list[Any] = []
    while len(steps) > parsers and isinstance(steps[-1], _ExternalStep):
        last.insert(0, steps.pop())  # These may return anything.
    plan = start_plan(steps, context.replace(history=()))
    if last:
        plan = plan.with_state(rows_vary=True)
    result = plan.render(None if last else canvas, pad_masks=pad_masks or bool(last))
    for step in last:
        result = step.call(result, context)
    return result, plan


def start_plan(steps: Sequence[Step], context: Context) -> Plan:
    """Reads the context's input, and applies `steps` to it."""
    given, plan = context.inputs(context.first_input), None
    reading = reading_steps(steps, given.raw)
    for step in reading:
        own = context.replace(layer=type(step).__name__)
        with tf.name_scope(scope_name(step)):
            if isinstance(step, Reader):
                plan = step.read(given, own)
            else:
                seed = own.seed() if own.training else None
                value = call_with_options(step.layer, given.value, training=own.training, seed=seed)
                given = given._replace(value=value, parsed=None)
    plan = (plan or plan_from_input(given, context.table)).with_state(renderer=context.renderer)
    later = as_steps(flatten(steps))[len(reading) :]
    return run(later, plan, context.replace(history=tuple(reading)))


def reading_steps(layers: Iterable[Any], raw: bool = False) -> list[Any]:
    """Returns the first steps, which make a sample: any parsers of the user's, then a `Reader`.

    Without a `Reader`, only a `raw` input goes to such a parser as it is.
    """
    steps = as_steps(flatten(layers))
    parsers = list(itertools.takewhile(lambda step: isinstance(step, _ExternalStep), steps))
    after = steps[len(parsers) : len(parsers) + 1]
    return parsers + after if after and isinstance(after[0], Reader) else parsers[: int(raw)]


def run(steps: Sequence[Step], plan: Plan, context: Context) -> Plan:
    """Applies `steps` in order."""
    for index, step in enumerate(steps):
        history = (*context.history, *steps[:index])
        if plan.state.unchecked and (is_geometric([step]) or _any_step_has([step], "reads_boxes")):
            plan = _check_user_fields(plan, step)
        rows_varied = plan.state.rows_vary
        with tf.name_scope(scope_name(step)):
            plan = step.apply(plan, context.replace(layer=type(step).__name__, history=history))
        if not isinstance(plan, Plan):
            raise TypeError(
                f"{type(step).__name__}.apply must return the plan. Received: {type(plan).__name__}"
            )
        if plan.state.rows_vary and not (rows_varied or isinstance(step, _ExternalStep)):
            mistakes.refuse_unknown_labels(plan.fields, plan.table)
        if step.geometric:  # Also where it did nothing, so that both modes give the same keys.
            plan = plan.with_state(geometric=True)
    return plan


def is_geometric(layers: Iterable[Any]) -> bool:
    """Returns whether any of `layers`, or any layer inside them, may move the image."""
    return _any_step_has(layers, "geometric")


def _any_step_has(layers: Iterable[Any], flag: str) -> bool:
    return any(getattr(step, flag) for step in as_steps(flatten(layers, Group)))


def _check_user_fields(plan: Plan, step: Step) -> Plan:
    if is_geometric([step]):
        mistakes.refuse_unknown_annotations(plan.fields, plan.table)
    checked = mistakes.check_coordinates(plan.fields, plan.table, plan.name)
    if is_geometric([step]) and TRANSFORM not in checked:
        checked = mistakes.check_box_order(checked, plan.name)
    return plan.with_fields(checked).with_state(unchecked=False)


def choose(
    index: tf.Tensor,
    branches: Sequence[Callable[[], Plan]],
    steps: Sequence[Any],
    plan: Plan,
    context: Context,
) -> Plan:
    """Returns the result of `branches[index]`. Each branch continues `plan` by some of `steps`.

    Planning is cheap, so if no step needs pixels, all branches are planned and one is selected. A
    branch may be called twice, and must then draw the same random numbers.
    """
    inner = as_steps(flatten(steps, Group))
    if any(step.partners for step in inner):
        inner += as_steps(flatten(context.history, Group))
    if not any(step.needs_pixels and (plan.masks or not step.is_lazy) for step in inner):
        chosen = branching.choose(index, [branch() for branch in branches])
        if chosen is not None:
            return chosen
    return branching.choose_rendered(index, plan, branches)


def plan_partners(count: int, context: Context) -> list[Plan]:
    """Takes `count` further inputs through the steps so far, each with its own random numbers."""
    each = count_inputs(context.history)
    starts = (context.first_input + each * index for index in range(1, count + 1))
    return [
        start_plan(context.history, context.branch().replace(first_input=start, history=()))
        for start in starts
    ]


def count_inputs(layers: Iterable[Any], before: int = 1) -> int:
    """Counts the inputs that one training sample takes, if the earlier steps take `before`."""
    for layer in layers:
        if not isinstance(layer, Group):
            before *= 1 + layer.partners if isinstance(layer, Step) else 1
        elif layer.chooses:
            before = max(count_inputs([option], before) for option in layer.layers)
        else:
            before = count_inputs(layer.layers, before)
    return before


def as_steps(layers: Iterable[Any]) -> list[Step]:
    return [layer if isinstance(layer, Step) else _ExternalStep(layer) for layer in layers]


def flatten(layers: Iterable[Any], kind: type[Group] = Chain) -> list[Any]:
    """Replaces each group of `kind` by its layers, recursively."""
    return [
        inner
        for layer in layers
        for inner in (flatten(layer.layers, kind) if isinstance(layer, kind) else [layer])
    ]


def field_table(layer: Any) -> Table:
    """Returns the standard fields, and those that `layer` or any step inside it declares."""
    table = dict(STANDARD)
    for inner in layer.layers if isinstance(layer, Group) else ():
        table |= {k: row for k, row in field_table(inner).items() if row != STANDARD.get(k)}
    return table | {row.key: row for row in layer.fields} if isinstance(layer, Step) else table


def scope_name(step: Any) -> str:
    """Returns the name scope of a step's ops, by which a profile attributes them."""
    return "step." + re.sub(r"[^A-Za-z0-9_]", "_", getattr(step, "name", "function")) + ".ops"


def plan_from_input(given: Input, table: Table) -> Plan:
    """Starts a plan from a sample, or from an image alone."""
    value = given.value
    sample = dict(value) if isinstance(value, Mapping) else {IMAGE: value}
    for key, item in sample.items():
        if isinstance(item, tf.RaggedTensor) and (key == IMAGE or key in table):
            sample[key] = item.to_tensor()
    image = _get_image(sample)
    if given.raw and image.shape.rank in (1, 4):
        raise ValueError(
            "The input must give one image at a time: take out its `batch`. "
            f"Received: {image.dtype.name} of shape {image.shape}"
        )
    name = make_namer(sample, given.origin)
    if image.dtype == tf.string:
        sample[IMAGE] = dataclasses.replace(codecs.inspect(image, name), cache=given.cache)
    return Plan.from_sample(sample, table, name, padded=given.padded).with_state(unchecked=True)


def _get_image(x: Any) -> Any:
    if isinstance(x, Mapping | tuple) and not batching.is_sample(x):
        received = f"keys {sorted(x)}" if isinstance(x, Mapping) else "a tuple"
        raise ValueError(
            f'A sample needs the key "{IMAGE}". For other keys, start the pipeline with ToSample, '
            f"FromKerasTargets or a function of your own. Received: {received}"
        )
    image = x[IMAGE] if isinstance(x, Mapping) else x
    rank = image.shape.rank
    encoded = image.dtype == tf.string
    if not (rank in (0, 1) if encoded else rank in (3, 4) and image.shape[-1] is not None):
        raise ValueError(
            "Expected a string or [height, width, channels] pixels with a known channel count, or "
            f"a batch of those. Received: {image.dtype.name} of shape {image.shape}"
        )
    return image


def _input_is_image(context: Context) -> bool:
    """Returns whether the input was an image alone, and not a record or a sample."""
    given = context.inputs(context.first_input)
    return _is_image(given.value, reading_steps(context.history, given.raw))


def _is_image(x: Any, reading: Sequence[Step]) -> bool:
    return hasattr(x, "dtype") and not (x.dtype == tf.string and reading)


def _find_batch_tensor(x: Any, reading: Sequence[Step]) -> Any:
    """Returns the tensor that shows whether an input is a batch, or None if a parser decides."""
    if not (reading and isinstance(x, Mapping | tuple)):
        return _get_image(x)
    if not isinstance(first := reading[0], Reader):
        return None
    image = x.get(first.image_key) if isinstance(x, Mapping) else None
    return _get_image(x) if image is None else image


def call(layer: Step, x: Any, training: Any, seed: Any, batched: bool = False) -> Any:
    """Calls `layer` on one input or on a batch."""
    known = tf.get_static_value(training) if tf.is_tensor(training) else bool(training)
    if known is None:
        raise ValueError(f"`training` must be known when tracing. Received: training={training}")
    reading = reading_steps([layer])
    image = _find_batch_tensor(x, reading)
    batched = image is not None and (batched or image.shape.rank in (1, 4))
    if known and count_inputs([layer]) > 1 and (not batched or image.shape[0] == 1):
        warnings.warn(
            "Mosaic, MixUp and CopyPaste have no other samples here, so this one is mixed with "
            "itself. Call the layer on a batch, or use data.load, which reads partners for it.",
            stacklevel=2,
        )
    if batched:
        result = _call_on_batch(layer, x, image, bool(known), seed)
    else:
        seed = as_seed(seed) if known else None
        result, _ = process(layer, lambda _: Input(x), bool(known), seed)
    return result[IMAGE] if _is_image(x, reading) and batching.is_sample(result) else result


def element_seeds(seed: Any, count: int | tf.Tensor) -> tf.Tensor:
    """Derives a seed for each element of a batch, `[count, 2]`."""
    seed = add_salt(as_seed(seed), "batch")
    return tf.random.stateless_uniform([count, 2], seed, None, None, tf.int64)


def _call_on_batch(layer: Step, x: Any, image: Any, training: bool, seed: Any) -> Any:
    table = field_table(layer)
    shared = {}
    if isinstance(x, Mapping):  # Keys that we do not know need not have a batch axis.
        shared = {
            key: value
            for key, value in x.items()
            if key not in table
            and not (value.shape.rank and value.shape[:1].is_compatible_with(image.shape[:1]))
        }
        x = {key: value for key, value in x.items() if key not in shared}
    ragged = [
        key for key in table if isinstance(x, Mapping) and isinstance(x.get(key), tf.RaggedTensor)
    ]
    count = batch_size(image)
    padded = isinstance(x, Mapping) and not any(
        isinstance(value, tf.RaggedTensor) for value in x.values() if value is not image
    )
    is_counted = not padded or NUM_BOXES in x
    elements, given = {"x": x}, Input(None, padded=padded)
    if training:
        given = given._replace(batch_seed=as_seed(seed))
        elements |= {"index": tf.range(count), "seed": element_seeds(given.batch_seed, count)}
    states = []

    def process_element(element: dict[str, Any]) -> Any:
        def inputs(offset: int) -> Input:
            if offset == 0:
                return given._replace(value=element["x"])
            other = (element["index"] + offset) % count
            return given._replace(value=tf.nest.map_structure(lambda batch: batch[other], x))

        result, plan = process(layer, inputs, training, element.get("seed"))
        states.append(state := plan.state)
        if not batching.is_sample(result):
            return result
        if not (is_counted or state.max_objects or state.rows_vary or state.geometric):
            result.pop(NUM_BOXES, None)
        elif not (is_counted or state.max_objects) and state.rows_vary:
            result, _ = rows.strip_padding(result, table)
        inputs_vary = image.dtype == tf.string or isinstance(image, tf.RaggedTensor)
        sizes_vary = state.geometric or inputs_vary
        counts_vary = state.rows_vary or state.geometric or bool(ragged)
        return batching.record_sizes(result, table, objects=counts_vary, size=sizes_vary)

    batch = batching.map_padded(process_element, elements, table)
    if not batching.is_sample(batch):
        return batch
    if states[0].max_objects is None:
        keys = [key for key in rows.object_keys(batch, table) if key in ragged]
        batch = batching.as_ragged(batch, keys)
    return shared | batch
