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
    compute_bounds,
)
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import cvat_frames, documents, outlines, values
from detection_ops.errors import DataError

NAME = "CVAT"

_CUBOID = [f"{axis}{at}{face}" for face in "12" for at in ("tl", "bl", "tr", "br") for axis in "xy"]


def find(context: ReadContext) -> list[str]:
    return documents.find_matching(context, ".xml", rb"\A(\s|<[?!][^>]*>)*<annotations[\s>/]", 2048)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: list[Entry] = []
    names: list[str] = []
    skeletons: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    for path in paths:
        root = documents.parse_xml(context.texts, path)
        for label in root.iterfind("meta/*/labels/label"):
            name, parent = (values.clean_name(label.findtext(tag)) for tag in ("name", "parent"))
            if parent and name not in skeletons[parent]:
                skeletons[parent] += (name,)
            elif name and not parent:
                names.append(name)
        file = _FileReader(context, path, root.findtext("meta/*/subset"))
        entries += map(file.read_image, root.iterfind("image"))
        if root.find("track") is not None or root.find("image") is None:
            entries += file.read_frames(root)
    ids = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return Annotations(entries, ids, skeletons=skeletons)


class _FileReader:
    def __init__(self, context: ReadContext, path: str, subset: str | None) -> None:
        self._context, self._path, self._origin = context, path, context.folder.shorten(path)
        self._subset = subset  # That of a task or a job. A project states it for each image.

    def _make_entry(self, name: str, subset: str | None) -> Entry:
        subset = subset or self._subset
        split = values.parse_split_name(None if subset == "default" else subset)
        return Entry(
            self._origin, name, [], split=split or self._context.folder.get_table_split(self._path)
        )

    def read_image(self, element: Element) -> Entry:
        with documents.locate_errors(f"{self._path}, image {element.get('id')}", NAME):
            entry = self._make_entry(element.attrib["name"], element.get("subset"))
            entry.size = values.parse_size(element.get("width"), element.get("height"))
            self._add_shapes(entry, ((shape, shape, None) for shape in element))
        return entry

    def read_frames(self, root: Element) -> list[Entry]:
        """Returns an entry for each frame that was shown. CVAT has interpolated the tracks."""
        found: dict[str, dict[int, list]] = collections.defaultdict(
            lambda: collections.defaultdict(list)
        )
        for number, track in enumerate(root.iterfind("track")):
            with documents.locate_errors(f"{self._path}, track {number}", NAME):
                own = int(track.get("id", number))
                for shape in track:
                    frame = int(shape.attrib["frame"])
                    if shape.get("outside") != "1":
                        found[track.get("subset", "")][frame].append((shape, track, own))
        with documents.locate_errors(f"{self._path}, <meta>", NAME):
            tasks = cvat_frames.read_tasks(root)
        size, entries = root.find("meta//original_size"), []
        for subset in sorted({*found, *tasks}):
            near = self._context.folder.index.list_images(self._path, f"images/{subset}")
            with documents.locate_errors(self._path, NAME):
                images = cvat_frames.assign_images(tasks.get(subset, []), near, found[subset])
            for frame in sorted({*images, *found[subset]}):
                path = images.get(frame)
                name = os.path.basename(path) if path else f"frame_{frame:06d}"
                with documents.locate_errors(f"{self._path}, frame {frame}", NAME):
                    entries.append(
                        entry := self._make_entry(f"{subset}/{name}".lstrip("/"), subset)
                    )
                    entry.path = path
                    if size is not None and len(tasks.get(subset, ())) < 2 and len(tasks) < 2:
                        entry.size = values.parse_size(*map(size.findtext, ("width", "height")))
                    self._add_shapes(entry, found[subset][frame])
        return entries

    def _add_shapes(
        self, entry: Entry, shapes: Iterable[tuple[Element, Element, int | None]]
    ) -> None:
        """Adds shapes, each given with the element that has its label and with its track id."""
        notes, drawn, marked, tags = self._context.notes, [], [], []
        for index, (shape, owner, track) in enumerate(shapes):
            place = f"{entry.name}, <{shape.tag}> {index}"
            where = f"{self._origin}, {place}"
            with documents.locate_errors(f"{self._path}, {place}", NAME):
                name, group = values.parse_class(owner.get("label")), owner.get("group_id")
                group = None if group == "0" else group
                if shape.tag == "tag":
                    tags.append(name)
                elif shape.tag == "points" and group and len(found := _parse_points(shape)) == 1:
                    marked.append(outlines.Point(name, found[0, 0], found[0, 1], group))
                elif item := _parse_shape(name, shape):
                    given = {x.get("name", ""): x.text for x in shape.iterfind("attribute")}
                    known, others = values.split_attributes(
                        given | {"occluded": shape.get("occluded")}
                    )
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
        objects, lone = outlines.attach_keypoints(outlines.merge_groups(drawn), marked)
        entry.objects = objects + [
            _make_keypoint_object(x.name, ["0"], np.array([[x.x, x.y, 2]])) for x in lone
        ]
        entry.labels = {"present": tags} if tags else None


