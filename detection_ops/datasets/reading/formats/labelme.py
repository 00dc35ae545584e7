"""Reads LabelMe: one JSON file per image, which may hold the image too."""

import base64
import functools
from typing import Any

import numpy as np

from detection_ops.datasets import images, masks
from detection_ops.datasets.annotations import Annotations, Entry, Instance, compute_bounds
from detection_ops.datasets.lookup.paths import get_stem, split_path
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, outlines, values
from detection_ops.errors import DataError

NAME = "LabelMe"

_IGNORE = "__ignore__"
_RESERVED = (_IGNORE, "_background_", "__background__")


def find(context: ReadContext) -> list[str]:
    sign = rb'"shapes"\s*:\s*\[\s*(\]|\{[^{}]*"(label|points|flags)")|"image(Data|Path)"\s*:'
    return documents.find_matching(context, ".json", sign, 8192)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    for path in sorted(set(context.folder.find_files(".json")) - set(paths)):
        # A file that is named after an image may be a truncated LabelMe file.
        if context.folder.index.namesakes(get_stem(path)):
            documents.parse_json(path, context.texts.read(path))
    documents.note_other_json(context, paths, NAME)
    entries = context.read_entries(_read_entry, paths)
    return Annotations(entries, class_lists.read_ids(context, entries), per_image=True)


def _read_embedded_image(path: str, encoding: str | None) -> bytes:
    with documents.locate_errors('"imageData"', NAME):
        document = documents.parse_json(path, TextReader("", encoding).read(path))
        return base64.b64decode(document["imageData"].rpartition(",")[2])


def _read_entry(texts: TextReader, path: str) -> Entry:
    document = documents.parse_json(path, texts.read(path))
    drawn: list[tuple[Any, Instance]] = []
    marked = []
    with documents.locate_errors(path, NAME):
        entry = Entry(path, str(document.get("imagePath") or get_stem(path)), [], tool=NAME)
        entry.size = values.parse_size(document.get("imageWidth"), document.get("imageHeight"))
        if embedded := document.get("imageData"):
            entry.content_size = len(embedded.rpartition(",")[2].rstrip("=")) * 3 // 4
            entry.name, entry.path = split_path(entry.name)[-1], path
            entry.content = functools.partial(_read_embedded_image, path, texts.encoding)
        if flags := [name for name, is_set in (document.get("flags") or {}).items() if is_set]:
            texts.warn("flags of images, not stored", f"{path}: {flags[0]}")
        for index, shape in enumerate(documents.expect_list(document["shapes"])):
            with documents.locate_errors(f"{path}, shapes[{index}]", NAME):
                name, group = values.parse_class(shape["label"]), shape.get("group_id")
                group = None if group is None else str(group)
                if name in _RESERVED:
                    where = f"{path}, shapes[{index}]"
                    if name != _IGNORE and (hole := _parse_shape(name, shape)):
                        drawn = [(group, _cut_out(item, hole)) for group, item in drawn]
                        texts.warn(
                            f"shapes labelled {name}, cut out of the masks below them", where
                        )
                    else:
                        texts.left_out(f"shapes labelled {name}, which is no class", where)
                elif shape.get("shape_type") == "point":
                    x, y = outlines.parse_points(shape["points"], 1, 1)[0].tolist()
                    marked.append(outlines.Point(name, x, y, group))
                elif item := _parse_shape(name, shape):
                    drawn.append((group, _add_flags(texts, path, item, shape)))
                else:
                    reason = f'shapes of the type "{str(shape["shape_type"])[:40]}"'
                    texts.left_out(reason, f"{path}, shapes[{index}]")
    # A point with the label of its group's shape is a part of that, and with another a keypoint.
    names = {(group, item.name) for group, item in drawn}
    same = [point for point in marked if (point.group, point.name) in names]
    others = [point for point in marked if (point.group, point.name) not in names]
    objects, lone = outlines.attach_keypoints(
        outlines.merge_groups([*drawn, *map(_point_to_object, same)]), others
    )
    entry.objects = [*objects, *outlines.merge_groups(map(_point_to_object, lone)).values()]
    return entry


def _cut_out(item: Instance, hole: Instance) -> Instance:
    """Erases `hole` from a mask. In LabelMe a background shape paints over earlier shapes."""
    if item.mask is None:
        return item
    left, top, right, bottom = hole.box
    cut = masks.LayeredMask.of(hole.mask or [[left, top, right, top, right, bottom, left, bottom]])
    return item._replace(
        mask=masks.LayeredMask(
            masks.LayeredMask.of(item.mask).steps + [(x, False) for x, _ in cut.steps]
        )
    )


def _point_to_object(point: outlines.Point) -> tuple[Any, Instance]:
    return point.group, outlines.make_object(point.name, outlines.make_dots(np.array([point[1:3]])))


def _add_flags(texts: TextReader, path: str, item: Instance, shape: dict[str, Any]) -> Instance:
    flags = {**(shape.get("flags") or {}), "description": shape.get("description")}
    known, others = values.split_attributes(
        {**flags, "difficult": shape.get("difficult", False)} | flags
    )
    for name in others:
        texts.warn(values.UNUSED, f"{path}: {name}")
    return item._replace(**known)


def _parse_shape(name: str, shape: dict[str, Any]) -> Instance | None:
    given = shape["points"]
    match shape.get("shape_type") or "polygon":
        case "rectangle":
            return Instance(name, compute_bounds([outlines.parse_points(given, 2)]))
        case "oriented_rectangle" | "rotation":
            corners = outlines.parse_points(given, 4, 4).ravel()
            return Instance(name, compute_bounds([corners]), corners=corners)
        case "polygon":
            return outlines.make_object(name, [outlines.parse_points(given, 1)])
        case "circle":
            centre, rim = outlines.parse_points(given, 2, 2)
            return outlines.make_object(
                name, [outlines.make_ellipse(centre, [np.hypot(*rim - centre)] * 2)]
            )
        case "line" | "linestrip" if len(given) > 1:
            return outlines.make_object(name, outlines.make_stroke(outlines.parse_points(given, 2)))
        case "points" | "line" | "linestrip":
            return outlines.make_object(name, outlines.make_dots(outlines.parse_points(given, 1)))
        case "mask":
            left, top = map(int, outlines.parse_points(given, 2, 2).min(0))
            try:
                pixels = images.decode_rgb(base64.b64decode(shape["mask"]), exif=False).max(2) > 0
            except DataError as error:
                raise DataError(f'its "mask" cannot be read: {error}. Draw it again.') from None
            patch = masks.Patch(left, top, masks.to_rle(pixels.T))
            return Instance(name, patch.box(), masks.LayeredMask.of(patch))
    return None
