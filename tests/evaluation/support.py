"""Sources of known boxes, detections near them, and pycocotools as it is usually called."""

import contextlib
import copy
import functools
import io
import json
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detection_ops import datasets, evaluation
from detection_ops.datasets.source import read_all

SIDE = 256  # A power of two, so that records hold whole pixels exactly.
COCO_NAMES = (
    "AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large",
    "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large",
)  # fmt: skip

evaluate = functools.partial(evaluation.evaluate, progress=False)


def put(root, tree):
    """Writes `{path: content}`, where None is a black image, and returns `root`."""
    for name, content in tree.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("L", (SIDE, SIDE)).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return root


def row(box, number=1, score=None, image=1, **more):
    """An annotation, or with a `score` a detection."""
    scored = {} if score is None else {"score": score}
    return {"image_id": image, "category_id": number, "bbox": list(box), **scored, **more}


def perfect(rows):
    return [each | {"score": 0.9} for each in rows]


def document(rows, names=None, images=None):
    ids = images or sorted({each["image_id"] for each in rows})
    names = names or {each["category_id"]: f"class {each['category_id']}" for each in rows}
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "width": SIDE, "height": SIDE} for n in ids],
        "categories": [{"id": number, "name": name} for number, name in names.items()],
        "annotations": [{"id": n, "iscrowd": 0} | each for n, each in enumerate(rows, 1)],
    }


def source(root, given, names=None):
    """An annotated folder for a COCO document or its annotations."""
    given = given if isinstance(given, dict) else document(given, names)
    return read_all(
        put(root, {x["file_name"]: None for x in given["images"]} | {"val.json": given})
    )


def converted(folder, output):
    return datasets.convert(folder, output, progress=False, workers=1).files["val"]


def random_set(seed, images=30, classes=4, false=12):
    """A document and results. Scores have one digit, so many are equal. Ids are not in order."""
    rng, truth, found = np.random.default_rng(seed), [], []
    for image in (ids := rng.permutation(images).tolist()):
        count = rng.integers(0, 4)
        boxes = rng.integers([4, 4, 10, 10], [130, 100, 120, 150], [count + false, 4])
        numbers = rng.integers(1, classes + 1, count + false).tolist()
        for box, number in zip(boxes[:count].tolist(), numbers, strict=False):
            crowd = int(rng.random() < 0.15)
            truth.append(row(box, number, image=image, iscrowd=crowd, area=box[2] * box[3]))
        moved = (boxes + rng.uniform(-4, 4, boxes.shape)).tolist()
        scores = np.round(rng.random(len(boxes)) * 0.7 + 0.3 * (np.arange(len(boxes)) < count), 1)
        found += [row(*each, image) for each in zip(moved, numbers, scores.tolist(), strict=True)]
    return document(truth, {n: f"class {n}" for n in range(1, classes + 1)}, ids), found


def recorded(name):
    """What another library gave, with the document and the results that it was given."""
    found = dict(np.load(Path(__file__).parents[1] / "recorded" / f"{name}.npz"))
    return found, json.loads(str(found["document"])), json.loads(str(found["results"]))


def by_pycocotools(given, results, kind="bbox"):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | copy.deepcopy(given)
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), kind)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return np.where(scorer.stats < 0, np.nan, scorer.stats)
