"""Reads COCO and LVIS: boxes, polygons, both run-length encodings, crowds, keypoints, panoptic."""

import array
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from detection_ops.datasets import masks
from detection_ops.datasets.annotations import (
    OWN_TOOL,
    Annotations,
    Box,
    Entry,
    Instance,
    Keypoints,
    SemanticMask,
    compute_bounds,
    natural_sort_key,
    number_repeats,
)
from detection_ops.datasets.label_images import Segment
from detection_ops.datasets.lookup.paths import LABEL_MAP, SPLIT_NAME, get_stem
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import documents, label_studio, values
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import DataError

_COCO_KEY = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_HEAD_BYTES = 1 << 20
_LISTS = {"neg_category_ids": "absent", "not_exhaustive_category_ids": "incomplete"}
_FLAGS = ("iscrowd", "difficult", "truncated", "group_of")

_Category = tuple[str, tuple[str, ...]]  # its name, and the names of its keypoints


def find(context: ReadContext) -> list[str]:
    """Returns the JSON files that look like COCO's."""
    return list(filter(_looks_like_coco, context.folder.find_files(".json")))


def _looks_like_coco(path: str) -> bool:
    head = documents.read_head(path, _HEAD_BYTES)
    if b'"categories"' in head:  # In a long file, the other lists may come much later.
        is_long = os.path.getsize(path) > _HEAD_BYTES
        has_lists = is_long or b'"annotations"' in head or b'"images"' in head
    else:
        has_lists = bool(_COCO_KEY.search(head))
    return has_lists and not (head.lstrip().startswith(b"[") or label_studio.holds_tasks(head))


def read(context: ReadContext, paths: list[str]) -> Annotations:
    documents.note_other_json(context, paths, "COCO")
    entries: list[Entry] = []
    declared: set[tuple[int, str]] = set()
    skeletons: dict[str, tuple[str, ...]] = {}
    panoptic: list[str] = []
    source_ids: dict[str, dict[int, str]] = {}
    frequencies: dict[str, str] = {}
    renamed: dict[tuple[Any, str], str] = {}

    def loaded() -> Iterator[tuple[str, dict[str, Any]]]:
        for path in paths:
            document = _load(path, context.texts.read(path))
            first = (document.get("annotations") or [{}])[0]
            if isinstance(first, dict) and "segments_info" in first:
                panoptic.append(path)
            elif isinstance(first, dict) and "caption" in first:
                context.notes.left_out("JSON files of captions", context.folder.shorten(path))
            else:
                yield path, document
        has_others = any(entry.objects for entry in entries)
        for path in panoptic:
            if has_others:
                reason = "panoptic JSON files beside others; name one to convert it"
                context.notes.left_out(reason, context.folder.shorten(path))
            else:
                yield path, _load(path, context.texts.read(path))

    for path, document in loaded():
        categories = _separate_namesakes(path, _parse_categories(path, document), renamed)
        entries += _parse_images(context, path, document, categories)
        declared |= {(number, name) for number, (name, _) in categories.items()}
        own = source_ids.setdefault((entries and entries[-1].split) or "train", {})
        for item in document.get("categories") or ():
            name = categories[number := _normalise_id(item["id"])][0]
            frequencies[name] = str(item.get("frequency"))
            if isinstance(number, int):
                own[number] = name
        for name, points in categories.values():
            skeletons[name] = (*dict.fromkeys((*skeletons.get(name, ()), *points)),)
    ids = _choose_class_ids(context, declared, entries)
    annotations = Annotations(
        entries, ids, skeletons=skeletons, source_ids=source_ids, frequencies=frequencies
    )
    _read_own_label_map(context, annotations)
    return annotations


