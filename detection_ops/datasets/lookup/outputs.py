"""Recognises the files that any release of this package wrote, to replace them or skip them.

Each `list_*_files` function takes a folder or its URL, and returns relative paths.
"""

import json
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from detection_ops import files
from detection_ops.datasets.lookup.paths import SHARD
from detection_ops.errors import DataError
from detection_ops.records import framing, schema, tf_example

YOLO_CONFIG, YOLO_LIST = "data.yaml", ".detection_ops_files"
RESULTS, PICTURES = "detections.json", "pictures.json"  # Those of `predict`.

# Other programs keep a record's features in a map, and so store them in another order.
_FIRST_KEYS = [schema.ENCODED, schema.FORMAT, schema.WIDTH, schema.HEIGHT, schema.FILENAME]
_FIRST_KEYS += [schema.SOURCE_ID, schema.SHA256]
_COCO_START = re.compile(
    rb'\{"info": \{("contributor": "detection_ops".*)?\}, "licenses": \[\],\n"categories": \[\n'
)


class Output(NamedTuple):
    folder: str
    format: str | None  # None if it is no dataset
    paths: list[str]


def find(paths: Iterable[str]) -> list[Output]:
    """Returns this package's outputs among the files `paths`, other than records."""
    marks = {YOLO_CONFIG: ("yolo", list_yolo_files), PICTURES: (None, list_prediction_files)}
    folders: dict[tuple, None] = {}
    for folder, name in map(os.path.split, paths):
        if name in marks:
            folders[(folder, *marks[name])] = None
        elif name.endswith(".json") and os.path.isdir(os.path.join(folder, name[:-5])):
            folders[folder, "coco", list_coco_files] = None
    return [
        Output(folder, kind, [os.path.join(folder, *name.split("/")) for name in names])
        for folder, kind, list_files in folders
        if (names := list_files(folder))
    ]


def list_record_files(folder: str) -> list[str]:
    def is_own(name: str) -> bool:
        try:
            _, record = next(framing.read(files.join(folder, name)))
        except DataError:
            return False
        [(_, features)] = tf_example.parse(record)
        return [*features][: len(_FIRST_KEYS)] == _FIRST_KEYS

    return [name for name in files.list_folder(folder) if SHARD.fullmatch(name) and is_own(name)]


def list_coco_files(folder: str) -> list[str]:
    found = []
    for name in files.list_folder(folder):
        if not name.endswith(".json") or files.is_folder(path := files.join(folder, name)):
            continue
        with files.open_binary(path) as stream:
            if not _COCO_START.match(stream.read(512)):
                continue
        stated = re.findall(rb'"file_name": ("(?:[^"\\]|\\.)*")', files.read_bytes(path))
        images = [f"{name[:-5]}/{json.loads(image)}" for image in stated]
        found += [name, *filter(re.compile(r"[^/]+/[^/\\.][^/\\]*").fullmatch, images)]
    return found


def list_yolo_files(folder: str) -> list[str]:
    if not files.exists(path := files.join(folder, YOLO_LIST)):
        return []
    listed = files.read_bytes(path).decode(errors="replace").split("\n")
    is_inside = re.compile(r"(images|labels)/\w[^/\\]*/[^/\\.][^/\\]*").fullmatch
    return [YOLO_CONFIG, YOLO_LIST, *filter(is_inside, listed)]


def list_prediction_files(folder: str) -> list[str]:
    try:
        names = json.loads(files.read_bytes(files.join(folder, PICTURES))).values()
        is_inside = all(not os.path.isabs(x) and ".." not in re.split(r"[/\\]", x) for x in names)
    except (AttributeError, OSError, TypeError, ValueError):
        return []
    return [RESULTS, PICTURES, *names] if is_inside else []
