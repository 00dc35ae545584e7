"""Which detections count, what they overlap, and which objects hotcoco matches them with."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import hotcoco
import numpy as np

from detection_ops.evaluation.objects import ObjectTable, corners, group_rows
from detection_ops.evaluation.truth import ImageInfo, Truth

IOU, BACKGROUND_IOU = 0.5, 0.1
"""A detection finds an object from the first overlap on, and touches it from the second."""

# COCO's rules ignore an object, or an unmatched detection, whose area lies in none of its ranges.
_IGNORED_AREA = 2e10
_ROWS_AT_ONCE = 1024


class Overlaps(NamedTuple):
    """Pairs of a detection's row and an object's row, with their IoU."""

    detections: np.ndarray
    objects: np.ndarray
    ious: np.ndarray

    def where(self, chosen: np.ndarray) -> "Overlaps":
        return Overlaps(*(column[chosen] for column in self))

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of `count` detections, the object that it overlaps most or -1, and that IoU."""
        nearest, ious = np.full(count, -1), np.zeros(count)
        np.maximum.at(ious, self.detections, self.ious)
        rows = np.flatnonzero(self.ious == ious[self.detections])[::-1]
        nearest[self.detections[rows]] = self.objects[rows]
        return nearest, ious


def find_overlaps(found: ObjectTable, objects: ObjectTable, least: float) -> Overlaps:
    """The pairs whose IoU is at least `least`. With a crowd, it is the fraction inside that."""
    parts, by_image = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))], group_rows(found.images)
    for image, own in group_rows(objects.images).items():
        for start in range(0, len(by_image.get(image, ())), _ROWS_AT_ONCE):
            rows = by_image[image][start : start + _ROWS_AT_ONCE]
            ious = hotcoco.mask.bbox_iou(found.boxes[rows], objects.boxes[own], objects.crowds[own])
            ys, xs = np.nonzero(ious >= least)
            parts.append((rows[ys], own[xs], ious[ys, xs]))
    return Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def first_of_each(keys: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Marks the first `chosen` row of each key."""
    rows, first = np.flatnonzero(chosen), np.zeros(len(keys), bool)
    first[rows[np.unique(keys[rows], return_index=True)[1]]] = True
    return first


def apply_protocol(truth: Truth, found: ObjectTable, limit: int) -> ObjectTable:
    """Returns the detections that count, best first, and marks those that are optional."""
    found = found[np.lexsort((_image_ranks(truth.images)[found.images], -found.scores))]
    if np.bincount(found.images, minlength=1).max() > limit:
        keys = found.images if truth.protocol.startswith("LVIS") else found.keys
        order = np.argsort(keys, kind="stable")
        ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        found = found[np.sort(order[ranks < limit])]
    # Where the annotations were clipped to their image, so are the detections.
    clipped = np.array([image.is_clipped for image in truth.images])[found.images]
    sizes = np.tile([image.size[::-1] for image in truth.images], 2)[found.images[clipped]]
    start, end = np.split(corners(found.boxes[clipped]).clip(0, sizes), 2, 1)
    found.boxes[clipped] = np.concatenate([start, end - start], 1)
    optional = np.zeros(len(found), bool)
    if truth.checked is not None:
        found = found[np.isin(found.keys, np.append(truth.checked.keys, truth.objects.keys))]
        optional = np.isin(found.keys, truth.incomplete.keys)
    by_image = group_rows(found.images) if len(truth.regions) else {}
    for image, own in group_rows(truth.regions.images).items():
        if (rows := by_image.get(image)) is not None:
            optional[rows] |= _lie_in(found.boxes[rows], truth.regions.boxes[own])
    areas = found.boxes[:, 2] * found.boxes[:, 3] if found.areas is None else found.areas
    return found.replace(optional=optional, areas=areas)


def _lie_in(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Whether half of each box lies in the union of the regions, which their edges cut in cells."""
    own, others, lengths, covered = corners(boxes), corners(regions), [], []
    for axis in (0, 1):
        edges = np.unique(others[:, axis::2])
        low, high = edges[:-1], edges[1:]
        inside = np.minimum(own[:, [axis + 2]], high) - np.maximum(own[:, [axis]], low)
        lengths.append(inside.clip(0))
        covered.append((others[:, [axis]] <= low) & (others[:, [axis + 2]] >= high))
    shared = (lengths[0] @ (covered[0].T @ covered[1]) * lengths[1]).sum(1)
    return (shared > 0) & (shared >= IOU * boxes[:, 2] * boxes[:, 3])


def _image_ranks(images: Sequence[ImageInfo]) -> np.ndarray:
    """Among equal scores, COCO's rules take the detection of the lowest image id first."""
    ids = [image.source_id for image in images]
    if not all(text.isdecimal() and len(text) < 19 for text in ids):
        return np.arange(len(ids))
    return np.argsort(np.argsort([*map(int, ids)], kind="stable"))


def evaluator(
    images: Sequence[ImageInfo],
    objects: ObjectTable,
    found: ObjectTable,
    kind: str = "bbox",
    oid_style: bool = False,
    **params: Any,
) -> Any:
    """Runs hotcoco's matching. `found` has only classes of `objects`, and ids are rows plus 1."""
    ranks, classes = _image_ranks(images), np.unique(objects.classes)
    listed = [
        {"id": rank, "height": image.size[0], "width": image.size[1]}
        for rank, image in zip(ranks.tolist(), images, strict=True)
    ]
    crowds, masks = objects.crowds, None
    if kind == "segm":  # An object without a mask is a region in which detections do not count.
        crowds, masks = crowds | ~objects.masks.astype(bool), objects.masks.tolist()
        for row in (row for row, mask in enumerate(masks) if mask is None):
            size = images[objects.images[row]].size
            masks[row] = hotcoco.mask.fr_bbox(objects.boxes[row].tolist(), *size)
    if kind == "keypoints":  # OKS depends on the area, so that cannot mark a difficult object.
        crowds = crowds | objects.optional
    annotated = hotcoco.COCO.from_arrays(
        listed,
        [{"id": index, "name": str(index)} for index in range(len(classes))],
        ranks[objects.images],
        classes.searchsorted(objects.classes),
        objects.boxes,
        area=np.where(objects.optional & ~crowds, _IGNORED_AREA, objects.areas),
        iscrowd=crowds & ~(objects.groups & oid_style),
        segmentation=masks,
    )
    if oid_style:
        groups = np.flatnonzero(objects.groups).tolist()
        annotated.update_anns([{"id": row + 1, "is_group_of": True} for row in groups])
    columns = [ranks[found.images], found.boxes, found.scores, classes.searchsorted(found.classes)]
    masks = found.masks.tolist() if kind == "segm" else None
    detected = annotated.load_res(np.column_stack(columns), segmentation=masks)
    areas = np.where(found.optional, _IGNORED_AREA, found.areas)
    detected.update_anns(ids=np.arange(len(found)) + 1, area=areas)
    for document, table in ((annotated, objects), (detected, found)) if kind == "keypoints" else ():
        labelled = (table.keypoints[..., 2] > 0).sum(1).tolist()
        document.update_anns([
            {"id": row + 1, "keypoints": points.ravel().tolist(), "num_keypoints": labelled[row]}
            for row, points in enumerate(table.keypoints)
        ])  # fmt: skip
    scorer = hotcoco.COCOeval(annotated, detected, kind, oid_style=oid_style)
    for name, value in params.items():
        setattr(scorer.params, name, value)
    scorer.evaluate()
    return scorer


class Matches:
    """What each box finds at an IoU of 0.5. `found` comes from `apply_protocol`.

    Attributes:
        overlaps: The detections with the required objects that they touch, of any class.
        matched: The object that each detection finds, or -1.
        ignored: The detections that are neither right nor wrong, such as those in a crowd.
    """

    def __init__(self, truth: Truth, found: ObjectTable) -> None:
        self.objects, self.found = objects, _ = truth.objects, found
        pairs = find_overlaps(found, objects, BACKGROUND_IOU)
        self.overlaps = pairs.where(objects.required[pairs.objects])
        self.matched, self.ignored = np.full(len(found), -1), found.optional.copy()
        # hotcoco lists outcomes in dicts, so it is asked only about detections that can match.
        alike = found.classes[pairs.detections] == objects.classes[pairs.objects]
        rows = np.unique(pairs.detections[alike & (pairs.ious >= IOU)])
        params: Any = {"iou_thrs": [IOU], "max_dets": [max(len(rows), 1)]}
        params |= {"area_rng": [[0, 1e10]], "area_rng_lbl": ["all"]}
        scorer = evaluator(truth.images, objects, found[rows], **params)
        outcomes = scorer.image_diagnostics(score_thr=np.inf)
        self.ignored[rows] = True
        self.ignored[rows[np.fromiter(outcomes["dt_status"], int) - 1]] = False
        hits = outcomes["dt_match"]
        self.matched[rows[np.fromiter(hits, int) - 1]] = np.fromiter(hits.values(), int) - 1

    @functools.cached_property
    def counts(self) -> dict[int, int]:
        """The number of required objects of each class that has any."""
        classes, counts = np.unique(self.objects.classes[self.objects.required], return_counts=True)
        return dict(zip(classes.tolist(), counts.tolist(), strict=True))

    @functools.cached_property
    def by_class(self) -> dict[int, np.ndarray]:
        """The rows of each class's detections that are not ignored, best first."""
        rows = np.flatnonzero(~self.ignored)
        own = {number: rows[x] for number, x in group_rows(self.found.classes[rows]).items()}
        return dict.fromkeys(self.counts, rows[:0]) | own
