"""Runs layers as steps of one plan: on one input, on a batch, and on the partners of a mix.

`process` runs every step on one sample: `begin` makes a plan, `run` has each step extend it, and
the plan is rendered once.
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
from detection_ops.engine.state import namer
from detection_ops.fields import IMAGE, NUM_BOXES, STANDARD, Field, Table
from detection_ops.images import codecs
from detection_ops.layers import mistakes
from detection_ops.layers.base import call_with_options
from detection_ops.layers.context import Context, Input, as_seed, salted
from detection_ops.ops.map_fn import batch_size


class Step:
    """What the composer needs of a layer."""

    geometric = True
    """Whether it may move the image. Its results then have `true_image_shape` and `transform`."""

    resizes = True
    """If it is geometric: whether it may change the image's size."""

    reads_boxes = False
    """Whether it takes boxes for fractions even if it is not geometric."""

    needs_pixels = False
    """Whether it reads pixels or other samples, which `RandomChoice` then does only if chosen."""

    is_lazy = False
    """If it `needs_pixels`: whether it still only describes them, in a sample without masks."""

    partners = 0
    """How many further samples it mixes in, in training."""

    fields: Sequence[Field] = ()

    def apply(self, plan: Plan, context: Context) -> Plan:
        """Returns `plan` after this step. `context` has the mode and the random numbers."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(plan, context).")


class Reader(Step):
    """A first step that makes the plan, from a record or from someone else's dict."""

    geometric = False
    image_key = IMAGE

    def select(self, x: Any) -> Any:
        """What `read` needs of `x`, with no nested dicts."""
        return x

    def read(self, given: Input, context: Context) -> Plan:
        raise NotImplementedError

    def apply(self, plan: Plan, context: Context) -> Plan:
        return plan


class Group(Step):
    """A step that is made of `layers`: all in order, or with `chooses` one of them."""

    layers: list[Any]
    chooses = False


class Chain(Group):
    """A group that always runs, so that its layers can take its place."""


class _Foreign(Step):
    """Any other layer or function as a step: it gets the rendered sample."""

    geometric = False
    needs_pixels = True

    def __init__(self, layer: Callable[..., Any]) -> None:
        self.layer, self.name = layer, getattr(layer, "name", "function")

    def call(self, sample: Any, context: Context) -> Any:
        seed = context.seed() if context.training else None
        x = sample[IMAGE] if _is_bare(context) and batching.is_sample(sample) else sample
        return call_with_options(self.layer, x, training=context.training, seed=seed)

    def apply(self, plan: Plan, context: Context) -> Plan:
        sample = plan.unpadded()
        result = self.call(sample, context)
        if _is_bare(context) and hasattr(result, "dtype"):
            result = sample | {IMAGE: result}
        if not batching.is_sample(result):
            raise ValueError(
                f"A step that others follow must return a sample, a dict with an image. Received: "
                f"{type(result).__name__} from {self.layer!r}"
            )
        fresh = plan_of(Input(result), plan.table).replace(name=plan.name)
        normalised = plan.state.normalised and fresh.image.dtype.is_floating
        return fresh.replace(
            state=plan.state._replace(rows_vary=True, normalised=normalised, unchecked=True)
        )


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
    steps = as_steps(flatten([layer]))
    context = Context(training, seed, field_table(layer), inputs, 0, renderer, tuple(steps))
    parsers = len(reading_steps(steps, inputs(0).raw))
    last: list[Any] = []
    while len(steps) > parsers and isinstance(steps[-1], _Foreign):  # These may return anything.
        last.insert(0, steps.pop())
    plan = begin(steps, context.replace(history=()))
    if last:
        plan = plan.with_state(rows_vary=True)
    result = plan.render(None if last else canvas, pad_masks=pad_masks or bool(last))
    for step in last:
        result = step.call(result, context)
    return result, plan


def begin(steps: Sequence[Step], context: Context) -> Plan:
    """Applies `steps` to the context's own input."""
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
    plan = (plan or plan_of(given, context.table)).with_state(renderer=context.renderer)
    return run(
        as_steps(flatten(steps))[len(reading) :], plan, context.replace(history=tuple(reading))
    )


def reading_steps(layers: Iterable[Any], raw: bool = False) -> list[Any]:
    """The first steps, which make a sample: a `Reader` after any parsers of the user's own.

    Without a `Reader`, only a `raw` input goes to such a parser as it is.
    """
    steps = as_steps(flatten(layers))
    parsers = list(itertools.takewhile(lambda step: isinstance(step, _Foreign), steps))
    after = steps[len(parsers) : len(parsers) + 1]
    return parsers + after if after and isinstance(after[0], Reader) else parsers[: int(raw)]


