"""`load`: files and a pipeline to batches."""

from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.data import framing
from detection_ops.files import match
from detection_ops.layers.base import call_with_options
from detection_ops.layers.context import Input
from detection_ops.layers.pipeline import Pipeline
from detection_ops.ops import batching, checks

_plain = tf.autograph.experimental.do_not_convert


def load(
    files: Any,
    pipeline: Any,
    *,
    batch_size: int,
    training: bool = False,
    seed: int = 0,
    epochs: int | None = None,
) -> tf.data.Dataset:
    """Reads records and returns batches."""
    paths = match(files)
    kinds = [framing.compression(path) for path in paths]
    head, tail = Pipeline(pipeline if isinstance(pipeline, list | tuple) else [pipeline]).split()
    table, needed = head.field_table(), head.inputs_needed(1) if training else 1

    @_plain
    def shard(path: Any, kind: Any) -> Any:
        records = tf.data.TFRecordDataset(path, kind).enumerate()
        return records.map(_plain(lambda index, record: (path, index, record)))

    def stream(salt: int) -> Any:
        shards = tf.data.Dataset.from_tensor_slices((paths, kinds))
        if not training:
            return shards.flat_map(shard).repeat(epochs or 1)
        records = shards.shuffle(len(paths), seed + salt).interleave(shard, cycle_length=8)
        return records.shuffle(256, seed + salt).repeat(epochs)

    plans = []

    @_plain
    def one(position: Any, items: Any) -> Any:
        def inputs(i: int) -> Input:
            path, index, record = items[i]
            return Input(record, lambda: checks.join(path, ", record ", index))

        pair = tf.stack([tf.constant(seed, tf.int64), position]) if training else None
        result, plan = head.process(inputs, training, pair, pad_masks=False)
        plans.append(plan)
        if not batching.is_sample(result):
            return result
        varies = not result[fields.IMAGE].shape.is_fully_defined()
        return batching.before_padding(result, table, objects=True, size=varies)

    streams = tf.data.Dataset.zip(tuple(stream(i + 1) for i in range(needed)))
    samples = streams.enumerate().map(one, num_parallel_calls=tf.data.AUTOTUNE)
    spec, endless = samples.element_spec, training and epochs is None
    if all(leaf.shape.is_fully_defined() for leaf in tf.nest.flatten(spec)):
        batches = samples.batch(batch_size, drop_remainder=endless)
    else:
        shapes = tf.nest.map_structure(lambda leaf: leaf.shape, spec)
        if batching.is_sample(spec) and plans[0].max_objects is not None:
            shapes |= {key: [plans[0].max_objects, *shapes[key][1:]] for key in plans[0].masks}
        values = batching.padding_values(spec, table)
        batches = samples.padded_batch(batch_size, shapes, values, drop_remainder=endless)

    @_plain
    def finish(*batch: Any) -> Any:
        x = batching.after_padding(batch if isinstance(spec, tuple) else batch[0], table)
        for layer in tail:
            x = call_with_options(layer, x, training=training)
        return x

    return batches.map(finish).prefetch(1)
