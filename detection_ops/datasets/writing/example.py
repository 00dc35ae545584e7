"""Builds the record of one image and its objects, in the Object Detection API's schema."""

import hashlib
import math
import operator
from collections.abc import Iterator, Mapping

import numpy as np

from detection_ops import fields
from detection_ops.datasets import boxes, images, label_images, masks
from detection_ops.datasets.annotations import (
    FIXED,
    FLAGS,
    LEFT_OUT,
    OWN_TOOL,
    STATED,
    STORED,
    WARNING,
    Box,
    Entry,
    Instance,
    Notes,
    Schema,
    compute_bounds,
    make_printable,
)
from detection_ops.datasets.reading.orientation import describe_sizes
from detection_ops.errors import DataError
from detection_ops.images.orientation import UPRIGHT
from detection_ops.records import framing, tf_example
from detection_ops.records import schema as record_schema
from detection_ops.records.tf_example import BYTES, FLOATS, INTS

_CORNERS = ("bbox/xmin", "bbox/ymin", "bbox/xmax", "bbox/ymax")
_LABELS = {
    "present": record_schema.IMAGE_LABEL,
    "absent": record_schema.NEGATIVES,
    "incomplete": record_schema.NOT_EXHAUSTIVE,
}
_flags_of = operator.attrgetter(*FLAGS)
_ROUNDING = 0.01  # Pixels. Overshooting the edge by less is not worth a note.


def load_image(entry: Entry, schema: Schema, pixels: bool = True) -> images.PreparedImage:
    """Reads the entry's image file. Raises DataError or OSError if it cannot be used."""
    # Images that `to_coco` exported keep their bytes, even if they have an EXIF rotation.
    keep_bytes = entry.tool == OWN_TOOL and entry.boxes_on == STORED and not schema.max_side
    try:
        return images.prepare(
            entry.read_image(),
            schema.max_side,
            schema.bit_depth,
            exif=not keep_bytes,
            pixels=pixels,
        )
    except images.BitDepthError as error:
        raise images.BitDepthError(make_printable(f"{entry.path}: {error}.")) from None


