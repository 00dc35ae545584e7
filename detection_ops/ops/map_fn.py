"""Maps a function over a batch: unrolled if the batch is small and static, else in a loop."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.ops import arguments

MAX_UNROLLED = 32
"""The largest static batch that a graph unrolls. Tracing time grows with every copy."""


def static_or_dynamic_map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int = 32,
    back_prop: bool = True,
) -> Any:
    """Calls `fn` on each slice of `elems` along axis 0, and stacks the results.

    In a graph, a batch that is known to hold 1 to 32 slices is unrolled. Any other becomes a loop,
    for which `fn` is traced once. The result is the same either way.

    Args:
        fn: Takes one slice, in the structure of `elems`. Returns a tensor, dense or ragged, or a
            list, tuple or dict of them.
        elems: A tensor `[B, ...]`, dense or ragged, or a list, tuple or dict of them.
        dtype: Optional: a type or a `tf.TypeSpec` for each result of one slice. Give a
            `tf.RaggedTensorSpec` for dense results of varying length. Without it, they are ragged
            only if some of `elems` is, their length is unknown when `fn` is traced, and they do
            not take the place of a dense input.
        parallel_iterations: How many iterations of the loop may run at once.
        back_prop: Whether gradients flow through the result.

    Returns:
        The structure that `fn` returns, each tensor with a new axis 0 of size `B`. For an empty
        batch, sizes that depend on the data are 0.

    Raises:
        ValueError: If `elems` holds a scalar, a tensor of unknown rank, or unequal lengths.
            Lengths that differ only at run time raise `tf.errors.InvalidArgumentError`.

    Example:
        >>> ops.static_or_dynamic_map_fn(tf.reduce_sum, tf.ones([2, 3])).numpy().tolist()
        [3.0, 3.0]
    """
    # AutoGraph skips our code, yet treats `fn` as it treats the code that called us.
    fn = _tf_compat.convert_like_caller(fn)
    return _apply(fn, elems, dtype, parallel_iterations, back_prop)


@tf.autograph.experimental.do_not_convert
def _apply(fn: Any, elems: Any, dtype: Any, parallel_iterations: int, back_prop: bool) -> Any:
    batches, size = _check_lengths([_as_batch(leaf) for leaf in tf.nest.flatten(elems)])

    def call(*row: Any) -> Any:
        return tf.nest.map_structure(_as_result, fn(tf.nest.pack_sequence_as(elems, list(row))))

    eager = tf.executing_eagerly()
    static = isinstance(size, int)
    if static and size > 0 and (eager or size <= MAX_UNROLLED):
        if dtype is None and any(isinstance(batch, tf.RaggedTensor) for batch in batches):
            dtype = _infer_signature(_trace(call, batches), elems, None)
        result = _map_unrolled(call, batches, size, dtype)
    elif eager and _is_complete(dtype):
        result = tf.nest.map_structure(_empty_batch, dtype)
    else:
        traced = _trace(call, batches)
        signature = _infer_signature(traced, elems, dtype)
        specs = tf.nest.flatten(signature)
        if static and size == 0:
            stacked = [_empty_batch(spec) for spec in specs]
        else:
            stacked = _map_in_loop(traced, batches, size, specs, parallel_iterations)
        result = tf.nest.pack_sequence_as(signature, stacked)
    if back_prop:
        return result
    return tf.nest.map_structure(tf.stop_gradient, result, expand_composites=True)


def _as_tensor(value: Any, rule: str) -> Any:
    if isinstance(value, tf.RaggedTensor):
        return value
    try:
        return tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule} dense or ragged tensors. Received: {value!r}") from error


def _as_result(value: Any) -> Any:
    return _as_tensor(value, "`fn` must return")


def _as_batch(value: Any) -> Any:
    batch = _as_tensor(value, "`elems` must hold")
    if not batch.shape.rank:
        raise ValueError(
            "Every tensor of `elems` needs a known rank of at least 1. "
            f"Received: a tensor of shape {batch.shape}"
        )
    return batch


def batch_size(batch: Any) -> Any:
    if batch.shape[0] is not None:
        return batch.shape[0]
    return batch.nrows(tf.int32) if isinstance(batch, tf.RaggedTensor) else tf.shape(batch)[0]


def _check_lengths(batches: list[Any]) -> tuple[list[Any], Any]:
    """Returns the batches, checked, and their length: an `int` only if all of them know it."""
    if not batches:
        raise ValueError("`elems` must hold at least one tensor. Received: none")
    lengths = [batch_size(batch) for batch in batches]
    rule = "The tensors of `elems` must have the same length."
    static = [length for length in lengths if isinstance(length, int)]
    arguments.expect(len(set(static)) <= 1, rule, lengths=lengths)
    if len(static) == len(lengths) or len(batches) == 1:
        return batches, lengths[0]
    size = next(length for length in lengths if tf.is_tensor(length))
    checks = arguments.expect(tf.equal(lengths, size), rule, lengths=lengths)
    batches = [_with_length(batch, size, checks) for batch in batches]
    with tf.control_dependencies(checks):
        return batches, tf.identity(size)


def _with_length(batch: Any, size: tf.Tensor, checks: list[tf.Operation]) -> Any:
    if isinstance(batch, tf.RaggedTensor):
        with tf.control_dependencies(checks):
            return tf.identity(batch)
    shape = tf.stack([size, *arguments.dimensions(batch)[1:]])
    return arguments.confirm_shape(batch, shape, batch.shape, checks)


def _row_spec(batch: Any) -> tf.TypeSpec:
    if isinstance(batch, tf.RaggedTensor) and batch.ragged_rank > 1:
        return tf.RaggedTensorSpec(
            batch.shape[1:], batch.dtype, batch.ragged_rank - 1, batch.row_splits.dtype
        )
    return tf.TensorSpec(batch.shape[1:], batch.dtype)


def _trace(call: Any, batches: list[Any]) -> Any:
    return tf.function(call, autograph=False).get_concrete_function(*map(_row_spec, batches))


def _is_complete(dtype: Any) -> bool:
    return all(
        isinstance(spec, tf.TypeSpec) and spec.shape.rank is not None
        for spec in tf.nest.flatten(dtype)
    )


def _flatten_with_paths(nest: Any) -> list[tuple[Any, Any]]:
    paths = _tf_compat.flat_paths(nest)
    return list(zip(paths, tf.nest.flatten(nest), strict=True))


def _infer_signature(traced: Any, elems: Any, dtype: Any) -> Any:
    """Returns the spec of each result of one slice: what was traced, refined by `dtype`."""
    results = _flatten_with_paths(traced.structured_outputs)
    specs = [tf.type_spec_from_value(result) for _, result in results]
    if dtype is not None:
        hints = tf.nest.flatten(dtype)
        types = [tf.as_dtype(h.dtype if isinstance(h, tf.TypeSpec) else h) for h in hints]
        if types != [spec.dtype for spec in specs]:
            raise ValueError(
                f"`dtype` must match what `fn` returns, {[spec.dtype.name for spec in specs]}, "
                f"or be left out. Received: dtype={dtype}"
            )
        specs = [_refine(spec, hint) for spec, hint in zip(specs, hints, strict=True)]
    else:
        ragged = {path: isinstance(x, tf.RaggedTensor) for path, x in _flatten_with_paths(elems)}
        for index, (path, result) in enumerate(results):
            varies = result.shape.rank and result.shape[0] is None
            if varies and ragged.get(path, any(ragged.values())):
                specs[index] = _as_ragged_spec(specs[index])
    return tf.nest.pack_sequence_as(traced.structured_outputs, specs)


def _refine(spec: Any, hint: Any) -> Any:
    if isinstance(spec, tf.RaggedTensorSpec) or not isinstance(hint, tf.TypeSpec):
        return spec
    spec = tf.TensorSpec(spec.shape.merge_with(hint.shape), spec.dtype)
    return _as_ragged_spec(spec) if isinstance(hint, tf.RaggedTensorSpec) else spec


def _as_ragged_spec(spec: Any) -> tf.RaggedTensorSpec:
    if isinstance(spec, tf.RaggedTensorSpec):
        return spec
    # Every axis up to the last one of unknown size may vary from slice to slice.
    unknown = [axis for axis, size in enumerate(spec.shape) if size is None]
    ragged_rank = max(unknown, default=0)
    shape = [None] * (ragged_rank + 1) + spec.shape[ragged_rank + 1 :].as_list()
    return tf.RaggedTensorSpec(shape, spec.dtype, ragged_rank)


def _conform(result: Any, spec: Any) -> Any:
    """Makes a dense result as ragged as `spec` says."""
    if isinstance(result, tf.Tensor) and isinstance(spec, tf.RaggedTensorSpec) and spec.ragged_rank:
        return tf.RaggedTensor.from_tensor(result, ragged_rank=spec.ragged_rank)
    return result


def _map_unrolled(call: Any, batches: list[Any], size: int, dtype: Any) -> Any:
    slices = [
        [batch[i] for i in range(size)] if isinstance(batch, tf.RaggedTensor) else tf.unstack(batch)
        for batch in batches
    ]
    results = [call(*row) for row in zip(*slices, strict=True)]
    columns = list(zip(*map(tf.nest.flatten, results), strict=True))
    hints = tf.nest.flatten(dtype)
    if len(hints) != len(columns):
        hints = [None] * len(columns)
    stacked = [_stack(list(column), hint) for column, hint in zip(columns, hints, strict=True)]
    return tf.nest.pack_sequence_as(results[0], stacked)


def _stack(results: list[Any], hint: Any) -> Any:
    results = [_conform(result, hint) for result in results]
    if isinstance(hint, tf.RaggedTensorSpec) or isinstance(results[0], tf.RaggedTensor):
        # tf.ragged.stack would make more axes ragged than the loop does.
        lengths = [batch_size(result) for result in results]
        values = tf.concat(results, axis=0)
        splits = values.row_splits.dtype if isinstance(values, tf.RaggedTensor) else tf.int64
        return tf.RaggedTensor.from_row_lengths(values, tf.cast(lengths, splits), validate=False)
    for result in results:
        if not result.shape.is_compatible_with(results[0].shape):
            raise ValueError(
                "`fn` must return the same shape for every slice, unless `dtype` is a "
                f"tf.RaggedTensorSpec. Received: shapes {results[0].shape} and {result.shape}"
            )
    stacked = tf.stack(results)
    if isinstance(hint, tf.TensorSpec):
        stacked.set_shape(tf.TensorShape([None]).concatenate(hint.shape))
    return stacked


def _map_in_loop(
    traced: Any, batches: list[Any], size: Any, specs: list[Any], parallel: int
) -> list[Any]:
    def step(row: list[Any]) -> list[Any]:
        results = tf.nest.flatten(traced(*row))
        return [_conform(result, spec) for result, spec in zip(results, specs, strict=True)]

    def run() -> list[Any]:
        return tf.map_fn(step, batches, fn_output_signature=specs, parallel_iterations=parallel)

    # AutoGraph has nothing to do in `step`, and tf.map_fn would convert it.
    step = tf.autograph.experimental.do_not_convert(step)
    dense = [spec for spec in specs if isinstance(spec, tf.TensorSpec)]
    if isinstance(size, int) or all(spec.shape.is_fully_defined() for spec in dense):
        return run()
    # The loop cannot stack no results of an unknown shape.
    return tf.nest.flatten(tf.cond(size > 0, run, lambda: [_empty_batch(spec) for spec in specs]))


def _empty_batch(spec: Any) -> Any:
    """Returns a batch of no results."""
    sizes = [size or 0 for size in spec.shape] if spec.shape.rank else []
    if spec.dtype == tf.variant:  # It has no zero.
        return tf.fill([0, *sizes], tf.raw_ops.OptionalNone())
    if isinstance(spec, tf.TensorSpec):
        return tf.zeros([0, *sizes], spec.dtype)
    values = tf.zeros([0, *sizes[spec.ragged_rank + 1 :]], spec.dtype)
    splits = [tf.zeros([1], spec.row_splits_dtype)] * (spec.ragged_rank + 1)
    return tf.RaggedTensor.from_nested_row_splits(values, splits, validate=False)
