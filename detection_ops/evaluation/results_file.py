"""Reads COCO's results format, as pycocotools and Ultralytics have it: one row per detection."""

import collections
import itertools
import math
import operator
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from hotcoco import mask as coco_mask

from detection_ops import files
from detection_ops.datasets import boxes as box_formats
from detection_ops.datasets import masks
from detection_ops.datasets.lookup.index import AMBIGUOUS, ImageIndex, Reference
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.formats import documents
from detection_ops.errors import DataError, counted
from detection_ops.evaluation.objects import ObjectTable, corners
from detection_ops.evaluation.truth import ImageInfo, Truth

STRAY, SEVERAL = -1, -2
"""In place of an image's index: the source has no such image, or more than one."""
IN_SLOTS = "keypoints_in_slots"
"""The key by which `predict` says that keypoints are in a model's order, and not their class's."""

_FORM = 'Each row is like {"image_id": 1, "category_id": 1, "bbox": [x, y, w, h], "score": 0.9}.'
# A whole COCO file names its images and classes, under ids that need not be the source's.
_NAMED_PARTS = (
    ("images", "file_name", "image_id", "file_name"),
    ("categories", "name", "category_id", "category_name"),
)
_ORIENTED = ("oriented_box", "poly", "rbox")


def load(path: files.Path) -> list[Any]:
    text = files.read_text(path)
    try:
        rows = msgspec.json.decode(text)  # Three times as fast as Python's parser.
    except (ValueError, RecursionError):
        rows = documents.parse_json(os.fspath(path), text)  # It takes NaN, and names a bad line.
    document, rows = (rows, rows.get("annotations")) if isinstance(rows, dict) else ({}, rows)
    if not isinstance(rows, list):
        raise DataError(f"{os.fspath(path)} is not a list of COCO results. {_FORM}")
    for part, own_key, id_key, row_key in _NAMED_PARTS:
        with documents.locate_errors(f'{os.fspath(path)}, "{part}"', "COCO"):
            names = {_key(x["id"]): x.get(own_key) for x in document.get(part) or ()}
        for row in (row for row in rows if isinstance(row, dict)) if names else ():
            if name := names.get(_key(row.get(id_key))):
                row.setdefault(row_key, name)
    return rows


