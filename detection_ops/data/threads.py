"""Threads that end with their pool, so that nothing has to close a dropped iterator."""

import atexit
import collections
import itertools
import queue
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from detection_ops import python_calls

T = TypeVar("T")

_WAKE_SECONDS = 0.2
_END: Any = object()
_exiting = threading.Event()
_running: set[Future] = set()


class ThreadPool:
    """Runs tasks in the order of their coming, on up to `size` threads.

    The threads stay while they are idle. The C allocator keeps freed memory for each thread, so
    starting new ones after each slow training step would make the process grow.

    Python's `ThreadPoolExecutor` joins its threads at exit, so a stuck source would keep the
    process from ending. These are daemon threads, for which the exit waits only a limited time.
    """

    def __init__(self, size: int) -> None:
        self._size, self._started, self._idle = size, itertools.count(), threading.Semaphore(0)
        self._tasks: queue.SimpleQueue = queue.SimpleQueue()
        weakref.finalize(self, self._tasks.put, None).atexit = False

    def submit(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        if _exiting.is_set():
            raise RuntimeError("The process is exiting.")
        future: Future[T] = Future()
        self._tasks.put((future, lambda: function(*arguments)))
        if not self._idle.acquire(blocking=False) and next(self._started) < self._size:
            shared = self._tasks, self._idle
            threading.Thread(target=_work, args=shared, name="detection_ops", daemon=True).start()
        return future

    def map(self, function: Callable[[Any], T], values: Sequence[Any]) -> list[T]:
        """The results in order. If a call raises, its error does, once all have ended."""
        results: list[Any] = [None] * len(values)
        waiting = iter(enumerate(values))

        def work() -> None:
            for index, value in waiting:
                results[index] = function(value)

        futures = [self.submit(work) for _ in range(min(self._size, len(values)))]
        for future in _wait_for(futures):
            future.result()
        return results

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Returns the result of one call on a thread, so that Ctrl-C can end the wait for it."""
        return _wait_for([self.submit(function, *arguments)])[0].result()


def _wait_for(futures: list[Future[T]]) -> list[Future[T]]:
    """Waits in short turns, since Python acts on Ctrl-C only when the main thread runs.

    A signal that comes just before a wait, or that another thread receives, does not end it.
    """
    while wait(futures, _WAKE_SECONDS).not_done:
        pass
    return futures


def _work(tasks: queue.SimpleQueue, idle: threading.Semaphore) -> None:
    while task := tasks.get():
        _run(*task)
        del task  # It may hold a batch.
        idle.release()
    tasks.put(None)  # The pool's other threads end too.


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
