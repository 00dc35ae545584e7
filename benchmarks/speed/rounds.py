"""Drives the workers through interleaved rounds.

A round starts and ends at rest, with every prefetch buffer full. So the work done between the two
is that of exactly the batches drawn, however far a library runs ahead.
"""

import contextlib
import json
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import processes
from .contenders import Absent, Contender, last_line
from .workloads import BATCH, Photos

PATIENCE = 180.0
WARM_BATCHES = 4
BUFFER_BATCHES = 8
Row = dict[str, Any]


class Worker:
    """The near end of `worker.py`."""

    def __init__(self, contender: Contender, python: str, log: Path) -> None:
        self.contender, self.log = contender, log
        self.child: int | None = None
        quiet = {"TF_CPP_MIN_LOG_LEVEL": "2", "NO_ALBUMENTATIONS_UPDATE": "1"}
        settings = {"CUDA_VISIBLE_DEVICES": "", "KERAS_BACKEND": "tensorflow"}
        settings |= {"YOLO_OFFLINE": "1", "YOLO_VERBOSE": "0", "YOLO_CONFIG_DIR": str(log.parent)}
        with log.open("w") as stream:
            self.process = subprocess.Popen(
                [python, "-m", "speed.worker", contender.module],
                cwd=Path(__file__).parents[1],
                env=os.environ | quiet | settings | {"TMPDIR": str(log.parent)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stream,
                bufsize=0,
            )
        self.cores = sorted(os.sched_getaffinity(0))[: contender.cores]
        os.sched_setaffinity(self.process.pid, self.cores)

    def send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `receive` then says why it ended.
            self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def receive(self, watch: Callable[[], None] | None = None) -> Any:
        deadline = time.monotonic() + PATIENCE
        while not select.select([self.process.stdout], [], [], 0.01 if watch else 1)[0]:
            if time.monotonic() > deadline:
                raise Absent(f"failed: no answer in {PATIENCE:.0f} s")
            if watch:
                watch()
        message = json.loads(self.process.stdout.readline() or '{"ended": null}')
        if "ended" in message:
            self.child = None
            raise Absent(f"failed: it ended. {last_line(self.log.read_text(errors='replace'))}")
        if "error" in message:
            raise Absent(message["error"])
        return message

    def start(self, workload: str, photos: Photos, reference: str | None) -> Any:
        """Builds a pipeline in a fresh child, in place of the one before."""
        self.stop()
        request = {"workload": workload, "photos": str(photos.folder), "reference": reference}
        self.send(request | {"options": self.contender.options})
        self.child = self.receive()["pid"]
        answer = self.receive()
        processes.settle(self.pids(), PATIENCE)
        return answer

    def pids(self) -> list[int]:
        return processes.tree(self.process.pid)

    def draw(self, batches: int, watch: Callable[[], None] | None = None) -> tuple[float, float]:
        """CPU and wall seconds to draw so many batches and fill the buffers again."""
        pids = self.pids()
        used, start = processes.cpu_seconds(pids), time.perf_counter()
        self.send(batches)
        self.receive(watch)
        end = processes.settle(pids, PATIENCE, watch or (lambda: None))
        return processes.cpu_seconds(pids) - used, end - start

    def peak_megabytes(self, batches: int) -> float:
        """Has a round of its own, because reading memory slows the processes that are read."""
        pids, seen = self.pids(), [0]
        self.draw(batches, lambda: seen.append(processes.memory_bytes(pids)))
        return max(seen) / 1e6

    def stop(self) -> None:
        if self.child is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child, signal.SIGKILL)
            while b'"ended"' not in (self.process.stdout.readline() or b'"ended"'):
                pass
            self.child = None

    def close(self) -> None:
        self.stop()
        self.process.kill()
        self.process.communicate()


def batches_for(seconds: float, seconds_a_batch: float, cores: int) -> int:
    """About `seconds` of batches: as many for each core, as some loaders give each its own."""
    return max(math.ceil(2 / cores), round(seconds / seconds_a_batch / cores)) * cores


def turns(names: list[str], rounds: int) -> Iterator[str]:
    """Everyone once a round, each round starting one further on."""
    for number in range(rounds if names else 0):
        first = number % len(names)
        yield from names[first:] + names[:first]


def compete(
    workers: dict[str, Worker],
    workload: str,
    photos: Photos,
    reference: str | None,
    rounds: int,
    seconds: float,
) -> dict[str, Row]:
    """For each worker, lists of its rounds' figures, or under "absent" why there are none."""
    rows: dict[str, Row] = {}
    lengths: dict[str, int] = {}
    if workload == "large":  # Or a turn would be no longer than a prefetch buffer.
        seconds *= 2

    @contextlib.contextmanager
    def reporting(name: str) -> Iterator[None]:
        try:
            yield
        except (Absent, OSError) as error:
            reason = str(error) if isinstance(error, Absent) else f"failed: {error!r}"
            rows[name] = {"absent": reason}
            workers[name].stop()

    for name, worker in workers.items():
        with reporting(name):
            starts = min(rounds, 3) if (name, workload) == ("ours", "jitter") else 1
            answers = [worker.start(workload, photos, reference) for _ in range(starts)]
            if "cache" in worker.contender.options:
                worker.draw(2 * math.ceil(len(photos.items) / BATCH))
            if workload.startswith("mosaic"):  # The buffers of partners fill.
                worker.draw(BUFFER_BATCHES * len(worker.cores))
            cores = len(worker.cores)
            warm = batches_for(2 if workload == "large" else WARM_BATCHES, 1, cores)
            lengths[name] = batches_for(seconds, worker.draw(warm)[1] / warm, cores)
            rows[name] = {
                "problems": answers[0]["problems"],
                "first_batch_s": [answer["first_batch"] for answer in answers],
                "images_a_round": lengths[name] * BATCH,
                "cpu_ms": [],
                "images_per_s": [],
                "peak_mb": [],
            }
    for name in turns(list(lengths), rounds):
        if "absent" not in rows[name]:
            with reporting(name):
                cpu, wall = workers[name].draw(lengths[name])
                rows[name]["cpu_ms"].append(1000 * cpu / rows[name]["images_a_round"])
                rows[name]["images_per_s"].append(rows[name]["images_a_round"] / wall)
    # Memory comes last, when allocators have grown. With masks it varies, and is repeated.
    for name in turns(list(lengths), min(rounds, 3) if workload == "masks" else 1):
        if "absent" not in rows[name]:
            with reporting(name):
                batches = max(lengths[name] // 2, WARM_BATCHES if workload == "masks" else 2)
                rows[name]["peak_mb"].append(workers[name].peak_megabytes(batches))
    for worker in workers.values():
        worker.stop()
    return rows
