"""Maps a function over items on all cores, in order. It needs no `__main__` guard."""

import collections
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from detection_ops.datasets import images
from detection_ops.datasets.annotations import Note, Notes
from detection_ops.progress import show_progress

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_WORTH_WORKERS = 1.5  # Seconds of work. Starting them takes about half a second.
_CHUNK_SECONDS = 0.1
_LONGEST_CHUNK = 128
_WARM_UP_SECONDS = 0.2


def map_items(
    function: Callable[[_Item, Notes], _Result],
    items: Sequence[_Item],
    notes: Notes,
    workers: int | None,
    progress: str | None,
) -> Generator[_Result, None, None]:
    """Yields `function(item, notes)` for each item, in order.

    With `workers` None, a short job stays in this process and a long one gets every core.
    `progress` is the title of a bar on stderr, which shows once the job has taken a second.
    """
    import loky

    def run(chunk: Sequence[_Item]) -> tuple[list[_Result], list[Note], int]:
        """Returns the results, their notes, and how long the next chunk should be."""
        start, own = time.thread_time(), Notes()
        with images.ignore_warnings():
            results = [function(item, own) for item in chunk]
        each = max(time.thread_time() - start, 1e-6) / len(chunk)
        length = min(2 * len(chunk), _LONGEST_CHUNK, int(_CHUNK_SECONDS / each))
        return results, own.sorted(), max(1, length)

    with show_progress(progress, enabled=bool(progress), total=len(items), unit=" images") as bar:
        start, done, step = time.perf_counter(), 0, 1
        count = workers or loky.cpu_count()
        while done < len(items):
            results, noted, step = run(items[done : done + step])
            notes.extend(noted)
            yield from results
            done += len(results)
            bar.update(len(results))
            spent = time.perf_counter() - start
            long = spent > _WARM_UP_SECONDS and spent / done * (len(items) - done) > _WORTH_WORKERS
            if count > 1 and (long or workers):
                break
        if done == len(items):
            return
        # loky, unlike multiprocessing, neither forks TensorFlow's threads nor imports __main__.
        pool = loky.ProcessPoolExecutor(
            count, timeout=30, initializer=_start_worker, initargs=(os.getpid(),)
        )
        pending: collections.deque = collections.deque()
        try:
            while pending or done < len(items):
                while done < len(items) and len(pending) < 2 * count + 1:
                    chunk = items[done : done + step]
                    pending.append(pool.submit(run, chunk))
                    done += len(chunk)
                results, noted, step = pending.popleft().result()
                notes.extend(noted)
                yield from results
                bar.update(len(results))
        except BrokenProcessPool as error:
            raise ChildProcessError(
                "A worker process was ended, most likely for lack of memory. Try --workers 1."
            ) from error
        finally:
            for future in pending:
                future.cancel()
            pool.shutdown()


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, once.

    def end_with_parent() -> None:  # A parent that is killed cannot stop its workers.
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()