class Results:
    """Rows of results, matched with the images of a source. `name` is for errors.

    Attributes:
        found: The detections, under the rows' own class ids and without keypoints.
        names: The class names that the rows state, by id.
        cause: A sentence if no row's image is in the source.
        has_boxes: False if the rows have nothing but keypoints.
        may_be_stems: Whether the ids also fit as other images' stems, as `as_stems` reads them.
    """

    def __init__(
        self, rows: Sequence[Any], name: str, images: Sequence[ImageInfo], as_stems: bool = False
    ) -> None:
        self._rows, self._name, self._images, self.cause = rows, name, images, None
        self._as_stems, self.may_be_stems = as_stems, False
        self._column((keys := set[str]()).update)
        self.has_boxes = "keypoints" not in keys or bool(keys & {"bbox", "segmentation"})
        self._owners = owners = self._find_images(keys)
        if (strays := np.flatnonzero(owners == STRAY)).size:
            first = rows[strays[0]]
            self.cause = (
                f"{name}: the image of {counted(len(strays), 'detection')}, such as "
                f"{first.get('file_name') or first.get('image_id')!r}, is not in the source. Its "
                f"images are like {images[0].name!r}, with the id {images[0].source_id!r}."
            )
        if 0 < len(strays) < len(rows):
            warnings.warn(f"{self.cause} They are left out.", stacklevel=3)
            self.cause = None
        self.found = self._read_table(keys)[owners >= 0 if len(strays) else slice(None)]
        named = rows if "category_name" in keys else ()
        self.names = {
            int(x["category_id"]): str(x["category_name"]) for x in named if x.get("category_name")
        }
        kept = (row for row, owner in zip(rows, owners.tolist(), strict=True) if owner >= 0)
        self._points = [row.get("keypoints") for row in kept] if "keypoints" in keys else []
        self._in_slots, self._rows = IN_SLOTS in keys, ()

    def _fail(self, row: int, cause: Any) -> DataError:
        cause = f'"{cause.args[0]}" is missing' if isinstance(cause, KeyError) else cause
        return DataError(f"{self._name}, row {row}: {cause}. {_FORM}")

    def _require(self, is_valid: Any, cause: str) -> None:
        if not is_valid.all():
            raise self._fail(int(is_valid.argmin()), cause)

    def _column(self, read: Callable[..., Any], *others: Any, rows: Any = None) -> list[Any]:
        """Returns `read` of each row, and names the row on which it fails."""
        values: list[Any] = []
        try:
            values.extend(map(read, self._rows if rows is None else rows, *others))
        except documents.MALFORMED as error:
            raise self._fail(len(values), error) from None
        return values

    def _find_images(self, keys: set[str]) -> np.ndarray:
        """A file name counts first. An id is the source's own, or else the stem of a file."""
        ids = self._column(operator.methodcaller("get", "image_id"))
        self._column(hash, rows=ids)
        by_id: dict[Any, int] = {}
        for at, key in enumerate(_key(image.source_id) for image in self._images):
            by_id[key] = SEVERAL if key in by_id else at
        distinct = {*map(_key, {*ids} - {None})}
        stems = [_key(get_stem(image.name)) for image in self._images]
        if not distinct <= by_id.keys() or self._as_stems:
            by_stem = match_images(self._images, distinct)
            is_better = sum(x != STRAY for x in by_stem.values()) > len(distinct & by_id.keys())
            by_id = by_stem if is_better or self._as_stems else by_id
        elif "file_name" not in keys and distinct <= {*stems} and len({*stems}) == len(stems):
            self.may_be_stems = any(stems[by_id[key]] != key for key in distinct)
        of_id = {value: by_id.get(_key(value), STRAY) for value in {*ids}}
        owners = np.fromiter(map(of_id.get, ids), int, len(ids))
        cause = 'several images have this name or id; give its folder in "file_name"'
        if "file_name" in keys:
            names = self._column(lambda row: str(row.get("file_name") or ""))
            index = ImageIndex(image.path for image in self._images)
            if any(map(index.namesakes, stated := {*names} - {""})):
                by_name = match_images(self._images, stated)
                named = np.array([by_name.get(x, n) for x, n in zip(names, owners, strict=True)])
                owners = np.where((named == SEVERAL) & (owners >= 0), owners, named)
        elif None in of_id:
            raise self._fail(ids.index(None), KeyError("image_id"))
        self._require(owners != SEVERAL, cause)
        return owners

    def _read_table(self, keys: set[str]) -> ObjectTable:
        shapes, turned = [], []
        if keys & {"segmentation", "keypoints", *_ORIENTED}:
            sizes = [self._images[x].size if x >= 0 else None for x in self._owners.tolist()]
            shapes, turned = self._column(_mask, sizes), self._column(_corners)
            listed = self._column(_box, shapes, turned, sizes)
        else:
            listed = self._column(operator.itemgetter("bbox"))
        self._require(np.equal(self._column(len, rows=listed), 4), '"bbox" must be 4 numbers')
        try:
            boxes = np.fromiter(itertools.chain.from_iterable(listed), float).reshape(-1, 4)
        except documents.MALFORMED:
            boxes = np.array(self._column(lambda box: [*map(float, box)], rows=listed))
        classes, scores = (
            np.array(self._column(float, rows=self._column(operator.itemgetter(key))))
            for key in ("category_id", "score")
        )
        self._require(np.isfinite(boxes.sum(1) + scores), '"bbox" and "score" must be finite')
        self._require((boxes[:, 2:] >= 0).all(1), '"bbox" has a negative width or height')
        is_whole = (classes == classes.round()) & (abs(classes) < 2**31)
        self._require(is_whole, '"category_id" must be a whole number below 2**31')
        areas = boxes[:, 2] * boxes[:, 3]
        table = ObjectTable(self._owners, boxes, classes.astype(np.int64), scores, areas)
        if any(shapes):
            table = table.replace(masks=np.array(shapes, object))
            for row, mask in enumerate(shapes):
                if mask and not _has(self._rows[row], "bbox"):
                    areas[row] = coco_mask.area(mask)
        if keys & {*_ORIENTED}:
            upright = corners(boxes)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
            own = [box if x is None else x for x, box in zip(turned, upright, strict=True)]
            table = table.replace(oriented_boxes=np.array(own))
        return table

    def add_keypoints(self, found: ObjectTable, truth: Truth) -> ObjectTable:
        """Puts each row's keypoints in the source's slots. `found` has the source's class ids."""
        lengths = collections.Counter(len(x) for x in self._points if x is not None and len(x))
        if not lengths or (posed := truth.with_extra("keypoints", max(lengths) // 3)) is None:
            return found
        count, orders = posed.keypoints.shape[1], truth.keypoint_orders()
        table = np.full((len(found), count, 3), np.nan)
        for row, (points, number) in enumerate(
            zip(self._points, found.classes.tolist(), strict=True)
        ):
            if points is None or not len(points):
                continue
            slots = None if self._in_slots else orders.get(number)
            slots = slots if slots and len(points) == 3 * len(slots) else [*range(count)]
            try:
                given = np.array(points, float).reshape(
                    len(slots), 3 - (len(points) == 2 * len(slots))
                )
            except (TypeError, ValueError):
                cause = f'"keypoints" needs x, y and a score for each of {len(slots)} keypoints'
                raise self._fail(np.flatnonzero(self._owners >= 0)[row], cause) from None
            table[row] = 0
            table[row, slots, : given.shape[1]] = np.nan_to_num(given)
        return found.replace(keypoints=table)


def match_images(images: Sequence[ImageInfo], names: Any, is_stem: bool = False) -> dict[Any, int]:
    """The index of the image that each name or number means, by the rule that `convert` uses."""
    places: dict[str | None, int] = {}
    for index, image in enumerate(images):
        places[image.path] = SEVERAL if image.path in places else index
    roots = {image.root for image in images}
    lookup = ImageIndex(map(str, places), "" if "" in roots else os.path.commonpath([*roots]))
    matches = lookup.match(Reference(x, is_stem=is_stem) for x in names)
    return {
        name: SEVERAL if match.problem == AMBIGUOUS else places.get(match.path, STRAY)
        for name, match in zip(names, matches, strict=True)
    }


def _key(value: Any) -> int | str | None:
    """Makes 7, 7.0, "7" and "007" one id."""
    if type(value) is int or value is None:
        return value
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return int(text) if text.isdecimal() and len(text) < 100 else text


def _has(row: Mapping[str, Any], key: str) -> bool:
    return row.get(key) is not None and len(row[key]) > 0


def _box(row: Mapping[str, Any], mask: Any, turned: Any, size: Any) -> Any:
    """The row's own box, or else the one around its mask, corners or keypoints."""
    if _has(row, "bbox"):
        return row["bbox"]
    if mask:
        return coco_mask.toBbox(mask).tolist()
    if turned is not None:  # The source's boxes end at the edge of their image too.
        points = turned.clip(0, size[::-1] if size else None)
    elif _has(row, "keypoints"):
        points = np.array(row["keypoints"], float).reshape(-1, 3)[:, :2]
    elif "segmentation" in row:
        return 0, 0, 0, 0
    else:
        raise KeyError("bbox")
    return *points.min(0), *np.ptp(points, axis=0)


def _corners(row: Mapping[str, Any]) -> np.ndarray | None:
    key = next((key for key in _ORIENTED if _has(row, key)), None)
    if key != "rbox":
        return None if key is None else np.array(row[key], float).reshape(4, 2)
    x, y, width, height, radians = map(float, row[key])
    upright = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return box_formats.rotate_box(upright, math.degrees(radians))


def _mask(row: Mapping[str, Any], size: Any) -> dict[str, Any] | None:
    if size is None or not _has(row, "segmentation"):
        return None
    given = row["segmentation"]
    if isinstance(given, dict) and isinstance(given["counts"], bytes):
        given = given | {"counts": given["counts"].decode("ascii")}
    if isinstance(given, dict) and isinstance(given["counts"], str) and given["size"] == [*size]:
        masks.compute_box(given)  # Refuses run lengths that do not add up.
        return given
    return masks.to_rle(masks.rasterise(given, *[size[::-1]] * 3))
