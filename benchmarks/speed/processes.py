"""CPU time and memory of a process with its descendants, from Linux's /proc and clocks."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

POLL = 0.004
QUIET = 0.06  # So many seconds without work mean that every buffer is full.
BUSY = 0.1  # The fraction of a core that counts as work, and not as a library's timers.


def tree(pid: int) -> list[int]:
    pids = [pid]
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # A thread may end while it is being read.
            pids += [each for child in listing.read_text().split() for each in tree(int(child))]
    return pids


def cpu_seconds(pids: list[int]) -> float:
    """User and system time of all threads. /proc has it only in ticks of 10 ms."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # clock_getcpuclockid(3)


def memory_bytes(pids: list[int]) -> int:
    """Heap and shared memory, each page once. Mapped files, such as libraries, are left out."""
    total = 0
    for pid in pids:
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
                if line.startswith(("Pss_Anon:", "Pss_Shmem:")):
                    total += int(line.split()[1]) * 1024
    return total


def runnable(pids: list[int]) -> bool:
    """Whether a thread wants a core: on a busy machine it can do so and yet gain no time."""
    for pid in pids:
        for path in Path(f"/proc/{pid}/task").glob("*/stat"):
            with contextlib.suppress(OSError):
                if path.read_text().rpartition(")")[2].split()[0] in "RD":
                    return True
    return False


def settle(pids: list[int], patience: float, watch: Callable[[], None] = lambda: None) -> float:
    """Waits until the processes rest. Gives the `perf_counter` at which they last worked."""
    worked = then = time.perf_counter()
    deadline, used = then + patience, cpu_seconds(pids)
    while then - worked < QUIET or runnable(pids):
        if then > deadline:
            raise TimeoutError
        watch()
        time.sleep(POLL)
        now, total = time.perf_counter(), cpu_seconds(pids)
        if total - used > BUSY * (now - then):
            worked = now
        then, used = now, total
    return worked
