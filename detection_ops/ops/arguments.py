"""Checks an op's arguments, while tracing if possible and otherwise when the graph runs.

Unlike `asserts`, nothing here builds a string in the graph, so the ops that use it still compile
with XLA and convert to LiteRT. Both drop the assertions, and each op must then fail by itself.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf


def get_static(value: Any) -> Any:
    """Returns `value` as NumPy if tracing knows it, else unchanged."""
    constant = tf.get_static_value(value) if tf.is_tensor(value) else value
    return value if constant is None else constant


def dimensions(tensor: tf.Tensor) -> list[Any]:
    """Returns the size of each axis: an `int` where it is known, else a scalar int32 tensor."""
    static = tensor.shape.as_list()
    if None not in static:
        return static
    dynamic = tf.shape(tensor)
    return [dynamic[axis] if size is None else size for axis, size in enumerate(static)]


def equal(a: Any, b: Any) -> Any:
    """Compares element by element, in NumPy unless a side is a tensor."""
    return tf.equal(a, b) if tf.is_tensor(a) or tf.is_tensor(b) else np.equal(a, b)


def expect(holds: Any, rule: str, **received: Any) -> list[tf.Operation]:
    """Checks that all of `holds` is true.

    Args:
        holds: Booleans. Compute them from `get_static` values, to check early if possible.
        rule: A sentence that says what must hold.
        **received: The values to show, by name.

    Returns:
        The assertions to pass to `tf.control_dependencies`: none if the check is already made.

    Raises:
        ValueError: If it is known now that the rule is broken.
    """
    if tf.is_tensor(holds) and not tf.executing_eagerly():
        data: list[Any] = [f"{rule} Received:"]
        for name, value in received.items():
            data += [f"{name}=", tf.convert_to_tensor(value)]
        return [tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=data, summarize=96)]
    if not np.all(holds):
        values = ", ".join(f"{name}={_show(value)}" for name, value in received.items())
        raise ValueError(f"{rule} Received: {values}")
    return []


def expect_one_of(options: Collection[str], **given: Any) -> None:
    """Checks that each named argument is one of `options`."""
    for name, value in given.items():
        expect(value in options, f"`{name}` must be one of {tuple(options)}.", **{name: value})


def confirm_shape(
    tensor: tf.Tensor, shape: tf.Tensor, static: tf.TensorShape, checks: list[tf.Operation]
) -> tf.Tensor:
    """Returns `tensor` after `checks` that it has `shape`. Fails too where they are dropped."""
    # Only the reshape may wait for the checks: if `shape` did, the optimiser would remove it.
    with tf.control_dependencies(checks):
        confirmed = tf.reshape(tensor, shape)
    confirmed.set_shape(static)
    return confirmed


def _show(value: Any) -> str:
    value = get_static(value)
    if tf.is_tensor(value):
        return "?"
    if isinstance(value, list):
        return f"[{', '.join(_show(item) for item in value)}]"
    array = np.asarray(value)
    return str(array.tolist() if array.size <= 96 else array)
