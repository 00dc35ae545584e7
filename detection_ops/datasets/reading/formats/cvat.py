"""Reads CVAT's XML, for images and for video."""

import collections
import os
from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from detection_ops.datasets import masks
from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Instance,
    Keypoints,
    bounds,
    natural_order,
)
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import documents, outlines, values
from detection_ops.errors import DataError

NAME = "CVAT"

_CUBOID = [f"{axis}{at}{face}" for face in "12" for at in ("tl", "bl", "tr", "br") for axis in "xy"]


def find(context: ReadContext) -> list[str]:
    return documents.showing(context, ".xml", rb"\A(\s|<[?!][^>]*>)*<annotations[\s>/]", 2048)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: list[Entry] = []
    names: list[str] = []
    has_tracks = False
    for path in paths:
        root = documents.parse_xml(context.texts, path)
        labels = [x for x in root.iterfind("meta/*/labels/label") if not x.findtext("parent")]
        names += filter(None, (values.name(label.findtext("name")) for label in labels))
        file = _File(context, path)
        entries += map(file.image, root.iterfind("image"))
        if root.find("track") is not None:
            entries, has_tracks = entries + file.frames(root), True
    ids = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return Annotations(entries, ids, bare_is_background=has_tracks and not context.folder.is_file)


class _File:
    def __init__(self, context: ReadContext, path: str) -> None:
        self._context, self._path, self._origin = context, path, context.folder.short(path)

    def _entry(self, name: str, subset: str | None) -> Entry:
        split = values.split(None if subset == "default" else subset)
        return Entry(
            self._origin, name, [], split=split or self._context.folder.split_of_table(self._path)
        )

    def image(self, element: Element) -> Entry:
        with documents.at(f"{self._path}, image {element.get('id')}", NAME):
            entry = self._entry(element.attrib["name"], element.get("subset"))
            entry.size = values.stated_size(element.get("width"), element.get("height"))
            self._fill(entry, ((shape, shape, None) for shape in element))
        return entry

    def frames(self, root: Element) -> list[Entry]:
        """Each frame that a track passes. A track's shapes between key frames are written out."""
        found: dict[tuple[str, int], list] = collections.defaultdict(list)
        for number, track in enumerate(root.iterfind("track")):
            with documents.at(f"{self._path}, track {number}", NAME):
                own = int(track.get("id", number))
                for shape in track:
                    shapes = found[track.get("subset", ""), int(shape.attrib["frame"])]
                    shapes += [(shape, track, own)] * (shape.get("outside") != "1")
        folder, entries = self._context.folder, []
        size = root.find("meta//original_size")
        # Frames that someone took from the video have other names, and only their order is known.
        home = os.path.join(
            folder.image_root if folder.images_given else os.path.dirname(self._path), ""
        )
        inside = sorted((x for x in folder.images if x.startswith(home)), key=natural_order)
        by_order = str(len(inside)) == root.findtext("meta/*/size", "").strip()
        by_order &= not folder.namesakes("frame_000000") and all(x < len(inside) for _, x in found)
        if by_order:
            self._context.notes.warn("videos whose frames were taken in name order", self._origin)
        for (subset, frame), shapes in sorted(found.items()):
            name = "/".join(filter(None, (subset, f"frame_{frame:06d}")))
            with documents.at(f"{self._path}, frame {frame}", NAME):
                entries.append(entry := self._entry(name, subset))
                if by_order and 0 <= frame < len(inside):
                    entry.name, entry.path = os.path.basename(inside[frame]), inside[frame]
                if size is not None:
                    entry.size = values.stated_size(*map(size.findtext, ("width", "height")))
                self._fill(entry, shapes)
        return entries

    def _fill(self, entry: Entry, shapes: Iterable[tuple[Element, Element, int | None]]) -> None:
        """Each shape comes with the element that has its label, and its track's id."""
        notes, drawn, marked, tags = self._context.notes, [], [], []
        for index, (shape, owner, track) in enumerate(shapes):
            place = f"{entry.name}, <{shape.tag}> {index}"
            where = f"{self._origin}, {place}"
            with documents.at(f"{self._path}, {place}", NAME):
                name, group = values.class_name(owner.get("label")), owner.get("group_id")
                group = None if group == "0" else group
                if shape.tag == "tag":
                    tags.append(name)
                elif shape.tag == "points" and group and len(found := _points(shape)) == 1:
                    marked.append(outlines.Point(name, found[0, 0], found[0, 1], group))
                elif item := _instance(name, shape):
                    given = {x.get("name", ""): x.text for x in shape.iterfind("attribute")}
                    known, others = values.attributes(given | {"occluded": shape.get("occluded")})
                    for other in others:
                        notes.warn(values.UNUSED, f"{where}: {other}")
                    if shape.tag in ("polyline", "cuboid"):
                        notes.warn(f"{shape.tag}s, stored as the box around them", where)
                    # Turned boxes have no union.
                    drawn.append(
                        (None if item.rotation else group, item._replace(track=track, **known))
                    )
                else:
                    notes.left_out(f"<{shape.tag}> elements that are no object", where)
        objects, lone = outlines.with_points(outlines.joined(drawn), marked)
        entry.objects = objects + [_posed(x.name, ["0"], np.array([[x.x, x.y, 2]])) for x in lone]
        entry.labels = {"present": tags} if tags else None


