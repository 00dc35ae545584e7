"""Reads records back into images and objects, for the writers of other formats."""

import contextlib
import functools
import hashlib
import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from detection_ops import files
from detection_ops.datasets import images
from detection_ops.datasets.annotations import (
    FLAGS,
    Instance,
    Keypoints,
    Notes,
    natural_sort_key,
    number_repeats,
)
from detection_ops.datasets.lookup.folder import DatasetFolder
from detection_ops.datasets.lookup.paths import (
    LABEL_MAP,
    SHARD,
    SPLIT_NAME,
    get_stem,
    is_record_name,
    parse_sibling_splits,
    parse_split,
    walk,
)
from detection_ops.datasets.reading import classes, formats, splits
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, did_you_mean
from detection_ops.progress import show_progress
from detection_ops.records import framing, schema, tf_example
from detection_ops.records.tf_example import Record

_OBJECT = "image/object/"
_DATASET_FILE = re.compile(r"\.(jsonl?|parquet|xml|[ct]sv|ya?ml|txt|data|zip)$", re.IGNORECASE)
_LARGEST_MESSAGE = 2**31 - 1  # Of any protocol buffer.


def is_dataset(path: files.Path, unknown: bool = False) -> bool:
    """Returns whether `path` is annotated images and not records, or `unknown` if unclear."""
    name = os.path.expanduser(path)
    if files.is_url(name):
        return False
    if os.path.isdir(name):
        found = list(walk(name))
        if not any(map(is_record_name, found)):
            return bool(found) or unknown
        folder = DatasetFolder(name)
        folder.hide(path for output in folder.outputs for path in output.paths)
        kinds = formats.detect(ReadContext(folder))
        return bool(kinds and (folder.images or kinds.keys() & {"hugging_face", "labelme"}))
    if not os.path.isfile(name):
        return unknown and not (is_record_name(name) or re.search("[*?@]", name))
    with open(name, "rb") as stream:
        is_framed = framing.is_header(stream.read(framing.HEADER)) or framing.detect_compression(
            name
        )
    return not (is_framed or is_record_name(name)) and (unknown or bool(_DATASET_FILE.search(name)))


def find_record_files(records: files.Path | Iterable[files.Path]) -> list[str]:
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


def get_split(path: str) -> str:
    """Returns the split that a record file or its folder is named after, or else "train"."""
    name = os.path.basename(path)
    if (shard := SHARD.fullmatch(name)) and SPLIT_NAME.fullmatch(shard[1]):
        return shard[1]
    return (
        parse_split(get_stem(name), loosely=True)
        or parse_split(get_stem(os.path.dirname(path)))
        or "train"
    )


def get_splits(paths: list[str]) -> dict[str, str]:
    """Returns the split of each file, for which folders such as "test_night" count too."""
    folders = {path: os.path.basename(os.path.dirname(path)) for path in paths}
    of_folder = parse_sibling_splits(folders.values())
    unnamed = {path for path in paths if not parse_split(get_stem(path), loosely=True)}
    return {x: (x in unnamed and of_folder.get(folders[x])) or get_split(x) for x in paths}


class LabelledImage(NamedTuple):
    split: str
    name: str
    encoded: bytes
    size: tuple[int, int]
    objects: list[Instance]  # in pixels, under the label map's names


