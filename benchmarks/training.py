"""Images per second through `model.fit`, for both renderers and for Albumentations.

    pip install albumentations
    python benchmarks/training.py [--coco FOLDER] [--python-ms 30]

The model is so small that the input decides. `--python-ms` holds the GIL that long after each
step, as a callback might. The work is the speed benchmark's `jitter`.
"""

import argparse
import itertools
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from speed import photos
from speed.workloads import BATCH, WORKLOADS, Photos

from detection_ops import machine

WORK = WORKLOADS["jitter"]
STEPS, ROUNDS = 30, 5


def inputs(given: Photos) -> dict[str, Any]:
    """Iterators of images. Albumentations forks, so it starts first."""
    from speed.peers import albumentations_cv

    peer = albumentations_cv.batches(WORK, given, machine.cores())
    next(peer)
    import tensorflow as tf
    from speed.peers import ours

    from detection_ops import data

    spec = tf.TensorSpec([BATCH, WORK.size, WORK.size, 3])
    images = lambda: (batch[1] for batch in peer)  # noqa: E731
    found = {"albumentations": tf.data.Dataset.from_generator(images, output_signature=spec)}
    for name in ("opencv", "tensorflow"):
        options = {"batch_size": BATCH, "training": True, "renderer": name}
        batches = data.load(given.records, ours.pipeline(WORK, given), **options)
        found[name] = batches.map(lambda batch: batch["image"])
    return found


def speeds(images: Any, python_ms: float) -> list[float]:
    import keras

    marks = []

    def after_step(step: int, logs: Any) -> None:
        end = time.perf_counter() + python_ms / 1000
        while time.perf_counter() < end:
            pass
        if step % STEPS == STEPS - 1:
            marks.append(time.perf_counter())

    model = keras.Sequential([keras.layers.Conv2D(8, 3, 32), keras.layers.GlobalMaxPooling2D()])
    model.compile("sgd", "mse", jit_compile=False)
    model.fit(
        images.map(lambda x: (x, x[:, 0, :8, 0])),
        steps_per_epoch=STEPS * (ROUNDS + 1),
        callbacks=[keras.callbacks.LambdaCallback(on_train_batch_end=after_step)],
        shuffle=False,
        verbose=0,
    )
    return [STEPS * BATCH / (end - start) for start, end in itertools.pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--coco", type=Path, default=Path(__file__).parents[2] / "shared/data/coco")
    parser.add_argument("--python-ms", type=float, nargs="+", default=[0, 30])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = photos.from_coco(options.coco, Path(folder) / "photos", 256, masks=False)
        for name, images in inputs(given).items():
            medians = (statistics.median(speeds(images, ms)) for ms in options.python_ms)
            print(f"{name:16}", *(f"{median:6.0f}" for median in medians), flush=True)


if __name__ == "__main__":
    main()