def run(steps: Sequence[Step], plan: Plan, context: Context) -> Plan:
    """Applies `steps` in order."""
    for index, step in enumerate(steps):
        history = (*context.history, *steps[:index])
        if plan.state.unchecked and (moves([step]) or _has([step], "reads_boxes")):
            plan = _checked(plan, step)
        rows_varied = plan.state.rows_vary
        with tf.name_scope(scope_name(step)):
            plan = step.apply(plan, context.replace(layer=type(step).__name__, history=history))
        if not isinstance(plan, Plan):
            raise TypeError(
                f"{type(step).__name__}.apply must return the plan. Received: {type(plan).__name__}"
            )
        if plan.state.rows_vary and not (rows_varied or isinstance(step, _Foreign)):
            mistakes.refuse_unknown_labels(plan.fields, plan.table)
        if step.geometric:  # Also where it did nothing, so that both modes give the same keys.
            plan = plan.with_state(geometric=True)
    return plan


def moves(layers: Iterable[Any]) -> bool:
    """Whether any of `layers`, or of those inside them, may move the image."""
    return _has(layers, "geometric")


def _has(layers: Iterable[Any], flag: str) -> bool:
    return any(getattr(step, flag) for step in as_steps(flatten(layers, Group)))


def _checked(plan: Plan, step: Step) -> Plan:
    if moves([step]):
        mistakes.refuse_unknown_annotations(plan.fields, plan.table)
    checked = mistakes.check_coordinates(plan.fields, plan.table, plan.name)
    return plan.with_fields(checked).with_state(unchecked=False)


def choose(
    index: tf.Tensor,
    branches: Sequence[Callable[[], Plan]],
    steps: Sequence[Any],
    plan: Plan,
    context: Context,
) -> Plan:
    """The result of `branches[index]`, which continue `plan` by some of `steps`.

    Describing is cheap, so where no step draws, all are described and the plan goes on with one.
    A branch may be called twice, and must then draw the same numbers.
    """
    inner = as_steps(flatten(steps, Group))
    if any(step.partners for step in inner):
        inner += as_steps(flatten(context.history, Group))
    if not any(step.needs_pixels and (plan.masks or not step.is_lazy) for step in inner):
        chosen = branching.choose(index, [branch() for branch in branches])
        if chosen is not None:
            return chosen
    return branching.choose_rendered(index, plan, branches)


def partners(count: int, context: Context) -> list[Plan]:
    """Further inputs, each taken through the steps so far with random numbers of its own."""
    each = inputs_needed(context.history)
    starts = (context.first_input + each * index for index in range(1, count + 1))
    return [
        begin(context.history, context.branch().replace(first_input=start, history=()))
        for start in starts
    ]


def inputs_needed(layers: Iterable[Any], before: int = 1) -> int:
    """How many inputs one training sample takes, if it took `before` until `layers`."""
    for layer in layers:
        if not isinstance(layer, Group):
            before *= 1 + layer.partners if isinstance(layer, Step) else 1
        elif layer.chooses:
            before = max(inputs_needed([option], before) for option in layer.layers)
        else:
            before = inputs_needed(layer.layers, before)
    return before


def as_steps(layers: Iterable[Any]) -> list[Step]:
    return [layer if isinstance(layer, Step) else _Foreign(layer) for layer in layers]


def flatten(layers: Iterable[Any], kind: type[Group] = Chain) -> list[Any]:
    """The layers, with those of each group of `kind` in its place."""
    return [
        inner
        for layer in layers
        for inner in (flatten(layer.layers, kind) if isinstance(layer, kind) else [layer])
    ]


def field_table(layer: Any) -> Table:
    """The standard fields, and those that `layer` or any step inside it declares."""
    table = dict(STANDARD)
    for inner in layer.layers if isinstance(layer, Group) else ():
        table |= {k: row for k, row in field_table(inner).items() if row != STANDARD.get(k)}
    return table | {row.key: row for row in layer.fields} if isinstance(layer, Step) else table


def scope_name(step: Any) -> str:
    """Marks a step's ops in a graph, so that a profile can tell whose they are."""
    return "step." + re.sub(r"[^A-Za-z0-9_]", "_", getattr(step, "name", "function")) + ".ops"


