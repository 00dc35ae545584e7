"""Reads CVAT's XML, for images and for video."""

import collections
import os
from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from detection_ops.datasets import boxes, masks
from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Instance,
    Keypoints,
    bounds,
)
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import cvat_frames, documents, outlines, values
from detection_ops.errors import DataError

NAME = "CVAT"

_CUBOID = [f"{axis}{at}{face}" for face in "12" for at in ("tl", "bl", "tr", "br") for axis in "xy"]


def find(context: ReadContext) -> list[str]:
    return documents.showing(context, ".xml", rb"\A(\s|<[?!][^>]*>)*<annotations[\s>/]", 2048)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: list[Entry] = []
    names: list[str] = []
    skeletons: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    for path in paths:
        root = documents.parse_xml(context.texts, path)
        for label in root.iterfind("meta/*/labels/label"):
            name, parent = (values.name(label.findtext(tag)) for tag in ("name", "parent"))
            if parent and name not in skeletons[parent]:
                skeletons[parent] += (name,)
            elif name and not parent:
                names.append(name)
        file = _File(context, path, root.findtext("meta/*/subset"))
        entries += map(file.image, root.iterfind("image"))
        if root.find("track") is not None or root.find("image") is None:
            entries += file.frames(root)
    ids = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return Annotations(entries, ids, skeletons=skeletons)


class _File:
    def __init__(self, context: ReadContext, path: str, subset: str | None) -> None:
        self._context, self._path, self._origin = context, path, context.folder.short(path)
        self._subset = subset  # That of a task or a job. A project states it for each image.

    def _entry(self, name: str, subset: str | None) -> Entry:
        subset = subset or self._subset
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
        """Each frame that was shown. A track's shapes between key frames are written out."""
        found: dict[str, dict[int, list]] = collections.defaultdict(
            lambda: collections.defaultdict(list)
        )
        for number, track in enumerate(root.iterfind("track")):
            with documents.at(f"{self._path}, track {number}", NAME):
                own = int(track.get("id", number))
                for shape in track:
                    frame = int(shape.attrib["frame"])
                    if shape.get("outside") != "1":
                        found[track.get("subset", "")][frame].append((shape, track, own))
        with documents.at(f"{self._path}, <meta>", NAME):
            tasks = cvat_frames.read_tasks(root)
        size, entries = root.find("meta//original_size"), []
        for subset in sorted({*found, *tasks}):
            near = self._context.folder.index.images_for(self._path, f"images/{subset}")
            with documents.at(self._path, NAME):
                images = cvat_frames.assign_images(tasks.get(subset, []), near, found[subset])
            for frame in sorted({*images, *found[subset]}):
                path = images.get(frame)
                name = os.path.basename(path) if path else f"frame_{frame:06d}"
                with documents.at(f"{self._path}, frame {frame}", NAME):
                    entries.append(entry := self._entry(f"{subset}/{name}".lstrip("/"), subset))
                    entry.path = path
                    if size is not None and len(tasks.get(subset, ())) < 2 and len(tasks) < 2:
                        entry.size = values.stated_size(*map(size.findtext, ("width", "height")))
                    self._fill(entry, found[subset][frame])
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
                corners=boxes.rotate_offsets(corners, centre, degrees) if degrees else None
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
                return Instance(name, patch.box(), masks.Parts.of(patch))
            except DataError as error:
                raise DataError(f"{error}. Export it again.") from None
    return None


def _joint(point: Element) -> list[float]:
    if point.get("outside") == "1":
        return [0, 0, 0]
    return [*_points(point)[0], 1 if point.get("occluded") == "1" else 2]
