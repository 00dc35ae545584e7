"""Drops, joins and pads the rows of all per-object fields together."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields

Sample = dict[str, Any]

_OPTIONAL = {
    fields.WEIGHTS: 1,
    fields.AREA: 0,
    fields.IS_CROWD: 0,
    fields.DIFFICULT: 0,
    fields.GROUP_OF: 0,
    fields.TRACK_IDS: -1,
}


def keys(sample: Mapping[str, Any], table: fields.Table) -> list[str]:
    return [key for key in sample if key in table and table[key].per_object]


def take(sample: Sample, table: fields.Table, rows: tf.Tensor) -> Sample:
    """Keeps the given rows, in the given order; a row may come more than once."""
    return sample | {key: tf.gather(sample[key], rows) for key in keys(sample, table)}


def where(keep: tf.Tensor) -> tf.Tensor:
    """The indices of the true entries of `[N]`."""
    return tf.reshape(tf.where(keep), [-1])


def boxed(value: tf.Tensor, splits: tf.Tensor | None = None) -> tf.Tensor:
    """`value` in a scalar, without a copy; or its rows, parted at `splits`, in a vector."""
    box = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[] if splits is None else [tf.cast(splits, tf.int64)],
        rt_dense_values=value,
        batched_input=splits is not None,
    )
    box.set_shape([] if splits is None else [None])
    return box


def unboxed(box: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    _, value = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=box, input_ragged_rank=0, output_ragged_rank=0, Tvalues=spec.dtype
    )
    value.set_shape(spec.shape)
    return value


def padding_value(field: fields.Field | None, dtype: tf.DType) -> tf.Tensor:
    if dtype == tf.string:
        return tf.constant("")
    return tf.cast(0 if field is None else field.padding, dtype)


def pad_to(value: tf.Tensor, shape: tf.Tensor, field: fields.Field | None) -> tf.Tensor:
    """Pads every axis at its end to `shape`."""
    missing = shape - tf.shape(value)
    margins = tf.stack([tf.zeros_like(missing), missing], 1)
    return tf.pad(value, margins, constant_values=padding_value(field, value.dtype))


def pad(sample: Sample, table: fields.Table, count: int | tf.Tensor) -> Sample:
    """Pads to `count` rows, which must be at least as many as there are."""
    padded, present = dict(sample), keys(sample, table)
    if not present:
        return padded
    missing = count - tf.shape(sample[present[0]])[0]
    margins = {1: missing * tf.constant([[0, 1]]), 2: missing * tf.constant([[0, 1], [0, 0]])}
    for key in present:
        value = sample[key]
        filler = padding_value(table[key], value.dtype)
        if value.shape.rank in margins:
            padded[key] = tf.pad(value, margins[value.shape.rank], constant_values=filler)
        else:  # A concat copies whole rows much faster.
            rest = tf.fill(tf.concat([[missing], tf.shape(value)[1:]], 0), filler)
            padded[key] = tf.concat([value, rest], 0)
        padded[key].set_shape([count if isinstance(count, int) else None, *value.shape[1:]])
    return padded


def join(samples: Sequence[Sample], table: fields.Table) -> Sample:
    """The first sample with the rows of all. Inner axes, such as DensePose points, are padded."""
    joined = dict(samples[0])
    for key in keys(joined, table):
        parts = [sample[key] for sample in samples]
        inner = parts[0].shape[1:]
        if not all(inner.is_fully_defined() and part.shape[1:] == inner for part in parts):
            widest = tf.reduce_max([tf.shape(part)[1:] for part in parts], 0)
            shapes = [tf.concat([tf.shape(part)[:1], widest], 0) for part in parts]
            known = [
                size if all(p.shape[i + 1] == size for p in parts) else None
                for i, size in enumerate(inner)
            ]
            parts = [pad_to(p, shape, table[key]) for p, shape in zip(parts, shapes, strict=True)]
            for part in parts:
                part.set_shape([None, *known])
        joined[key] = tf.concat(parts, 0)
    return joined


def unpadded(sample: Sample, table: fields.Table) -> tuple[Sample, Any]:
    """The sample without its padding rows, and the row count that it was padded to or None."""
    present = keys(sample, table)
    if fields.NUM_BOXES not in sample or not present:
        return sample, None
    first = sample[present[0]]
    total = first.shape[0] if first.shape[0] is not None else tf.shape(first)[0]
    return sample | {key: sample[key][: sample[fields.NUM_BOXES]] for key in present}, total


def aligned(sample: Sample, table: fields.Table, name: asserts.Text) -> Sample:
    """Checks that all fields have the same rows, and fills optional lists that are empty."""
    present = keys(sample, table)
    if len(present) < 2:
        return sample
    lead = fields.BOXES if fields.BOXES in sample else present[0]
    if all(sample[key].shape[0] == sample[lead].shape[0] is not None for key in present):
        return sample
    count = tf.shape(sample[lead])[0]
    filled = {}
    for key in present:
        value = sample[key]
        if key == fields.MULTICLASS_SCORES and value.shape.rank == 1:
            value = tf.reshape(value, [count, tf.size(value) // tf.maximum(count, 1)])
        if key in _OPTIONAL:
            missing = tf.where(tf.size(value) > 0, 0, count)
            default = tf.cast(_OPTIONAL[key], value.dtype)
            value = tf.pad(value, [[0, missing]], constant_values=default)
        filled[key] = value
    counts = tf.stack([tf.shape(value)[0] for value in filled.values()])

    def message() -> tf.Tensor:
        odd = tf.argmax(tf.not_equal(counts, count))
        return asserts.join(
            name(), ": ", tf.gather(present, odd), " has ", counts[odd], f" rows but {lead} has ",
            count, ". Give every per-object field one row for each object.",
        )  # fmt: skip

    return sample | asserts.require(tf.reduce_all(tf.equal(counts, count)), message, filled)
