"""Layers that work on one sample at a time, and how they meet single and batched inputs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import fields as field_table
from detection_ops.engine import batching, rows
from detection_ops.engine.intake import namer
from detection_ops.engine.plan import Plan
from detection_ops.fields import IMAGE, NUM_BOXES, Field, Table
from detection_ops.images import codecs
from detection_ops.layers.base import TensorLayer, plain
from detection_ops.layers.context import Context, Input, as_seed, salted
from detection_ops.ops.map_fn import batch_size


class SampleLayer(TensorLayer):
    """A step of a plan. Subclasses define `apply`.

    Called as `layer(x, training=False, seed=None)`, where `x` is a sample, an image (pixels or
    encoded), or a batch of either. An image gives an image.

    Args:
        fields: Your own fields, which are to follow the image: each a `fields.Field`, or the key
            of a plain per-object field. Those of any step hold for its whole pipeline.
    """

    geometric = True
    """Whether it may move the image. Its results then have `true_image_shape` and `transform`."""

    needs_pixels = False
    """Whether it reads pixels or other samples, which `RandomChoice` then does only if chosen."""

    reads_records = False
    """Whether a string input is a record rather than an encoded image."""

    def __init__(self, *, fields: Iterable[Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_jit = False
        self.fields: Sequence[Field] = tuple(field_table.table(fields or ()).values())

    def apply(self, plan: Plan, context: Context) -> Plan:
        """Returns the plan after this step."""
        raise NotImplementedError(f"{type(self).__name__} must define apply(plan, context).")

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        return run(self, x, training, seed, is_batch(x))

    def begin(self, given: Input, context: Context) -> Plan:
        """The plan that a chain starts from when this is its first step."""
        return plan_of(given, context.table)

    def inputs_needed(self, before: int) -> int:
        """How many inputs a training sample takes after this step, if it took `before`."""
        return before

    def sublayers(self) -> Sequence[Any]:
        return ()

    def field_table(self) -> Table:
        table = dict(field_table.STANDARD)
        for layer in self.sublayers():
            if isinstance(layer, SampleLayer):
                own = layer.field_table().items()
                table |= {key: row for key, row in own if row != field_table.STANDARD.get(key)}
        return table | {field.key: field for field in self.fields}

    def process(
        self, inputs: Callable[[int], Input], training: bool, seed: Any, pad_masks: bool = True
    ) -> tuple[Any, Plan]:
        """Makes one result from `inputs(0)`, and from further inputs if a step mixes."""
        context = Context(training, seed, self.field_table(), inputs)
        plan = context.start([self])
        return plan.render(pad_masks=pad_masks), plan

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config.pop("fields", None)
        return config | {"fields": plain(self.fields)} if self.fields else config


def plan_of(given: Input, table: Table) -> Plan:
    value = given.value
    sample = dict(value) if isinstance(value, Mapping) else {IMAGE: value}
    for key, item in sample.items():
        if isinstance(item, tf.RaggedTensor) and (key == IMAGE or key in table):
            sample[key] = item.to_tensor()
    image = _image_of(sample)
    name = given.origin or namer(sample)
    if image.dtype == tf.string:
        sample[IMAGE] = codecs.inspect(image, name)
    return Plan.of(sample, table, name)


def _image_of(x: Any) -> Any:
    if isinstance(x, Mapping) and IMAGE not in x:
        raise ValueError(f'A sample needs the key "{IMAGE}". Received: keys {sorted(x)}')
    image = x[IMAGE] if isinstance(x, Mapping) else x
    rank = image.shape.rank
    encoded = image.dtype == tf.string
    if not (rank in (0, 1) if encoded else rank in (3, 4) and image.shape[-1] is not None):
        raise ValueError(
            "Expected a string or [height, width, channels] pixels with a known channel count, or "
            f"a batch of those. Received: {image.dtype.name} of shape {image.shape}"
        )
    return image


def is_batch(x: Any) -> bool:
    return _image_of(x).shape.rank in (1, 4)


def static_training(training: Any) -> bool:
    known = tf.get_static_value(training) if tf.is_tensor(training) else bool(training)
    if known is None:
        raise ValueError(f"`training` must be known when tracing. Received: training={training}")
    return bool(known)


def element_seeds(seed: Any, count: tf.Tensor) -> tf.Tensor:
    """A seed for each element of a batch, `[count, 2]`."""
    return tf.random.stateless_uniform(
        [count, 2], salted(as_seed(seed), "batch"), None, None, tf.int64
    )


def run(layer: SampleLayer, x: Any, training: Any, seed: Any, batched: bool) -> Any:
    """Calls `layer` on one input or on a batch."""
    training = static_training(training)
    if batched:
        result = _run_batch(layer, x, training, seed)
    else:
        result, _ = layer.process(lambda _: Input(x), training, as_seed(seed) if training else None)
    bare = not isinstance(x, Mapping) and not (x.dtype == tf.string and layer.reads_records)
    return result[IMAGE] if bare and batching.is_sample(result) else result


def _run_batch(layer: SampleLayer, x: Any, training: bool, seed: Any) -> Any:
    image, table = _image_of(x), layer.field_table()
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
    elements = {"x": x}
    if training:
        elements |= {"index": tf.range(count), "seed": element_seeds(seed, count)}
    plans = []

    def one(element: dict[str, Any]) -> Any:
        def inputs(offset: int) -> Input:
            if offset == 0:
                return Input(element["x"])
            other = (element["index"] + offset) % count
            return Input(tf.nest.map_structure(lambda batch: batch[other], x))

        result, plan = layer.process(inputs, training, element.get("seed"))
        plans.append(plan)
        if not batching.is_sample(result):
            return result
        sizes_vary = (
            plan.geometric or image.dtype == tf.string or isinstance(image, tf.RaggedTensor)
        )
        return batching.before_padding(
            result, table, objects=plan.rows_vary or plan.geometric or bool(ragged), size=sizes_vary
        )

    batch = batching.map_padded(one, elements, table)
    if not batching.is_sample(batch):
        return batch
    if plans[0].max_objects is None:
        for key in set(ragged) & set(rows.keys(batch, table)):
            batch[key] = tf.RaggedTensor.from_tensor(
                batch[key], tf.cast(batch[NUM_BOXES], tf.int64)
            )
    return shared | batch
