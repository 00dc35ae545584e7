"""Memory of `data.load` over a long run: flip, scale jitter and normalisation at batch 16.

    python benchmarks/memory.py "records/train-*.tfrecord" [--masks] [--objects 100]

Linux only. "Private" is anonymous memory, which the process really takes from the machine.
"Resident" adds the pages of TensorFlow's libraries, which are shared and can be dropped. Exits
with 1 if private memory passes 1 GB (2 GB with masks), or its second half peaks 10% over the first.
"""

import argparse
import collections
import sys
import tempfile
import threading
import time
from pathlib import Path

from detection_ops import files
from detection_ops.cli import quiet
from detection_ops.records import framing

BATCH = 16
STAGES = 10
LEAST_INPUT_BYTES = 200e6


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def enough_to_fill_buffers(pattern: str, folder: str) -> list[str]:
    paths = files.match(pattern)
    if sum(map(files.size, paths)) >= LEAST_INPUT_BYTES or any(
        map(framing.detect_compression, paths)
    ):
        return paths
    content = b"".join(map(files.read_bytes, paths))
    with open(f"{folder}/repeated.tfrecord", "wb") as stream:
        while stream.tell() < LEAST_INPUT_BYTES:
            stream.write(content)
    return [stream.name]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--masks", action="store_true")
    parser.add_argument("--objects", type=int, help="pad to so many, not to a batch's most")
    parser.add_argument(
        "--drop", action="store_true", help="let go of each batch at once, which `for` does not"
    )
    parser.add_argument(
        "--step-ms", type=float, default=0, help="wait so long after each batch, as a trainer does"
    )
    parser.add_argument("--records", type=int, default=100_000)
    parser.add_argument("--size", type=int, default=640)
    given = parser.parse_args()
    quiet.import_tensorflow()
    from detection_ops import data, layers

    steps = [
        layers.DecodeExample(masks=given.masks),
        layers.RandomFlip(),
        layers.ScaleJitter(given.size, scale=(0.1, 2.0)),
        layers.Normalize(mean=127.5, std=127.5),
        *([layers.PadObjects(given.objects)] if given.objects else []),
    ]
    print(
        f"After imports: {megabytes('RssAnon'):.0f} MB private, {megabytes('VmRSS'):.0f} resident"
    )
    peaks = [0.0]

    def watch() -> None:  # The kernel keeps no peak of private memory.
        while True:
            peaks[-1] = max(peaks[-1], megabytes("RssAnon"))
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    per_stage = max(given.records // STAGES // BATCH, 1)
    print("  records  peak private MB  peak resident MB  CPU ms per image")
    with tempfile.TemporaryDirectory() as folder:
        paths = enough_to_fill_buffers(given.files, folder)
        batches = data.load(paths, steps, batch_size=BATCH, training=True)
        started = time.process_time()
        iterator, held = iter(batches), collections.deque(maxlen=int(not given.drop))
        for step in range(1, per_stage * STAGES + 1):
            held.append(next(iterator))
            time.sleep(given.step_ms / 1000)
            if step % per_stage == 0:
                cost = (time.process_time() - started) / per_stage / BATCH * 1000
                row = f"{step * BATCH:9,}{peaks[-1]:17.0f}{megabytes('VmHWM'):18.0f}{cost:17.1f}"
                print(row, flush=True)
                peaks.append(0.0)
                started = time.process_time()
    early, late = max(peaks[: STAGES // 2]), max(peaks[STAGES // 2 :])
    return int(max(peaks) > (2000 if given.masks else 1000) or late > 1.1 * early)


if __name__ == "__main__":
    sys.exit(main())
