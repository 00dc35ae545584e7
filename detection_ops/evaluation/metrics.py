"""COCO's metrics, computed by pycocotools, Pascal VOC's AP50, and DOTA's mAP."""

import contextlib
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detection_ops.evaluation.objects import IOU, Annotated, Objects, groups, joined
from detection_ops.ops import oriented

NAMES = (
    "AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large",
    "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large",
)  # fmt: skip
_OF_KEYPOINTS = (
    "AP", "AP50", "AP75", "AP_medium", "AP_large", "AR", "AR50", "AR75", "AR_medium", "AR_large",
)  # fmt: skip
PREFIXES = {"bbox": "", "segm": "mask_", "keypoints": "keypoint_"}


class Ranking(NamedTuple):
    """A class's detections at an IoU of 0.5, best first: which are `hits`, of so many `objects`."""

    scores: np.ndarray
    hits: np.ndarray
    objects: int


class Coco(NamedTuple):
    """The summary `scores`, and for each class with objects its mAP and its ranking."""

    scores: dict[str, float]
    per_class: dict[int, float]
    rankings: dict[int, Ranking]


def coco(
    truth: Sequence[Annotated],
    found: Sequence[Objects],
    kind: str = "bbox",
    sigmas: Any = None,
    progress: Callable[[Any], Any] = iter,
    most: int = 100,
) -> Coco:
    """Scores each image's detections. `kind` is a key of `PREFIXES`.

    pycocotools gets one class at a time, so that its memory does not grow with their number. Of an
    image's boxes or masks of one class, the `most` best count.
    """
    order = _in_order_of_ids(truth)
    unused = {
        key: None for key, own in (("masks", "segm"), ("keypoints", "keypoints")) if own != kind
    }
    unused["oriented_boxes"] = None
    real, real_images = joined([truth[i].objects.replace(**unused) for i in order])
    detected, detected_images = joined([found[i].replace(**unused) for i in order])
    by_class, nothing = groups(detected.classes), np.zeros(0, int)
    tables, per_class, rankings = [], {}, {}
    for number, rows in progress(groups(real.classes).items()):
        own = by_class.get(number, nothing)
        evaluator = _evaluated(
            kind,
            sigmas,
            most,
            number,
            real[rows],
            real_images[rows],
            detected[own],
            detected_images[own],
        )
        tables.append({key: evaluator.eval[key] for key in ("precision", "recall")})
        per_class[number] = _or_nan(evaluator.eval["precision"][:, :, 0, 0, -1].mean())
        rankings[number] = _ranking(evaluator.evalImgs[: len(evaluator.params.imgIds)])
    evaluator.eval = {
        key: np.concatenate([table[key] for table in tables], -3) for key in tables[0]
    }
    evaluator.params.maxDets = COCOeval(iouType=kind).params.maxDets  # It looks its columns up.
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator.summarize()
    names = _OF_KEYPOINTS if kind == "keypoints" else NAMES
    return Coco(dict(zip(names, map(_or_nan, evaluator.stats), strict=True)), per_class, rankings)


def _or_nan(value: float) -> float:
    return float(value) if value >= 0 else float("nan")


def _in_order_of_ids(truth: Sequence[Annotated]) -> list[int]:
    """Among equal scores, pycocotools takes the detection of the lowest image id first."""
    if all(image.source_id.isdecimal() and len(image.source_id) < 100 for image in truth):
        return sorted(range(len(truth)), key=lambda index: int(truth[index].source_id))
    return list(range(len(truth)))


def _evaluated(
    kind: str,
    sigmas: Any,
    most: int,
    number: int,
    real: Objects,
    real_images: np.ndarray,
    detected: Objects,
    detected_images: np.ndarray,
) -> Any:
    evaluator = COCOeval(iouType=kind)
    if kind != "keypoints":
        evaluator.params.maxDets[-1] = most
    if sigmas is not None:
        evaluator.params.kpt_oks_sigmas = np.array(sigmas)
    rows, images = _packed(detected, detected_images, real_images, evaluator.params.maxDets[-1])
    detected = detected[rows]
    if detected.areas is None:
        detected = detected.replace(areas=detected.boxes[:, 2] * detected.boxes[:, 3])
    ids = np.union1d(real_images, images).tolist()
    evaluator.params.imgIds, evaluator.params.catIds = ids, [number]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator.cocoGt = _indexed(real, real_images, ids, number)
        evaluator.cocoDt = _indexed(detected, images, ids, number)
        evaluator.evaluate()
        evaluator.accumulate()
    return evaluator


