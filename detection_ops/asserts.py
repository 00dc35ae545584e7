"""Run-time checks whose messages cost nothing until they fail."""

import contextlib
import contextvars
import string
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat

Text = Callable[[], tf.Tensor]
"""Builds a scalar string when it is called, which is only in the branch that fails."""

_is_terse = contextvars.ContextVar("is_terse", default=False)


def join(*parts: Any) -> tf.Tensor:
    """Joins strings and numbers, which may be tensors. A scalar is joined to each vector entry."""
    return tf.strings.join([_as_text(part) for part in parts])


def fill(template: str, /, **values: Any) -> tf.Tensor:
    """Formats `template` with values that `join` takes, lists of them, or functions of either."""
    parts = []
    for literal, slot, _, _ in string.Formatter().parse(template):
        parts += [literal] if literal else []
        if slot:
            value = values[slot]() if callable(values[slot]) else values[slot]
            parts.append(f"{value:,}" if isinstance(value, int) else tf.convert_to_tensor(value))
    return join(*parts)


def _as_text(part: Any) -> Any:
    if not tf.is_tensor(part):
        return part if isinstance(part, str | bytes) else str(part)
    if part.dtype == tf.string:
        return part
    return tf.strings.as_string(part, shortest=part.dtype.is_floating)


def wrap_rare_branch(branch: Callable[[], Any]) -> Callable[[], Any]:
    """Makes a branch of `tf.cond` one op, since each op of a branch not taken still costs time.

    The branch must not raise. Its error would cancel loops that run beside it, and might then be
    reported as a cancellation, which tf.data never skips.
    """
    if tf.executing_eagerly() or _tf_compat.is_compiling():
        return branch
    return _tf_compat.make_uninlined(branch)


@contextlib.contextmanager
def terse() -> Iterator[None]:
    """Makes `require` skip its message and its branch, for a caller that finds the cause itself."""
    token = _is_terse.set(True)
    try:
        yield
    finally:
        _is_terse.reset(token)


def require(condition: tf.Tensor, message: Text, value: Any) -> Any:
    """Returns `value`, a nest of tensors, after raising `InvalidArgumentError` unless `condition`.

    Whatever uses the result runs after the check, so no other op can fail first with a worse
    message. XLA can raise nothing, so there the check is left out.
    """
    if _tf_compat.is_compiling():
        return value
    if tf.executing_eagerly():
        if not condition:
            text = message().numpy().decode(errors="replace")
            raise tf.errors.InvalidArgumentError(None, None, text)
        return value

    def fail() -> tf.Tensor:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message()])]):
            return tf.constant(False)

    if _is_terse.get():
        check = tf.raw_ops.Assert(condition=condition, data=["A check of the sample failed."])
    else:
        check = tf.cond(condition, lambda: tf.constant(True), fail)
    with tf.control_dependencies([check]):
        return tf.nest.map_structure(tf.identity, value)
