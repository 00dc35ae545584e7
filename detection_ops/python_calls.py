"""Calls Python from a dataset's threads, and stops those calls before the interpreter exits.

A thread that asks for the GIL while Python shuts down is killed, and that aborts the process.
"""

import atexit
import functools
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

_QUIET_SECONDS = 0.05


def exit_timeout() -> float:
    """Returns how many seconds an exiting process waits for running work. Ctrl-C shortens it."""
    return 0.5 if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) else 60


class _ExitGate:
    """Allows calls while a marker file exists in this process's in-memory file system."""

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
        deadline = time.monotonic() + exit_timeout()
        while time.monotonic() < (deadline if self.inside else self.last_left + _QUIET_SECONDS):
            time.sleep(_QUIET_SECONDS / 10)


_gate = functools.cache(_ExitGate)


def call(
    function: Callable[..., Any],
    arguments: Sequence[tf.Tensor],
    specs: Sequence[tf.TensorSpec],
    elsewhere: str,
) -> list[tf.Tensor]:
    """Wraps `tf.numpy_function`. In another process, the graph fails with the text `elsewhere`."""
    gate = _gate()

    def inside(*values: Any) -> Any:
        gate.inside.add(threading.get_ident())
        try:
            return function(*values)
        finally:
            gate.last_left = time.monotonic()
            gate.inside.discard(threading.get_ident())

    # Without the clock, Grappler would take the answer for a constant.
    is_open = tf.size(tf.io.matching_files(tf.where(tf.timestamp() > 0, gate.mark, ""))) > 0
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_open, data=[elsewhere])]):
        results = tf.numpy_function(inside, arguments, [spec.dtype for spec in specs])
    for result, spec in zip(results, specs, strict=True):
        result.set_shape(spec.shape)
    return results
