"""Times eager calls of layers beside a `tf.function`, on images of varying size and box count.

Usage: python benchmarks/eager.py
"""

import statistics
import time

import numpy as np
import tensorflow as tf

from detection_ops import layers

BOXES, CLASSES = "groundtruth_boxes", "groundtruth_classes"
SPEC = {
    "image": tf.TensorSpec([None, None, 3], tf.uint8),
    BOXES: tf.TensorSpec([None, 4]),
    CLASSES: tf.TensorSpec([None], tf.int64),
}


def samples(count: int) -> list[dict[str, tf.Tensor]]:
    rng, made = np.random.default_rng(0), []
    for _ in range(count):
        objects = rng.integers(1, 15)
        corners = np.sort(rng.random([objects, 2, 2], np.float32), 1).reshape(-1, 4)
        image = rng.integers(0, 256, [*rng.integers(400, 640, 2), 3], np.uint8)
        sample = {"image": image, BOXES: corners, CLASSES: np.ones(objects, np.int64)}
        made.append(tf.nest.map_structure(tf.constant, sample))
    return made


def compare(name: str, layer: layers.SampleLayer) -> None:
    def eager(sample: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return layer(sample, training=True)

    calls = [eager, tf.function(eager, input_signature=[SPEC])]
    times: list[list[float]] = [[], []]
    for sample in samples(200):
        for call, own in zip(calls, times, strict=True):
            started = time.perf_counter()
            call(sample)
            own.append(1000 * (time.perf_counter() - started))
    ours, graph = (statistics.mean(own[2:]) for own in times)
    first, second = times[0][:2]
    print(f"| {name} | {first:.0f} | {second:.0f} | {ours:.1f} | {graph:.1f} |")


if __name__ == "__main__":
    print("| Layer | First call, ms | Second | Later | tf.function |")
    compare("RandomFlip", layers.RandomFlip())
    compare("Normalize", layers.Normalize())
    compare("Letterbox(640)", layers.Letterbox(640))
    steps = [layers.RandomFlip(), layers.ScaleJitter(640), layers.ColorJitter(), layers.Normalize()]
    compare("Flip, jitter to 640, color, normalise", layers.Pipeline(steps))
