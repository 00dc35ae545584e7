"""Formats objects as the rows of Ultralytics' label files."""

from typing import Any

import numpy as np

from detection_ops.datasets import masks
from detection_ops.datasets.annotations import Instance, Notes, Schema

TASKS = ("detect", "segment", "pose", "obb")

_SLACK = 0.01  # Ultralytics drops an image whose box has a centre or side further out than this.


def choose_task(schema: Schema) -> str:
    return "pose" if schema.keypoints else "obb" if schema.oriented else TASKS[schema.masks]


def to_row(
    item: Instance, task: str, slots: tuple[str, ...], size: masks.Size, notes: Notes, where: str
) -> list[float]:
    """Returns the numbers that follow the class in a row. `item` is in pixels of `size`."""
    left, top, right, bottom = item.box
    frame = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    corners = frame if item.corners is None else np.reshape(item.corners, (4, 2))
    # YOLO-OBB's rows are polygons as well, and records give every object corners.
    only_corners = isinstance(item.mask, list) and np.array_equal(item.mask[0], corners)
    for other, what, is_there in (
        ("segment", "masks", item.mask is not None and not (only_corners and task == "obb")),
        ("obb", "oriented boxes", not np.allclose(corners, frame, atol=0.01)),
        ("pose", "keypoints", item.keypoints is not None and item.keypoints.values[:, 2].any()),
    ):
        if other != task and is_there:
            notes.warn(f"{what}, which the task {task} has no place for; see --task", where)
    if item.difficult or item.truncated or item.group_of or item.track is not None:
        notes.warn("flags and track ids of objects, which YOLO has no place for", where)
    if task == "obb":
        corners = corners / size
        if not _ultralytics_accepts(corners):
            notes.fixed("oriented boxes mostly outside their image, clipped for Ultralytics", where)
            corners = corners.clip(0, 1)
        return corners.ravel().tolist()
    if task == "segment":
        if (outline := _trace_polygon(item.mask, size)) is None:
            notes.fixed("objects without a mask, written as the polygon of their box", where)
        return ((corners if outline is None else outline) / size).ravel().tolist()
    row = (np.stack([frame.mean(0), np.ptp(frame, axis=0)]) / size).ravel().tolist()
    given = dict(zip(*item.keypoints, strict=True)) if item.keypoints else {}
    for name in slots if task == "pose" else ():
        x, y, seen = given.get(name, (0, 0, 0))
        row += [x / size[0], y / size[1], seen]
    return row


def to_line(number: int, row: list[float]) -> str:
    digits = (f"{value + 0.0:.8f}".rstrip("0").rstrip(".") for value in row)
    return f"{number} {' '.join(digits)}\n"


def _ultralytics_accepts(points: np.ndarray) -> bool:
    centre, sides = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0)
    return bool(centre.min() > -_SLACK and max(centre.max(), sides.max()) < 1 + _SLACK)


def _trace_polygon(mask: Any, size: masks.Size) -> np.ndarray | None:
    """Returns a mask as one polygon. Lines of no width join further parts and holes to it."""
    if not isinstance(mask, np.ndarray):
        return None if mask is None else np.reshape(mask[0], (-1, 2))
    import cv2

    x, y, width, height = cv2.boundingRect(pixels := np.ascontiguousarray(mask, np.uint8))
    if not width:
        return None
    # Contours pass through pixel centres. At twice the size those round to the pixels' corners.
    doubled = pixels[y : y + height, x : x + width].repeat(2, 0).repeat(2, 1)
    contours = cv2.findContours(doubled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    rings = sorted(((each[:, 0] + 1) // 2 + (x, y) for each in contours), key=len, reverse=True)
    rings = [ring[(ring != np.roll(ring, 1, 0)).any(1)] for ring in rings]
    hung: dict[int, list[np.ndarray]] = {}
    for ring in rings[1:]:
        at = int(np.abs(rings[0] - ring[0]).sum(1).argmin())
        bend = [[ring[0, 0], rings[0][at, 1]]]  # Bridges follow the pixels' edges too.
        hung.setdefault(at, []).append(np.concatenate([bend, ring, ring[:1], bend, rings[0][[at]]]))
    pieces = [x for at, point in enumerate(rings[0]) for x in (point[None], *hung.get(at, ()))]
    return np.concatenate(pieces)
