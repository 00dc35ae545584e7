"""The Python end of a graph's calls: arguments to values, and samples shared among threads."""

import concurrent.futures
import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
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
        prepare: Takes the values, and gives what draws on an array.
        constants: The values that are the same for all samples.
        readers: For each other value, what makes it of an argument; None for a small one.
        dtype: The result's.
        pool: Its memory, for as long as someone else keeps that.
    """

    def __init__(
        self,
        prepare: Callable[[Values], Callable[[np.ndarray], Any]],
        constants: Values,
        readers: Sequence[Reader | None],
        dtype: Any,
        pool: buffers.Pool,
    ) -> None:
        self._prepare, self._constants, self._readers = prepare, constants, readers
        self._dtype, self._pool = dtype, weakref.ref(pool)

    def one(self, shape: np.ndarray, *arguments: Any) -> tuple[np.int32, np.ndarray]:
        values = [
            read(given) if read else given if type(given) is bytes else given.tolist()
            for read, given in zip(self._readers, arguments, strict=True)
        ]
        out = self._empty(shape)
        return self._draw([values], [out]), out

    def batch(self, shape: np.ndarray, *columns: np.ndarray) -> tuple[np.int32, np.ndarray]:
        pairs = zip(self._readers, columns, strict=True)
        rows = zip(*(map(read, x) if read else x.tolist() for read, x in pairs), strict=True)
        out = self._empty(shape)
        return self._draw(rows, out), out

    def _empty(self, shape: np.ndarray) -> np.ndarray:
        return (self._pool() or buffers.Pool()).empty(shape.tolist(), self._dtype)

    def _draw(self, rows: Iterable[Values], outs: Any) -> np.int32:
        damaged: list[int] = []

        def work() -> None:
            for index, draw, out in waiting:
                try:
                    draw(out)
                except Undecodable:
                    damaged.append(index)

        try:
            draws = [self._prepare([*row, *self._constants]) for row in rows]
            waiting = iter([*zip(range(len(draws)), draws, outs, strict=True)])
            _side_by_side(work, len(draws))
        except (cv2.error, ArithmeticError):  # A side of over 32,766 pixels, or a flat warp.
            return np.int32(NOT_DRAWN)
        return np.int32(min(damaged, default=DRAWN))


@functools.cache
def _helpers() -> concurrent.futures.Executor:
    return concurrent.futures.ThreadPoolExecutor(machine.cores(), "detection_ops_renderer")


def _side_by_side(work: Callable[[], None], tasks: int) -> None:
    """Runs `work` here, and in as many other threads as become free before it ends."""
    if tasks == 1:
        return work()
    started = []
    with contextlib.suppress(RuntimeError):  # They take nothing once the main thread has ended.
        for _ in range(min(machine.cores(), tasks) - 1):
            started.append(_helpers().submit(work))
    try:
        work()
    finally:
        running = [each for each in started if not each.cancel()]
        concurrent.futures.wait(running)  # None may write on after the call has ended.
    for each in running:
        each.result()
