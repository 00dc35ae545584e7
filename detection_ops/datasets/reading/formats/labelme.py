"""Reads LabelMe: one JSON file per image, which may hold the image too."""

import base64
import functools
from typing import Any

import numpy as np

from detection_ops.datasets import images, masks
from detection_ops.datasets.annotations import Annotations, Entry, Instance, bounds
from detection_ops.datasets.lookup.paths import parts, stem
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import class_lists, documents, outlines, values
from detection_ops.errors import DataError

NAME = "LabelMe"

_IGNORE = "__ignore__"
_RESERVED = (_IGNORE, "_background_", "__background__")


def find(context: ReadContext) -> list[str]:
    sign = rb'"shapes"\s*:\s*\[\s*(\]|\{[^{}]*"(label|points|flags)")|"image(Data|Path)"\s*:'
    return documents.showing(context, ".json", sign, 8192)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    for path in sorted(set(context.folder.with_ending(".json")) - set(paths)):
        if context.folder.index.namesakes(
            stem(path)
        ):  # It may be an image's file that was cut short.
            documents.parse_json(path, context.texts.read(path))
    documents.note_others(context, paths, NAME)
    entries = list(context.parse(_entry, [(path,) for path in paths]))
    for entry in entries:
        entry.split = context.folder.split_of(entry.origin)
        entry.origin = context.folder.short(entry.origin)
    return Annotations(entries, class_lists.ids(context, entries), per_image=True)


def _embedded(path: str, encoding: str | None) -> bytes:
    with documents.at('"imageData"', NAME):
        document = documents.parse_json(path, Texts("", encoding).read(path))
        return base64.b64decode(document["imageData"].rpartition(",")[2])


def _entry(texts: Texts, path: str) -> Entry:
    document = documents.parse_json(path, texts.read(path))
    drawn: list[tuple[Any, Instance]] = []
    marked = []
    with documents.at(path, NAME):
        entry = Entry(path, str(document.get("imagePath") or stem(path)), [], tool=NAME)
        entry.size = values.stated_size(document.get("imageWidth"), document.get("imageHeight"))
        if document.get("imageData"):
            entry.name, entry.path = parts(entry.name)[-1], path
            entry.content = functools.partial(_embedded, path, texts.encoding)
        if flags := [name for name, is_set in (document.get("flags") or {}).items() if is_set]:
            texts.warn("flags of images, not stored", f"{path}: {flags[0]}")
        for index, shape in enumerate(documents.listed(document["shapes"])):
            with documents.at(f"{path}, shapes[{index}]", NAME):
                name, group = values.class_name(shape["label"]), shape.get("group_id")
                group = None if group is None else str(group)
                if name in _RESERVED:
                    where = f"{path}, shapes[{index}]"
                    if name != _IGNORE and (hole := _instance(name, shape)):
                        drawn = [(group, _cut_out(item, hole)) for group, item in drawn]
                        texts.warn(
                            f"shapes labelled {name}, cut out of the masks below them", where
                        )
                    else:
                        texts.left_out(f"shapes labelled {name}, which is no class", where)
                elif shape.get("shape_type") == "point":
                    x, y = outlines.points(shape["points"], 1, 1)[0].tolist()
                    marked.append(outlines.Point(name, x, y, group))
                elif item := _instance(name, shape):
                    drawn.append((group, _with_flags(texts, path, item, shape)))
                else:
                    reason = f'shapes of the type "{str(shape["shape_type"])[:40]}"'
                    texts.left_out(reason, f"{path}, shapes[{index}]")
    # A point with the label of its group's shape is a part of that, and with another a keypoint.
    names = {(group, item.name) for group, item in drawn}
    same = [point for point in marked if (point.group, point.name) in names]
    others = [point for point in marked if (point.group, point.name) not in names]
    objects, lone = outlines.with_points(outlines.joined([*drawn, *map(_dot, same)]), others)
    entry.objects = [*objects, *outlines.joined(map(_dot, lone)).values()]
    return entry


def _cut_out(item: Instance, hole: Instance) -> Instance:
    """LabelMe paints shapes in their order, so a background shape makes a hole in earlier ones."""
    if item.mask is None:
        return item
    left, top, right, bottom = hole.box
    cut = masks.Parts.of(hole.mask or [[left, top, right, top, right, bottom, left, bottom]])
    return item._replace(
        mask=masks.Parts(masks.Parts.of(item.mask).steps + [(x, False) for x, _ in cut.steps])
    )


def _dot(point: outlines.Point) -> tuple[Any, Instance]:
    return point.group, outlines.filled(point.name, outlines.dots(np.array([point[1:3]])))


def _with_flags(texts: Texts, path: str, item: Instance, shape: dict[str, Any]) -> Instance:
    flags = {**(shape.get("flags") or {}), "description": shape.get("description")}
    known, others = values.attributes({**flags, "difficult": shape.get("difficult", False)} | flags)
    for name in others:
        texts.warn(values.UNUSED, f"{path}: {name}")
    return item._replace(**known)


def _instance(name: str, shape: dict[str, Any]) -> Instance | None:
    given = shape["points"]
    match shape.get("shape_type") or "polygon":
        case "rectangle":
            return Instance(name, bounds([outlines.points(given, 2)]))
        case "oriented_rectangle" | "rotation":
            corners = outlines.points(given, 4, 4).ravel()
            return Instance(name, bounds([corners]), corners=corners)
        case "polygon":
            return outlines.filled(name, [outlines.points(given, 1)])
        case "circle":
            centre, rim = outlines.points(given, 2, 2)
            return outlines.filled(name, [outlines.ellipse(centre, [np.hypot(*rim - centre)] * 2)])
        case "line" | "linestrip" if len(given) > 1:
            return outlines.filled(name, outlines.stroke(outlines.points(given, 2)))
        case "points" | "line" | "linestrip":
            return outlines.filled(name, outlines.dots(outlines.points(given, 1)))
        case "mask":
            left, top = map(int, outlines.points(given, 2, 2).min(0))
            try:
                pixels = images.rgb(base64.b64decode(shape["mask"]), exif=False).max(2) > 0
            except DataError as error:
                raise DataError(f'its "mask" cannot be read: {error}. Draw it again.') from None
            patch = masks.Patch(left, top, masks.to_rle(pixels.T))
            return Instance(name, patch.box(), masks.Parts.of(patch))
    return None
