"""Checks, pads and reorders per-object fields, which have one row for each object."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, asserts, fields
from detection_ops.engine import kinds
from detection_ops.engine.kinds import Sample
from detection_ops.engine.view import to_float

_OPTIONAL = {
    fields.WEIGHTS: 1,
    fields.AREA: 0,
    fields.IS_CROWD: 0,
    fields.DIFFICULT: 0,
    fields.GROUP_OF: 0,
    fields.TRACK_IDS: -1,
}


def object_keys(sample: Mapping[str, Any], table: fields.Table) -> list[str]:
    return [key for key in sample if key in table and table[key].per_object]


def true_indices(keep: tf.Tensor) -> tf.Tensor:
    """Returns the indices of the true entries of `[N]`."""
    return tf.reshape(tf.where(keep), [-1])


def to_variant(value: tf.Tensor, splits: tf.Tensor | None = None) -> tf.Tensor:
    """Wraps `value` in a scalar variant without a copy, or with `splits` in a vector of them."""
    is_unpacked = tf.is_symbolic_tensor(value) and value.op.type == "RaggedTensorFromVariant"
    if splits is None and is_unpacked and len(value.op.outputs) == 1:
        return value.op.inputs[0]
    variant = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[] if splits is None else [tf.cast(splits, tf.int64)],
        rt_dense_values=value,
        batched_input=splits is not None,
    )
    variant.set_shape([] if splits is None else [None])
    return variant


def from_variant(variant: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    _, value = tf.raw_ops.RaggedTensorFromVariant(
        encoded_ragged=variant, input_ragged_rank=0, output_ragged_rank=0, Tvalues=spec.dtype
    )
    value.set_shape(spec.shape)
    return value


def pad(sample: Sample, table: fields.Table, count: int | tf.Tensor) -> Sample:
    """Pads to `count` rows, which must be at least as many as there are."""
    padded, present = dict(sample), object_keys(sample, table)
    if not present:
        return padded
    missing = count - tf.shape(sample[present[0]])[0]
    margins = {1: missing * tf.constant([[0, 1]]), 2: missing * tf.constant([[0, 1], [0, 0]])}
    for key in present:
        value = sample[key]
        filler = kinds.get(key, table).padding(value.dtype)
        if value.shape.rank in margins:
            padded[key] = tf.pad(value, margins[value.shape.rank], constant_values=filler)
        else:  # A concat copies whole rows much faster.
            rest = tf.fill(tf.concat([[missing], tf.shape(value)[1:]], 0), filler)
            padded[key] = tf.concat([value, rest], 0)
        padded[key].set_shape([count if isinstance(count, int) else None, *value.shape[1:]])
    return padded


def fill_rows(value: tf.Tensor, real: tf.Tensor, filler: Any = 0) -> tf.Tensor:
    """Writes `filler` into the rows of `[..., N, ...]` where `real`, `[..., N]`, is false."""
    real = real[(..., *[None] * (value.shape.rank - real.shape.rank))]
    filled = tf.where(real, value, tf.cast(filler, value.dtype))
    filled.set_shape(value.shape)
    return filled


def reset_padding(value: tf.Tensor, count: tf.Tensor, filler: Any) -> tf.Tensor:
    """Writes `filler` into the rows of `[..., N, ...]` from `count`, `[...]`, onwards."""
    real = tf.sequence_mask(tf.cast(count, tf.int32), tf.shape(value)[count.shape.rank])
    return fill_rows(value, real, filler)


def reorder(value: tf.Tensor, order: tf.Tensor, real: tf.Tensor, filler: Any = 0) -> tf.Tensor:
    """Applies `fill_rows`, and then puts each image's rows in the `[..., N]` `order`."""
    moved = tf.gather(fill_rows(value, real, filler), order, batch_dims=real.shape.rank - 1)
    moved.set_shape(value.shape)
    return moved


