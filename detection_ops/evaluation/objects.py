"""The objects of one image, true or detected, in COCO's terms."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from detection_ops import fields
from detection_ops.datasets.masks import to_rle
from detection_ops.drawing import detections

IOU = 0.5
"""The overlap from which a detection finds an object, outside COCO's own scores."""


@dataclasses.dataclass(frozen=True)
class Objects:
    """Each attribute has one row per object. Those that the objects lack are None.

    Attributes:
        boxes: float64 `[N, 4]`, `(x, y, width, height)` in pixels.
        masks: Run-length encodings.
        keypoints: `[N, K, 3]`, `(x, y)` in pixels and then the score, or above 0 if labelled.
        oriented_boxes: `[N, 4, 2]`, `(x, y)` in pixels.
    """

    boxes: np.ndarray
    classes: np.ndarray
    scores: Any = None
    areas: Any = None
    crowds: Any = None
    difficult: Any = None
    masks: Any = None
    keypoints: Any = None
    oriented_boxes: Any = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Any) -> "Objects":
        parts: Any = {key: None if x is None else x[rows] for key, x in vars(self).items()}
        return Objects(**parts)

    def replace(self, **changes: Any) -> "Objects":
        return dataclasses.replace(self, **changes)

    @classmethod
    def detected(cls, found: detections.Arrays, size: tuple[int, int]) -> "Objects":
        """From an export's real rows for an image of `(height, width)`."""
        points = found.get(fields.DETECTION_KEYPOINTS)
        if points is not None:
            scores = found.get(fields.DETECTION_KEYPOINT_SCORES, np.ones(points.shape[:2]))
            points = keypoints_of(points, scores, size)
        return cls(
            pixel_boxes(found[fields.DETECTION_BOXES], size),
            found[fields.DETECTION_CLASSES].astype(np.int64),
            found[fields.DETECTION_SCORES].astype(np.float64),
            masks=encoded(detections.masks_of(found, *size))
            if detections.has_masks(found)
            else None,
            keypoints=points,
            oriented_boxes=corners_of(found.get(fields.DETECTION_ORIENTED_BOXES), size),
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """As COCO's annotations or results, without the ids of their image and of themselves."""
        columns = {"category_id": self.classes, "bbox": self.boxes, "score": self.scores}
        columns |= {"area": self.areas, "iscrowd": self.crowds, "segmentation": self.masks}
        if self.keypoints is not None:
            columns["keypoints"] = self.keypoints.reshape(len(self), 3 * self.keypoints.shape[1])
        if self.oriented_boxes is not None:
            columns["oriented_box"] = self.oriented_boxes.reshape(len(self), 8)
        lists = {key: values.tolist() for key, values in columns.items() if values is not None}
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))

    def overlaps(self, truth: "Objects", crowds: Any = None) -> np.ndarray:
        """The `[N, M]` IoU of boxes. With one of the `crowds`: the fraction inside it."""
        crowds = np.zeros(len(truth), np.uint8) if crowds is None else crowds.astype(np.uint8)
        ours, theirs = map(np.ascontiguousarray, (self.boxes, truth.boxes))  # It reads the buffers.
        found = coco_mask.iou(ours, theirs, crowds) if len(self) and len(truth) else []
        return np.reshape(found, [len(self), len(truth)])


@dataclasses.dataclass(frozen=True)
class Annotated:
    """An image of `(height, width)`, its `source_id` and file name, and what is truly in it."""

    source_id: str
    name: str
    size: tuple[int, int]
    objects: Objects


def pixel_boxes(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """From normalised `(ymin, xmin, ymax, xmax)`."""
    corners = (boxes.astype(np.float64) * np.tile(size, 2))[:, [1, 0, 3, 2]]
    return np.concatenate([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1)


def keypoints_of(points: np.ndarray, third: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """From normalised `(y, x)`. A point that is not a number becomes 0."""
    whole = np.concatenate([(points.astype(np.float64) * size)[..., ::-1], third[..., None]], -1)
    return np.where(np.isfinite(whole).all(-1, keepdims=True), whole, 0)


def corners_of(corners: np.ndarray | None, size: tuple[int, int]) -> np.ndarray | None:
    """From normalised `(y, x)`."""
    return None if corners is None else (corners.astype(np.float64) * size)[..., ::-1]


def encoded(masks: Any) -> np.ndarray:
    return np.array([to_rle(mask) for mask in masks], object)


def joined(parts: list[Objects]) -> tuple[Objects, np.ndarray]:
    """The objects of all images, and the index of each one's image."""
    filled = [part for part in parts if len(part)] or parts[:1]
    columns: Any = {
        key: None if value is None else np.concatenate([getattr(part, key) for part in filled])
        for key, value in vars(filled[0]).items()
    }
    return Objects(**columns), np.repeat(np.arange(len(parts)), [*map(len, parts)])


def groups(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that have each key, in their order."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts[1:]), strict=False))
