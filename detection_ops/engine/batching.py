"""Samples of different sizes into one batch: padded to the largest, annotations still in place."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import annotations, rows
from detection_ops.engine.rows import Sample
from detection_ops.engine.view import floats
from detection_ops.ops.map_fn import static_or_dynamic_map_fn

_OWN_SIZE = "size_before_batching"


def is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and fields.IMAGE in value


def before_padding(sample: Sample, table: fields.Table, *, objects: bool, size: bool) -> Sample:
    """Notes what padding would hide: how many `objects` there are, and the image's `size`."""
    noted = dict(sample)
    per_object = rows.keys(sample, table)
    if objects and per_object and fields.NUM_BOXES not in sample:
        noted[fields.NUM_BOXES] = tf.shape(sample[per_object[0]])[0]
    if size:
        shape = tf.shape(sample[fields.IMAGE])
        noted[_OWN_SIZE] = shape[:2]
        noted.setdefault(fields.TRUE_SHAPE, shape)
    return noted


def after_padding(batch: Any, table: fields.Table) -> Any:
    """Normalises boxes and points to the batch's padded images."""
    if not is_sample(batch) or _OWN_SIZE not in batch:
        return batch
    batch = dict(batch)
    share = floats(batch.pop(_OWN_SIZE)) / floats(tf.shape(batch[fields.IMAGE])[1:3])
    factors = {key: share for key in annotations.of_kind(batch, table, "point")}
    factors |= {key: tf.tile(share, [1, 2]) for key in annotations.of_kind(batch, table, "box")}
    if fields.DP_SURFACE_COORDS in batch:
        factors[fields.DP_SURFACE_COORDS] = tf.concat([share, tf.ones_like(share)], 1)
    for key, factor in factors.items():
        inner = [1] * (batch[key].shape.rank - 2)
        batch[key] = batch[key] * tf.reshape(factor, [-1, *inner, factor.shape[-1]])
    return batch


def padding_values(element: Any, table: fields.Table) -> Any:
    """What each tensor or spec of `element` is padded with."""
    values = [
        rows.padding_value(field, leaf.dtype)
        for field, leaf in zip(_leaf_fields(element, table), tf.nest.flatten(element), strict=True)
    ]
    return tf.nest.pack_sequence_as(element, values)


def _leaf_fields(nest: Any, table: fields.Table) -> list[fields.Field | None]:
    paths = tf.__internal__.nest.yield_flat_paths(nest)
    return [table.get(path[-1]) if path else None for path in paths]


def map_padded(fn: Callable[[Any], Any], batch: Any, table: fields.Table) -> Any:
    """`static_or_dynamic_map_fn`, with results of different shapes padded to the largest."""
    eager = tf.executing_eagerly()
    seen = []

    def packed(element: Any) -> list[Any]:
        result = fn(element)
        seen.append(tf.nest.map_structure(tf.TensorSpec.from_tensor, result))
        # As strings, tensors of any shape and type can be stacked.
        return [
            (tf.io.serialize_tensor(leaf), tf.shape(leaf)) if varies(leaf) else leaf
            for leaf in tf.nest.flatten(result)
        ]

    def varies(leaf: Any) -> bool:
        return leaf.shape.rank > 0 if eager else not leaf.shape.is_fully_defined()

    # A function of its own is traced once, however many copies an unrolled batch makes.
    columns = static_or_dynamic_map_fn(
        packed if eager else tf.function(packed, autograph=False), batch
    )
    specs = seen[0]
    leaves = zip(columns, tf.nest.flatten(specs), _leaf_fields(specs, table), strict=True)
    stacked = [
        _unpack(column[0], column[1], spec, field) if isinstance(column, tuple) else column
        for column, spec, field in leaves
    ]
    return after_padding(tf.nest.pack_sequence_as(specs, stacked), table)


def _unpack(
    strings: tf.Tensor, shapes: tf.Tensor, spec: tf.TensorSpec, field: fields.Field | None
) -> tf.Tensor:
    eager = tf.executing_eagerly() and strings.shape[0] > 0
    known = tf.TensorShape([None] * spec.shape.rank) if eager else spec.shape
    largest = tf.maximum(tf.reduce_max(shapes, 0), [size or 0 for size in known])

    def one(string: tf.Tensor) -> tf.Tensor:
        value = tf.io.parse_tensor(string, spec.dtype)
        value.set_shape(known)
        padded = rows.pad_to(value, largest, field)
        padded.set_shape(known)
        return padded

    return static_or_dynamic_map_fn(one, strings)