def compact(values: Sample, real: tf.Tensor, padding: Mapping[str, int]) -> Sample:
    """Moves each image's `real` rows to the front. The others become `padding`, by default 0."""
    order = tf.argsort(tf.cast(~real, tf.int32), stable=True)
    return {key: reorder(value, order, real, padding.get(key, 0)) for key, value in values.items()}


def count_unpadded(boxes: tf.Tensor, classes: tf.Tensor | None) -> tf.Tensor:
    """Counts the rows of `[..., N, 4]` boxes before the padding that `padded_batch` adds.

    Padding rows come last, and have a box of zeros and no class above 0.
    """
    real = tf.reduce_any(tf.not_equal(boxes, 0), -1)
    if classes is not None and classes.dtype != tf.string and classes.shape.rank == real.shape.rank:
        real |= to_float(classes) > 0
    numbers = tf.range(1, tf.shape(real)[-1] + 1)
    return tf.maximum(tf.reduce_max(tf.where(real, numbers, 0), -1), 0)


def order_kept_first(kept: tf.Tensor, sample: Sample) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the order that puts `kept` objects first, and their count. XLA cannot drop rows."""
    if fields.NUM_BOXES in sample:
        kept &= tf.range(tf.size(kept)) < tf.cast(sample[fields.NUM_BOXES], tf.int32)
    return tf.argsort(tf.cast(~kept, tf.int32), stable=True), tf.reduce_sum(tf.cast(kept, tf.int32))


def pad_for_xla(sample: Sample, table: fields.Table, total: int | None) -> Sample:
    """Writes padding into all rows past the sample's count, and gives it `total` rows."""
    present, count = object_keys(sample, table), tf.cast(sample[fields.NUM_BOXES], tf.int32)
    if total is not None:
        sample = pad(sample | {key: sample[key][:total] for key in present}, table, total)
    fillers = {key: kinds.get(key, table).padding(sample[key].dtype) for key in present}
    changed = {key: reset_padding(sample[key], count, filler) for key, filler in fillers.items()}
    return sample | changed | {fields.NUM_BOXES: count}


def strip_padding(sample: Sample, table: fields.Table) -> tuple[Sample, Any]:
    """Returns the sample without its padding rows, and its former row count or None.

    Under XLA they stay, and the sample's `NUM_BOXES` is kept up to date instead.
    """
    present = object_keys(sample, table)
    if fields.NUM_BOXES not in sample or not present or _tf_compat.is_compiling():
        return sample, None
    first = sample[present[0]]
    total = first.shape[0] if first.shape[0] is not None else tf.shape(first)[0]
    return sample | {key: sample[key][: sample[fields.NUM_BOXES]] for key in present}, total


def align(sample: Sample, table: fields.Table, name: asserts.Text) -> Sample:
    """Checks that all fields have the same row count, and fills in empty optional fields."""
    present = object_keys(sample, table)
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


def permute_keypoints(
    sample: Sample, table: fields.Table, permutation: Sequence[int], times: tf.Tensor
) -> Sample:
    """Replaces keypoint `j` by keypoint `permutation[j]`, and does so `times` (0 to 3) times."""
    powers = [list(range(len(permutation)))]
    for _ in range(3):
        powers.append([powers[-1][index] for index in permutation])
    order = tf.gather(powers, times)
    permuted = dict(sample)
    for key in sample:
        if key in table and table[key].per_keypoint:
            message = (
                f"`keypoint_permutation` needs one entry for each keypoint of {key}. Received: "
                f"{len(permutation)} entries for shape {sample[key].shape}"
            )
            if sample[key].shape[1] not in (None, len(permutation)):
                raise ValueError(message)
            fits = tf.debugging.assert_equal(tf.shape(sample[key])[1], len(permutation), message)
            with tf.control_dependencies([fits]):
                permuted[key] = tf.gather(sample[key], order, axis=1)
    return permuted
