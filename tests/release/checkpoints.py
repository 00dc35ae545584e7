"""Runs whose iterator release 057eba0 saved, and what each gave afterwards."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

from detection_ops import data, layers

FOLDER = Path(__file__).parent / "stored" / "checkpoints"
FILES = [str(FOLDER / f"{name}.tfrecord") for name in "ab"]
STEP = 7
RUNS = {
    "boxes": lambda: ([layers.DecodeExample(), layers.RandomFlip()], {"epochs": 4}),
    "masks, weights and skipping": lambda: (
        [layers.DecodeExample(masks=True), layers.Resize(4, 4), layers.PadObjects(3)],
        {"weights": [2, 1], "on_error": "skip"},
    ),
    "mixing": lambda: ([layers.DecodeExample(), layers.MixUp()], {}),
}


def batches(name, **more):
    steps, options = RUNS[name]()
    return data.load(FILES, steps, batch_size=3, training=True, seed=5, **options | more)


def prefix(name):
    return str(FOLDER / name.split(",")[0])


def digest(iterator):
    """The ids and a sum of the boxes of the next 300 batches, or as many as there are."""
    return [
        [*map(int, batch["source_id"].numpy()), round(float(np.sum(batch["groundtruth_boxes"])), 2)]
        for _, batch in zip(range(300), iterator, strict=False)
    ]


def record():
    """For tools/record_release.py."""
    from tests.decoding.records import MASKS, encode, record

    FOLDER.mkdir()
    for path, numbers in zip(FILES, (range(9), range(9, 14)), strict=True):
        with tf.io.TFRecordWriter(path) as writer:
            for number in numbers:
                corners = [[0, 0.01 * number, 0.5, 0.75], [0.5, 0, 1, 0.5]]
                more = {"source_id": str(number), "object/mask": list(map(encode, MASKS))}
                writer.write(record(more, corners))
    following = {}
    for name in RUNS:
        iterator = iter(batches(name))
        for _ in range(STEP):
            next(iterator)
        tf.train.Checkpoint(batches=iterator).write(prefix(name))
        following[name] = digest(iterator)
    (FOLDER / "following.json").write_text(json.dumps(following, separators=(",", ":")))
