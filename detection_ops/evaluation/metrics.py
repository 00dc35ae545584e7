"""COCO's box metrics, computed by pycocotools."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detection_ops import fields
from detection_ops.export import detector

Arrays = dict[str, np.ndarray]

NAMES = (
    "AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large",
    "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large",
)  # fmt: skip


def coco_scores(
    truth: Sequence[Arrays], found: Sequence[Arrays], names: Mapping[int, str]
) -> dict[str, float]:
    """Scores each image's detections against its ground truth. `names` maps ids to classes."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    real, predicted = [], []
    for index, (image, detections) in enumerate(zip(truth, found, strict=True)):
        size = image[fields.ORIGINAL_SHAPE]
        objects = _annotations(index, size, image[fields.BOXES], image[fields.CLASSES])
        for item, area, crowd in zip(
            objects, image[fields.AREA], image[fields.IS_CROWD], strict=True
        ):
            real.append(item | {"iscrowd": int(crowd), "area": float(area) or item["area"]})
        objects = _annotations(
            index, size, detections[detector.BOXES], detections[detector.CLASSES]
        )
        for item, score in zip(objects, detections[detector.SCORES].tolist(), strict=True):
            predicted.append(item | {"score": score})
    ids = sorted({item["category_id"] for item in real})

    def indexed(annotations: list[Any]) -> Any:
        coco = COCO()  # Unlike `loadRes`, this takes an empty list too.
        coco.dataset = {
            "images": [{"id": index} for index in range(len(truth))],
            "categories": [{"id": each} for each in ids],
            "annotations": [item | {"id": number} for number, item in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(indexed(real), indexed(predicted), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    scores = dict(zip(NAMES, evaluator.stats, strict=True))
    for column, each in enumerate(ids):
        scores[f"AP/{names.get(each, each)}"] = evaluator.eval["precision"][
            :, :, column, 0, -1
        ].mean()
    return {name: float(value) if value >= 0 else float("nan") for name, value in scores.items()}


def _annotations(image: int, size: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> list[Any]:
    corners = (boxes.astype(np.float64) * np.tile(size, 2)).tolist()
    return [
        {
            "image_id": image,
            "category_id": label,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
        }
        for (top, left, bottom, right), label in zip(corners, classes.tolist(), strict=True)
    ]
