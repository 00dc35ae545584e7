"""Threads that end when they have no work, so that nothing has to close a dropped iterator."""

import atexit
import collections
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from detection_ops import python_calls

T = TypeVar("T")

_IDLE_SECONDS = 0.5
_END: Any = object()
_exiting = threading.Event()
_running: set[Future] = set()


class ThreadPool:
    """Runs tasks in the order of their coming, on up to `size` threads."""

    def __init__(self, size: int) -> None:
        self._size, self._threads, self._idle = size, 0, 0
        self._tasks: collections.deque[tuple[Future, Callable[[], Any]]] = collections.deque()
        self._changed = threading.Condition(threading.Lock())

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        future: Future[T] = Future()
        with self._changed:
            if _exiting.is_set():
                raise RuntimeError("The process is exiting.")
            self._tasks.append((future, lambda: function(*arguments)))
            self._changed.notify()
            if len(self._tasks) > self._idle and self._threads < self._size:
                self._threads += 1
                threading.Thread(target=self._work, name="detection_ops", daemon=True).start()
        return future

    def map(self, function: Callable[[Any], T], values: Sequence[Any]) -> list[T]:
        """The results in order. If a call raises, its error does, once all have ended."""
        results: list[Any] = [None] * len(values)
        waiting = iter(enumerate(values))

        def work() -> None:
            for index, value in waiting:
                results[index] = function(value)

        futures = [self.submit(work) for _ in range(min(self._size, len(values)))]
        for future in wait(futures).done:
            future.result()
        return results

    def _work(self) -> None:
        while task := self._next_task():
            _run(*task)
            del task  # It may hold a batch.

    def _next_task(self) -> tuple[Future, Callable[[], Any]] | None:
        with self._changed:
            self._idle += 1
            has_task = self._changed.wait_for(lambda: self._tasks, _IDLE_SECONDS)
            self._idle -= 1
            self._threads -= not has_task
            return self._tasks.popleft() if has_task else None


def _run(future: Future, task: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        _running.add(future)
        future.add_done_callback(_running.discard)
        try:
            if _exiting.is_set():
                raise RuntimeError("The process is exiting.")
            future.set_result(task())
        except BaseException as error:
            future.set_exception(error)
            del future, task  # The error's traceback holds this frame.


def prefetch(values: Iterator[T], depth: int) -> Iterator[T]:
    """Yields `values`, while another thread takes up to `depth` more."""
    pool = ThreadPool(1)
    pending = collections.deque(pool.submit(next, values, _END) for _ in range(depth))
    try:
        while pending[0].result() is not _END:
            pending.append(pool.submit(next, values, _END))
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@atexit.register
def _finish_tasks() -> None:
    """A thread that returns from TensorFlow while Python shuts down would abort the process."""
    _exiting.set()
    wait(_running.copy(), python_calls.exit_timeout())
