"""Runs whose iterator a release saved, and the batches that each gave afterwards.

`PYTHONPATH=../release python tests/release/checkpoints.py` records those of release 4787e55.
"""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

from detection_ops import data, layers

STORED = Path(__file__).parent / "stored"
FOLDERS = {"057eba0": STORED / "checkpoints", "4787e55": STORED / "checkpoints_2"}
FILES = [str(FOLDERS["057eba0"] / f"{name}.tfrecord") for name in "ab"]
STEP = 7


def _records():
    return list(tf.data.TFRecordDataset(FILES).as_numpy_iterator())


def _flipped(**options):
    steps = [layers.DecodeExample(), layers.RandomFlip(), layers.Resize(4, 4)]
    return lambda: (steps, options)


RUNS = {
    "057eba0": {
        "boxes": lambda: ([layers.DecodeExample(), layers.RandomFlip()], {"epochs": 4}),
        "masks, weights and skipping": lambda: (
            [layers.DecodeExample(masks=True), layers.Resize(4, 4), layers.PadObjects(3)],
            {"weights": [2, 1], "on_error": "skip"},
        ),
        "mixing": lambda: ([layers.DecodeExample(), layers.MixUp()], {}),
    },
    "4787e55": {
        "default": _flipped(),
        "weights": _flipped(weights=[2, 1], epochs=9, on_error="skip"),
        "repeats": _flipped(repeat_threshold=1, every_nth=2, start_step=2),
        "replica": _flipped(input_context=tf.distribute.InputContext(3, 1, 3)),
        "groups": _flipped(aspect_ratios=[1]),
        "list": _flipped(files=_records),
        "dataset": _flipped(
            files=lambda: tf.data.Dataset.from_tensor_slices(_records()), shuffle=4
        ),
        "buffer": _flipped(shuffle="buffer", epochs=5),
        "evaluation": _flipped(training=False, batch_size=1),
    },
}


def batches(release, name, **more):
    steps, options = RUNS[release][name]()
    options = {"batch_size": 3, "training": True, "seed": 5} | options | more
    return data.load(options.pop("files", lambda: FILES)(), steps, **options)


def prefix(release, name):
    return str(FOLDERS[release] / name.split(",")[0])


def following(release):
    return json.loads((FOLDERS[release] / "following.json").read_text())


def digest(iterator, count):
    """The ids and a sum of the boxes of the next batches, or of as many as there are."""
    return [
        [*map(int, batch["source_id"].numpy()), round(float(np.sum(batch["groundtruth_boxes"])), 2)]
        for _, batch in zip(range(count), iterator, strict=False)
    ]


def record(release, count):
    digests = {}
    for name in RUNS[release]:
        iterator = iter(batches(release, name))
        for _ in range(STEP):
            next(iterator)
        more = {"weight": tf.Variable(2.5)} if release == "4787e55" else {}
        tf.train.Checkpoint(batches=iterator, **more).write(prefix(release, name))
        digests[name] = digest(iterator, count)
    (FOLDERS[release] / "following.json").write_text(json.dumps(digests, separators=(",", ":")))


def record_first_release():
    """For tools/record_release.py."""
    from tests.decoding import records

    FOLDERS["057eba0"].mkdir()
    for path, numbers in zip(FILES, (range(9), range(9, 14)), strict=True):
        with tf.io.TFRecordWriter(path) as writer:
            for number in numbers:
                corners = [[0, 0.01 * number, 0.5, 0.75], [0.5, 0, 1, 0.5]]
                masks = list(map(records.encode, records.MASKS))
                more = {"source_id": str(number), "object/mask": masks}
                writer.write(records.record(more, corners))
    record("057eba0", 300)


if __name__ == "__main__":
    record("4787e55", 40)
