"""Builds a COCO JSON file image by image."""

import array
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from detection_ops import staging
from detection_ops.datasets import masks
from detection_ops.datasets.annotations import OWN_TOOL, Instance
from detection_ops.datasets.lookup.paths import stem
from detection_ops.errors import DataError


class CocoDocument:
    def __init__(self, names: Mapping[int, str]) -> None:
        self._categories: dict[str, dict[str, Any]] = {
            name: {"id": number, "name": name, "supercategory": ""}
            for number, name in names.items()
        }
        # Held as JSON text, which takes a fraction of the memory.
        self._images: list[str] = []
        self._annotations: list[tuple[str, str, str]] = []  # class, without keypoints, with them
        self._slots: dict[str, tuple[str, ...]] = {}

    def add(
        self,
        image_id: int,
        name: str,
        size: tuple[int, int],
        objects: list[Instance],
        **extras: Any,
    ) -> None:
        """Adds an image, with `extras` as more keys. Objects are in pixels, masks are arrays."""
        image = {"id": image_id, "file_name": name, "width": size[0], "height": size[1]}
        self._images.append(json.dumps(image | extras))
        for item in objects:
            category = self._categories[item.name]
            left, top, right, bottom = item.box
            x, y = _shortest(left, size[0]), _shortest(top, size[1])
            box = [x, y, _shortest(right, size[0], x), _shortest(bottom, size[1], y)]
            measured = box[2] * box[3] if item.mask is None else int(np.count_nonzero(item.mask))
            annotation = {
                "id": len(self._annotations) + 1,
                "image_id": image_id,
                "category_id": category["id"],
                "bbox": box,
                "area": _shortest(item.area or measured, 1),
                "iscrowd": int(item.is_crowd),
                "segmentation": [] if item.mask is None else masks.to_rle(item.mask),
            }
            annotation |= {k: 1 for k in ("difficult", "truncated", "group_of") if getattr(item, k)}
            posed = self._with_keypoints(annotation, item, size)
            self._annotations.append((item.name, json.dumps(annotation), posed))

    def _with_keypoints(self, annotation: dict, item: Instance, size: tuple[int, int]) -> str:
        name, keypoints = item.name, item.keypoints
        if keypoints is None:
            return ""
        given = dict(zip(keypoints.names, keypoints.values.tolist(), strict=True))
        slots = self._slots.setdefault(name, keypoints.names)
        if unknown := given.keys() - slots:
            raise DataError(f'earlier objects of "{name}" have no keypoint "{min(unknown)}".')
        points = [given.get(slot, (0, 0, 0)) for slot in slots]
        flat = [v for x, y, seen in points for v in (*map(_shortest, (x, y), size), int(seen))]
        if labelled := sum(seen > 0 for _, _, seen in points):
            self._categories[name]["keypoints"] = slots
        return json.dumps({**annotation, "keypoints": flat, "num_keypoints": labelled})

    def write(self, path: str) -> None:
        categories = sorted(self._categories.values(), key=lambda category: category["id"])
        sections = {
            "categories": [json.dumps(category) for category in categories],
            "images": self._images,
            # A record gives every object keypoints, also those of classes that have none.
            "annotations": [
                posed if posed and "keypoints" in self._categories[name] else plain
                for name, plain, posed in self._annotations
            ],
        }
        body = ",\n".join(
            f'"{key}": [\n' + ",\n".join(rows) + "\n]" for key, rows in sections.items()
        )
        info = json.dumps({"contributor": OWN_TOOL, "split": stem(path)})
        staging.write_bytes(path, f'{{"info": {info}, "licenses": [],\n{body}}}\n'.encode())


def _shortest(place: float, side: int, start: float = 0) -> float:
    """`place - start` in few digits, yet enough to give the same float32 fraction of `side`."""
    for digits in (2, 4, 6):
        rounded = round(place - start, digits)
        ours, theirs = array.array("f", ((start + rounded) / side, place / side))
        if ours == theirs:
            return rounded
    return place - start
