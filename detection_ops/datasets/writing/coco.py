"""Records back to COCO JSON and image files."""

import os
import re
from collections.abc import Iterable
from typing import Any

from detection_ops import files, staging
from detection_ops.datasets.annotations import Notes
from detection_ops.datasets.lookup.paths import LABEL_MAP
from detection_ops.datasets.reading import records as stored
from detection_ops.datasets.writing.coco_document import CocoDocument
from detection_ops.datasets.writing.output import Written, drafted, final_path
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError
from detection_ops.records import schema

_NO_PLACE = (schema.ORIENTED_X, schema.TRACK, schema.IMAGE_LABEL, *schema.SEMANTIC_KEYS)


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

    paths = stored.record_paths(records)
    known = as_label_map(label_map) if label_map is not None else stored.own_label_map(paths)
    notes = Notes()
    by_split: dict[str, _Split] = {}
    with drafted(output, overwrite=overwrite, records=False) as draft:
        for path, where, record in tqdm.tqdm(
            stored.read(paths, notes), "Writing", unit=" images", disable=not progress, delay=1
        ):
            name = stored.split_of(path)
            if name not in by_split:
                by_split[name] = _Split(os.path.join(draft, name), known, notes)
            with stored.naming(where):
                by_split[name].add(record, where)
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


class _Split:
    def __init__(self, folder: str, label_map: LabelMap, notes: Notes) -> None:
        os.mkdir(folder)
        self._folder, self._label_map, self._notes = folder, label_map, notes
        self.document = CocoDocument({i: n for i, n in label_map.names.items() if i > 0})
        self.ids: set[int] = set()
        self.objects = 0
        self._names = stored.FileNames(notes)
        self._free_id = 1

    def add(self, record: stored.Record, where: str) -> None:
        encoded, image = stored.image(record)
        image_id = self._image_id(record)
        name = self._names.take(
            "".join(stored.texts(record, schema.FILENAME)), image_id, image.format, where
        )
        with open(os.path.join(self._folder, name), "xb") as stream:
            stream.write(encoded)
        objects = list(stored.instances(record, image.size, self._label_map, self._notes, where))
        for key in _NO_PLACE:
            if len(record.get(key, ())):
                self._notes.warn(f"records whose {key} COCO has no place for", where)
        # What COCO's own keys cannot hold is kept for the way back.
        extras: dict[str, Any] = {
            key: text
            for key, field, own in (
                ("source_id", "source_id", image_id),
                ("source_name", "filename", name),
            )
            if (text := "".join(stored.texts(record, f"image/{field}"))) not in ("", str(own))
        }
        for key in (schema.NEGATIVES, schema.NOT_EXHAUSTIVE):
            if len(ids := record.get(key, ())):
                extras[key.removeprefix("image/")] = [*map(int, ids)]
        self.document.add(image_id, name, image.size, objects, **extras)
        self.objects += len(objects)

    def _image_id(self, record: stored.Record) -> int:
        stated = "".join(stored.texts(record, "image/source_id"))
        number = int(stated) if re.fullmatch(r"[0-9]{1,18}", stated) else self._free_id
        while number in self.ids:
            number = self._free_id = self._free_id + 1
        self.ids.add(number)
        return number
