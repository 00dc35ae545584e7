"""Reads COCO's results format: a JSON list with one object per detection."""

import json
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from detection_ops import files
from detection_ops.datasets import masks
from detection_ops.datasets.reading.formats.documents import MALFORMED
from detection_ops.errors import DataError, counted
from detection_ops.evaluation.objects import Annotated, Objects, groups

_FORM = 'Each row is like {"image_id": 1, "category_id": 1, "bbox": [x, y, w, h], "score": 0.9}.'
_AMBIGUOUS = -2


def load(path: files.Path) -> list[Any]:
    try:
        rows = json.loads(files.read_text(path))
    except json.JSONDecodeError as error:
        raise DataError(
            f"{os.fspath(path)}, line {error.lineno}, column {error.colno}: not valid JSON "
            f"({error.msg}). Write the results again."
        ) from None
    except RecursionError:
        rows = None
    rows = rows.get("annotations") if isinstance(rows, dict) else rows
    if not isinstance(rows, list):
        raise DataError(f"{os.fspath(path)} is not a list of COCO results. {_FORM}")
    return rows


def read(
    rows: Sequence[Any], name: str, truth: Sequence[Annotated]
) -> tuple[list[Objects], str | None]:
    """Each image's detections, and a sentence if no image id matches. `name` is for errors."""
    find, first = _finder(truth), rows[0] if rows and isinstance(rows[0], Mapping) else {}
    images, columns, strays = [], [], []
    for index, row in enumerate(rows):
        try:
            if (image := find(row)) is None:
                strays.append(row.get("image_id", row.get("file_name")))
                continue
            columns.append(_parsed(row, first, truth[image].size))
            images.append(image)
        except MALFORMED as error:
            wrong = f'"{error.args[0]}" is missing' if isinstance(error, KeyError) else error
            raise DataError(f"{name}, row {index}: {wrong}. {_FORM}") from None
    cause = None
    if strays:
        cause = (
            f"{name}: the image id of {counted(len(strays), 'detection')}, such as {strays[0]!r}, "
            f"matches no record. The records' ids are like {truth[0].source_id!r}."
        )
        if images:
            warnings.warn(f"{cause} They are left out.", stacklevel=2)
    boxes, classes, scores, areas, outlines, points, corners = (
        zip(*columns, strict=True) if images else [()] * 7
    )
    every = Objects(
        np.array(boxes, np.float64).reshape(-1, 4), np.array(classes, np.int64),
        np.array(scores, np.float64), np.array(areas, np.float64),
        masks=np.array(outlines, object) if images and outlines[0] else None,
        keypoints=np.array(points) if images and points[0] is not None else None,
        oriented_boxes=np.array(corners) if images and corners[0] is not None else None,
    )  # fmt: skip
    by_image = groups(np.array(images, int))
    found = [every[by_image.get(index, np.zeros(0, int))] for index in range(len(truth))]
    return found, None if images else cause


def _key(value: Any) -> str:
    """Makes 7, 7.0, "7" and "007" one id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _finder(truth: Sequence[Annotated]) -> Callable[[Any], int | None]:
    """Finds a row's image by its file name, if it has one that a record has, or else by its id."""

    def indexed(keys: list[str]) -> dict[str, int]:
        places: dict[str, int] = {}
        for index, key in enumerate(keys):
            places[key] = _AMBIGUOUS if key in places else index
        return places

    def last_part(path: str) -> str:
        return path.replace("\\", "/").rpartition("/")[2]

    ids = indexed([_key(image.source_id) for image in truth])
    paths = indexed([image.name for image in truth])
    names = indexed([last_part(image.name) for image in truth])

    def find(row: Any) -> int | None:
        if name := row.get("file_name"):
            found = paths.get(name, names.get(last_part(name), _AMBIGUOUS))
            if found != _AMBIGUOUS or "image_id" not in row:
                return None if found == _AMBIGUOUS else found
        if (index := ids.get(_key(row["image_id"]))) == _AMBIGUOUS:
            raise ValueError(f"several records have the id {row['image_id']!r}; give each its own")
        return index

    return find


def _parsed(row: Any, first: Any, size: tuple[int, int]) -> tuple[Any, ...]:
    """The box, class, score, area, and what the `first` row has of mask, keypoints, corners."""
    mask = _mask(row["segmentation"], size) if _has(first, "segmentation") else None
    points, area = None, None
    if _has(first, "keypoints"):
        points = np.array(row["keypoints"], np.float64)
        if points.ndim != 1 or len(points) % 3 or len(points) != len(first["keypoints"]):
            raise ValueError('"keypoints" needs three numbers for each, and as many in every row')
        points = points.reshape(-1, 3)
    corners = None
    if _has(first, "oriented_box"):
        corners = np.reshape(np.array(row["oriented_box"], np.float64), [4, 2])
    if _has(row, "bbox") or (mask is None and points is None and corners is None):
        box = [float(value) for value in row["bbox"]]
    elif mask is not None:
        box, area = coco_mask.toBbox(mask).tolist(), float(coco_mask.area(mask))
    else:
        spread: Any = corners if points is None else points[:, :2]
        box = [*spread.min(0), *np.ptp(spread, 0)]
    number, score = float(row["category_id"]), float(row["score"])
    if len(box) != 4 or not math.isfinite(sum(box) + score):
        raise ValueError('"bbox" must be 4 finite numbers, and "score" one')
    if min(box[2:]) < 0:
        raise ValueError('"bbox" has a negative width or height')
    if not (number.is_integer() and abs(number) < 2**31):
        raise ValueError('"category_id" must be a whole number below 2**31')
    return box, int(number), score, box[2] * box[3] if area is None else area, mask, points, corners


def _has(row: Any, key: str) -> bool:
    return row.get(key) is not None and len(row[key]) > 0


def _mask(given: Any, size: tuple[int, int]) -> dict[str, Any]:
    if isinstance(given, dict) and isinstance(given["counts"], bytes):
        given = given | {"counts": given["counts"].decode("ascii")}
    if isinstance(given, dict) and isinstance(given["counts"], str) and given["size"] == [*size]:
        masks.box_of(given)  # pycocotools would read past run lengths that do not add up.
        return given
    return masks.to_rle(masks.rasterise(given, *[size[::-1]] * 3))
