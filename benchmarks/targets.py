"""CPU time and peak memory of anchor targets at 640, beside Model Garden's labeller.

Usage: python benchmarks/targets.py

Run it with a Python that has this package and tf-models-official. Each cell is measured in a fresh
process, as a map of tf.data over one image at a time, with the anchors made once.
"""

import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

SIZE, COUNTS = 640, (0, 7, 100, 1000)
WAYS = ("garden", "argmax", "atss")


def labeller(way: str) -> Callable[[Any, Any], Any]:
    """From boxes in pixels and their labels to the targets of 76,725 anchors."""
    import tensorflow as tf

    if way == "garden":
        from official.vision.ops import anchor

        anchors = anchor.Anchor(3, 7, 3, [0.5, 1, 2], 4.0, (SIZE, SIZE)).multilevel_boxes
        theirs = anchor.AnchorLabeler(0.5, 0.5)
        return lambda boxes, labels: theirs.label_anchors(anchors, boxes, labels[:, None])
    from detection_ops import layers

    ours, image = (
        layers.AnchorTargets(80, "garden", matcher=way),
        tf.zeros([SIZE, SIZE, 3], "uint8"),
    )
    return lambda boxes, labels: ours(
        {"image": image, "groundtruth_boxes": boxes / SIZE, "groundtruth_classes": labels + 1}
    )[1]


def measure(way: str, count: int) -> str:
    import numpy as np
    import tensorflow as tf

    rng = np.random.default_rng(0)
    sides = np.exp(rng.uniform(np.log(10), np.log(400), [8, count, 1]))
    sides = sides * np.exp(rng.uniform(-0.4, 0.4, [8, count, 2]))
    start = rng.uniform(0, SIZE - sides)
    boxes = tf.RaggedTensor.from_tensor(
        np.float32(np.concatenate([start, start + sides], -1)), ragged_rank=1
    )
    labels = tf.RaggedTensor.from_tensor(rng.integers(0, 80, [8, count], np.int32))
    label = labeller(way)
    targets = iter(tf.data.Dataset.range(8).repeat().map(lambda i: label(boxes[i], labels[i])))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    next(targets)
    rounds, images = [], 8 if count >= 100 else 40
    for _ in range(5):
        started = time.process_time()
        for _ in range(images):
            next(targets)
        rounds.append(1000 * (time.process_time() - started) / images)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return f"{statistics.median(rounds):.1f} ms, {grown:,.0f} MB"


if __name__ == "__main__":
    if sys.argv[1:]:
        print(measure(sys.argv[1], int(sys.argv[2])))
    else:
        print(f"| Objects | {' | '.join(WAYS)} |")
        for count in COUNTS:
            commands = ([sys.executable, __file__, way, str(count)] for way in WAYS)
            cells = [subprocess.check_output(each, text=True).strip() for each in commands]
            print(f"| {count:,} | {' | '.join(cells)} |", flush=True)