def _read_own_label_map(context: ReadContext, annotations: Annotations) -> None:
    """Adds what COCO has no place for, if `to_coco` wrote the source."""
    root = context.folder.root
    is_own = any((x.folder, x.format) == (root, "coco") for x in context.folder.outputs)
    if is_own and not context.label_map and os.path.isfile(path := os.path.join(root, LABEL_MAP)):
        own = LabelMap.load(path)
        names, twins = own.keypoint_names, own.keypoint_permutation or ()
        annotations.mirrored = {x: names[twin] for x, twin in zip(names, twins, strict=False)}
        annotations.bit_depth = own.bit_depth


def _load(path: str, text: str) -> dict[str, Any]:
    document = documents.parse_json(path, text, object_hook=_pack_polygons)
    if (
        not isinstance(document, dict)
        or not isinstance(document.get("images"), list)
        or not all(
            isinstance(document.get(key) or [], list) for key in ("annotations", "categories")
        )
    ):
        raise DataError(
            f'{path} is not COCO JSON, which is an object with the lists "images", "annotations" '
            'and "categories". Export the dataset as COCO.'
        )
    return document


def _pack_polygons(item: dict[str, Any]) -> dict[str, Any]:
    """Packs polygons while parsing: as lists of floats they take four times the memory."""
    outline = item.get("segmentation")
    if outline and isinstance(outline, list):
        try:  # noqa: SIM105
            item["segmentation"] = [array.array("d", polygon) for polygon in outline]
        except (TypeError, OverflowError):
            pass  # `_parse_mask` reads the other forms.
    return item


def _normalise_id(value: Any) -> Any:
    """Makes 7, 7.0 and "7" the same id."""
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _make_error(path: str, section: str, index: int, item: Any, error: Exception) -> DataError:
    label = f" (id {item['id']})" if isinstance(item, dict) and "id" in item else ""
    return DataError(f"{path}, {section}[{index}]{label}: {documents.explain_error(error, 'COCO')}")


def _parse_categories(path: str, document: dict[str, Any]) -> dict[Any, _Category]:
    categories: dict[Any, _Category] = {}
    for index, item in enumerate(document.get("categories") or []):
        try:
            name = values.clean_name(item["name"])
            points = tuple(values.clean_name(point) for point in item.get("keypoints") or ())
            if not name:
                raise DataError("its name is empty. Give it one.")
            if len(set(points)) < len(points):
                points = tuple(f"{point}_{i}" for i, point in enumerate(points))
            if categories.setdefault(_normalise_id(item["id"]), (name, points))[0] != name:
                raise DataError("another category has this id. Give each its own.")
        except documents.MALFORMED as error:
            raise _make_error(path, "categories", index, item, error) from None
    return categories


def _separate_namesakes(
    path: str, categories: dict[Any, _Category], renamed: dict[tuple[Any, str], str]
) -> dict[Any, _Category]:
    """Gives each category its own name. `renamed` collects those of all files by (id, name)."""
    # Roboflow lists an unused parent as category 0, at times under the name of a class.
    order = sorted(categories, key=lambda number: (number == 0, natural_sort_key(str(number))))
    names = number_repeats({number: categories[number][0] for number in order})
    for number, (stated, _) in categories.items():
        if renamed.setdefault((number, stated), names[number]) != names[number]:
            raise DataError(
                f'{path}: several categories are called "{stated}", and the files list them '
                "differently. Give each its own name, or list the same categories in every file."
            )
    return {number: (names[number], points) for number, (_, points) in categories.items()}


