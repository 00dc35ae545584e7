"""Indexed beside streamed reading: CPU time, start-up, checkpoint size, and the time to index.

    python benchmarks/order.py "records/train-*.tfrecord"

The records are repeated into one file, which no round reads to its end. A cold round first drops
that file from the page cache. Needs Linux, and a machine that is otherwise idle.
"""

import argparse
import glob
import os
import statistics
import tempfile
import time

from detection_ops import files
from detection_ops.cli import quiet
from detection_ops.records import framing, index

BATCH = 16
ORDERS = {"indexed": True, "streamed": "buffer"}


def write(path: str, content: bytes, copies: int) -> None:
    with open(path, "wb") as stream:
        for _ in range(copies):
            stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def set_page_cache(path: str, cold: bool) -> None:
    with open(path, "rb") as stream:
        if cold:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        while not cold and stream.read(2**24):
            pass


def index_seconds(path: str, cold: bool) -> float:
    set_page_cache(path, cold)
    start = time.perf_counter()
    len(index.IndexedFile(path))
    return time.perf_counter() - start


def compare(path: str, rounds: int, batches: int) -> None:
    quiet.import_tensorflow()
    import tensorflow as tf

    from detection_ops import data, layers

    steps = [
        layers.DecodeExample(),
        layers.RandomFlip(),
        layers.ScaleJitter(640, scale=(0.1, 2.0)),
        layers.Normalize(mean=127.5, std=127.5),
        layers.PadObjects(100),
    ]
    next(iter(data.load(path, steps, batch_size=1)))  # TensorFlow's own start is neither's.
    iterators = {}
    for name, shuffle in ORDERS.items():
        start = time.perf_counter()
        options = {"training": True, "shuffle": shuffle, "renderer": "tensorflow"}
        loaded = data.load(path, steps, batch_size=BATCH, **options)
        next(iterator := iter(loaded))
        print(f"{name}: first batch after {time.perf_counter() - start:.1f} s")
        saved = tf.train.Checkpoint(batches=iterator).write(f"{path}.{name}")
        print(f"{name}: checkpoint of {sum(map(os.path.getsize, glob.glob(f'{saved}.*'))):,} bytes")
        iterators[name] = iterator

    for cold in (False, True):
        costs: dict[str, list[float]] = {name: [] for name in ORDERS}
        for number in range(rounds):
            for name in sorted(ORDERS, reverse=bool(number % 2)):
                set_page_cache(path, cold)
                start = time.process_time()
                for _ in range(batches):
                    next(iterators[name])
                time.sleep(0.3)  # From full buffers to full buffers.
                costs[name].append((time.process_time() - start) / batches / BATCH * 1000)
        ratio = statistics.median(a / b for a, b in zip(*costs.values(), strict=True))
        each = ", ".join(f"{name} {statistics.median(costs[name]):.2f}" for name in ORDERS)
        print(f"{'cold' if cold else 'warm'}: CPU ms per image: {each}; median ratio {ratio:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--batches", type=int, default=40, help="in each turn of a round")
    parser.add_argument("--records", type=int, default=10_000, help="in the file that is read")
    given = parser.parse_args()
    paths = files.match(given.files)
    with tempfile.TemporaryDirectory() as folder:
        path, count = f"{folder}/train.tfrecord", sum(map(framing.count, paths))
        write(path, b"".join(map(files.read_bytes, paths)), copies := -(-given.records // count))
        times = [index_seconds(path, cold) for cold in (False, True)]
        print("Indexing {:,} of them: {:.2f} s warm, {:.2f} s cold".format(count * copies, *times))
        compare(path, given.rounds, given.batches)

        write(path, framing.frame(bytes(1000)) * 1000, 1000)
        times = [index_seconds(path, cold) for cold in (False, True)]
        print("Indexing a million records of 1 kB: {:.1f} s warm, {:.1f} s cold".format(*times))


if __name__ == "__main__":
    main()
