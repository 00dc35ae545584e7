"""Records back to COCO JSON and image files."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from detection_ops import files, staging
from detection_ops.datasets import images
from detection_ops.datasets.annotations import FLAGS, Instance, Keypoints, Notes, natural_order
from detection_ops.datasets.coco_document import CocoDocument
from detection_ops.datasets.folder import (
    IMAGE_ENDINGS,
    fold,
    image_key,
    parts,
    split_named,
    stem,
    walk,
)
from detection_ops.datasets.output import LABEL_MAP, SHARD, SPLIT_NAME, Written, drafted, final_path
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, did_you_mean
from detection_ops.records import framing, tf_example

_RECORDS = re.compile(r"\.(tf)?records?(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)
_OBJECT = "image/object/"

_Record = dict[str, Any]


def is_record_name(path: files.Path) -> bool:
    return bool(_RECORDS.search(os.fspath(path)))


def holds_only_records(source: str) -> bool:
    """Whether `source` names records, or a folder with records and no images to make them of."""
    path = os.path.expanduser(source)
    if not os.path.isdir(path):
        return is_record_name(path)
    found = False
    for name in walk(path):
        if name.lower().endswith((*IMAGE_ENDINGS, ".json", ".xml", ".csv", ".tsv")):
            return False
        found = found or is_record_name(name)
    return found


def to_coco(
    records: files.Path | Iterable[files.Path],
    output: files.Path,
    *,
    label_map: files.Path | LabelMap | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Written:
    """Writes `output/<split>.json`, the images in `output/<split>/`, and the label map.

    Masks become run-length encodings, which keep every pixel.

    Args:
        records: A folder of records, or their paths or globs. File names give the splits.
        output: A folder or its URL. The files appear in it all at once or not at all.
        label_map: Names the classes. By default it is the one `.pbtxt` file beside the records,
            or else made of the names and ids in them.
        overwrite: Whether to replace files of the same names.
        progress: Whether a long job shows a count on stderr.

    Returns:
        The paths and counts, and notes on what was renamed or left out.

    Example:
        >>> datasets.to_coco("train-*.tfrecord", "exported").files
        {'train': ['exported/train.json']}
    """
    import tqdm

    paths = record_paths(records)
    known = as_label_map(label_map) if label_map is not None else _own_label_map(paths)
    notes = Notes()
    by_split: dict[str, _Split] = {}
    with drafted(output, overwrite=overwrite, records=False) as draft:
        for path, where, record in tqdm.tqdm(
            _read(paths, notes), "Writing", unit=" images", disable=not progress, delay=1
        ):
            name = split_of(path)
            if name not in by_split:
                by_split[name] = _Split(os.path.join(draft, name), known, notes)
            try:
                by_split[name].add(record, where)
            except (ValueError, TypeError, OSError) as error:
                raise DataError(
                    f'{where}: {error} Run "detection-ops check" to list all such records.'
                ) from None
        if not by_split:
            raise DataError(f"{paths[0]} holds no record. Check the path.")
        for name, split in by_split.items():
            split.document.write(os.path.join(draft, f"{name}.json"))
        staging.write_bytes(os.path.join(draft, LABEL_MAP), known.to_text().encode())
    return Written(
        {name: [final_path(output, f"{name}.json")] for name in by_split},
        final_path(output, LABEL_MAP),
        {name: len(split.ids) for name, split in by_split.items()},
        {name: split.objects for name, split in by_split.items()},
        notes.sorted(),
    )


def record_paths(records: files.Path | Iterable[files.Path]) -> list[str]:
    if not isinstance(records, str | os.PathLike):
        return files.match(records)
    name = os.path.expanduser(records)
    if not files.is_folder(name):
        return files.match(name)
    listed = files.match(files.join(name, "*")) if files.is_url(name) else walk(name)
    if found := list(filter(is_record_name, listed)):
        return found
    raise MissingFileError(f"{name} holds no .tfrecord or .record file. Name the files themselves.")


def split_of(path: str) -> str:
    name = os.path.basename(path)
    if (shard := SHARD.fullmatch(name)) and SPLIT_NAME.fullmatch(shard[1]):
        return shard[1]
    return (
        split_named(stem(name), loosely=True) or split_named(stem(os.path.dirname(path))) or "train"
    )


def _read(paths: list[str], notes: Notes) -> Iterator[tuple[str, str, _Record]]:
    for path in paths:
        try:
            for index, record in enumerate(tf_example.read(path)):
                yield path, f"{path}, record {index}", record
        except framing.DamagedFileError as error:
            if error.damage.code != framing.EMPTY or len(paths) == 1:
                raise
            notes.warn("files that hold no record", path)


def _texts(record: _Record, key: str) -> list[str]:
    found = record.get(key, ())
    return [v.decode("utf-8", "replace") if isinstance(v, bytes) else str(v) for v in found]


def _labels(record: _Record) -> list[tuple[str, int | None]]:
    texts, ids = _texts(record, _OBJECT + "class/text"), record.get(_OBJECT + "class/label", ())
    return [(text or "", number) for text, number in itertools.zip_longest(texts, ids)]


def _own_label_map(paths: list[str]) -> LabelMap:
    home = os.path.dirname(paths[0])
    listed = files.list_folder(home or ".")
    beside = [LABEL_MAP] if LABEL_MAP in listed else [n for n in listed if n.endswith(".pbtxt")]
    if len(beside) == 1:
        return LabelMap.load(files.join(home, beside[0]))
    labels = (label for *_, record in _read(paths, Notes()) for label in _labels(record))
    pairs = {(text or str(i), i) for text, i in labels}
    names = {i: name for name, i in pairs if isinstance(i, int) and 0 < i < 2**31}
    if not pairs or not len(pairs) == len(names) == len(set(names.values())):
        ordered = sorted({name for name, _ in pairs} or {"object"}, key=natural_order)
        names = dict(enumerate(ordered, 1))
    return LabelMap.from_names(names)


class _Split:
    def __init__(self, folder: str, label_map: LabelMap, notes: Notes) -> None:
        os.mkdir(folder)
        self._folder, self._label_map, self._notes = folder, label_map, notes
        self.document = CocoDocument({i: n for i, n in label_map.names.items() if i > 0})
        self.ids: set[int] = set()
        self.objects = 0
        self._names: set[str] = set()
        self._free_id = 1

    def add(self, record: _Record, where: str) -> None:
        encoded = (record.get("image/encoded") or [b""])[0]
        try:
            image = images.open_image(encoded)
        except Image.UnidentifiedImageError:
            keys = "" if encoded else f" Its keys are: {', '.join(sorted(record))[:2000]}."
            raise DataError(f'"image/encoded" holds no image.{keys}') from None
        image_id = self._image_id(record)
        name = self._file_name(record, image_id, image.format or "", where)
        with open(os.path.join(self._folder, name), "xb") as stream:
            stream.write(encoded)
        objects = list(self._instances(record, image.size, where))
        # What COCO's own keys cannot hold is kept for the way back.
        extras = {
            key: text
            for key, field, own in (
                ("source_id", "source_id", image_id),
                ("source_name", "filename", name),
            )
            if (text := "".join(_texts(record, f"image/{field}"))) not in ("", str(own))
        }
        self.document.add(image_id, name, image.size, objects, **extras)
        self.objects += len(objects)

    def _image_id(self, record: _Record) -> int:
        stated = "".join(_texts(record, "image/source_id"))
        number = int(stated) if re.fullmatch(r"[0-9]{1,18}", stated) else self._free_id
        while number in self.ids:
            number = self._free_id = self._free_id + 1
        self.ids.add(number)
        return number

    def _file_name(self, record: _Record, image_id: int, kind: str, where: str) -> str:
        """A name of one component that is safe on any system, visible and not yet taken."""
        stated = (parts("".join(_texts(record, "image/filename"))) or [""])[-1]
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", stated).lstrip(".~ ") or str(image_id)
        name = name.encode()[-200:].decode(errors="ignore")
        if image_key(name) == fold(name):
            name += ".jpg" if kind in ("JPEG", "MPO") else f".{kind.lower()}"
        while fold(name) in self._names:
            name = f"{stem(name)}_{image_id}{os.path.splitext(name)[1]}"
        self._names.add(fold(name))
        if stated and not name.startswith(stated):
            reason = "image names that were taken or unfit for a file, changed"
            self._notes.fixed(reason, f"{where}: {stated} is now {name}")
        return name

    def _instances(self, record: _Record, size: tuple[int, int], where: str) -> Iterator[Instance]:
        width, height = size
        count = len(record.get(_OBJECT + "bbox/xmin", ()))
        labels = _labels(record)
        if len(labels) != count:
            raise DataError(f"it has {count} boxes and {len(labels)} classes.")
        if not count:
            return
        corners = [_column(record, f"bbox/{k}", count) for k in ("xmin", "ymin", "xmax", "ymax")]
        boxes = np.array(corners, float).T * [width, height, width, height]
        area = _column(record, "area", count)
        flags = {key: _column(record, key, count) for key in FLAGS}
        masks, keypoints = _masks(record, count, size), _keypoints(record, count, size)
        for i, box in enumerate(boxes):
            name = self._class_name(*labels[i])
            if name is None or not np.isfinite(box).all():
                reason = "objects of the background class or with a box that is not a number"
                self._notes.left_out(reason, f"{where}, object {i}")
            else:
                extras = {key: bool(column[i]) for key, column in flags.items()}
                yield Instance(name, tuple(box.tolist()), masks[i], keypoints[i], area[i], **extras)

    def _class_name(self, text: str, number: int | None) -> str | None:
        """As in training, the text counts before the id."""
        ids, names = self._label_map.ids, self._label_map.names
        if text in ids or (not text and str(number) in ids and number not in names):
            number = ids[text or str(number)]
        elif text in names.values():
            return text
        elif text or (number and number not in names):
            hint = did_you_mean(text, ids) if text else ""
            raise DataError(f'the label map has no class "{text or number}".{hint}')
        return names[number] if number else None


def _column(record: _Record, key: str, count: int) -> list[Any]:
    found = list(record.get(_OBJECT + key, ()))
    if len(found) != count and (found or key.startswith(("bbox", "keypoint"))):
        raise DataError(f'"{_OBJECT}{key}" has {len(found)} values where {count} are needed.')
    return found or [None] * count


def _masks(record: _Record, count: int, size: tuple[int, int]) -> list[Any]:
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


def _keypoints(record: _Record, count: int, size: tuple[int, int]) -> list[Any]:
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
    texts = _texts(record, _OBJECT + "keypoint/text")
    if len(texts) != total:
        texts = [str(i) for i in range(total // count)] * count
    names = np.reshape(texts, (count, -1)).tolist()
    return list(map(Keypoints, map(tuple, names), points.reshape(count, -1, 3)))