class RecordSet:
    """Record files, with the keys, classes and splits that a first pass found in them.

    Attributes:
        keys: Those under which any record has a value.
        names: The name of each class id. No two are equal.
        slots: The names of the keypoints, in their order.
        splits: The split of each record, or None for a copy of an image that another split keeps.
    """

    def __init__(
        self, records: files.Path | Iterable[files.Path], label_map: Any, notes: Notes
    ) -> None:
        self.paths, self.notes = find_record_files(records), notes
        self.keys: set[str] = set()
        self._images: list[tuple[bytes, frozenset[str]]] = []  # each one's hash and classes
        self._skeletons: set[tuple[str, ...]] = set()
        self._labels: set[tuple[str, int | None]] = set()
        self._places: list[tuple[str, str]] = []  # each image's split and name
        if not (keys := splits.identify_images(self._scan())):
            raise DataError(f"{self.paths[0]} holds no record. Check the path.")
        listed = [(key, *place) for key, place in zip(keys, self._places, strict=True)]
        keep = splits.keep_held_out(listed, self.notes)
        self.splits = [x[1] if is_kept else None for x, is_kept in zip(listed, keep, strict=True)]
        given = _find_label_map(self.paths, self._labels) if label_map is None else label_map
        self.label_map = as_label_map(given)
        self.names = number_repeats({n: name for n, name in self.label_map.names.items() if n})
        declared = self._skeletons if len(self._skeletons) == 1 else ()
        self.slots = classes.order_keypoints(self._skeletons, declared, self.label_map)

    def _scan(self) -> Iterator[tuple]:
        """Collects what the records hold, and yields each as `identify_images` takes it."""
        split_of = get_splits(self.paths)
        for path, where, record in _read(self.paths, self.notes):
            self.keys.update(x for x in record.keys if x not in self.keys and record.values(x))
            with _locate_errors(where):
                self._skeletons.update(x.names for x in _read_keypoints(record, (1, 1)) if x)
            self._labels.update(record.labels)
            names = frozenset(text or str(number) for text, number in record.labels)
            self._images.append((digest := hashlib.sha256(record.encoded).digest(), names))
            name = "".join(record.texts(schema.FILENAME))
            self._places.append((split_of[path], name or where))
            objects = (*sorted(record.boxes), names)
            yield digest, functools.partial(bytes, record.encoded), name, objects

    def hold_out(self, fraction: float, seed: int) -> None:
        train = [at for at, split in enumerate(self.splits) if split == "train"]
        held = splits.choose_val([self._images[at] for at in train], fraction, seed, self.notes)
        for at in itertools.compress(train, held):
            self.splits[at] = "val"

    def read(self, progress: bool) -> Iterator[tuple[LabelledImage, Record, str]]:
        """Yields each image with its record, and the record's file and number as text."""
        listed = zip(self.splits, _read(self.paths, Notes()), strict=True)
        bar = show_progress("Writing", listed, progress, total=len(self.splits), unit=" images")
        for split, (_, where, record) in bar:
            if split is None:
                continue
            with _locate_errors(where):
                size, name = _open_image(record).size, "".join(record.texts(schema.FILENAME))
                objects = [*_parse_objects(record, size, self, where)]
                encoded, depth = record.encoded, self.label_map.bit_depth
                if depth:  # Another tool's records may hold the camera's 16-bit files.
                    encoded = images.prepare(encoded, bit_depth=depth, exif=False).encoded
            yield LabelledImage(split, name, encoded, size, objects), record, where


def _read(paths: list[str], notes: Notes) -> Iterator[tuple[str, str, Record]]:
    for path in paths:
        try:
            for index, serialized in framing.read(path, max_record_bytes=_LARGEST_MESSAGE):
                [(_, features)] = tf_example.parse(serialized)
                yield path, f"{path}, record {index}", Record(features)
        except framing.DamagedFileError as error:
            if error.damage.code != framing.EMPTY or len(paths) == 1:
                raise
            notes.warn("files that hold no record", path)


def _find_label_map(paths: list[str], labels: set[tuple[str, int | None]]) -> LabelMap:
    home = os.path.dirname(paths[0])
    listed = files.list_folder(home or ".")
    beside = [LABEL_MAP] if LABEL_MAP in listed else [n for n in listed if n.endswith(".pbtxt")]
    if len(beside) == 1:
        return LabelMap.load(files.join(home, beside[0]))
    pairs = {(text or str(i), i) for text, i in labels}
    names = {i: name for name, i in pairs if isinstance(i, int) and 0 < i < 2**31}
    if not pairs or not len(pairs) == len(names) == len(set(names.values())):
        ordered = sorted({name for name, _ in pairs} or {"object"}, key=natural_sort_key)
        names = dict(enumerate(ordered, 1))
    return LabelMap.from_names(names)


@contextlib.contextmanager
def _locate_errors(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OSError) as error:
        raise DataError(
            f'{where}: {error} Run "detection-ops check" to list all such records.'
        ) from None


def _open_image(record: Record) -> Image.Image:
    if not record.keys:
        raise DataError("these bytes are not a tf.train.Example.")
    try:
        return images.open_image(record.encoded)
    except Image.UnidentifiedImageError:
        keys = "" if record.encoded else f" Its keys are: {', '.join(record.keys)[:2000]}."
        raise DataError(f'"image/encoded" holds no image.{keys}') from None


