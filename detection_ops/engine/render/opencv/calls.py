"""The Python end of a graph's calls: arguments to values, and samples shared among threads."""

import concurrent.futures
import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from detection_ops import machine
from detection_ops.engine.render.opencv import buffers
from detection_ops.engine.render.opencv.decoding import Undecodable
from detection_ops.engine.render.slots import Values

DRAWN, NOT_DRAWN = -1, -2
"""How a call ended, unless it gives the index of a sample that is damaged."""

Reader = Callable[[Any], Any]


class Drawing:
    """Draws one tree for any values. It holds no tensor, and no pixels between calls.

    Args:
        draw: Takes the values and the array to write to.
        constants: The values that are the same for all samples.
        readers: For each other value, what makes it of an argument; None for a small one.
        dtype: The result's.
    """

    def __init__(
        self,
        draw: Callable[[Values, np.ndarray], Any],
        constants: Values,
        readers: Sequence[Reader | None],
        dtype: Any,
    ) -> None:
        self._draw, self._constants, self._readers, self._dtype = draw, constants, readers, dtype
        self._pool = buffers.Pool()

    def one(self, shape: np.ndarray, *arguments: Any) -> tuple[np.int32, np.ndarray]:
        values = [
            read(given) if read else given if type(given) is bytes else given.tolist()
            for read, given in zip(self._readers, arguments, strict=True)
        ]
        out = self._pool.empty(shape.tolist(), self._dtype)
        return np.int32(self._attempt([*values, *self._constants], out, 0)), out

    def batch(self, shape: np.ndarray, *columns: np.ndarray) -> tuple[np.int32, np.ndarray]:
        out = self._pool.empty(shape.tolist(), self._dtype)
        pairs = zip(self._readers, columns, strict=True)
        rows = zip(*(map(read, x) if read else x.tolist() for read, x in pairs), strict=True)
        waiting, failures = enumerate([[*row, *self._constants] for row in rows]), []

        def work() -> None:
            for index, values in waiting:
                if (ending := self._attempt(values, out[index], index)) != DRAWN:
                    failures.append(ending)

        _side_by_side(work, min(machine.cores(), len(out)))
        return np.int32(min(failures, key=lambda x: (x < 0, x), default=DRAWN)), out

    def _attempt(self, values: Values, out: np.ndarray, index: int) -> int:
        try:
            self._draw(values, out)
        except Undecodable:
            return index
        except (cv2.error, ArithmeticError):  # A side of over 32,766 pixels, or a flat warp.
            return NOT_DRAWN
        return DRAWN


@functools.cache
def _helpers() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(machine.cores(), "detection_ops_renderer")


def _side_by_side(work: Callable[[], None], threads: int) -> None:
    """Runs `work` here, and in as many other threads as become free before it ends."""
    started = []
    with contextlib.suppress(RuntimeError):  # They take nothing once the main thread has ended.
        for _ in range(threads - 1):
            started.append(_helpers().submit(work))
    try:
        work()
    finally:
        for each in started:
            if not each.cancel():
                each.result()
