"""A library's process: `python -m speed.worker MODULE`, driven by lines of JSON.

It imports the library once and forks for each workload. So every pipeline starts in a process
that has run nothing else, and its memory is its own, without paying for the import again.
"""

import importlib
import importlib.metadata
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np

from . import checks
from .workloads import WORKLOADS, Photos, Unsupported


def requests() -> Iterator[Any]:
    # Unbuffered, because a forked child and its parent take turns at reading.
    with open(0, "rb", buffering=0, closefd=False) as stream:
        yield from map(json.loads, stream)


def reply(channel: int, **message: Any) -> None:
    os.write(channel, json.dumps(message).encode() + b"\n")


def run(module: ModuleType, channel: int, request: Any) -> None:
    """Builds a pipeline, checks its first batch, and then draws batches as they are asked for."""
    workload, photos = WORKLOADS[request["workload"]], Photos(request["photos"])
    start = time.perf_counter()
    batches = module.batches(workload, photos, len(os.sched_getaffinity(0)), **request["options"])
    first = next(batches)
    seconds, problems = time.perf_counter() - start, []
    if hasattr(module, "arrays"):
        expected = np.load(request["reference"], mmap_mode="r") if request["reference"] else []
        problems = checks.problems(module.arrays(first), workload, photos.items, expected)
        del expected
    del first
    reply(channel, first_batch=seconds + getattr(module, "IMPORT_SECONDS", 0), problems=problems)
    for count in requests():
        for _ in range(count):
            next(batches)
        reply(channel)


def main() -> None:
    channel = os.dup(1)
    os.dup2(2, 1)  # What a library prints must not end up among the replies.
    module = importlib.import_module(f"{__package__}.peers.{sys.argv[1]}")
    installed = {x.name.lower(): x.version for x in importlib.metadata.distributions()}
    reply(channel, versions={x: installed[x] for x in module.PACKAGES if x in installed})
    for request in requests():
        if pid := os.fork():
            reply(channel, ended=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            continue
        os.setpgid(0, 0)
        try:
            reply(channel, pid=os.getpid())
            run(module, channel, request)
        except Unsupported as error:
            reply(channel, error=f"cannot: {error}")
        except Exception as error:
            traceback.print_exc()
            reply(channel, error=f"failed: {type(error).__name__}: {str(error).strip()[-300:]}")
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)  # This child, and the loaders that it started.


if __name__ == "__main__":
    main()
