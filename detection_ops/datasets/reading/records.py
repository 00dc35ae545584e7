"""Stored records as images and objects again, for the writers of other formats."""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from detection_ops import files
from detection_ops.datasets import images
from detection_ops.datasets.annotations import FLAGS, Instance, Keypoints, Notes, natural_order
from detection_ops.datasets.lookup.paths import (
    IMAGE_ENDINGS,
    LABEL_MAP,
    SHARD,
    SPLIT_NAME,
    ending,
    fold,
    image_key,
    parts,
    split_named,
    stem,
    walk,
)
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import DataError, MissingFileError, did_you_mean
from detection_ops.records import framing, tf_example

_RECORDS = re.compile(r"\.(tf)?records?(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)
_OBJECT = "image/object/"
_PLAIN = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")  # Ultralytics looks for these.

Record = dict[str, Any]


def is_record_name(path: files.Path) -> bool:
    return bool(_RECORDS.search(os.fspath(path)))


def holds_only_records(source: str) -> bool:
    """Whether `source` names records, or a folder with records and no images to make them of."""
    path = os.path.expanduser(source)
    if not os.path.isdir(path):
        return is_record_name(path)
    found = False
    for name in walk(path):
        if name.lower().endswith((*IMAGE_ENDINGS, ".json", ".xml", ".csv", ".tsv", ".parquet")):
            return False
        found = found or is_record_name(name)
    return found


def record_paths(records: files.Path | Iterable[files.Path]) -> list[str]:
    if not isinstance(records, str | os.PathLike):
        return files.match(records)
    name = os.path.expanduser(records)
    if not files.is_folder(name):
        return files.match(name)
    listed = files.match(files.join(name, "*")) if files.is_url(name) else walk(name)
    if found := list(filter(is_record_name, listed)):
        return found
    raise MissingFileError(
        f"{name} holds no .tfrecord or .record file. Name the files themselves, "
        "or convert the annotations to records first."
    )


def split_of(path: str) -> str:
    name = os.path.basename(path)
    if (shard := SHARD.fullmatch(name)) and SPLIT_NAME.fullmatch(shard[1]):
        return shard[1]
    return (
        split_named(stem(name), loosely=True) or split_named(stem(os.path.dirname(path))) or "train"
    )


def read(paths: list[str], notes: Notes) -> Iterator[tuple[str, str, Record]]:
    for path in paths:
        try:
            for index, record in enumerate(tf_example.read(path)):
                yield path, f"{path}, record {index}", record
        except framing.DamagedFileError as error:
            if error.damage.code != framing.EMPTY or len(paths) == 1:
                raise
            notes.warn("files that hold no record", path)


def texts(record: Record, key: str) -> list[str]:
    found = record.get(key, ())
    return [v.decode("utf-8", "replace") if isinstance(v, bytes) else str(v) for v in found]


def labels(record: Record) -> list[tuple[str, int | None]]:
    names, ids = texts(record, _OBJECT + "class/text"), record.get(_OBJECT + "class/label", ())
    return [(text or "", number) for text, number in itertools.zip_longest(names, ids)]


def own_label_map(paths: list[str]) -> LabelMap:
    home = os.path.dirname(paths[0])
    listed = files.list_folder(home or ".")
    beside = [LABEL_MAP] if LABEL_MAP in listed else [n for n in listed if n.endswith(".pbtxt")]
    if len(beside) == 1:
        return LabelMap.load(files.join(home, beside[0]))
    found = (label for *_, record in read(paths, Notes()) for label in labels(record))
    pairs = {(text or str(i), i) for text, i in found}
    names = {i: name for name, i in pairs if isinstance(i, int) and 0 < i < 2**31}
    if not pairs or not len(pairs) == len(names) == len(set(names.values())):
        ordered = sorted({name for name, _ in pairs} or {"object"}, key=natural_order)
        names = dict(enumerate(ordered, 1))
    return LabelMap.from_names(names)


@contextlib.contextmanager
def naming(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise DataError(
            f'{where}: {error} Run "detection-ops check" to list all such records.'
        ) from None


def image(record: Record) -> tuple[bytes, Image.Image]:
    encoded = (record.get("image/encoded") or [b""])[0]
    try:
        return encoded, images.open_image(encoded)
    except Image.UnidentifiedImageError:
        keys = "" if encoded else f" Its keys are: {', '.join(sorted(record))[:2000]}."
        raise DataError(f'"image/encoded" holds no image.{keys}') from None


class FileNames:
    """Names for the images of one folder. With `by_stem`, their endings do not tell them apart."""

    def __init__(self, notes: Notes, by_stem: bool = False) -> None:
        self._notes, self._key = notes, image_key if by_stem else fold
        self._taken: set[str] = set()
        self._by_stem = by_stem

    def take(self, written: str, number: int, kind: str | None, where: str) -> str:
        """A name of one component that is safe on any system, visible and not yet taken."""
        stated = (parts(written) or [""])[-1]
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", stated).lstrip(".~ ") or str(number)
        name = name.encode(errors="replace")[-200:].decode(errors="ignore").replace("?", "_")
        if image_key(name) == fold(name) or (self._by_stem and ending(name) not in _PLAIN):
            name += ".jpg" if kind in ("JPEG", "MPO") else f".{str(kind).lower()}"
        while self._key(name) in self._taken:
            name = f"{stem(name)}_{number}{os.path.splitext(name)[1]}"
        self._taken.add(self._key(name))
        if stated and not name.startswith(stated):
            reason = "image names that were taken or unfit for a file, changed"
            self._notes.fixed(reason, f"{where}: {stated} is now {name}")
        return name


def keypoint_names(record: Record) -> Iterator[str]:
    count = len(record.get(_OBJECT + "bbox/xmin", ()))
    for points in filter(None, _keypoints(record, count, (1, 1)) if count else ()):
        yield from points.names


def instances(
    record: Record, size: tuple[int, int], label_map: LabelMap, notes: Notes, where: str
) -> Iterator[Instance]:
    """The objects, in pixels and under the label map's names."""
    width, height = size
    count = len(record.get(_OBJECT + "bbox/xmin", ()))
    classes = labels(record)
    if len(classes) != count:
        raise DataError(f"it has {count} boxes and {len(classes)} classes.")
    if not count:
        return
    corners = [_column(record, f"bbox/{k}", count) for k in ("xmin", "ymin", "xmax", "ymax")]
    boxes = np.array(corners, float).T * [width, height, width, height]
    area = _column(record, "area", count)
    flags = {key: _column(record, key, count) for key in FLAGS}
    masks, keypoints = _masks(record, count, size), _keypoints(record, count, size)
    tracks, turned = _column(record, "track/label", count), [None] * count
    if len(record.get(_OBJECT + "oriented_box/x", ())):
        places = [_column(record, f"oriented_box/{axis}", 4 * count) for axis in "xy"]
        turned = list((np.transpose(places) * size).reshape(count, 8))
    for i, box in enumerate(boxes):
        name = _class_name(label_map, *classes[i])
        if name is None or not np.isfinite(box).all():
            reason = "objects of the background class or with a box that is not a number"
            notes.left_out(reason, f"{where}, object {i}")
        else:
            extras: dict[str, Any] = {key: bool(column[i]) for key, column in flags.items()}
            extras |= {"corners": turned[i], "track": tracks[i]}
            yield Instance(name, tuple(box.tolist()), masks[i], keypoints[i], area[i], **extras)


def _class_name(label_map: LabelMap, text: str, number: int | None) -> str | None:
    """As in training, the text counts before the id."""
    ids, names = label_map.ids, label_map.names
    if text in ids or (not text and str(number) in ids and number not in names):
        number = ids[text or str(number)]
    elif text in names.values():
        return text
    elif text or (number and number not in names):
        hint = did_you_mean(text, ids) if text else ""
        raise DataError(f'the label map has no class "{text or number}".{hint}')
    return names[number] if number else None


def _column(record: Record, key: str, count: int) -> list[Any]:
    found = list(record.get(_OBJECT + key, ()))
    if len(found) != count and (found or key.startswith(("bbox", "keypoint"))):
        raise DataError(f'"{_OBJECT}{key}" has {len(found)} values where {count} are needed.')
    return found or [None] * count


def _masks(record: Record, count: int, size: tuple[int, int]) -> list[Any]:
    stored = record.get(_OBJECT + "mask")
    if not stored:
        return [None] * count
    if isinstance(stored[0], bytes):
        opened = (
            Image.open(io.BytesIO(png), formats=["PNG"]) for png in _column(record, "mask", count)
        )
        found = [np.asarray(mask.convert("L")) > 0 for mask in opened]
    else:
        found = list(
            np.reshape(_column(record, "mask", count * size[0] * size[1]), (count, -1, size[0])) > 0
        )
    if any(mask.shape != size[::-1] for mask in found):
        raise DataError("its masks are not as large as its image.")
    weights = _column(record, "mask/weight", count)
    return [
        None if w == 0 and not mask.any() else mask for mask, w in zip(found, weights, strict=True)
    ]


def _keypoints(record: Record, count: int, size: tuple[int, int]) -> list[Any]:
    total = len(record.get(_OBJECT + "keypoint/x", ()))
    if not total:
        return [None] * count
    if total % count:
        raise DataError(f"its {total} keypoints cannot be divided among {count} objects.")
    places = np.array([_column(record, f"keypoint/{axis}", total) for axis in "xy"], float).T * size
    has_flags = bool(record.get(_OBJECT + "keypoint/visibility"))
    seen = _column(record, "keypoint/visibility", total) if has_flags else [2] * total
    points = np.column_stack([places, seen])
    points[~np.isfinite(points).all(1) | (points[:, 2] <= 0)] = 0
    written = texts(record, _OBJECT + "keypoint/text")
    if len(written) != total:
        written = [str(i) for i in range(total // count)] * count
    names = np.reshape(written, (count, -1)).tolist()
    return list(map(Keypoints, map(tuple, names), points.reshape(count, -1, 3)))