def build(
    entry: Entry, image: images.PreparedImage, schema: Schema, notes: Notes
) -> tuple[dict[str, tuple[str, list]], int]:
    """Returns the features of the record, and how many objects it holds.

    For an image that was only measured, masks are run-length encodings, as scoring takes them.
    """
    frame = _AnnotationMapper(entry, image, notes)
    placed = [(i, item, frame.box(i, item)) for i, item in enumerate(entry.objects)]
    kept = [(i, item, box) for i, item, box in placed if box]
    objects = [item for _, item, _ in kept]
    filename = _encode(entry.filename or entry.name)
    features: dict[str, tuple[str, list]] = {
        "image/encoded": (BYTES, [image.encoded]),
        "image/format": (BYTES, [image.format.encode()]),
        "image/width": (INTS, [image.size[0]]),
        "image/height": (INTS, [image.size[1]]),
        "image/filename": (BYTES, [filename]),
        "image/source_id": (BYTES, [_encode(entry.source_id) if entry.source_id else filename]),
        "image/key/sha256": (BYTES, [hashlib.sha256(image.encoded).hexdigest().encode()]),
    }
    if schema.semantic:
        features[record_schema.SEMANTIC] = (BYTES, [frame.semantic(schema.classes)])
        features["image/segmentation/class/format"] = (BYTES, [b"png"])
    for kind, names in (entry.labels or {}).items():
        found = [schema.classes[name] for name in dict.fromkeys(names)]
        features[_LABELS[kind]] = (INTS, [number for number, _ in found])
        if kind == "present":
            features[record_schema.IMAGE_TEXT] = (BYTES, [_encode(name) for _, name in found])
        else:  # TensorFlow's parser cannot tell an empty list from a missing one.
            features[record_schema.IS_FEDERATED] = (INTS, [1])
    if entry.ignored_regions:
        features[record_schema.IGNORED_REGIONS] = (FLOATS, frame.ignored_regions())
    if frame.has_clipped:
        features[record_schema.BOXES_ARE_CLIPPED] = (INTS, [1])
    if image.size != image.upright_size and schema.max_side:
        features[record_schema.SHRUNK_FROM] = (INTS, [*image.upright_size[::-1]])
    if not kept:
        return features, 0

    columns: dict[str, tuple[str, list]] = {
        "class/label": (INTS, [schema.classes[item.name][0] for item in objects]),
        "class/text": (BYTES, [_encode(schema.classes[item.name][1]) for item in objects]),
    }
    for key, column in zip(_CORNERS, zip(*[box for _, _, box in kept], strict=True), strict=True):
        columns[key] = (FLOATS, list(column))
    for key, column in zip(FLAGS, zip(*map(_flags_of, objects), strict=True), strict=True):
        columns[key] = (INTS, list(map(int, column)))
    stated = [frame.stated_area(*row) for row in kept]
    drawn: list[int | None] = [None] * len(kept)
    encoded = []
    for row, (i, item, box) in enumerate(kept if schema.masks else ()):
        pixels = frame.mask(i, item, box) if schema.stores_masks or not stated[row] else None
        if pixels is not None:
            drawn[row] = int(np.count_nonzero(pixels))
        if schema.stores_masks:
            pixels = np.zeros(image.size[::-1], bool) if pixels is None else pixels
            encoded.append(images.encode(pixels, "png") if image.encoded else masks.to_rle(pixels))
    if encoded:
        columns["mask"] = (BYTES, encoded)
        columns["mask/weight"] = (FLOATS, [float(count is not None) for count in drawn])
    areas = zip(stated, drawn, (frame.box_area(box) for *_, box in kept), strict=True)
    columns["area"] = (FLOATS, [said or of_mask or of_box for said, of_mask, of_box in areas])
    if any(item.track is not None for item in objects):
        columns["track/label"] = (INTS, [-1 if x.track is None else x.track for x in objects])
    if schema.oriented:
        corners = np.array([frame.corners(item, box) for _, item, box in kept])
        for axis, key in enumerate("xy"):
            columns[f"oriented_box/{key}"] = (FLOATS, corners[..., axis].ravel().tolist())
    if schema.keypoints:
        points = [frame.keypoints(i, item, schema.keypoints) for i, item, _ in kept]
        for axis, (key, kind) in enumerate((("x", FLOATS), ("y", FLOATS), ("visibility", INTS))):
            columns[f"keypoint/{key}"] = (kind, [point[axis] for row in points for point in row])
        columns["keypoint/num"] = (INTS, [sum(point[2] > 0 for point in row) for row in points])
        rows = zip(columns["keypoint/num"][1], stated, drawn, strict=True)
        known = [int(bool(labelled and (said or of_mask))) for labelled, said, of_mask in rows]
        if any(known):  # Without it, OKS takes a box's area to stand for one that is unknown.
            columns["area/is_stated"] = (INTS, known)
        columns["keypoint/text"] = (BYTES, [_encode(name) for name in schema.keypoints] * len(kept))
    features.update((f"image/object/{key}", column) for key, column in columns.items())
    return features, len(kept)


def transform_objects(
    entry: Entry, image: images.PreparedImage, notes: Notes
) -> Iterator[Instance]:
    """Yields the objects that a record would hold, in pixels. A single polygon stays one."""
    frame = _AnnotationMapper(entry, image, notes)
    for index, item in enumerate(entry.objects):
        if (box := frame.box(index, item)) is None:
            continue
        mask = corners = points = None
        if item.mask is not None:
            mask = frame.polygon(item) or frame.mask(index, item, box)
        if item.rotation or item.corners is not None:
            corners = np.multiply(frame.corners(item, box), image.size)
        if item.keypoints:
            rows = frame.keypoints(index, item, item.keypoints.names)
            points = item.keypoints._replace(values=np.multiply(rows, (*image.size, 1)))
        box = compute_bounds([np.reshape(box, (2, 2)) * image.size])
        yield item._replace(box=box, mask=mask, keypoints=points, corners=corners, rotation=0.0)


def build_framed_record(
    entry: Entry, image: images.PreparedImage, schema: Schema, notes: Notes
) -> tuple[str, bytes, int]:
    """Returns the record's split, its bytes as a file holds them, and its number of objects."""
    features, count = build(entry, image, schema, notes)
    return entry.split or "train", framing.frame(tf_example.serialize(features)), count


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


