"""Times `detection-ops evaluate` beside pycocotools, on a generated set of COCO's size.

Usage: python benchmarks/evaluate.py FOLDER [CLASSES]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from detection_ops import datasets

IMAGES, DETECTIONS, SIZE = 5000, 100, (640, 480)
PYCOCOTOOLS = """
import contextlib, json, sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
with contextlib.redirect_stdout(sys.stderr):
    truth = COCO(sys.argv[1])
    scorer = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
print(json.dumps({"scores": {"AP": scorer.stats[0]}}))
"""


def generate(folder: Path, classes: int) -> None:
    """Seven objects of three classes per image. Half of the detections are near one of them."""
    rng, annotations, results = np.random.default_rng(0), list[dict](), []
    (folder / "images").mkdir(parents=True)
    for image in range(IMAGES):
        Image.new("L", SIZE, image % 256).save(folder / "images" / f"{image}.jpg")
        boxes = rng.uniform([0, 0, 10, 10], [440, 280, 200, 200], [DETECTIONS, 4]).round(1)
        ids = rng.integers(1, classes + 1, DETECTIONS)
        ids[:7] = rng.choice(ids[:3], 7)
        for box, number in zip(boxes[:7].tolist(), ids.tolist(), strict=False):
            row = {"image_id": image, "category_id": number, "bbox": box, "area": box[2] * box[3]}
            annotations.append(row | {"id": len(annotations) + 1, "iscrowd": 0})
        near, errors = np.arange(50) % 7, rng.random(DETECTIONS)
        shifts = rng.normal(0, 0.4, [50, 4]) * errors[:50, None] * np.tile(boxes[near, 2:], 2)
        boxes[:50], ids[:50] = np.abs(boxes[near] + shifts).round(1), ids[near]
        scores = (1 - errors) * np.repeat([1, 0.9], 50)
        for box, number, score in zip(boxes.tolist(), ids.tolist(), scores.tolist(), strict=True):
            results.append({"image_id": image, "category_id": number, "bbox": box, "score": score})
    document = {
        "info": {},
        "images": [{"id": image, "file_name": f"{image}.jpg"} for image in range(IMAGES)],
        "categories": [{"id": n, "name": f"class {n}"} for n in range(1, classes + 1)],
        "annotations": annotations,
    }
    (folder / "images" / "val.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(json.dumps(results))
    datasets.convert(folder / "images", folder / "records")


def measure(name: str, *arguments: str | Path) -> None:
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=-1, stderr=subprocess.DEVNULL)
    assert process.stdout
    scores = json.load(process.stdout)["scores"]
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    print(f"| {name} | {time.perf_counter() - started:.0f} | {peak:,.0f} | {scores['AP']:.6f} |")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        generate(folder, int(sys.argv[2]) if sys.argv[2:] else 80)
    print("| Tool | Seconds | Peak MB | mAP |")
    given = ["--detections", folder / "results.json", "--input", folder / "records", "--json"]
    measure("`detection-ops evaluate`", "-m", "detection_ops", "evaluate", *given)
    measure("pycocotools", "-c", PYCOCOTOOLS, folder / "images/val.json", folder / "results.json")
