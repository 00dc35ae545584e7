"""Makes a batch of planned samples. Pixels are drawn or copied straight into their place in it."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.data.threads import ThreadPool
from detection_ops.engine import batching, rows
from detection_ops.engine.plan import Plan
from detection_ops.engine.render import buffers

# What an axis of unknown length is taken to have when memory is estimated.
_USUAL_ROWS, _USUAL_SIDE = 8, 1024

Paint = Callable[[np.ndarray], Any]


class Batcher:
    """The layout of a planned sample, and the way from stacks of those to a batch.

    Annotations are padded in a graph. Images and masks are each either a *job*, which OpenCV draws
    from a few small tensors, or pixels that TensorFlow has drawn.

    Args:
        result: What the pipeline gives for one sample, in the graph that is being traced.
        jobs: For each tensor in it that only stands in for pixels, by its `ref()`, what draws them.

    Attributes:
        sample_bytes: An estimate of a sample's size in a batch.
        has_pixels: Whether TensorFlow draws while planning, which then takes most of the time.
    """

    def __init__(
        self, result: Any, plan: Plan | None, table: fields.Table, jobs: Mapping[Any, Any]
    ) -> None:
        result = tf.nest.map_structure(_dense, result)
        self._is_sample, self._mask_rows = batching.is_sample(result), {}
        if self._is_sample:
            image = result[fields.IMAGE]
            shape = jobs[image.ref()].shape if image.ref() in jobs else None
            varies = not image.shape[:2].is_fully_defined()
            result = batching.record_sizes(result, table, objects=True, size=varies, shape=shape)
            if plan is not None and (count := plan.state.max_objects) is not None:
                self._mask_rows = dict.fromkeys(plan.masks, count)
        self._packing, self._results = batching.Collator(result, table), tf.nest.flatten(result)
        self._pixels = {
            index: jobs.get(value.ref())
            for index, value in enumerate(self._results)
            if value.ref() in jobs or (_bytes(value) > 2**16 and value.dtype.is_numeric)
        }
        self._allocators = {}
        for index, job in self._pixels.items():
            is_sparse = self._packing.kinds[index].key in self._mask_rows
            own = buffers.zeros if is_sparse else buffers.Pool().empty
            self._allocators[index] = job.allocate if job else own
        self.sample_bytes = sum(map(_bytes, self._results))
        self.has_pixels = None in self._pixels.values()

    def planned(self) -> list[tf.Tensor]:
        """The sample as tensors of known shapes: the annotations, and then each field of pixels."""
        flat = [
            self._packing.pack_leaf(index, value)
            for index, value in enumerate(self._results)
            if index not in self._pixels
        ]
        self._annotations = [tf.TensorSpec(each.shape, each.dtype) for each in flat]
        for index, job in self._pixels.items():
            flat += job.tensors if job else [rows.to_variant(self._results[index])]
        return flat

    def trace(self, size: int | None, ragged: bool, tail: Callable[[Any, tf.Tensor], Any]) -> Any:
        """Prepares `collate`, and returns the structure of its batches, which have `size` samples.

        `tail` takes a batch and a seed, and runs the steps that work on whole batches.
        """
        leaves, packing = self._packing.leaves, self._packing
        if ragged:
            self._mask_rows = {}

        def finish(seed: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
            small, pixels = iter(columns), iter(columns[len(self._annotations) :])
            flat = [
                next(pixels if index in self._pixels else small) for index in range(len(leaves))
            ]
            batch = packing.unpack(flat, None if ragged else self._mask_rows)
            if ragged and self._is_sample:
                batch = batching.as_ragged(batch, rows.object_keys(batch, packing.table))
            batch = tf.nest.map_structure(_tensor, tail(batch, seed))
            structure.append(tf.nest.map_structure(tf.type_spec_from_value, batch))
            return tf.nest.flatten(batch, expand_composites=True)

        specs = [tf.TensorSpec([size, *each.shape], each.dtype) for each in self._annotations]
        for index in self._pixels:
            first, *rest = leaves[index].shape
            first = self._mask_rows.get(packing.kinds[index].key, first)
            specs.append(tf.TensorSpec([size, first, *rest], leaves[index].dtype))
        structure: list[Any] = []
        self._finish = _tf_compat.CpuFunction(finish, tf.TensorSpec([2], tf.int64), *specs)
        return structure[0]

    def draw(self, columns: Sequence[tf.Tensor], workers: ThreadPool) -> list[np.ndarray]:
        """The padded `[B, ...]` array of each field of pixels, from stacked `planned` tensors."""
        tasks: list[Any] = []
        arrays, at = [], len(self._annotations)
        for index, job in self._pixels.items():
            leaf, kind = self._packing.leaves[index], self._packing.kinds[index]
            own = columns[at : (at := at + (len(job.tensors) if job else 1))]
            shapes, painters = job.prepare(own) if job else _copiers(own[0], leaf)
            shape = shapes.max(0).tolist()
            shape[0] = max(shape[0], self._mask_rows.get(kind.key, 0))
            allocate = self._allocators[index]
            arrays.append(allocate([len(shapes), *shape], leaf.dtype.as_numpy_dtype))
            is_padded = allocate is buffers.zeros and kind.field.padding == 0
            padding = [None if is_padded else kind.field.padding] * len(shapes)
            tasks += zip(painters, arrays[-1], shapes.tolist(), padding, strict=True)
        workers.map(lambda task: _paint(*task), tasks)
        return arrays

    def collate(
        self, columns: Sequence[tf.Tensor], arrays: Sequence[np.ndarray], seed: np.ndarray
    ) -> list[np.ndarray]:
        """The batch as flat arrays, from stacked `planned` tensors and the result of `draw`."""
        with tf.device("CPU"):
            pixels = map(buffers.to_tensor, arrays)
            flat = self._finish(tf.constant(seed), *columns[: len(self._annotations)], *pixels)
        return [buffers.to_array(tensor) for tensor in flat]


def concatenate(parts: Sequence[Sequence[tf.Tensor]]) -> list[tf.Tensor]:
    """Several stacks of planned samples as one."""

    def join(*stacks: tf.Tensor) -> tf.Tensor:
        if stacks[0].dtype != tf.variant:
            return tf.concat(stacks, 0)
        return tf.stack([each for stack in stacks for each in tf.unstack(stack)])

    with tf.device("CPU"):
        return list(map(join, *parts) if len(parts) > 1 else parts[0])


def _paint(paint: Paint, out: np.ndarray, shape: list[int], padding: Any) -> None:
    for axis, length in enumerate(shape):
        if length < out.shape[axis]:
            before = (slice(None),) * axis
            if padding is not None:
                out[(*before, slice(length, None))] = padding
            out = out[(*before, slice(length))]
    paint(out)


def _copiers(variants: tf.Tensor, leaf: tf.TensorSpec) -> tuple[np.ndarray, list[Paint]]:
    with tf.device("CPU"):
        drawn = [buffers.to_array(rows.from_variant(x, leaf)) for x in tf.unstack(variants)]
    shapes = np.array([pixels.shape for pixels in drawn])
    return shapes, [functools.partial(np.copyto, src=pixels) for pixels in drawn]


def _tensor(value: Any) -> Any:
    return value if tf.is_tensor(value) else tf.convert_to_tensor(value)


def _dense(value: Any) -> tf.Tensor:
    tensor = value.to_tensor() if isinstance(value, tf.RaggedTensor) else _tensor(value)
    if tensor.shape.rank is None:
        raise ValueError(
            "To be batched, each result of the pipeline needs a known rank: give it one with "
            f"`set_shape`. Received: {tensor}"
        )
    return tensor


def _bytes(value: tf.Tensor) -> int:
    sizes = value.shape.as_list()
    is_pixels = len(sizes) == 3 and (sizes[1] is None or sizes[0] is not None)
    usual = _USUAL_SIDE if is_pixels else _USUAL_ROWS
    guessed = [usual if size is None else size for size in sizes]
    if len(sizes) == 3 and sizes[0] is None and sizes[2] is None:  # They are masks.
        guessed[0] = _USUAL_ROWS
    return math.prod(guessed) * (32 if value.dtype == tf.string else value.dtype.size)
