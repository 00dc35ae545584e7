"""Reads Pascal VOC and roLabelImg: one XML file per image, and lists of the splits."""

import functools
import math
import sys
from typing import Any
from xml.etree import ElementTree

from detection_ops.datasets.annotations import Annotations, Entry, Instance
from detection_ops.datasets.lookup.paths import GENERIC_FOLDERS, get_stem, split_path
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, values, voc_segmentation
from detection_ops.errors import DataError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_TAGS = tuple(f"<{tag}>" for tag in _CORNERS)
_TURNED = ("cx", "cy", "w", "h", "angle")
_FLAGS = ("difficult", "truncated")


def find(context: ReadContext) -> list[str]:
    return context.folder.find_files(".xml") if voc_segmentation.has_xml(context) else []


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    entries = []
    for path, found in zip(paths, context.parse(_read_entry, paths), strict=True):
        if found is None:
            context.notes.left_out("XML files that are not Pascal VOC", folder.shorten(path))
            continue
        entry, stated_folder = found
        entry.origin, entry.split = folder.shorten(path), folder.get_split(path)
        if stated_folder and folder.index.is_told_by(stated_folder, entry.name, path):
            entry.name = f"{stated_folder}/{entry.name}"
        entries.append(entry)
    if not entries:
        raise DataError(
            f"{paths[0]} is not Pascal VOC, whose root element is <annotation>. "
            "Export the dataset as Pascal VOC, COCO or YOLO."
        )
    voc_segmentation.read_split_lists(context, "main")
    voc_segmentation.attach_masks(context, entries)
    return Annotations(entries, class_lists.read_ids(context, entries), per_image=True)


@functools.lru_cache(maxsize=1024)
def _strip_namespace(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def _read_entry(texts: TextReader, path: str) -> tuple[Entry, str] | None:
    """Also returns the name of the image's folder, if only <path> or <folder> states it."""
    root = documents.parse_xml(texts, path)
    for element in root.iter():
        element.tag = _strip_namespace(element.tag)
    if root.tag != "annotation":
        return None
    objects = []
    grouped = values.may_be_thousands(x.text or "" for box in root.iter("bndbox") for x in box)
    for index, element in enumerate(root.iter("object")):
        with documents.locate_errors(f"{path}, object {index}", "Pascal VOC"):
            objects += _parse_objects(element, grouped)
    size = root.find("size")
    stated = None if size is None else values.parse_size(*map(size.findtext, ("width", "height")))
    name = root.findtext("filename", "").strip() or get_stem(path)
    folders = split_path(root.findtext("path", ""))[:-1] or split_path(root.findtext("folder", ""))
    specific = [x for x in folders if x.lower() not in GENERIC_FOLDERS]
    has_folder = len(split_path(name)) > 1
    return Entry(path, name, objects, size=stated), "" if has_folder else "".join(specific[-1:])


def _parse_objects(element: ElementTree.Element, may_be_grouped: bool) -> list[Instance]:
    """Parses an <object>. It usually has one box, but some programs write several."""
    name = sys.intern(values.clean_name(element.findtext("name")))
    if not name:
        raise DataError("it has no <name>. Add the name of its class.")
    degrees = element.findtext("attributes/attribute[name='rotation']/value", "").strip()  # CVAT's
    extras: dict[str, Any] = {t: values.parse_flag(element.findtext(t), f"<{t}>") for t in _FLAGS}
    extras["rotation"] = values.parse_number(degrees or 0, "its rotation")
    instances = []
    for box in element.findall("bndbox"):
        written = [box.findtext(tag) for tag in _CORNERS]
        x0, y0, x1, y1 = values.parse_numbers(written, _CORNER_TAGS)
        if may_be_grouped:
            whole = [str(text).replace(".", "") for text in written]
            extras["grouped_box"] = tuple(values.parse_numbers(whole, _CORNER_TAGS))
        instances.append(Instance(name, (x0, y0, x1, y1), **extras))
    for box in element.findall("robndbox"):
        x, y, width, height, angle = values.parse_numbers([*map(box.findtext, _TURNED)], _TURNED)
        upright = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        # Some forks write the box around it as well.
        instances = [item for item in instances if item.rotation]
        instances.append(
            Instance(name, upright, **extras)._replace(
                rotation=math.degrees(angle) or 360, grouped_box=None
            )
        )
    if not instances:
        raise DataError("it has no <bndbox>. Add one with xmin, ymin, xmax and ymax.")
    return instances
