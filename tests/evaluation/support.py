"""Sources of known boxes, detections near them, and pycocotools as it is usually called."""

import contextlib
import copy
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detection_ops.evaluation import objects
from detection_ops.evaluation.objects import Annotated, Objects


def image(boxes, classes, name="0", size=(100, 400), crowds=(), difficult=()):
    """`boxes` are `(x, y, width, height)`; `crowds` and `difficult` list rows."""
    boxes, rows = np.reshape(boxes, [-1, 4]).astype(float), np.arange(len(classes))
    flags = {"crowds": np.isin(rows, crowds), "difficult": np.isin(rows, difficult)}
    found = Objects(boxes, np.int64(classes), areas=boxes[:, 2] * boxes[:, 3], **flags)
    return Annotated(name, name, size, found)


def detections(*rows):
    """Each row is a box, a class and a score."""
    boxes, classes, scores = zip(*rows, strict=True) if rows else [()] * 3
    return Objects(np.reshape(boxes, [-1, 4]).astype(float), np.int64(classes), np.float64(scores))


def random_set(seed, images=30, classes=4, false=12):
    """Scores have one digit, so that many are equal, and ids are not in order."""
    rng, truth, found = np.random.default_rng(seed), [], []
    for name in rng.permutation(images):
        count = rng.integers(0, 4)
        boxes = rng.uniform([0, 0, 10, 10], [250, 100, 150, 130], [count + false, 4])
        ids = rng.integers(1, classes + 1, count + false)
        crowds = np.flatnonzero(rng.random(count) < 0.15)
        truth.append(image(boxes[:count], ids[:count], str(name), (240, 400), crowds))
        boxes += rng.uniform(-4, 4, boxes.shape)
        scores = np.round(rng.random(len(ids)) * 0.7 + 0.3 * (np.arange(len(ids)) < count), 1)
        found.append(Objects(boxes, ids, scores))
    return truth, found


def as_document(truth):
    rows = [row | {"image_id": int(x.source_id)} for x in truth for row in x.objects.rows()]
    return {
        "info": {},
        "images": [{"id": int(each.source_id)} for each in truth],
        "categories": [
            {"id": n} for n in objects.groups(np.array([x["category_id"] for x in rows]))
        ],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }


def by_pycocotools(document, results, kind="bbox"):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | copy.deepcopy(document)
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), kind)
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    return np.where(scorer.stats < 0, np.nan, scorer.stats)
