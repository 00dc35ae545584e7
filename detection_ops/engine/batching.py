"""Pads samples of different sizes into one batch, and rescales their annotations to match."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine import kinds, moves, rows
from detection_ops.engine.kinds import Kind, Sample
from detection_ops.engine.render import xla
from detection_ops.engine.view import to_float
from detection_ops.ops.map_fn import static_or_dynamic_map_fn

_OWN_SIZE = "size_before_batching"


def is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and fields.IMAGE in value


def record_sizes(
    sample: Sample, table: fields.Table, *, objects: bool, size: bool, shape: Any = None
) -> Sample:
    """Stores the number of `objects` and the image's `size`, which padding would hide.

    Pass the image's `shape` if it has not been drawn yet.
    """
    noted = dict(sample)
    per_object = rows.object_keys(sample, table)
    if objects and per_object and fields.NUM_BOXES not in sample:
        noted[fields.NUM_BOXES] = tf.shape(sample[per_object[0]])[0]
    if size:
        shape = tf.shape(sample[fields.IMAGE]) if shape is None else shape
        noted[_OWN_SIZE] = shape[:2]
        noted.setdefault(fields.TRUE_SHAPE, shape)
    return noted


def as_ragged(batch: Sample, keys: Sequence[str]) -> Sample:
    """Makes the per-object fields `keys` ragged, without their padding rows."""
    count = {key: tf.cast(batch[fields.NUM_BOXES], tf.int64) for key in keys}
    return batch | {key: tf.RaggedTensor.from_tensor(batch[key], count[key]) for key in keys}


class Collator:
    """Flattens each result of a pipeline into tensors, and pads stacks of those into a batch.

    A tensor whose shape varies is wrapped in a scalar variant, so that it can be stacked without a
    copy and is padded only once, in `unpack`.

    Attributes:
        spec: The result's structure, with a `TensorSpec` for each tensor.
        leaves: The same specs, flattened.
        kinds: The kind of each leaf.
    """

    def __init__(self, result: Any, table: fields.Table, trust_shapes: bool = True) -> None:
        def spec(x: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec(x.shape if trust_shapes else [None] * x.shape.rank, x.dtype)

        self.table, self.spec = table, tf.nest.map_structure(spec, result)
        self.leaves = tf.nest.flatten(self.spec)
        paths = _tf_compat.flat_paths(self.spec)
        self.kinds = [kinds.get(path[-1] if path else None, table) for path in paths]

    def pack(self, result: Any) -> list[tf.Tensor]:
        """Flattens one result into tensors that each have a known shape."""
        return [self.pack_leaf(index, x) for index, x in enumerate(tf.nest.flatten(result))]

    def pack_leaf(self, index: int, value: tf.Tensor) -> tf.Tensor:
        leaf = self.leaves[index]
        return value if leaf.shape.is_fully_defined() else rows.to_variant(_to_words(value, leaf))

    def unpack(self, columns: Sequence[tf.Tensor], counts: Mapping[str, int] | None = None) -> Any:
        """Builds the batch from stacked tensors. `counts` fixes the row count of some fields."""
        padded = [
            _pad_column(column, leaf, kind, (counts or {}).get(kind.key))
            for column, leaf, kind in zip(columns, self.leaves, self.kinds, strict=True)
        ]
        batch = tf.nest.pack_sequence_as(self.spec, padded)
        if not is_sample(batch) or _OWN_SIZE not in batch:
            return batch
        batch = dict(batch)
        fractions = to_float(batch.pop(_OWN_SIZE)) / to_float(tf.shape(batch[fields.IMAGE])[1:3])
        moved = kinds.move(batch, self.table, moves.BatchPadding(fractions))
        for key in rows.object_keys(batch, self.table):
            if moved[key] is not batch[key] and (kind := kinds.get(key, self.table)).field.padding:
                filler = kind.padding(moved[key].dtype)
                moved[key] = rows.reset_padding(moved[key], batch[fields.NUM_BOXES], filler)
        return moved


def map_padded(fn: Callable[[Any], Any], batch: Any, table: fields.Table) -> Any:
    """Maps `fn` over a batch, and pads results of different shapes to the largest."""
    eager, packings = tf.executing_eagerly(), []
    if _tf_compat.is_compiling():  # All results have one shape.
        stacked = xla.map_batch(fn, batch)
        return (
            {k: v for k, v in stacked.items() if k != _OWN_SIZE} if is_sample(stacked) else stacked
        )
    is_traced = not eager or tf.nest.flatten(batch)[0].shape[0] == 0

    def pack(element: Any) -> list[tf.Tensor]:
        result = fn(element)
        packings.append(Collator(result, table, trust_shapes=is_traced))
        return packings[-1].pack(result)

    # A function of its own is traced once, however many copies an unrolled batch makes.
    columns = static_or_dynamic_map_fn(pack if eager else tf.function(pack, autograph=False), batch)
    return packings[0].unpack(columns)


def _pad_column(column: tf.Tensor, leaf: tf.TensorSpec, kind: Kind, count: int | None) -> tf.Tensor:
    """Pads one stacked field to `[B, ...]`, with `count` rows or else as many as the longest."""
    if column.dtype == tf.variant and leaf.shape[1:].is_fully_defined():
        return _pad_rows(column, leaf, kind.padding(leaf.dtype), count)
    if column.dtype == tf.variant:
        return _pad_all_axes(column, leaf, kind)
    if count is None or count in (leaf.shape[0], column.shape[1]):
        return column
    own = tf.shape(column)
    rest = tf.fill(tf.concat([[own[0], count - own[1]], own[2:]], 0), kind.padding(leaf.dtype))
    padded = tf.concat([column, rest], 1)
    padded.set_shape([column.shape[0], count, *leaf.shape[1:]])
    return padded


def _count_words(leaf: tf.TensorSpec) -> int:
    """Counts the 8-byte words in one mask, or returns 0. Words are copied faster than bytes."""
    size = leaf.shape[1:].num_elements() or 0
    return size // 8 if leaf.dtype == tf.uint8 and size % 8 == 0 else 0


def _to_words(value: tf.Tensor, leaf: tf.TensorSpec) -> tf.Tensor:
    words = _count_words(leaf)
    return tf.bitcast(tf.reshape(value, [-1, words, 8]), tf.int64) if words else value


def _pad_rows(
    variants: tf.Tensor, leaf: tf.TensorSpec, value: tf.Tensor, count: int | None
) -> tf.Tensor:
    row = leaf.shape[1:].as_list()
    if words := _count_words(leaf):
        value = tf.bitcast(tf.fill([8], value), tf.int64)
    [splits], values = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=variants, input_ragged_rank=0, output_ragged_rank=1, Tvalues=value.dtype
    )
    inner = [words] if words else row
    padded = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.constant([-1, count or -1, *inner], tf.int64),
        values=tf.reshape(values, [splits[-1], *inner]),  # An empty batch loses its inner axes.
        default_value=value,
        row_partition_tensors=[splits],
        row_partition_types=["ROW_SPLITS"],
    )
    if words:
        shape = tf.concat([tf.shape(padded)[:2], tf.constant(row)], 0)
        padded = tf.reshape(tf.bitcast(padded, tf.uint8), shape)
    padded.set_shape([variants.shape[0], count, *row])
    return padded


def _pad_all_axes(variants: tf.Tensor, leaf: tf.TensorSpec, kind: Kind) -> tf.Tensor:
    shapes = static_or_dynamic_map_fn(lambda x: tf.shape(rows.from_variant(x, leaf)), variants)
    largest = tf.maximum(tf.reduce_max(shapes, 0), [size or 0 for size in leaf.shape])

    def pad(variant: tf.Tensor) -> tf.Tensor:
        padded = kind.pad(rows.from_variant(variant, leaf), largest)
        padded.set_shape(leaf.shape)
        return padded

    return static_or_dynamic_map_fn(pad, variants)
