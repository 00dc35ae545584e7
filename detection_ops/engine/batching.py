"""Samples of different sizes into one batch: padded to the largest, annotations still in place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine import kinds, moves, rows
from detection_ops.engine.kinds import Kind, Sample
from detection_ops.engine.render import xla
from detection_ops.engine.view import floats
from detection_ops.ops.map_fn import static_or_dynamic_map_fn

_OWN_SIZE = "size_before_batching"


def is_sample(value: Any) -> bool:
    return isinstance(value, Mapping) and fields.IMAGE in value


def before_padding(
    sample: Sample, table: fields.Table, *, objects: bool, size: bool, shape: Any = None
) -> Sample:
    """Notes what padding would hide: how many `objects` there are, and the image's `size`.

    `shape` is the image's, if that is not drawn yet.
    """
    noted = dict(sample)
    per_object = rows.keys(sample, table)
    if objects and per_object and fields.NUM_BOXES not in sample:
        noted[fields.NUM_BOXES] = tf.shape(sample[per_object[0]])[0]
    if size:
        shape = tf.shape(sample[fields.IMAGE]) if shape is None else shape
        noted[_OWN_SIZE] = shape[:2]
        noted.setdefault(fields.TRUE_SHAPE, shape)
    return noted


def as_ragged(batch: Sample, keys: Sequence[str]) -> Sample:
    """The batch without the padding rows of the per-object fields `keys`."""
    count = {key: tf.cast(batch[fields.NUM_BOXES], tf.int64) for key in keys}
    return batch | {key: tf.RaggedTensor.from_tensor(batch[key], count[key]) for key in keys}


class Packing:
    """How one result of a pipeline travels as flat tensors, and how their stacks become a batch.

    A tensor whose shape varies travels in a scalar variant, so that it can be stacked without a
    copy and is padded only once, in `unpack`.

    Attributes:
        spec: The result's structure, with a `TensorSpec` for each tensor.
        leaves: Those specs, flat.
        kinds: The kind of each.
    """

    def __init__(self, result: Any, table: fields.Table, trust_shapes: bool = True) -> None:
        def spec(x: tf.Tensor) -> tf.TensorSpec:
            return tf.TensorSpec(x.shape if trust_shapes else [None] * x.shape.rank, x.dtype)

        self.table, self.spec = table, tf.nest.map_structure(spec, result)
        self.leaves = tf.nest.flatten(self.spec)
        paths = _tf_compat.flat_paths(self.spec)
        self.kinds = [kinds.of(path[-1] if path else None, table) for path in paths]

    def pack(self, result: Any) -> list[tf.Tensor]:
        """The flat tensors of one result, each with a known shape."""
        return [self.packed(index, x) for index, x in enumerate(tf.nest.flatten(result))]

    def packed(self, index: int, value: tf.Tensor) -> tf.Tensor:
        leaf = self.leaves[index]
        return value if leaf.shape.is_fully_defined() else rows.to_variant(_in_words(value, leaf))

    def unpack(self, columns: Sequence[tf.Tensor], counts: Mapping[str, int] | None = None) -> Any:
        """The batch, from stacks of flat tensors. `counts` has the rows that some fields need."""
        padded = [
            _padded(column, leaf, kind, (counts or {}).get(kind.key))
            for column, leaf, kind in zip(columns, self.leaves, self.kinds, strict=True)
        ]
        batch = tf.nest.pack_sequence_as(self.spec, padded)
        if not is_sample(batch) or _OWN_SIZE not in batch:
            return batch
        batch = dict(batch)
        fractions = floats(batch.pop(_OWN_SIZE)) / floats(tf.shape(batch[fields.IMAGE])[1:3])
        moved = kinds.move(batch, self.table, moves.Scale(fractions))
        for key in rows.keys(batch, self.table):
            if moved[key] is not batch[key] and (kind := kinds.of(key, self.table)).field.padding:
                filler = kind.padding(moved[key].dtype)
                moved[key] = rows.repadded(moved[key], batch[fields.NUM_BOXES], filler)
        return moved


def map_padded(fn: Callable[[Any], Any], batch: Any, table: fields.Table) -> Any:
    """`static_or_dynamic_map_fn`, with results of different shapes padded to the largest."""
    eager, packings = tf.executing_eagerly(), []
    if _tf_compat.is_compiling():  # All results have one shape.
        stacked = xla.map_batch(fn, batch)
        return (
            {k: v for k, v in stacked.items() if k != _OWN_SIZE} if is_sample(stacked) else stacked
        )
    is_traced = not eager or tf.nest.flatten(batch)[0].shape[0] == 0

    def packed(element: Any) -> list[tf.Tensor]:
        result = fn(element)
        packings.append(Packing(result, table, trust_shapes=is_traced))
        return packings[-1].pack(result)

    # A function of its own is traced once, however many copies an unrolled batch makes.
    columns = static_or_dynamic_map_fn(
        packed if eager else tf.function(packed, autograph=False), batch
    )
    return packings[0].unpack(columns)


def _padded(column: tf.Tensor, leaf: tf.TensorSpec, kind: Kind, count: int | None) -> tf.Tensor:
    """A stack of one field as `[B, ...]`, with `count` rows or else the most."""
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


def _words(leaf: tf.TensorSpec) -> int:
    """How many 8-byte words a row of masks makes, or 0. Unpacking copies value by value."""
    size = leaf.shape[1:].num_elements() or 0
    return size // 8 if leaf.dtype == tf.uint8 and size % 8 == 0 else 0


def _in_words(value: tf.Tensor, leaf: tf.TensorSpec) -> tf.Tensor:
    words = _words(leaf)
    return tf.bitcast(tf.reshape(value, [-1, words, 8]), tf.int64) if words else value


def _pad_rows(
    variants: tf.Tensor, leaf: tf.TensorSpec, value: tf.Tensor, count: int | None
) -> tf.Tensor:
    row = leaf.shape[1:].as_list()
    if words := _words(leaf):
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

    def one(variant: tf.Tensor) -> tf.Tensor:
        padded = kind.pad(rows.from_variant(variant, leaf), largest)
        padded.set_shape(leaf.shape)
        return padded

    return static_or_dynamic_map_fn(one, variants)
