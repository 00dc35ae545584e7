"""Pads, clips, reshapes and checks tensors whose shapes may be partly unknown."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import ops
from detection_ops.ops import arguments
from detection_ops.ops.shapes import pad_or_clip

resize_images_and_return_shapes = ops.resize_images_and_return_shapes


def static_or_dynamic_map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int = 32,
    back_prop: bool = True,
) -> Any:
    """Calls `ops.static_or_dynamic_map_fn` on a tensor or a flat list of tensors."""
    leaves = elems if isinstance(elems, list) else [elems]
    if not all(isinstance(leaf, tf.Tensor) for leaf in leaves):
        raise ValueError(
            "`elems` must be a Tensor or list of Tensors. For other structures, use "
            f"detection_ops.ops.static_or_dynamic_map_fn. Received: elems={elems!r}"
        )
    return ops.static_or_dynamic_map_fn(fn, elems, dtype, parallel_iterations, back_prop)


def get_dim_as_int(dim: Any) -> int | None:
    """Returns a static dimension, of TensorFlow 1 or 2, as an `int` or `None`."""
    return tf.compat.dimension_value(dim)


def combined_static_and_dynamic_shape(tensor: Any) -> list[Any]:
    """Returns the size of each axis: an `int` where it is known, else a scalar tensor."""
    return arguments.dimensions(tf.convert_to_tensor(tensor))


def pad_or_clip_nd(tensor: Any, output_shape: Sequence[Any]) -> tf.Tensor:
    """Cuts each axis, or pads it with zeros, at its end. `None` leaves an axis alone."""
    tensor = tf.convert_to_tensor(tensor)
    if tf.is_tensor(output_shape):
        output_shape = tf.unstack(output_shape)
    lengths = [get_dim_as_int(length) for length in output_shape]
    arguments.expect(
        tensor.shape.rank in (None, len(lengths)),
        "`output_shape` must have an entry for each axis of `tensor`.",
        output_shape=lengths,
        shape=str(tensor.shape),
    )
    return pad_or_clip(tf.ensure_shape(tensor, [None] * len(lengths)), lengths)


def pad_or_clip_tensor(t: Any, length: Any) -> tf.Tensor:
    """Cuts axis 0 to `length`, or pads it with zeros."""
    return pad_or_clip(tf.convert_to_tensor(t), [get_dim_as_int(length)])


def pad_tensor(t: Any, length: Any) -> tf.Tensor:
    """Pads axis 0 with zeros to `length`, which must not be less than it is."""
    rows = tf.shape(t)[0]
    fits = rows <= tf.cast(length, tf.int32)
    with tf.control_dependencies([_assert(fits, "`length` is below the rows:", length, rows)]):
        return pad_or_clip_tensor(t, length)


def clip_tensor(t: Any, length: Any) -> tf.Tensor:
    """Keeps the first `length` rows, which must exist."""
    rows = tf.shape(t)[0]
    fits = rows >= tf.cast(length, tf.int32)
    with tf.control_dependencies([_assert(fits, "`length` is above the rows:", length, rows)]):
        return pad_or_clip_tensor(t, length)


def _assert(holds: Any, message: str, *values: Any) -> Any:
    """Returns a run-time assertion, even of what is known when tracing."""
    return tf.debugging.Assert(tf.reduce_all(holds), [message, *values], summarize=16)


def check_min_image_dim(min_dim: int, image_tensor: tf.Tensor) -> tf.Tensor:
    """Returns the `[B, H, W, C]` images, checking that `H` and `W` are at least `min_dim`."""
    _, height, width, _ = combined_static_and_dynamic_shape(image_tensor)
    rule = f"The image size must be >= {min_dim} in height and in width."
    if isinstance(height, int) and isinstance(width, int):
        arguments.expect(min(height, width) >= min_dim, rule, height=height, width=width)
        return image_tensor
    check = _assert(tf.minimum(height, width) >= min_dim, rule, height, width)
    with tf.control_dependencies([check]):
        return tf.identity(image_tensor)


def assert_shape_equal(shape_a: Sequence[Any], shape_b: Sequence[Any]) -> Any:
    """Returns an op that checks two shapes. Raises `ValueError` now if both hold only `int`s."""
    return _assert_equal(shape_a, shape_b, "Unequal shapes.")


def assert_shape_equal_along_first_dimension(shape_a: Sequence[Any], shape_b: Sequence[Any]) -> Any:
    """Does what `assert_shape_equal` does, for axis 0 alone."""
    return _assert_equal([shape_a[0]], [shape_b[0]], "Unequal first dimension.")


def _assert_equal(a: Any, b: Any, message: str) -> Any:
    if not any(map(tf.is_tensor, tf.nest.flatten([a, b]))):
        arguments.expect(list(a) == list(b), message, shape_a=list(a), shape_b=list(b))
        return tf.no_op()
    a, b = tf.cast(a, tf.int64), tf.cast(b, tf.int64)
    # Cutting both to one length keeps shapes of different ranks from broadcasting.
    same = tf.reduce_all(tf.equal(a[: tf.size(b)], b[: tf.size(a)]))
    return _assert([same, tf.equal(tf.size(a), tf.size(b))], message, a, b)


def assert_box_normalized(boxes: Any, maximum_normalized_coordinate: float = 1.1) -> Any:
    """Returns an op that checks that every coordinate is from 0 to the maximum."""
    boxes = tf.convert_to_tensor(boxes)
    inside = tf.logical_and(boxes >= 0, boxes <= maximum_normalized_coordinate)
    return _assert(inside, f"`boxes` must be from 0 to {maximum_normalized_coordinate}:", boxes)


def flatten_dimensions(inputs: Any, first: int, last: int) -> tf.Tensor:
    """Merges the axes from `first` to `last - 1` into one."""
    sizes = combined_static_and_dynamic_shape(inputs)
    arguments.expect(
        first < len(sizes) and last <= len(sizes),
        "`first` and `last` must lie within the rank of `inputs`.",
        first=first,
        last=last,
        rank=len(sizes),
    )
    return tf.reshape(inputs, [*sizes[:first], math.prod(sizes[first:last]), *sizes[last:]])


def flatten_first_n_dimensions(inputs: Any, n: int) -> tf.Tensor:
    """Merges the first `n` axes into one."""
    return flatten_dimensions(inputs, 0, n)


def expand_first_dimension(inputs: Any, dims: Sequence[Any]) -> tf.Tensor:
    """Splits axis 0 into axes of the sizes `dims`, whose product it must be."""
    rows, *rest = combined_static_and_dynamic_shape(inputs)
    fits = tf.equal(tf.reduce_prod(dims), rows)
    check = _assert(fits, "The product of `dims` must be the size of axis 0:", tf.stack(dims), rows)
    with tf.control_dependencies([check]):
        return tf.reshape(inputs, [*dims, *rest])
