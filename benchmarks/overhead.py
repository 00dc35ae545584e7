"""What the loader costs beside its pixels: per image, in Python, at the start, and with a cache.

Usage: python benchmarks/overhead.py

Images and outputs of 16 x 16 pixels leave only the fixed cost. The part of it that the threads
spend outside TensorFlow's graphs bounds the time for which the GIL is held.
"""

import collections
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from detection_ops import _tf_compat, config, data, datasets, layers
from detection_ops.data.loader import Loader
from detection_ops.data.threads import ThreadPool

BATCH, SIDE = 16, 16
python_seconds: collections.deque[float] = collections.deque()


def write_records(folder: str, images: list[np.ndarray]) -> datasets.Written:
    """Stores each image as a JPEG file with seven boxes."""
    boxes = [[0.1 * n, 0.1, 0.1 * n + 0.3, 0.8] for n in range(7)]
    with datasets.RecordWriter(f"{folder}/records", ["thing"], box_format="rel_xyxy") as writer:
        for pixels in images:
            Image.fromarray(pixels).save(path := f"{folder}/image.jpg")
            writer.add(path, boxes, ["thing"] * len(boxes))
    return writer.result


def make_pipeline(name: str, label_map: str) -> layers.Pipeline:
    if name == "mosaic":
        return config.load("yolo_640", label_map=label_map, size=32).pipeline
    geometry: list[Any] = [layers.Letterbox(SIDE)]
    if name == "jitter":
        geometry = [layers.RandomFlip(), layers.ScaleJitter(SIDE, scale=(0.1, 2.0))]
    ending = [layers.Normalize(127.5, 127.5), layers.PadObjects(100)]
    return layers.Pipeline([layers.DecodeExample(label_map), *geometry, *ending])


def time_python() -> None:
    """Notes the thread's time for each batch, less that in graphs. A batch stays on one thread."""

    def timed(method: Any, sign: int) -> Any:
        def wrapped(*arguments: Any) -> Any:
            started = time.thread_time()
            result = method(*arguments)
            python_seconds.append(sign * (time.thread_time() - started))
            return result

        return wrapped

    _tf_compat.CpuFunction.__call__ = timed(_tf_compat.CpuFunction.__call__, -1)
    Loader._make_batch = timed(Loader._make_batch, 1)
    ThreadPool.map = lambda _, function, values: [*map(function, values)]


def time_batches(batches: Iterator[Any], count: int, size: int) -> tuple[float, float]:
    """Returns the CPU ms per image in all, and in Python."""
    python_seconds.clear()
    started = time.process_time()
    for _ in range(count):
        next(batches)
    total = time.process_time() - started
    return 1000 * total / count / size, 1000 * sum(python_seconds.copy()) / count / size


def measure_fixed_costs(folder: str) -> None:
    rng = np.random.default_rng(0)
    written = write_records(folder, [*rng.integers(0, 256, [512, SIDE, SIDE, 3], np.uint8)])
    paths = written.files["train"]
    next(iter(data.load(paths, [layers.DecodeExample()], batch_size=1)))  # TensorFlow's own start.
    print("| Pipeline | CPU ms per image | In Python | First batch, CPU s | `map` |")
    for name in ("letterbox", "jitter", "mosaic"):
        started = time.process_time()
        steps = make_pipeline(name, written.label_map)
        next(batches := iter(data.load(paths, steps, batch_size=BATCH, training=True)))
        first = time.process_time() - started
        rounds = [time_batches(batches, 40, BATCH) for _ in range(9)]
        total, outside = map(statistics.median, zip(*rounds, strict=True))
        del batches
        started, steps = time.process_time(), make_pipeline(name, written.label_map)
        mapped = tf.data.TFRecordDataset(paths).map(lambda x, f=steps: f(x, training=True))
        next(iter(mapped.padded_batch(BATCH)))
        plain = time.process_time() - started
        print(f"| {name} | {total:.2f} | {outside:.2f} | {first:.1f} | {plain:.1f} |", flush=True)


def measure_cached_tiles(folder: str) -> None:
    coarse = np.random.default_rng(0).integers(0, 256, [500, 500, 3], np.uint8)
    large = np.asarray(Image.fromarray(coarse).resize((10_000, 10_000)))
    paths = write_records(folder, [large]).files["train"]
    for cache in (None, "memory"):
        steps = [layers.DecodeExample(), layers.RandomTile(640)]
        next(batches := iter(data.load(paths, steps, batch_size=2, training=True, cache=cache)))
        total, _ = time_batches(batches, 15, 2)
        print(f"A tile of an image of 10,000 x 10,000, with cache={cache!r}: {total:.1f} CPU ms")
        del batches
        time.sleep(1)


if __name__ == "__main__":
    time_python()
    for measure in (measure_fixed_costs, measure_cached_tiles):
        with tempfile.TemporaryDirectory() as scratch:
            measure(scratch)
