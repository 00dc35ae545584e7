"""Calls from a dataset's threads into Python, which stop before the interpreter does.

A thread that asks for the GIL while Python shuts down is killed, and that aborts the process.
"""

import atexit
import functools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

_QUIET_SECONDS = 0.05


class _Gate:
    def __init__(self) -> None:
        with tf.init_scope(), tf.device("CPU"):
            self.is_open = tf.lookup.experimental.MutableHashTable(
                tf.int64, tf.int64, 1, checkpoint=False, experimental_is_anonymous=True
            )
        self.inside: set[int] = set()
        self.last_left = 0.0
        atexit.register(self._close)

    def _close(self) -> None:
        self.is_open.insert(tf.constant(0, tf.int64), tf.constant(0, tf.int64))
        self.last_left = time.monotonic()  # A thread may have passed the gate, and not be in yet.
        while self.inside or time.monotonic() < self.last_left + _QUIET_SECONDS:
            time.sleep(_QUIET_SECONDS / 10)


_gate = functools.cache(_Gate)


def call(
    function: Callable[..., Any], arguments: Sequence[tf.Tensor], specs: Sequence[tf.TensorSpec]
) -> list[tf.Tensor]:
    """`tf.numpy_function` for a function whose results depend on its arguments alone."""
    gate = _gate()

    def inside(*values: Any) -> Any:
        gate.inside.add(threading.get_ident())
        try:
            return function(*values)
        finally:
            gate.last_left = time.monotonic()
            gate.inside.discard(threading.get_ident())

    is_open = tf.reduce_all(gate.is_open.lookup(tf.constant(0, tf.int64)) > 0)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_open, data=["Exiting."])]):
        types = [spec.dtype for spec in specs]
        results = tf.numpy_function(inside, [*map(tf.identity, arguments)], types, stateful=False)
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return results
