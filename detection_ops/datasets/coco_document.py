"""Builds a COCO JSON file image by image."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from detection_ops import staging
from detection_ops.datasets import masks
from detection_ops.datasets.annotations import Instance, Keypoints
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

    def add(self, image_id: int, name: str, size: tuple[int, int], objects: list[Instance]) -> None:
        """Adds an image whose objects are in pixels, with masks as arrays."""
        image = {"id": image_id, "file_name": name, "width": size[0], "height": size[1]}
        self._images.append(json.dumps(image))
        for item in objects:
            category = self._categories[item.name]
            left, top, right, bottom = item.box
            box = [round(value, 3) for value in (left, top, right - left, bottom - top)]
            measured = box[2] * box[3] if item.mask is None else int(np.count_nonzero(item.mask))
            annotation = {
                "id": len(self._annotations) + 1,
                "image_id": image_id,
                "category_id": category["id"],
                "bbox": box,
                "area": round(item.area or measured, 3),
                "iscrowd": int(item.is_crowd),
                "segmentation": [] if item.mask is None else masks.to_rle(item.mask),
            }
            if item.difficult:
                annotation["difficult"] = 1
            posed = self._with_keypoints(annotation, item.name, item.keypoints)
            self._annotations.append((item.name, json.dumps(annotation), posed))

    def _with_keypoints(self, annotation: dict, name: str, keypoints: Keypoints | None) -> str:
        if keypoints is None:
            return ""
        given = dict(zip(keypoints.names, keypoints.values.round(3).tolist(), strict=True))
        slots = self._slots.setdefault(name, keypoints.names)
        if unknown := given.keys() - slots:
            raise DataError(f'earlier objects of "{name}" have no keypoint "{min(unknown)}".')
        points = [given.get(slot, (0, 0, 0)) for slot in slots]
        flat = [value for x, y, seen in points for value in (x, y, int(seen))]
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
        staging.write_bytes(path, f'{{"info": {{}}, "licenses": [],\n{body}}}\n'.encode())