def _parse_objects(
    record: Record, size: tuple[int, int], stored: RecordSet, where: str
) -> Iterator[Instance]:
    """Yields a record's objects, in pixels and under the label map's names."""
    width, height = size
    count = len(record.values(_OBJECT + "bbox/xmin"))
    stated = max(len(record.values(key)) for key in (schema.TEXT, schema.LABEL))
    if stated != count:
        raise DataError(f"it has {count} boxes and {stated} classes.")
    if not count:
        return
    corners = [_read_column(record, f"bbox/{k}", count) for k in ("xmin", "ymin", "xmax", "ymax")]
    boxes = np.array(corners, float).T * [width, height, width, height]
    area = _read_column(record, "area", count)
    flags = {key: _read_column(record, key, count) for key in FLAGS}
    masks, keypoints = _read_masks(record, count, size), _read_keypoints(record, size)
    tracks, turned = _read_column(record, "track/label", count), [None] * count
    if record.values(schema.ORIENTED_X):
        places = [_read_column(record, f"oriented_box/{axis}", 4 * count) for axis in "xy"]
        turned = list((np.transpose(places) * size).reshape(count, 8))
    for i, box in enumerate(boxes):
        name = stored.names.get(_find_class_id(stored.label_map, *record.labels[i]) or 0)
        if name is None or not np.isfinite(box).all():
            reason = "objects of the background class or with a box that is not a number"
            stored.notes.left_out(reason, f"{where}, object {i}")
        else:
            extras: dict[str, Any] = {key: bool(column[i]) for key, column in flags.items()}
            extras |= {"corners": turned[i], "track": tracks[i]}
            yield Instance(name, tuple(box.tolist()), masks[i], keypoints[i], area[i], **extras)


def _find_class_id(label_map: LabelMap, text: str, number: int | None) -> int | None:
    """Returns an object's class id. As in training, the text counts before the stored id."""
    ids, names = label_map.ids, label_map.names
    if text in ids or (not text and str(number) in ids and number not in names):
        return ids[text or str(number)]
    if shown := [each for each, name in names.items() if name == text]:
        return number if number in shown else shown[0]
    if text or (number and number not in names):
        hint = did_you_mean(text, ids) if text else ""
        raise DataError(f'the label map has no class "{text or number}".{hint}')
    return number


def _read_column(record: Record, key: str, count: int) -> list[Any]:
    found = record.values(_OBJECT + key)
    if len(found) != count and (found or key.startswith(("bbox", "keypoint"))):
        raise DataError(f'"{_OBJECT}{key}" has {len(found)} values where {count} are needed.')
    return found or [None] * count


def _read_masks(record: Record, count: int, size: tuple[int, int]) -> list[Any]:
    stored = record.values(schema.MASK)
    if not stored:
        return [None] * count
    if isinstance(stored[0], bytes):
        opened = (
            Image.open(io.BytesIO(png), formats=["PNG"])
            for png in _read_column(record, "mask", count)
        )
        found = [np.asarray(mask.convert("L")) > 0 for mask in opened]
    else:
        found = list(
            np.reshape(
                _read_column(record, "mask", count * size[0] * size[1]), (count, -1, size[0])
            )
            > 0
        )
    if any(mask.shape != size[::-1] for mask in found):
        raise DataError("its masks are not as large as its image.")
    weights = _read_column(record, "mask/weight", count)
    return [
        None if w == 0 and not mask.any() else mask for mask, w in zip(found, weights, strict=True)
    ]


def _read_keypoints(record: Record, size: tuple[int, int]) -> list[Any]:
    count, total = len(record.boxes), len(record.values(schema.KEYPOINT_X))
    if not (count and total):
        return [None] * count
    if total % count:
        raise DataError(f"its {total} keypoints cannot be divided among {count} objects.")
    places = (
        np.array([_read_column(record, f"keypoint/{axis}", total) for axis in "xy"], float).T * size
    )
    has_flags = bool(record.values(schema.KEYPOINT_VISIBILITY))
    seen = _read_column(record, "keypoint/visibility", total) if has_flags else [2] * total
    points = np.column_stack([places, seen])
    points[~np.isfinite(points).all(1) | (points[:, 2] <= 0)] = 0
    written = record.texts(schema.KEYPOINT_TEXT)
    if len(written) != total:
        written = [str(i) for i in range(total // count)] * count
    names = np.reshape(written, (count, -1)).tolist()
    return list(map(Keypoints, map(tuple, names), points.reshape(count, -1, 3)))
