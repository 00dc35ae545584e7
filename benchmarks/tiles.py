"""Scores tiled exports on montages, for a model of `detection-ops train`.

Usage: python benchmarks/tiles.py FOLDER DATASET [PYTHON_WITH_SAHI]

FOLDER is the output of training on DATASET, whose validation images are pasted 4 x 4 into montages.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import config, datasets, evaluation, export, layers, ops
from detection_ops.export import merging, tiling

SIDE, TILE = 4, (480, 640)
TIMED = """
import re, sys, time, tensorflow as tf
tiled, side = tf.saved_model.load(sys.argv[1]), int(sys.argv[2])
tiled(tf.zeros([1, 1000, 1000, 3], tf.uint8))
image, started = tf.tile(tf.zeros([1, 1, side, 3], tf.uint8), [1, side, 1, 1]), time.perf_counter()
tiled(image)
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(f"{side} x {side}: {time.perf_counter() - started:.1f} s, {peak} MB", flush=True)
"""
SAHI = """
import json, sys
from sahi.postprocess.combine import GreedyNMMPostprocess, NMSPostprocess
from sahi.prediction import ObjectPrediction
rows, found = json.load(sys.stdin), {}
for name, kind, metric in (("ios", GreedyNMMPostprocess, "IOS"), ("nms", NMSPostprocess, "IOU")):
    given = [ObjectPrediction(b, c, str(c), score=s) for b, s, c in zip(*rows)]
    found[name] = [x.bbox.to_xyxy() for x in kind(0.5, metric, class_agnostic=False)(given)]
print(json.dumps(found))
"""


def montage(samples: list[dict[str, Any]]) -> dict[str, Any]:
    places = [np.tile(divmod(index, SIDE), 2) for index in range(SIDE**2)]
    boxes = [(x["groundtruth_boxes"] + at) / SIDE for x, at in zip(samples, places, strict=True)]
    images = np.reshape([each["image"] for each in samples], [SIDE, SIDE, *TILE, 3])
    return {
        "image": np.concatenate(np.concatenate(images, 1), 1),
        "groundtruth_boxes": np.concatenate(boxes, dtype=np.float32),
        "groundtruth_classes": np.concatenate([each["groundtruth_classes"] for each in samples]),
    }


def beside_sahi(python: str, untiled: Any, image: np.ndarray) -> None:
    """Both merge the same detections of each tile."""
    grid, parts = tiling.make_grid(export.Tiles(TILE), tf.constant(image.shape[:2])), []
    for number, (top, left, bottom, right) in enumerate(np.int32(grid.windows[:-1])):
        found = {k: v[0].numpy() for k, v in untiled(image[None, top:bottom, left:right]).items()}
        sure = found["detection_scores"] > 0.1
        boxes = found["detection_boxes"] * np.float32(TILE * 2) + np.float32([top, left] * 2)
        rows = boxes, found["detection_scores"], found["detection_classes"], np.int32(sure) * number
        parts.append([each[sure] for each in rows])
    columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
    given = json.dumps([each.tolist() for each in columns[:3]])
    theirs = json.loads(subprocess.check_output([python, "-c", SAHI], input=given, text=True))
    for method, boxes in theirs.items():
        every = merging.TileDetections(*map(tf.constant, columns), None)  # type: ignore[call-arg]
        ours = merging.merge(every, grid, method, 0.5, True)[1]
        same = np.sum(np.max(ops.box_iou(ours, np.float32(boxes)), 1) > 0.99)
        print(f"{method}: {len(columns[0])} to {len(ours)}, SAHI {len(boxes)}, {same} the same")


def main(folder: Path, dataset: str, scratch: Path) -> None:
    pipeline = config.load(folder / "pipeline.pbtxt").pipeline
    model = keras.saving.load_model(folder / "model.keras")
    val = datasets.read(dataset, "val")
    records = tf.data.Dataset.from_tensor_slices([val[index] for index in range(len(val))])
    keys = ("image", "groundtruth_boxes", "groundtruth_classes")
    decoded = records.map(layers.DecodeExample()).as_numpy_iterator()
    samples = [{key: each[key] for key in keys} for each in decoded]
    samples = samples[: len(samples) // SIDE**2 * SIDE**2]
    montages = [montage(samples[at : at + SIDE**2]) for at in range(0, len(samples), SIDE**2)]

    def report(name: str, served: Any, source: Any) -> None:
        scores = evaluation.evaluate(served, source, max_detections=2000, progress=False).scores
        print(f"| {name} | {scores['AP50']:.3f} | {scores['AP']:.3f} |", flush=True)

    untiled = tf.saved_model.load(folder / "saved_model")
    report("Single images", untiled, samples)
    report("Montages, untiled", untiled, montages)
    if sys.argv[3:]:
        beside_sahi(sys.argv[3], untiled, montages[0]["image"])
    for merge in reversed(merging.METHODS):
        tiles = export.Tiles(TILE, merge=merge)
        export.saved_model(pipeline, scratch / merge, model=model, tiles=tiles, verbose=False)
        report(f'Montages, `"{merge}"`', tf.saved_model.load(scratch / merge), montages)
    for side in (2500, 5000, 10000):
        subprocess.run([sys.executable, "-c", TIMED, str(scratch / "seams"), str(side)], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), sys.argv[2], Path(scratch))
