"""Moves blocks between the batch axis and the spatial axes, with checked arguments.

TensorFlow's own ops crash XLA on a negative block, lack kernels for some types, and convert to
LiteRT for few ranks. They run only where they are safe. Elsewhere each axis is moved by a reshape
and a transpose of rank 3, which every runtime has.
"""

import math
from typing import Any

import tensorflow as tf

from detection_ops.ops import arguments

_MAX_AXES = 4
_MAX_SIZE = 2**31 - 1
_NATIVE_TYPES = (tf.float32, tf.int32, tf.int64, tf.uint8)


@tf.autograph.experimental.do_not_convert
def batch_to_space_nd(x: Any, block_shape: Any, crops: Any) -> tf.Tensor:
    """Interleaves blocks of the batch into the spatial axes, then crops them.

    Args:
        x: `[B, S1, ..., SM, ...]`, of any type.
        block_shape: `[M]` integers of at least 1, whose product divides `B`. `M` is 1 to 4.
        crops: `[M, 2]` integers: how much to remove from the start and the end of each axis.

    Returns:
        `[B / prod(block_shape), S1 * block_shape[0] - sum(crops[0]), ..., ...]`.

    Raises:
        ValueError: For bad arguments. Those known only at run time raise
            `tf.errors.InvalidArgumentError`, or the runtime's own error in XLA and LiteRT.

    Example:
        >>> x = tf.reshape(tf.range(4), [4, 1, 1])
        >>> ops.batch_to_space_nd(x, [2, 2], [[0, 0], [0, 0]]).numpy().tolist()
        [[[0, 1], [2, 3]]]
    """
    call = _BlockArguments(x, block_shape, crops, "crops")
    batch, *sizes = map(_to_int64, call.sizes)
    count = 1
    for block in call.safe_blocks:
        count = _clamp(count * block, 1, _MAX_SIZE + 1)
    call.expect(
        [arguments.equal(batch % count, 0)],
        "The product of `block_shape` must divide the batch size of `x`.",
    )
    call.expect(
        [
            _to_int64(start) + _to_int64(end) <= size * block
            for size, block, (start, end) in zip(sizes, call.safe_blocks, call.edges, strict=True)
        ],
        "`crops` must not remove more than an axis holds, its size times its block.",
    )
    with call.after_checks():
        batch, *sizes = call.sizes
        grown = [size * block for size, block in zip(sizes, call.blocks, strict=True)]
        kept = [size - start - end for size, (start, end) in zip(grown, call.edges, strict=True)]
        if call.is_native:
            y = tf.batch_to_space(call.x, call.blocks, call.edges)
            return call.with_static_shape(y, [batch // math.prod(call.blocks), *kept])
        y = call.x
        for axis, block in enumerate(call.blocks):
            batch = batch // block
            lead = math.prod(kept[:axis], start=batch)
            tail = math.prod(sizes[axis + 1 :], start=call.depth)
            y = tf.transpose(tf.reshape(y, [block, lead * sizes[axis], tail]), [1, 0, 2])
            y = tf.reshape(y, [lead, grown[axis], tail])
            y = tf.slice(y, [0, call.edges[axis][0], 0], [-1, kept[axis], -1])
        return call.reshape(y, [batch, *kept])


@tf.autograph.experimental.do_not_convert
def space_to_batch_nd(x: Any, block_shape: Any, paddings: Any) -> tf.Tensor:
    """Pads the spatial axes with zeros, then moves their blocks into the batch axis.

    `batch_to_space_nd` with the same two arguments undoes it, and raises the same kinds of error.

    Args:
        x: `[B, S1, ..., SM, ...]`, of any type.
        block_shape: `[M]` integers of at least 1, each of which divides its padded axis.
        paddings: `[M, 2]` integers: how much to add at the start and the end of each axis.

    Returns:
        `[B * prod(block_shape), (S1 + sum(paddings[0])) / block_shape[0], ..., ...]`.

    Example:
        >>> ops.space_to_batch_nd([[1, 2, 3]], [2], [[0, 1]]).numpy().tolist()
        [[1, 3], [2, 0]]
    """
    call = _BlockArguments(x, block_shape, paddings, "paddings")
    call.expect(
        [
            arguments.equal((_to_int64(size) + _to_int64(start) + _to_int64(end)) % block, 0)
            for size, block, (start, end) in zip(
                call.sizes[1:], call.safe_blocks, call.edges, strict=True
            )
        ],
        "Each entry of `block_shape` must divide its axis of `x`, with `paddings` added.",
    )
    with call.after_checks():
        batch, *sizes = call.sizes
        padded = [size + start + end for size, (start, end) in zip(sizes, call.edges, strict=True)]
        shrunk = [size // block for size, block in zip(padded, call.blocks, strict=True)]
        if call.is_native:
            y = tf.space_to_batch_nd(call.x, call.blocks, call.edges)
            return call.with_static_shape(y, [batch * math.prod(call.blocks), *shrunk])
        y = call.x
        for axis, block in reversed(list(enumerate(call.blocks))):
            lead = math.prod(sizes[:axis], start=batch)
            tail = math.prod(shrunk[axis + 1 :], start=call.depth)
            y = tf.reshape(y, [lead, sizes[axis], tail])
            y = tf.pad(y, [[0, 0], call.edges[axis], [0, 0]])
            y = tf.transpose(tf.reshape(y, [lead * shrunk[axis], block, tail]), [1, 0, 2])
            batch = batch * block
        return call.reshape(y, [batch, *shrunk])


class _BlockArguments:
    """The arguments of either op. Each number is an `int` if known, and else a scalar tensor.

    Attributes:
        sizes: Of the batch axis and the `M` blocked axes.
        depth: The product of the remaining axes.
        blocks: `[M]`.
        safe_blocks: The same in 64 bits and at least 1, so that checks may divide by them.
        edges: `[M, 2]`, the crops or the paddings.
    """

    def __init__(self, x: Any, block_shape: Any, edges: Any, edges_name: str) -> None:
        self.x = tf.convert_to_tensor(x)
        self._assertions: list[tf.Operation] = []
        self._conditions: list[tf.Tensor] = []
        block_tensor = _as_integers(block_shape, "block_shape")
        edge_tensor = _as_integers(edges, edges_name)
        axes = _count_axes(block_tensor, edge_tensor, edges_name)
        self._shown = {"block_shape": block_tensor, edges_name: edge_tensor}
        self._read_sizes(axes)
        self.blocks = self._read_entries(block_shape, block_tensor, [axes], "block_shape")
        flat = self._read_entries(edges, edge_tensor, [axes, 2], edges_name)
        self.edges = [flat[start : start + 2] for start in range(0, len(flat), 2)]
        for name, least, entries in (("block_shape", 1, self.blocks), (edges_name, 0, flat)):
            self.expect(
                [ok for n in entries for ok in (n >= least, n <= _MAX_SIZE)],
                f"Every entry of `{name}` must be at least {least}, and fit 32 bits.",
            )
        self.safe_blocks = [_clamp(_to_int64(block), 1, _MAX_SIZE) for block in self.blocks]
        constant = not any(map(tf.is_tensor, self.blocks + flat))
        self.is_native = constant and self.x.dtype in _NATIVE_TYPES and self._has_native_rank(axes)

    def _has_native_rank(self, axes: int) -> bool:
        return tf.executing_eagerly() or (axes <= 2 and self.x.shape.rank == axes + 2)

    def _read_sizes(self, axes: int) -> None:
        rule = "`x` needs a batch axis and an axis for each entry of `block_shape`."
        if self.x.shape.rank is None:
            shape = self._shown["x.shape"] = tf.shape(self.x)
            self.expect([tf.rank(self.x) > axes], rule)
            with tf.control_dependencies(self._assertions):
                self.sizes = [shape[axis] for axis in range(axes + 1)]
            self._rest = shape[axes + 1 :]
            self.depth = tf.reduce_prod(self._rest)
        else:
            shape = self._shown["x.shape"] = arguments.dimensions(self.x)
            self.expect([len(shape) > axes], rule)
            self.sizes, self._rest = shape[: axes + 1], shape[axes + 1 :]
            self.depth = math.prod(self._rest)

    def _read_entries(
        self, given: Any, tensor: tf.Tensor, shape: list[int], name: str
    ) -> list[Any]:
        count = math.prod(shape)
        if not tensor.shape.is_fully_defined():
            self.expect(
                [tf.equal(tf.size(tensor), count), tf.equal(tf.shape(tensor)[-1], shape[-1])],
                f"`{name}` must have shape {shape}.",
            )
        constant = arguments.get_static(tensor)
        if not tf.is_tensor(constant):
            return constant.ravel().tolist()
        with tf.control_dependencies(self._assertions):
            flat = tf.reshape(tensor, [-1])
        entries = [flat[index] for index in range(count)]
        # A list that mixes numbers with tensors still tells some sizes.
        parts = tf.nest.flatten(given)
        if len(parts) != count:
            return entries
        return [p if isinstance(p, int) else e for p, e in zip(parts, entries, strict=True)]

    def expect(self, conditions: list[Any], rule: str) -> None:
        """Checks the conditions that are known now, and leaves the others for run time."""
        arguments.expect([ok for ok in conditions if not tf.is_tensor(ok)], rule, **self._shown)
        later = [ok for ok in conditions if tf.is_tensor(ok)]
        if later:
            # In order, so that the first rule broken is the one reported.
            with tf.control_dependencies(self._assertions):
                self._assertions = arguments.expect(tf.stack(later), rule, **self._shown)
            self._conditions += later

    def after_checks(self) -> Any:
        """Makes all numbers int32. Returns a context whose ops run after every check."""
        with tf.control_dependencies(self._assertions):
            zero = 0
            if self._conditions and not self.is_native:
                # XLA and LiteRT drop assertions, but both refuse a range with a step of 0.
                step = tf.cast(tf.reduce_all(self._conditions), tf.int32)
                zero = tf.reduce_sum(tf.range(0, 1, step))
            self.sizes, self.blocks, self.edges = tf.nest.map_structure(
                lambda n: tf.cast(n, tf.int32) + zero if tf.is_tensor(n) else n,
                (self.sizes, self.blocks, self.edges),
            )
        return tf.control_dependencies(self._assertions)

    def reshape(self, y: tf.Tensor, sizes: list[Any]) -> tf.Tensor:
        """Gives `y` these first axes, followed by the remaining axes of `x`."""
        if tf.is_tensor(self._rest):
            return tf.reshape(y, tf.concat([sizes, self._rest], axis=0))
        return self.with_static_shape(tf.reshape(y, [*sizes, *self._rest]), sizes)

    def with_static_shape(self, y: tf.Tensor, sizes: list[Any]) -> tf.Tensor:
        y.set_shape([None if tf.is_tensor(size) else size for size in [*sizes, *self._rest]])
        return y


def _as_integers(value: Any, name: str) -> tf.Tensor:
    try:
        tensor = tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must be an array of integers. Received: {value!r}") from error
    if not tensor.dtype.is_integer and tensor.shape.num_elements() != 0:
        raise ValueError(f"`{name}` must be an array of integers. Received: {value!r}")
    return tensor if tensor.dtype == tf.int32 else tf.cast(tensor, tf.int64)


def _count_axes(blocks: tf.Tensor, edges: tf.Tensor, edges_name: str) -> int:
    """Returns `M`, which either argument's static shape may tell."""
    try:
        both = blocks.shape.with_rank(1).concatenate([2]).merge_with(edges.shape)
    except ValueError:
        both = tf.TensorShape([None, 2])
    arguments.expect(
        both[0] in range(1, _MAX_AXES + 1),
        f"`block_shape` must have shape [M] and `{edges_name}` [M, 2], with M from 1 to "
        f"{_MAX_AXES} and known when tracing; their shapes are {blocks.shape} and {edges.shape}.",
        **{"block_shape": blocks, edges_name: edges},
    )
    return both[0]


def _to_int64(number: Any) -> Any:
    return tf.cast(number, tf.int64) if tf.is_tensor(number) else number


def _clamp(number: Any, low: int, high: int) -> Any:
    if tf.is_tensor(number):
        return tf.minimum(tf.maximum(number, low), high)
    return min(max(number, low), high)
