"""Annotated or detected objects as one table, in COCO's terms."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from detection_ops import fields
from detection_ops.datasets.masks import to_rle
from detection_ops.drawing import detections


@dataclasses.dataclass(frozen=True)
class ObjectTable:
    """Each attribute has one row per object. Those that the objects lack are None.

    Attributes:
        images: The index of each object's image.
        boxes: float64 `[N, 4]`, `(x, y, width, height)` in pixels.
        crowds: Regions of many objects, which include the `groups` of Open Images.
        optional: A difficult object that need not be found, or a detection that is no false alarm
            if it finds nothing.
        masks: Run-length encodings, and None for a row without one.
        keypoints: `[N, K, 3]`, `(x, y)` in pixels and then the score, or above 0 if labelled.
        oriented_boxes: `[N, 4, 2]`, `(x, y)` in pixels.
    """

    images: np.ndarray
    boxes: np.ndarray
    classes: np.ndarray
    scores: Any = None
    areas: Any = None
    crowds: Any = None
    groups: Any = None
    optional: Any = None
    masks: Any = None
    keypoints: Any = None
    oriented_boxes: Any = None

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Any) -> "ObjectTable":
        parts: Any = {key: None if x is None else x[rows] for key, x in vars(self).items()}
        return ObjectTable(**parts)

    def replace(self, **changes: Any) -> "ObjectTable":
        return dataclasses.replace(self, **changes)

    def relabel(self, new_id: Callable[[int], int | None]) -> "ObjectTable":
        """Gives each class its new id, and drops those whose new id is None."""
        old, rows = np.unique(self.classes, return_inverse=True)
        new = [new_id(number) for number in old.tolist()]
        table = self.replace(classes=np.array([number or 0 for number in new], np.int64)[rows])
        return table[np.array([x is not None for x in new])[rows]] if None in new else table

    @property
    def required(self) -> np.ndarray:
        """Which annotated objects must be found."""
        return ~(self.crowds | self.optional)

    @property
    def keys(self) -> np.ndarray:
        """One number for each pair of image and class."""
        return self.images * 2**32 + self.classes

    @classmethod
    def from_detections(
        cls, found: detections.Arrays, size: Sequence[int], image: int = 0
    ) -> "ObjectTable":
        """From an export's real rows for an image of `(height, width)`."""
        points, masks = found.get(fields.DETECTION_KEYPOINTS), None
        if points is not None:
            scores = found.get(fields.DETECTION_KEYPOINT_SCORES, np.ones(points.shape[:2]))
            points = pixel_keypoints(points, scores, size)
        if detections.has_masks(found):
            masks = np.array([*map(to_rle, detections.iterate_masks(found, *size))], object)
        corners = found.get(fields.DETECTION_ORIENTED_BOXES)
        return cls(
            np.full(len(found[fields.DETECTION_BOXES]), image),
            pixel_boxes(found[fields.DETECTION_BOXES], size),
            found[fields.DETECTION_CLASSES].astype(np.int64),
            found[fields.DETECTION_SCORES].astype(np.float64),
            masks=masks,
            keypoints=points,
            oriented_boxes=None if corners is None else pixel_points(corners, size),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["ObjectTable"]) -> "ObjectTable":
        filled = [part for part in parts if len(part)] or parts[:1]
        columns: Any = {
            key: None if value is None else np.concatenate([getattr(x, key) for x in filled])
            for key, value in vars(filled[0]).items()
        }
        return cls(**columns)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Yields detections as COCO's results, without the id of their image."""
        columns = {"category_id": self.classes, "bbox": self.boxes, "score": self.scores}
        columns["segmentation"] = self.masks
        for key, points in (("keypoints", self.keypoints), ("oriented_box", self.oriented_boxes)):
            if points is not None and len(self):
                columns[key] = points.reshape(len(self), -1)
        lists = {key: values.tolist() for key, values in columns.items() if values is not None}
        return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))


def pixel_points(points: np.ndarray, size: Any) -> np.ndarray:
    """Turns normalised `(y, x)` into `(x, y)` in pixels."""
    return (np.asarray(points, np.float64) * size)[..., ::-1]


def pixel_boxes(boxes: np.ndarray, size: Any) -> np.ndarray:
    """Turns normalised `(ymin, xmin, ymax, xmax)` into `(x, y, width, height)` in pixels."""
    start, end = pixel_points(boxes[:, :2], size), pixel_points(boxes[:, 2:], size)
    return np.concatenate([start, end - start], 1)


def pixel_keypoints(points: np.ndarray, third: np.ndarray, size: Any) -> np.ndarray:
    """Like `pixel_points`, with a third value. A point that is not a number becomes 0."""
    whole = np.concatenate([pixel_points(points, size), third[..., None]], -1)
    return np.where(np.isfinite(whole).all(-1, keepdims=True), whole, 0)


def corners(boxes: np.ndarray) -> np.ndarray:
    """Turns `(x, y, width, height)` into `(xmin, ymin, xmax, ymax)`."""
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], -1)


def group_rows(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that have each key, in their order."""
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[:1]] - 1))
    return dict(zip(keys[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))