def _parse_images(
    context: ReadContext, path: str, document: dict[str, Any], categories: dict[Any, _Category]
) -> list[Entry]:
    origin, split = context.folder.shorten(path), context.folder.get_table_split(path)
    info = document["info"] if isinstance(document.get("info"), dict) else {}
    tool = str(info.get("contributor"))
    exported = tool == OWN_TOOL and info.get("split") == get_stem(path)
    split = get_stem(path) if exported and SPLIT_NAME.fullmatch(get_stem(path)) else split
    entries: dict[Any, Entry] = {}
    for index, item in enumerate(document.pop("images")):
        try:
            name = str(item.get("file_name") or item.get("coco_url") or item["file_name"])
            if "coco_url" in item and _LISTS.keys() & item.keys():  # LVIS has stale file names.
                name = name if context.folder.index.namesakes(name) else str(item["coco_url"])
            number = item["id"]
            own = str(int(number) if isinstance(number, float) and number.is_integer() else number)
            entry = Entry(origin, name, [], split=split, source_id=own, tool=tool)
            entry.size = values.parse_size(item.get("width"), item.get("height"))
            entry.labels = _parse_image_labels(context, origin, item, categories)
            if exported:
                entry.name, entry.filename = (
                    f"{get_stem(path)}/{name}",
                    str(item.get("source_name", name)),
                )
                entry.source_id = str(item.get("source_id", own))
            if entries.setdefault(_normalise_id(item["id"]), entry).name != entry.name:
                raise DataError("another image has this id. Give each its own.")
        except documents.MALFORMED as error:
            raise _make_error(path, "images", index, item, error) from None
    listed = document.get("annotations") or []
    stuff = {
        _normalise_id(x["id"]) for x in document.get("categories") or () if not x.get("isthing", 1)
    }
    for index, item in enumerate(listed):
        listed[index] = None  # Frees the parsed form as the compact one grows.
        try:
            owner = entries.get(_normalise_id(item["image_id"]))
            if owner and "segments_info" in item:
                _add_segments(
                    owner, _find_segment_file(context, path, item), item, categories, stuff
                )
                continue
            instance = _parse_object(item, categories)
        except documents.MALFORMED as error:
            raise _make_error(path, "annotations", index, item, error) from None
        if owner and instance:
            owner.objects.append(instance)
        else:
            reason = "with no box, mask or keypoint" if owner else 'of images not under "images"'
            context.notes.left_out(f"annotations {reason}", f"{origin}, annotations[{index}]")
    return list(entries.values())


def _parse_image_labels(
    context: ReadContext, origin: str, item: dict[str, Any], categories: dict[Any, _Category]
) -> dict[str, list[str]] | None:
    """Returns LVIS's lists of the absent and the incompletely labelled classes of an image."""
    found = {kind: list[str]() for key, kind in _LISTS.items() if item.get(key) is not None}
    for key, kind in _LISTS.items():
        for number in map(_normalise_id, item.get(key) or ()):
            if number in categories:
                found[kind].append(categories[number][0])
            else:
                reason = f'{key} that are not under "categories", not stored'
                context.notes.warn(reason, f"{origin}, image {item['id']}: {number}")
    return found or None


def _find_segment_file(context: ReadContext, path: str, item: dict[str, Any]) -> str:
    """Finds a panoptic PNG in the folder named like the JSON file, or by a unique name."""
    name = os.path.basename(str(item["file_name"]))
    usual = os.path.join(os.path.splitext(path)[0], name)
    if os.path.isfile(usual):
        return usual
    namesakes = itertools.chain(*context.folder.index.namesakes(name).values())
    others = [path for path in namesakes if os.path.basename(path) == name]
    return others[0] if len(others) == 1 else usual


def _add_segments(
    entry: Entry, file: str, item: dict[str, Any], categories: dict[Any, _Category], stuff: set[Any]
) -> None:
    """Adds the "things" as objects, and all segments as the semantic mask."""
    names: dict[int, str | None] = {0: None}
    for segment in item["segments_info"]:
        if (instance := _parse_object(segment, categories)) is None:
            raise KeyError("bbox")
        names[code := int(segment["id"])] = instance.name
        if _normalise_id(segment["category_id"]) not in stuff:
            entry.objects.append(instance._replace(mask=Segment(file, code)))
    entry.semantic = SemanticMask(file, names, names, colors_first=True)