def _parse_numbers(shape: Element, *names: str) -> list[float]:
    return values.parse_numbers([shape.get(name) for name in names], names)


def _parse_points(shape: Element) -> np.ndarray:
    pairs = shape.attrib["points"].strip("; ").split(";")
    return outlines.parse_points([pair.split(",") for pair in pairs], 1)


def _padded_bounds(points: np.ndarray) -> tuple[float, float, float, float]:
    """Returns the box around points. A single point or a level line gets some width."""
    margin = outlines.DOT * (np.ptp(points, axis=0) < 1)
    return compute_bounds([points - margin, points + margin])


def _make_keypoint_object(name: str, joints: list[str], rows: np.ndarray) -> Instance:
    return Instance(
        name, _padded_bounds(rows[rows[:, 2] > 0, :2]), None, Keypoints((*joints,), rows)
    )


def _parse_shape(name: str, shape: Element) -> Instance | None:
    degrees = values.parse_number(shape.get("rotation") or 0, "rotation")
    match shape.tag:
        case "box":
            left, top, right, bottom = _parse_numbers(shape, "xtl", "ytl", "xbr", "ybr")
            return Instance(name, (left, top, right, bottom), rotation=degrees)
        case "ellipse":
            centre, radii = _parse_numbers(shape, "cx", "cy"), _parse_numbers(shape, "rx", "ry")
            item = outlines.make_object(name, [outlines.make_ellipse(centre, radii, degrees)])
            corners = np.multiply([[-1, -1], [1, -1], [1, 1], [-1, 1]], radii)
            return item._replace(
                corners=boxes.rotate_offsets(corners, centre, degrees) if degrees else None
            )
        case "polygon":
            return outlines.make_object(name, [_parse_points(shape)])
        case "polyline":
            return Instance(name, _padded_bounds(_parse_points(shape)))
        case "cuboid":
            return Instance(name, compute_bounds([_parse_numbers(shape, *_CUBOID)]))
        case "points":
            rows = np.insert(_parse_points(shape), 2, 2, 1)
            return _make_keypoint_object(name, [*map(str, range(len(rows)))], rows)
        case "skeleton":
            joints = {
                values.parse_class(x.get("label")): _parse_joint(x)
                for x in shape.iterfind("points")
            }
            rows = np.reshape([*joints.values()], (-1, 3))
            return _make_keypoint_object(name, [*joints], rows) if rows[:, 2].any() else None
        case "mask":
            left, top, width, height = map(
                int, _parse_numbers(shape, "left", "top", "width", "height")
            )
            runs = [int(run) for run in shape.attrib["rle"].split(",")]
            patch = masks.Patch(left, top, {"size": (width, height), "counts": runs})
            try:
                return Instance(name, patch.box(), masks.LayeredMask.of(patch))
            except DataError as error:
                raise DataError(f"{error}. Export it again.") from None
    return None


def _parse_joint(point: Element) -> list[float]:
    if point.get("outside") == "1":
        return [0, 0, 0]
    return [*_parse_points(point)[0], 1 if point.get("occluded") == "1" else 2]
