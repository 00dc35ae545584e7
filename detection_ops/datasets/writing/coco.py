"""Writes records as COCO JSON and image files."""

import array
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from detection_ops import files, staging
from detection_ops.datasets import images, masks
from detection_ops.datasets.annotations import OWN_TOOL, Instance, Notes
from detection_ops.datasets.lookup.outputs import list_coco_files
from detection_ops.datasets.lookup.paths import LABEL_MAP, get_stem
from detection_ops.datasets.reading.records import LabelledImage, RecordSet
from detection_ops.datasets.writing.output import FileNames, Written, get_final_path, stage_output
from detection_ops.decoding.label_map import LabelMap
from detection_ops.records import schema
from detection_ops.records.tf_example import Record

_NO_PLACE = (schema.ORIENTED_X, schema.TRACK, schema.IMAGE_LABEL, *schema.SEMANTIC_KEYS)
_NO_PLACE += (schema.IGNORED_REGIONS,)


def to_coco(
    records: files.Path | Iterable[files.Path],
    output: files.Path,
    *,
    label_map: files.Path | LabelMap | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Written:
    """Writes `output/<split>.json`, the images in `output/<split>/`, and the label map.

    Masks become run-length encodings, which keep every pixel.

    Args:
        records: A folder of records, or their paths or globs. File names give the splits.
        output: A folder or its URL. The files appear in it all at once or not at all.
        label_map: Names the classes. By default it is the one `.pbtxt` file beside the records,
            or else made of the names and ids in them.
        overwrite: Whether to replace the files of an earlier run, in all its splits.
        progress: Whether a long job shows a count on stderr.

    Returns:
        The paths and counts, and notes on what was renamed or left out.

    Example:
        >>> datasets.to_coco("train-*.tfrecord", "exported").files
        {'train': ['exported/train.json']}
    """
    by_split: dict[str, _SplitWriter] = {}
    with stage_output(output, list_coco_files, overwrite=overwrite) as draft:
        stored = RecordSet(records, label_map, Notes())
        for image, record, where in stored.read(progress):
            if image.split not in by_split:
                by_split[image.split] = _SplitWriter(os.path.join(draft, image.split), stored)
            by_split[image.split].add(image, record, where)
        for name, split in by_split.items():
            split.document.write(os.path.join(draft, f"{name}.json"))
        staging.write_bytes(os.path.join(draft, LABEL_MAP), stored.label_map.to_text().encode())
    return Written(
        {name: [get_final_path(output, f"{name}.json")] for name in by_split},
        get_final_path(output, LABEL_MAP),
        {name: len(split.ids) for name, split in by_split.items()},
        {name: split.objects for name, split in by_split.items()},
        stored.notes.sorted(),
    )


class _SplitWriter:
    def __init__(self, folder: str, stored: RecordSet) -> None:
        os.mkdir(folder)
        self._folder, self._notes = folder, stored.notes
        self.document = CocoDocument(stored.names, stored.slots)
        self.ids: set[int] = set()
        self.objects = 0
        self._names = FileNames(stored.notes)
        self._free_id = 1

    def add(self, image: LabelledImage, record: Record, where: str) -> None:
        source_id = record.first(schema.SOURCE_ID, None, "")
        source_id = (
            source_id.decode(errors="replace") if isinstance(source_id, bytes) else str(source_id)
        )
        number = int(source_id) if re.fullmatch(r"[0-9]{1,18}", source_id) else self._free_id
        while number in self.ids:
            number = self._free_id = self._free_id + 1
        self.ids.add(number)
        name = self._names.take(image.name, number, images.open_image(image.encoded).format, where)
        with open(os.path.join(self._folder, name), "xb") as stream:
            stream.write(image.encoded)
        for key in filter(record.values, _NO_PLACE):
            self._notes.warn(f"records whose {key} COCO has no place for", where)
        # Extra keys keep what COCO has no key for, so that converting back restores it.
        stated = (("source_id", source_id, str(number)), ("source_name", image.name, name))
        extras: dict[str, Any] = {key: text for key, text, own in stated if text not in ("", own)}
        lists = (schema.NEGATIVES, schema.NOT_EXHAUSTIVE)
        if any(map(record.values, (*lists, schema.IS_FEDERATED))):
            extras |= {key.removeprefix("image/"): [*map(int, record.values(key))] for key in lists}
        self.document.add(number, name, image.size, image.objects, **extras)
        self.objects += len(image.objects)


class CocoDocument:
    """Builds a COCO JSON file image by image. `slots` are the names of the keypoints."""

    def __init__(self, names: Mapping[int, str], slots: tuple[str, ...] = ()) -> None:
        self._categories: dict[str, dict[str, Any]] = {
            name: {"id": number, "name": name, "supercategory": ""}
            for number, name in names.items()
        }
        # Held as JSON text, which takes a fraction of the memory.
        self._images: list[str] = []
        self._annotations: list[tuple[str, str, str]] = []  # class, without keypoints, with them
        self.slots = slots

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
            x, y = _round_losslessly(left, size[0]), _round_losslessly(top, size[1])
            width = _round_losslessly(right, size[0], x)
            height = _round_losslessly(bottom, size[1], y)
            box = [x, y, width, height]
            measured = width * height if item.mask is None else int(np.count_nonzero(item.mask))
            annotation = {
                "id": len(self._annotations) + 1,
                "image_id": image_id,
                "category_id": category["id"],
                "bbox": box,
                "area": _round_losslessly(item.area or measured, 1),
                "iscrowd": int(item.is_crowd),
                "segmentation": [] if item.mask is None else masks.to_rle(item.mask),
            }
            annotation |= {k: 1 for k in ("difficult", "truncated", "group_of") if getattr(item, k)}
            posed = self._format_with_keypoints(annotation, item, size)
            self._annotations.append((item.name, json.dumps(annotation), posed))

    def _format_with_keypoints(
        self, annotation: dict, item: Instance, size: tuple[int, int]
    ) -> str:
        name, keypoints = item.name, item.keypoints
        if keypoints is None:
            return ""
        given = dict(zip(keypoints.names, keypoints.values.tolist(), strict=True))
        points = [given.get(slot, (0, 0, 0)) for slot in self.slots]
        flat = [
            v for x, y, seen in points for v in (*map(_round_losslessly, (x, y), size), int(seen))
        ]
        if labelled := sum(seen > 0 for _, _, seen in points):
            self._categories[name]["keypoints"] = self.slots
        return json.dumps({**annotation, "keypoints": flat, "num_keypoints": labelled})

    def write(self, path: str, info: Mapping[str, str] | None = None) -> None:
        """Writes the file. Without `info` it is marked as ours, so `convert` may replace it."""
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
        about = json.dumps(info or {"contributor": OWN_TOOL, "split": get_stem(path)})
        staging.write_bytes(path, f'{{"info": {about}, "licenses": [],\n{body}}}\n'.encode())


def _round_losslessly(place: float, side: int, start: float = 0) -> float:
    """Rounds `place - start` to few digits that still give the same float32 fraction of `side`."""
    for digits in (2, 4, 6):
        rounded = round(place - start, digits)
        ours, theirs = array.array("f", ((start + rounded) / side, place / side))
        if ours == theirs:
            return rounded
    return place - start
