"""Calls from a dataset's threads into Python, which stop before the interpreter does.

A thread that asks for the GIL while Python shuts down is killed, and that aborts the process.
"""

import atexit
import functools
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

_QUIET_SECONDS = 0.05
_FOREVER: list[Callable[..., Any]] = []


class _Gate:
    """Open while a file in TensorFlow's own memory exists, which no other process can see."""

    def __init__(self) -> None:
        self.mark = f"ram://detection_ops_{uuid.uuid4().hex}"
        with tf.io.gfile.GFile(self.mark, "w") as stream:
            stream.write("open")
        self.inside: set[int] = set()
        self.last_left = 0.0
        atexit.register(self._close)

    def _close(self) -> None:
        tf.io.gfile.remove(self.mark)
        self.last_left = time.monotonic()  # A thread may have passed the gate, and not be in yet.
        while self.inside or time.monotonic() < self.last_left + _QUIET_SECONDS:
            time.sleep(_QUIET_SECONDS / 10)


_gate = functools.cache(_Gate)


def is_possible() -> tf.Tensor:
    """A scalar bool: whether the graph runs in the process that built it, before that exits."""
    # Without the clock, Grappler would take the answer for a constant.
    mark = tf.where(tf.timestamp() > 0, _gate().mark, "")
    return tf.size(tf.io.matching_files(mark)) > 0


def call(
    function: Callable[..., Any],
    arguments: Sequence[tf.Tensor],
    specs: Sequence[tf.TensorSpec],
    forever: bool = False,
) -> list[tf.Tensor]:
    """`tf.numpy_function` for a function whose results depend on its arguments alone.

    The function lives as long as the graph in Python does, which a copy of that graph in a
    tf.data service worker of this process can outlast. One that holds little can stay `forever`.
    """
    gate = _gate()

    def inside(*values: Any) -> Any:
        gate.inside.add(threading.get_ident())
        try:
            return function(*values)
        finally:
            gate.last_left = time.monotonic()
            gate.inside.discard(threading.get_ident())

    if forever:
        _FOREVER.append(inside)
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_possible(), data=["Exiting."])]):
        results = tf.numpy_function(inside, arguments, [s.dtype for s in specs], stateful=False)
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return results