def _numbers(shape: Element, *names: str) -> list[float]:
    return values.numbers([shape.get(name) for name in names], names)


def _points(shape: Element) -> np.ndarray:
    pairs = shape.attrib["points"].strip("; ").split(";")
    return outlines.points([pair.split(",") for pair in pairs], 1)


def _around(points: np.ndarray) -> tuple[float, float, float, float]:
    """A point or a level line gets some width."""
    margin = outlines.DOT * (np.ptp(points, axis=0) < 1)
    return bounds([points - margin, points + margin])


def _posed(name: str, joints: list[str], rows: np.ndarray) -> Instance:
    return Instance(name, _around(rows[rows[:, 2] > 0, :2]), None, Keypoints((*joints,), rows))


def _instance(name: str, shape: Element) -> Instance | None:
    degrees = values.number(shape.get("rotation") or 0, "rotation")
    match shape.tag:
        case "box":
            left, top, right, bottom = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
            return Instance(name, (left, top, right, bottom), rotation=degrees)
        case "ellipse":
            centre, radii = _numbers(shape, "cx", "cy"), _numbers(shape, "rx", "ry")
            item = outlines.filled(name, [outlines.ellipse(centre, radii, degrees)])
            corners = np.multiply([[-1, -1], [1, -1], [1, 1], [-1, 1]], radii)
            return item._replace(
                corners=outlines.turned(corners, centre, degrees) if degrees else None
            )
        case "polygon":
            return outlines.filled(name, [_points(shape)])
        case "polyline":
            return Instance(name, _around(_points(shape)))
        case "cuboid":
            return Instance(name, bounds([_numbers(shape, *_CUBOID)]))
        case "points":
            rows = np.insert(_points(shape), 2, 2, 1)
            return _posed(name, [*map(str, range(len(rows)))], rows)
        case "skeleton":
            joints = {
                values.class_name(x.get("label")): _joint(x) for x in shape.iterfind("points")
            }
            rows = np.reshape([*joints.values()], (-1, 3))
            return _posed(name, [*joints], rows) if rows[:, 2].any() else None
        case "mask":
            left, top, width, height = map(int, _numbers(shape, "left", "top", "width", "height"))
            runs = [int(run) for run in shape.attrib["rle"].split(",")]
            patch = masks.Patch(left, top, {"size": (width, height), "counts": runs})
            try:
                return Instance(name, patch.box(), masks.Parts([patch], []))
            except DataError as error:
                raise DataError(f"{error}. Export it again.") from None
    return None


def _joint(point: Element) -> list[float]:
    if point.get("outside") == "1":
        return [0, 0, 0]
    return [*_points(point)[0], 1 if point.get("occluded") == "1" else 2]
