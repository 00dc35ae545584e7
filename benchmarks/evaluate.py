"""Times `detection-ops evaluate` beside other evaluators, on a generated set of COCO's size.

Usage: python benchmarks/evaluate.py FOLDER [CLASSES]

Each tool runs in a process of its own. Its time and memory are counted from the end of its imports.
faster-coco-eval is left out unless it is installed. It needs Linux.
"""

import importlib.util
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from detection_ops import datasets

IMAGES, DETECTIONS, SIZE = 5000, 100, (640, 480)
ROUNDS = 5
MEASURED = """
import contextlib, io, json, re, sys, time
{imports}
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
started, before = time.process_time(), peak()
with contextlib.redirect_stdout(printed := io.StringIO()):
{work}
print(json.dumps([time.process_time() - started, peak() - before, ap]))
"""
OURS = """
    main(["evaluate", "--detections", sys.argv[2], "--input", sys.argv[1], "--json"])
    ap = json.loads(printed.getvalue())["scores"]["AP"]
"""
THEIRS = """
    truth = COCO(sys.argv[1])
    scorer = COCOeval(truth, truth.loadRes(sys.argv[2]), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    ap = scorer.stats[0]
"""
COMMAND = "import detection_ops.evaluation, detection_ops.audit.inputs\n"
COMMAND += "from detection_ops.cli.main import main"
PEERS = {
    "hotcoco": "from hotcoco import COCO, COCOeval",
    "faster_coco_eval": "from faster_coco_eval import COCO, COCOeval_faster as COCOeval",
    "pycocotools": "from pycocotools.coco import COCO; from pycocotools.cocoeval import COCOeval",
}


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


def measure(name: str, imports: str, work: str, *paths: Path, rounds: int = ROUNDS) -> None:
    command = [sys.executable, "-c", MEASURED.format(imports=imports, work=work), *paths]
    runs = [
        json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        for _ in range(rounds)
    ]
    seconds, memory, ap = map(statistics.median, zip(*runs, strict=True))
    print(f"| {name} | {seconds:.1f} | {memory:,.0f} | {ap:.6f} |", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not folder.exists():
        generate(folder, int(sys.argv[2]) if sys.argv[2:] else 80)
    results = folder / "results.json"
    print("| Tool | CPU s | MB more | mAP |")
    measure("`detection-ops evaluate`, on records", COMMAND, OURS, folder / "records", results)
    measure("`detection-ops evaluate`, on the folder", COMMAND, OURS, folder / "images", results)
    for peer in filter(importlib.util.find_spec, PEERS):
        rounds = 1 if peer == "pycocotools" else ROUNDS
        measure(peer, PEERS[peer], THEIRS, folder / "images/val.json", results, rounds=rounds)
