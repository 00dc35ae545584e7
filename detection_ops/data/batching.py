"""Samples to batches, with one copy of each image and masks padded as late as possible."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import fields, machine
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.engine import batching, rows
from detection_ops.engine.plan import Plan

# What an axis of unknown length is taken to have when buffers are sized.
_USUAL_ROWS, _USUAL_SIDE = 8, 1024
# One thread copies what so many make. A second may begin another batch, which takes memory.
_CORES_PER_COPIER = 8
_HEAVY_MASK_BYTES = 500e6


class Batcher:
    """Batches a pipeline's results, which travel through `tf.data` as flat tensors.

    `padded_batch` fills each tensor before it copies into it. So where only row counts vary,
    everything is stacked as `Packing` packs it, and is padded afterwards.

    Attributes:
        results: The result's tensors, in the graph that it is from.
        flat: The same as they travel.
        sample_bytes: An estimate of their size.
        stacks: Whether only row counts vary. `batch` then keeps one batch ready by itself.
        has_masks: Whether `unpack` has masks to copy.
        pads_masks: Whether it makes them much larger.
    """

    def __init__(self, result: Any, plan: Plan | None, table: fields.Table) -> None:
        result = tf.nest.map_structure(_dense, result)
        self.is_sample = batching.is_sample(result)
        self._rows: dict[str, int] = {}
        if self.is_sample:
            varies = not result[fields.IMAGE].shape[:2].is_fully_defined()
            result = batching.before_padding(result, table, objects=True, size=varies)
            if plan is not None and (count := plan.state.max_objects) is not None:
                self._rows = {key: count for key in plan.masks if key in result}
        self.has_masks = plan is not None and bool(plan.masks)
        self.pads_masks = bool(self._rows)
        self._packing = packing = batching.Packing(result, table)
        self.spec, self._leaves, self.stacks = packing.spec, packing.leaves, packing.only_rows_vary
        self.sample_bytes = sum(map(_bytes, packing.leaves))
        self.results = tf.nest.flatten(result)
        self.flat = [self.packed(index, each) for index, each in enumerate(self.results)]

    def packed(self, index: int, value: tf.Tensor) -> tf.Tensor:
        """One of `results` as it travels."""
        return self._packing.packed(index, value) if self.stacks else value

    def rows_of(self, index: int) -> int | None:
        """The row count that one of `results` is still to be padded to, if it is fixed."""
        return self._rows.get(self._packing.kinds[index].key)

    def plan_memory(self, size: int, ragged: bool) -> None:
        """Makes room for batches of `size` samples, and warns if padded masks make them huge."""
        if self.stacks:
            _make_room(max(map(_bytes, self._leaves)), size)
        for key, count in self._rows.items():
            height, width = (side or _USUAL_SIDE for side in self.spec[key].shape[1:3])
            padded = size * count * height * width
            if padded > _HEAVY_MASK_BYTES and not ragged:
                warnings.warn(
                    f"PadObjects({count}) pads a batch of {size} to {padded / 1e9:.1f} GB of masks "
                    f"at {height} x {width} pixels, and a `for` loop holds two batches. To need "
                    "less, lower `max_objects`, leave the step out to pad to each batch's most, "
                    "add DownsampleMasks, or pass `ragged=True`.",
                    stacklevel=5,  # The line that calls `load`, which `traced` wraps.
                )

    def batch(self, samples: Dataset, size: int, drop_remainder: bool) -> Dataset:
        """Batches of the flat tensors, and of any scalars that follow them."""
        if not self.stacks:
            pairs = zip(self._packing.kinds, self._leaves, strict=True)
            values = tuple(kind.padding(leaf.dtype) for kind, leaf in pairs)
            values += tuple(tf.zeros([], s.dtype) for s in samples.element_spec[len(values) :])
            return samples.padded_batch(size, padding_values=values, drop_remainder=drop_remainder)
        lead = size if drop_remainder else None
        spec = tuple(tf.TensorSpec([lead, *s.shape], s.dtype) for s in samples.element_spec)
        # Unlike `Dataset.batch`, this copies each sample as it comes and does not hold them all.
        return graphs.apply(
            tf.raw_ops.MapAndBatchDataset, samples, spec,
            f=graphs.trace(lambda *flat: flat, samples.element_spec), other_arguments=[],
            batch_size=size, drop_remainder=drop_remainder, preserve_cardinality=True,
            num_parallel_calls=min(-(-machine.cores() // _CORES_PER_COPIER), size),
        )  # fmt: skip

    def batch_by_aspect(
        self, samples: Dataset, size: int, drop_remainder: bool, edges: Sequence[float]
    ) -> Dataset:
        """Batches of samples whose content has a width / height between the same two `edges`."""
        if not self.is_sample:
            raise ValueError(
                "`aspect_ratios` needs a pipeline whose steps give a sample, a dict with an image. "
                f"Received: one that gives {self.spec}"
            )

        @traced
        def group(*flat: tf.Tensor) -> tf.Tensor:
            sample = tf.nest.pack_sequence_as(self.spec, flat)
            shape = sample.get(fields.TRUE_SHAPE, tf.shape(sample[fields.IMAGE]))
            ratio = tf.cast(shape[1] / shape[0], tf.float32)
            return tf.reduce_sum(tf.cast(ratio >= tf.constant(edges, tf.float32), tf.int64))

        batched = traced(lambda _, window: self.batch(window, size, drop_remainder))
        return samples.group_by_window(group, batched, size)

    def unpack(self, flat: Sequence[tf.Tensor], ragged: bool) -> Any:
        """A batch of flat tensors as a batch of the pipeline's results."""
        batch = self._packing.unpack(flat, None if ragged else self._rows)
        if ragged and self.is_sample:
            return batching.as_ragged(batch, rows.keys(batch, self._packing.table))
        return batch


def _make_room(sample_bytes: int, batch_size: int) -> None:
    """Grows the memory pool of oneDNN builds by regions that hold samples but no batch.

    That pool grows by regions, each twice the last or as large as the request, and gives none back.
    After a first batch, samples would cut into the buffers of freed batches, and the pool would end
    up two or three batches larger than its contents. Unwritten, the regions cost nothing.
    """
    with tf.init_scope(), tf.device("CPU:0"):
        _ = [
            tf.raw_ops.Empty(shape=[sample_bytes // 8], dtype=tf.int64, init=False)
            for _ in range(min(batch_size, 32))
        ]


def _dense(value: Any) -> tf.Tensor:
    tensor = (
        value.to_tensor() if isinstance(value, tf.RaggedTensor) else tf.convert_to_tensor(value)
    )
    if tensor.shape.rank is None:
        raise ValueError(
            "To be batched, each result of the pipeline needs a known rank: give it one with "
            f"`set_shape`. Received: {tensor}"
        )
    return tensor


def _bytes(leaf: tf.TensorSpec) -> int:
    sizes = leaf.shape.as_list()
    usual = _USUAL_SIDE if len(sizes) > 2 else _USUAL_ROWS
    guessed = [usual if size is None else size for size in sizes]
    is_image = len(sizes) == 3 and sizes[1] is None and sizes[2] is not None
    if sizes and sizes[0] is None and not is_image:
        guessed[0] = _USUAL_ROWS
    return math.prod(guessed) * (32 if leaf.dtype == tf.string else leaf.dtype.size)
