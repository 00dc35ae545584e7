"""Writes what a model detects as a COCO or YOLO dataset, for people to correct."""

import os
import pathlib
from collections.abc import Iterator, Mapping

import numpy as np

from detection_ops import files, staging
from detection_ops.datasets import images, masks
from detection_ops.datasets.annotations import Instance, Keypoints, Notes
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.writing import yolo_rows
from detection_ops.datasets.writing.coco import CocoDocument
from detection_ops.datasets.writing.output import FileNames
from detection_ops.drawing.detections import KEYPOINT_THRESHOLD
from detection_ops.errors import UsageError, counted
from detection_ops.evaluation.inference import Predictor
from detection_ops.evaluation.objects import ObjectTable, corners

_NOTICE = "These labels are model-labelled, by detection-ops predict. Check them before use."
_MAIN_FILE = {"coco": "annotations.json", "yolo": "data.yaml"}


def write(predictor: Predictor, given: Mapping[str, str], output: str, format: str) -> str:
    """Writes `output/images/` and their labels. Returns a summary."""
    import yaml

    def replaced(_: list[str]) -> list[str]:
        # Even our own earlier labels may have been corrected since.
        if any(not name.startswith(".") for name in files.list_folder(os.path.expanduser(output))):
            raise UsageError(
                f"{output} is not empty, and labels are never replaced. Name a new folder."
            )
        return []

    if not (names := {n: name for n, name in sorted(predictor.names.items()) if n > 0}):
        raise UsageError("The model does not name its classes. Name them with --label_map.")
    numbers = {name: index for index, name in enumerate(dict.fromkeys(names.values()))}
    notes, slots, count, objects = Notes(), tuple[str, ...](), 0, 0
    taken, document = FileNames(notes, by_stem=True), CocoDocument(names)
    taken.take("classes.jpg", 0, None, "")  # Its label file would be the list of classes.
    with staging.staged_folder(output, _MAIN_FILE[format], replaced) as draft:
        for count, (name, frame, pixels, found) in enumerate(predictor.on_files(given), 1):
            content, kind = _encode(given[name], frame, pixels, predictor.runner.bit_depth)
            flat = name.replace("/", "_") if frame is None else f"{get_stem(name)}_{frame:06d}.jpg"
            name, size = taken.take(flat, count, kind, name), pixels.shape[1::-1]
            table = ObjectTable.from_detections(predictor.select(found), pixels.shape[:2])
            for number in table.classes[~np.isin(table.classes, [*names])]:
                notes.left_out("detections whose class has no name", f"{name}: id {number}")
            table = _keep_best_class(table[np.isin(table.classes, [*names])], notes, name)
            if table.keypoints is not None:
                document.slots = slots = (*map(str, range(table.keypoints.shape[1])),)
            objects += len(items := [*_instances(table, names, slots)])
            _save(draft, f"images/{name}", content)
            if format == "coco":
                document.add(count, f"images/{name}", size, items)
                continue
            has = {"pose": table.keypoints, "obb": table.oriented_boxes, "segment": table.masks}
            task = next((task for task, column in has.items() if column is not None), "detect")
            rows = (yolo_rows.to_row(item, task, slots, size, notes, name) for item in items)
            lines = map(yolo_rows.to_line, (numbers[item.name] for item in items), rows)
            _save(draft, f"labels/{get_stem(name)}.txt", "".join(lines).encode())
        if format == "coco":
            document.write(os.path.join(draft, _MAIN_FILE[format]), {"description": _NOTICE})
        else:
            config = {"description": _NOTICE, "train": "images", "names": dict(enumerate(numbers))}
            config |= {"kpt_shape": [len(slots), 3]} if slots else {}
            text = yaml.safe_dump(config, allow_unicode=True, sort_keys=False, width=200)
            _save(draft, _MAIN_FILE[format], text.encode())
            # LabelImg and makesense.ai look for the names there.
            _save(draft, "labels/classes.txt", "".join(f"{name}\n" for name in numbers).encode())
    total = f"Wrote {counted(count, 'image')} with {counted(objects, 'model-labelled object')}"
    told = (str(note).replace("; see --task", "") for note in notes.sorted())
    return "\n".join([*told, f"{total} in {output}."])


def _keep_best_class(table: ObjectTable, notes: Notes, name: str) -> ObjectTable:
    """NMS per class may keep one box for several classes, and a labelling tool would show one."""
    table = table[np.argsort(-table.scores, kind="stable")]
    _, firsts = np.unique(table.boxes, return_index=True, axis=0)
    for _ in range(len(table) - len(firsts)):
        notes.left_out("less likely classes for the same box", name)
    return table[np.sort(firsts)]


def _encode(
    path: str, frame: int | None, pixels: np.ndarray, bit_depth: int | None
) -> tuple[bytes, str]:
    """The image's own file where that is an upright JPEG or PNG, since tools differ on EXIF."""
    if frame is not None:
        return images.encode(pixels, "jpeg"), "JPEG"
    image = images.prepare(files.read_bytes(path), bit_depth=bit_depth or 16)
    return image.encoded, image.format.upper()


def _save(folder: str, name: str, content: bytes) -> None:
    pathlib.Path(folder, name).parent.mkdir(exist_ok=True)
    pathlib.Path(folder, name).write_bytes(content)


def _instances(
    table: ObjectTable, names: Mapping[int, str], slots: tuple[str, ...]
) -> Iterator[Instance]:
    for row, box in enumerate(corners(table.boxes).tolist()):
        item = Instance(names[table.classes[row]], tuple(box))
        if table.masks is not None:
            item = item._replace(mask=masks.from_rle(table.masks[row]))
        if table.oriented_boxes is not None:
            item = item._replace(corners=table.oriented_boxes[row].ravel())
        if table.keypoints is not None:
            points, is_seen = (
                table.keypoints[row],
                table.keypoints[row, :, 2:] >= KEYPOINT_THRESHOLD,
            )
            item = item._replace(
                keypoints=Keypoints(slots, np.where(is_seen, points * [1, 1, 0] + [0, 0, 2], 0))
            )
        yield item