class _AnnotationMapper:
    """Maps annotations from the image that they were drawn on to the image that is stored."""

    def __init__(self, entry: Entry, image: images.PreparedImage, notes: Notes) -> None:
        for action, reason in image.notes:
            notes.add(action, reason, entry.name)
        self._entry, self._notes, self._size = entry, notes, image.size
        self._source, self._turn, self.has_clipped = image.upright_size, UPRIGHT, False
        stored = image.turn.size(image.upright_size)
        if entry.boxes_on == STORED:
            self._source, self._turn = stored, image.turn
        if entry.size and entry.boxes_on == STATED:
            reason = "images of another size than their annotation says; the boxes were scaled"
            notes.fixed(reason, describe_sizes(entry, self._source))
            self._source = (round(entry.size[0]), round(entry.size[1]))
        elif entry.size and entry.size not in (stored, image.upright_size):
            reason = "images of another size than their annotation says; the image's size was used"
            notes.warn(reason, describe_sizes(entry, self._source))
        self._unit = (1, 1) if entry.normalised else self._source

    def box(self, index: int, item: Instance) -> Box | None:
        """Returns the normalised (xmin, ymin, xmax, ymax), or None if the box is left out."""
        width, height = self._unit
        left, top, right, bottom = item.box
        if item.rotation:
            left, top, right, bottom = compute_bounds([boxes.rotate_box(item.box, item.rotation)])
        left, top, right, bottom = left / width, top / height, right / width, bottom / height
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            fixed = self._fix(index, item, (left, top, right, bottom))
            if fixed is None:
                return None
            left, top, right, bottom = fixed
        if right * self._source[0] <= 1 and bottom * self._source[1] <= 1:
            reason = "boxes inside the first pixel; the format takes pixels, not fractions"
            self._note(WARNING, reason, index, item)
        if self._turn == UPRIGHT:
            return left, top, right, bottom
        return _sort_corners((*self._turn.point(left, top), *self._turn.point(right, bottom)))

    def corners(self, item: Instance, box: Box) -> list[tuple[float, float]]:
        """Returns four normalised, unclipped (x, y). An upright object gets those of `box`."""
        if item.corners is None and not item.rotation:
            return [(box[x], box[y]) for x, y in ((0, 1), (2, 1), (2, 3), (0, 3))]
        flat = boxes.rotate_box(item.box, item.rotation) if item.rotation else item.corners
        points = np.reshape(flat, [4, 2]) / self._unit
        edges = np.roll(points, -1, 0) - points
        later = np.roll(edges, -1, 0)
        if np.sum(edges[:, 0] * later[:, 1] > edges[:, 1] * later[:, 0]) == 2:
            self._notes.fixed("oriented boxes whose edges cross, put in order", self._entry.name)
            points = points[np.argsort(np.arctan2(*(points - points.mean(0)).T[::-1]))]
        return [self._turn.point(x, y) for x, y in points.tolist()]

    def ignored_regions(self) -> list[float]:
        """Returns the normalised (ymin, xmin, ymax, xmax) of each region, in one flat list."""
        points = np.reshape(self._entry.ignored_regions, (-1, 2)) / self._unit
        turned = np.reshape([self._turn.point(x, y)[::-1] for x, y in points.tolist()], (-1, 2, 2))
        return np.sort(np.nan_to_num(turned), 1).clip(0, 1).ravel().tolist()

    def polygon(self, item: Instance) -> list[np.ndarray] | None:
        """Returns the mask in stored pixels, if it is one polygon inside the image."""
        if not isinstance(item.mask, list) or len(item.mask) != 1:
            return None
        points = np.reshape(item.mask[0], (-1, 2)) / self._unit
        if len(points) < 3 or not (np.abs(points - 0.5) <= 0.505).all():
            return None
        return [np.multiply([self._turn.point(x, y) for x, y in points.tolist()], self._size)]

    def semantic(self, classes: Mapping[str, tuple[int, str]]) -> bytes:
        """Returns a PNG file of the image's class ids."""
        ids, name = np.full(self._size[::-1], fields.IGNORE), self._entry.name
        try:
            if self._entry.semantic is None:
                self._notes.warn("images without a semantic mask; theirs is all 255", name)
            else:
                labels, unknown = label_images.read_class_ids(self._entry.semantic, classes)
                size = self._turn.size(self._size)
                ids = self._turn.pixels(masks.rasterise(labels, self._source, self._unit, size))
                if unknown:
                    reason = "pixels of semantic masks whose value names no class, stored as 255"
                    self._notes.left_out(reason, f"{name}: such as {unknown[0]}")
        except DataError as error:
            reason = "semantic masks that cannot be used; their images have one of all 255"
            self._notes.left_out(reason, f"{name}: {error}")
        if ids.max() >= 2**16:
            raise DataError(
                f"{name}: a semantic mask holds ids up to 65,535. Renumber the classes."
            )
        return images.encode(ids.astype(np.uint8 if ids.max() < 256 else np.uint16), "png")

    def _fix(self, index: int, item: Instance, box: Box) -> Box | None:
        ordered = _sort_corners(box)
        left, top, right, bottom = clipped = [min(max(value, 0.0), 1.0) for value in ordered]
        problem = None
        if not all(map(math.isfinite, box)):
            problem = "boxes with a coordinate that is not a finite number"
        elif box[0] == box[2] or box[1] == box[3]:
            problem = "boxes without area"
        elif left == right or top == bottom:
            problem = "boxes that lie outside their image"
        if problem:
            self._note(LEFT_OUT, problem, index, item)
            return None
        if ordered != box:
            self._note(FIXED, "boxes with swapped corners, put in order", index, item)
        overshoot = max(abs(a - b) for a, b in zip(ordered, clipped, strict=True))
        if overshoot * max(self._source) > _ROUNDING:
            self._note(FIXED, "boxes that cross the image's edge, clipped", index, item)
            self.has_clipped = True
        return left, top, right, bottom

    def mask(self, index: int, item: Instance, box: Box) -> np.ndarray | None:
        if item.mask is None:
            reason = "objects without a mask among others with one; theirs is empty, with weight 0"
            self._note(WARNING, reason, index, item)
            return None
        try:
            size = self._turn.size(self._size)
            pixels = self._turn.pixels(masks.rasterise(item.mask, self._source, self._unit, size))
        except DataError as error:
            reason = "masks that cannot be used; their objects have an empty one, with weight 0"
            self._note(LEFT_OUT, reason, index, item, str(error))
            return None
        left, top, right, bottom = (
            int(v * side) for v, side in zip(box, self._size * 2, strict=True)
        )
        inside = pixels[max(top - 1, 0) : bottom + 2, max(left - 1, 0) : right + 2]
        if 2 * np.count_nonzero(inside) <= np.count_nonzero(pixels):
            self._note(WARNING, "masks that are empty or lie mostly outside their box", index, item)
        return pixels

    def box_area(self, box: Box, margin: int = 0) -> float:
        """Returns the area of a normalised box in stored pixels."""
        width, height = self._size
        return ((box[2] - box[0]) * width + margin) * ((box[3] - box[1]) * height + margin)

    def stated_area(self, index: int, item: Instance, box: Box) -> float | None:
        """Returns the annotation's area in stored pixels, if it has one that fits the box."""
        if not item.area:
            return None
        stated = item.area * self._size[0] * self._size[1] / (self._source[0] * self._source[1])
        if 0 < stated <= 1.1 * self.box_area(box, margin=1):
            return stated
        reason = "areas that cannot fit in their box, measured again"
        self._note(FIXED, reason, index, item, f"area {item.area:g}")
        return None

    def keypoints(
        self, index: int, item: Instance, names: tuple[str, ...]
    ) -> list[tuple[float, float, int]]:
        """Returns a normalised (x, y, visibility) for each name, or zeros if it is unlabelled."""
        found = dict.fromkeys(names, (0.0, 0.0, 0))
        if item.keypoints is None:
            return list(found.values())
        slack_x, slack_y = 1 / self._source[0], 1 / self._source[1]
        for name, (x, y, seen) in zip(
            item.keypoints.names, item.keypoints.values.tolist(), strict=True
        ):
            x, y = x / self._unit[0], y / self._unit[1]
            if not seen > 0:
                continue
            if -slack_x <= x <= 1 + slack_x and -slack_y <= y <= 1 + slack_y:
                x, y = self._turn.point(min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0))
                found[name] = (x, y, 1 if seen == 1 else 2)
            else:
                self._note(LEFT_OUT, "keypoints that lie outside their image", index, item, name)
        return list(found.values())

    def _note(self, action: str, reason: str, index: int, item: Instance, detail: str = "") -> None:
        detail = detail or "corners ({:g}, {:g}) and ({:g}, {:g})".format(*item.box)
        where = f"{self._entry.origin}: {self._entry.name}, object {index} ({item.name}): {detail}"
        self._notes.add(action, reason, where)


def _sort_corners(box: Box) -> Box:
    x0, y0, x1, y1 = box
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)