def _parse_object(item: dict[str, Any], categories: dict[Any, _Category]) -> Instance | None:
    category = categories.get(_normalise_id(item["category_id"]))
    if category is None:
        raise DataError(f'category {item["category_id"]} is not under "categories". Add it there.')
    mask = _parse_mask(item.get("segmentation"))
    keypoints = _parse_keypoints(item.get("keypoints"), category[1])
    box: Box | None
    if item.get("bbox"):
        if not isinstance(item["bbox"], list) or len(item["bbox"]) != 4:
            raise DataError(f'"bbox" is {item["bbox"]}. Write it as [x, y, width, height].')
        x, y, width, height = values.parse_numbers(item["bbox"], ('a value of "bbox"',) * 4)
        box = (x, y, x + width, y + height)
    else:
        box = _box_around(mask, keypoints)
    if box is None:
        return None
    area = values.parse_number(item.get("area") or 0, '"area"') or None
    flags = [key in item and values.parse_flag(item[key], f'"{key}"') for key in _FLAGS]
    # CVAT writes a rotated box unrotated, but draws a mask as it lies.
    extras = item.get("attributes")
    degrees = extras.get("rotation") if isinstance(extras, dict) and mask is None else None
    rotation = values.parse_number(degrees or 0, '"rotation"')
    return Instance(category[0], box, mask, keypoints, area, *flags, rotation)  # type: ignore[call-arg]


def _parse_mask(outline: Any) -> Any:
    if not outline:
        return None
    if isinstance(outline, dict):
        height, width = map(int, outline["size"])
        counts = outline["counts"]
        runs = counts if isinstance(counts, str) else [int(count) for count in counts]
        return {"size": (height, width), "counts": runs}
    if isinstance(outline[0], int | float):
        outline = [outline]
    polygons = [p if isinstance(p, array.array) else np.array(p, float).ravel() for p in outline]
    if any(len(polygon) % 2 for polygon in polygons):
        raise DataError("a polygon has an odd number of values. Write it as x, y pairs.")
    return [polygon for polygon in polygons if len(polygon)] or None


def _parse_keypoints(flat: Any, names: tuple[str, ...]) -> Keypoints | None:
    if not flat:
        return None
    points = np.array(flat, float).ravel()
    names = names or tuple(str(i) for i in range(len(points) // 3))
    if len(points) != 3 * len(names):
        raise DataError(
            f'"keypoints" has {len(points)} values. Write x, y and visibility for each of the '
            f"{len(names)} keypoints of its category."
        )
    return Keypoints(names, points.reshape(-1, 3))


def _box_around(mask: Any, keypoints: Keypoints | None) -> Box | None:
    if isinstance(mask, list):
        return compute_bounds(mask)
    if mask:
        return masks.compute_box(mask)
    if keypoints and (labelled := keypoints.values[:, 2] > 0).any():
        return compute_bounds([keypoints.values[labelled, :2]])
    return None


def _choose_class_ids(
    context: ReadContext, declared: set[tuple[Any, str]], entries: list[Entry]
) -> dict[str, int]:
    """Returns the files' own category ids, changed only where a label map cannot hold them."""
    if not all(
        isinstance(number, int | float) and abs(number) < 2**31 - 1 for number, _ in declared
    ):
        return {}
    used = {item.name for entry in entries for item in entry.objects}
    wanted = used - {name for number, name in declared if number > 0}
    pairs = sorted((int(number), name) for number, name in declared if number > 0 or name in wanted)
    ids = {name: number for number, name in reversed(pairs)}
    if len(set(ids.values())) < len(ids):
        reason = "category ids that differ between files, numbered again by name"
        context.notes.fixed(reason, context.folder.source)
        return {name: number for number, name in enumerate(sorted(ids), 1)}
    if len(ids) < len(pairs):
        reason = "category ids that differ between files, matched by name"
        context.notes.fixed(reason, context.folder.source)
    shift = 1 - min([1, *ids.values()])
    if shift:
        reason = f"category ids raised by {shift}, since label maps count from 1"
        context.notes.fixed(reason, context.folder.source)
    return {name: number + shift for name, number in ids.items()}