def _packed(
    detected: Objects, images: np.ndarray, with_objects: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that count, which are each image's `most` best, and an image for each.

    In an image without objects of its class a detection can only be false. So those of neighbouring
    such images are handed over as one image's, which changes no score and saves most of the time.
    """
    rows, given, filled = [np.zeros(0, int)], [np.zeros(0, int)], most
    annotated = np.unique(with_objects)
    target = gap = -1
    for image, own in groups(images).items():
        if len(own) > most:
            own = np.sort(own[np.argsort(-detected.scores[own], kind="stable")[:most]])
        place = int(annotated.searchsorted(image))
        is_annotated = place < len(annotated) and annotated[place] == image
        if is_annotated or place != gap or filled + len(own) > most:
            target, filled = image, 0
        gap, filled = -1 if is_annotated else place, filled + len(own)
        rows.append(own)
        given.append(np.full(len(own), target))
    return np.concatenate(rows), np.concatenate(given)


def _indexed(objects: Objects, images: np.ndarray, ids: list[int], number: int) -> Any:
    annotations = list(objects.rows())
    for index, (row, image) in enumerate(zip(annotations, images.tolist(), strict=True), 1):
        row.update(id=index, image_id=image)
        if "keypoints" in row:
            row["num_keypoints"] = np.count_nonzero(row["keypoints"][2::3])
    document = COCO()  # Unlike `loadRes`, this takes an empty list too.
    document.dataset = {
        "images": [{"id": each, "height": 0, "width": 0} for each in ids],
        "categories": [{"id": number}],
        "annotations": annotations,
    }
    document.createIndex()
    return document


def _ranking(per_image: Sequence[Mapping[str, Any]]) -> Ranking:
    counts = ~np.concatenate([each["dtIgnore"][0] for each in per_image]).astype(bool)
    scores = np.concatenate([each["dtScores"] for each in per_image])[counts]
    hits = np.concatenate([each["dtMatches"][0] for each in per_image])[counts] > 0
    order = np.argsort(-scores, kind="stable")
    objects = sum(int(np.sum(each["gtIgnore"] == 0)) for each in per_image)
    return Ranking(scores[order], hits[order], objects)


def voc_ap50(truth: Sequence[Annotated], found: Sequence[Objects]) -> float:
    """The mean over classes of the area under the whole curve, as in Pascal VOC since 2010."""
    curves = _voc_curves(truth, found, Objects.overlaps, IOU)
    return _mean([precision.sum() / objects for precision, objects in curves])


def dota_map(truth: Sequence[Annotated], found: Sequence[Objects]) -> float:
    """DOTA's: the same matching by oriented boxes, above 0.5, and VOC 2007's eleven recalls."""

    def overlaps(detected: Objects, real: Objects) -> np.ndarray:
        exact = detected.overlaps(real)
        rows, columns = np.nonzero((exact > 0) & (detected.classes[:, None] == real.classes))
        pairs = (detected.oriented_boxes[rows], real.oriented_boxes[columns])
        exact[rows, columns] = _paired_iou(*(np.float32(x - pairs[1][:, :1]) for x in pairs))
        return exact

    def at_eleven(precision: np.ndarray, objects: int) -> float:
        needed = np.maximum(-(-np.arange(11) * objects // 10), 1)
        return np.append(precision, 0)[np.minimum(needed - 1, len(precision))].mean()

    curves = _voc_curves(truth, found, overlaps, np.nextafter(IOU, 1))
    return _mean([at_eleven(*curve) for curve in curves])


_paired_iou = tf.function(oriented.paired_iou, [tf.TensorSpec([None, 4, 2])] * 2, autograph=False)


def best_precision(hits: np.ndarray) -> np.ndarray:
    """For ranked detections: the best precision from each one on."""
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def _mean(values: list[float]) -> float:
    return float(np.mean(values)) if values else float("nan")


def _voc_curves(
    truth: Sequence[Annotated], found: Sequence[Objects], overlaps_of: Any, least: float
) -> list[tuple[np.ndarray, int]]:
    """For each class: the best precision from each found object on, and how many objects there are.

    Difficult objects and crowds need not be found, and a detection of one counts for nothing.
    """
    outcomes = []
    for image, detected in zip(truth, found, strict=True):
        real, outcome = image.objects, np.zeros(len(detected), int)
        if len(real) and len(detected):
            overlaps = overlaps_of(detected, real) * (detected.classes[:, None] == real.classes)
            nearest, is_close = overlaps.argmax(1), overlaps.max(1) >= least
            ranked = np.argsort(-detected.scores, kind="stable")
            ranked = ranked[is_close[ranked]]
            outcome[ranked[np.unique(nearest[ranked], return_index=True)[1]]] = 1
            outcome[is_close & (real.difficult | real.crowds)[nearest]] = -1
        outcomes.append(outcome)
    real, _ = joined([image.objects for image in truth])
    detected, outcome = joined(list(found))[0], np.concatenate(outcomes)
    by_class, curves = groups(detected.classes), []
    for number, rows in groups(real.classes[~(real.difficult | real.crowds)]).items():
        own = by_class.get(number, np.zeros(0, int))
        own = outcome[own[np.argsort(-detected.scores[own], kind="stable")]]
        hits = own[own >= 0] == 1
        curves.append((best_precision(hits)[hits], len(rows)))
    return curves