def plan_of(given: Input, table: Table) -> Plan:
    """The plan that starts from a sample, or from an image alone."""
    value = given.value
    sample = dict(value) if isinstance(value, Mapping) else {IMAGE: value}
    for key, item in sample.items():
        if isinstance(item, tf.RaggedTensor) and (key == IMAGE or key in table):
            sample[key] = item.to_tensor()
    image = _image_of(sample)
    if given.raw and image.shape.rank in (1, 4):
        raise ValueError(
            "The input must give one image at a time: take out its `batch`. "
            f"Received: {image.dtype.name} of shape {image.shape}"
        )
    name = namer(sample, given.origin)
    if image.dtype == tf.string:
        sample[IMAGE] = dataclasses.replace(codecs.inspect(image, name), cache=given.cache)
    return Plan.of(sample, table, name, padded=given.padded).with_state(unchecked=True)


def _image_of(x: Any) -> Any:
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


def _is_bare(context: Context) -> bool:
    """Whether the input was an image alone, rather than a record or a sample."""
    given = context.inputs(context.first_input)
    return _is_image(given.value, reading_steps(context.history, given.raw))


def _is_image(x: Any, reading: Sequence[Step]) -> bool:
    return hasattr(x, "dtype") and not (x.dtype == tf.string and reading)


def _lead(x: Any, reading: Sequence[Step]) -> Any:
    """The tensor of an input that shows whether it is a batch; None if a parser decides."""
    if not (reading and isinstance(x, Mapping | tuple)):
        return _image_of(x)
    if not isinstance(first := reading[0], Reader):
        return None
    image = x.get(first.image_key) if isinstance(x, Mapping) else None
    return _image_of(x) if image is None else image


def call(layer: Step, x: Any, training: Any, seed: Any, batched: bool = False) -> Any:
    """Calls `layer` on one input or on a batch."""
    known = tf.get_static_value(training) if tf.is_tensor(training) else bool(training)
    if known is None:
        raise ValueError(f"`training` must be known when tracing. Received: training={training}")
    reading = reading_steps([layer])
    image = _lead(x, reading)
    batched = image is not None and (batched or image.shape.rank in (1, 4))
    if known and inputs_needed([layer]) > 1 and (not batched or image.shape[0] == 1):
        warnings.warn(
            "Mosaic, MixUp and CopyPaste have no other samples here, so this one is mixed with "
            "itself. Call the layer on a batch, or use data.load, which reads partners for it.",
            stacklevel=2,
        )
    if batched:
        result = _call_on_batch(layer, x, image, bool(known), seed)
    else:
        seed = as_seed(seed) if known else None
        result, _ = _process_here(layer, lambda _: Input(x), bool(known), seed)
    return result[IMAGE] if _is_image(x, reading) and batching.is_sample(result) else result


def _process_here(layer: Step, inputs: Any, training: bool, seed: Any) -> tuple[Any, Plan]:
    """`process` with the renderer for the graph that is being traced."""
    options: dict[str, Any] = {"renderer": xla} if _tf_compat.is_compiling() else {}
    return process(layer, inputs, training, seed, **options)


def element_seeds(seed: Any, count: tf.Tensor) -> tf.Tensor:
    """A seed for each element of a batch, `[count, 2]`."""
    return tf.random.stateless_uniform(
        [count, 2], salted(as_seed(seed), "batch"), None, None, tf.int64
    )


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

    def one(element: dict[str, Any]) -> Any:
        def inputs(offset: int) -> Input:
            if offset == 0:
                return given._replace(value=element["x"])
            other = (element["index"] + offset) % count
            return given._replace(value=tf.nest.map_structure(lambda batch: batch[other], x))

        result, plan = _process_here(layer, inputs, training, element.get("seed"))
        states.append(state := plan.state)
        if not batching.is_sample(result):
            return result
        if not (is_counted or state.max_objects or state.rows_vary or state.geometric):
            result.pop(NUM_BOXES, None)
        elif not (is_counted or state.max_objects) and state.rows_vary:
            result, _ = rows.unpadded(result, table)
        sizes_vary = (
            state.geometric or image.dtype == tf.string or isinstance(image, tf.RaggedTensor)
        )
        return batching.before_padding(
            result,
            table,
            objects=state.rows_vary or state.geometric or bool(ragged),
            size=sizes_vary,
        )

    batch = batching.map_padded(one, elements, table)
    if not batching.is_sample(batch):
        return batch
    if states[0].max_objects is None:
        batch = batching.as_ragged(batch, [key for key in rows.keys(batch, table) if key in ragged])
    return shared | batch
