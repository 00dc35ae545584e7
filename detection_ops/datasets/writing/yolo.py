"""Writes any dataset, or records, as a folder that Ultralytics reads."""

import collections
import contextlib
import os
import pathlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from detection_ops import files
from detection_ops.datasets import images
from detection_ops.datasets.annotations import Entry, Notes, Schema, number_repeats
from detection_ops.datasets.lookup.outputs import YOLO_CONFIG, YOLO_LIST, list_yolo_files
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading import splits
from detection_ops.datasets.reading.records import LabelledImage, RecordSet, is_dataset
from detection_ops.datasets.source import read_all
from detection_ops.datasets.writing import example, yolo_rows
from detection_ops.datasets.writing.output import (
    FileNames,
    Written,
    get_final_path,
    refuse_left_out,
    stage_output,
)
from detection_ops.decoding.label_map import LabelMap, infer_flip_permutation
from detection_ops.errors import UsageError
from detection_ops.images.orientation import UPRIGHT
from detection_ops.records import schema as keys

_VAL_FRACTION = 0.2  # Ultralytics does not train without a val.


class _Dataset(NamedTuple):
    images: Iterable[LabelledImage]
    label_map: LabelMap
    schema: Schema
    has_image_labels: bool


def to_yolo(
    source: files.Path | Iterable[files.Path],
    output: files.Path,
    *,
    task: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Written:
    """Writes `output/data.yaml`, `output/images/<split>/` and `output/labels/<split>/`.

    A dataset without a "val" gets a fifth of its training images as one, unless `split` is given.

    Args:
        source: A dataset as for `convert`, or records as for `to_coco`.
        output: A folder or its URL. The files appear in it all at once or not at all.
        task: "detect", "segment", "pose" or "obb". By default the first that the dataset has
            labels for, of pose, obb, segment and detect.
        overwrite: Whether to replace the files of an earlier run.
        **options: As for `convert`. Records take `label_map`, `val_fraction`, `seed`, `strict`
            and `progress`.

    Returns:
        The folder of each split's images, the counts, and notes on what YOLO cannot hold.

    Example:
        >>> datasets.to_yolo("annotated", "yolo", val_fraction=0.25).files
        {'train': ['yolo/images/train'], 'val': ['yolo/images/val']}
    """
    if task not in (None, *yolo_rows.TASKS):
        raise UsageError(f"task must be one of {', '.join(yolo_rows.TASKS)}. Received: {task!r}")
    strict, notes = options.pop("strict", False), Notes()
    with contextlib.ExitStack() as stack:
        drafted = stage_output(output, list_yolo_files, overwrite=overwrite, last=YOLO_CONFIG)
        draft = stack.enter_context(drafted)
        if isinstance(source, str | os.PathLike) and (
            "format" in options or is_dataset(source, True)
        ):
            target = os.path.abspath(os.path.expanduser(output))
            found = read_all(source, default_val_fraction=_VAL_FRACTION, output=target, **options)
            stack.callback(found.close)
            placed = found.convert_all(
                _to_labelled_image, options.get("workers"), options.get("progress", True)
            )
            has_labels = any(entry.labels or entry.ignored_regions for entry in found.entries)
            dataset = _Dataset(placed, found.label_map, found.schema, has_labels)
            stack.callback(placed.close)
        else:
            found, dataset = None, _read_records(source, notes, **options)
        schema = dataset.schema
        if task == "pose" and not schema.keypoints:
            raise UsageError("The dataset has no keypoints. Choose another task.")
        if schema.semantic or dataset.has_image_labels:
            notes.warn(
                "semantic masks, ignored regions and image labels, which YOLO has no place for",
                "all",
            )
        task = task or yolo_rows.choose_task(schema)
        counts, objects, written = _write(draft, dataset, task, notes)
        notes.extend(found.notes if found else ())
        refuse_left_out(source, notes.sorted(), is_empty=not counts, strict=strict)
        pathlib.Path(draft, YOLO_CONFIG).write_bytes(
            _format_config(dataset, task, counts, notes).encode()
        )
        pathlib.Path(draft, YOLO_LIST).write_bytes("\n".join([YOLO_CONFIG, *written]).encode())
    folders = {split: [get_final_path(output, f"images/{split}")] for split in counts}
    return Written(folders, get_final_path(output, YOLO_CONFIG), counts, objects, notes.sorted())


def _write(
    draft: str, dataset: _Dataset, task: str, notes: Notes
) -> tuple[dict[str, int], dict[str, int], list[str]]:
    """Writes the files. Returns the image and object counts per split, and the file names."""
    numbers = {class_id: n for n, class_id in enumerate(filter(None, dataset.label_map.names))}
    names: dict[str, FileNames] = {}
    counts: collections.Counter[str] = collections.Counter()
    objects, written = counts.copy(), []
    for split, stated, encoded, size, given in dataset.images:
        if split not in names:
            names[split] = FileNames(notes, by_stem=True)
            for kind in ("images", "labels"):
                os.makedirs(os.path.join(draft, kind, split))
        counts[split] += 1
        encoded = _drop_exif_rotation(encoded)
        name = names[split].take(stated, counts[split], images.open_image(encoded).format, split)
        rows = []
        for index, item in enumerate(given):
            where = f"{stated}, object {index} ({item.name})"
            if item.is_crowd:
                notes.left_out("crowds, which YOLO has no place for", where)
            else:
                row = yolo_rows.to_row(item, task, dataset.schema.keypoints, size, notes, where)
                rows.append(yolo_rows.to_line(numbers[dataset.schema.classes[item.name][0]], row))
        objects[split] += len(rows)
        written += [f"images/{split}/{name}", f"labels/{split}/{get_stem(name)}.txt"]
        pathlib.Path(draft, written[-2]).write_bytes(encoded)
        pathlib.Path(draft, written[-1]).write_bytes("".join(rows).encode())
    return {x: counts[x] for x in sorted(counts, key=splits.rank_split)}, dict(objects), written


def _format_config(dataset: _Dataset, task: str, present: Iterable[str], notes: Notes) -> str:
    import yaml

    listed = [name for class_id, name in dataset.label_map.names.items() if class_id]
    names, slots = number_repeats(dict(enumerate(listed))), dataset.schema.keypoints
    if max(dataset.label_map.names, default=0) != len(names):
        notes.fixed("class ids with gaps, numbered from 0 in their order", YOLO_CONFIG)
    config: dict[str, Any] = {split: f"images/{split}" for split in present}
    for split in sorted({"train", "val"} - config.keys()):
        notes.warn("splits that Ultralytics needs to train, and that the dataset lacks", split)
    config["names"] = names
    if dataset.label_map.bit_depth:
        config["bit_depth"] = dataset.label_map.bit_depth
    if task == "pose":
        config |= {"kpt_shape": [len(slots), 3], "kpt_names": {n: list(slots) for n in names}}
        labels = dataset.label_map
        stated = labels.keypoint_permutation if labels.num_keypoints == len(slots) else None
        if permutation := stated or infer_flip_permutation(slots):
            config["flip_idx"] = list(permutation)
        else:
            reason = "keypoints with no known left and right; add flip_idx to flip them"
            notes.warn(reason, YOLO_CONFIG)
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False)


def _to_labelled_image(
    entry: Entry, image: images.PreparedImage, _: Schema, notes: Notes
) -> LabelledImage:
    objects = [*example.transform_objects(entry, image, notes)]
    name = entry.filename or entry.name
    return LabelledImage(str(entry.split), name, image.encoded, image.size, objects)


def _drop_exif_rotation(encoded: bytes) -> bytes:
    """Removes an EXIF rotation, which Ultralytics would apply and records do not."""
    image = images.open_image(encoded)
    if image.format in ("JPEG", "MPO", "PNG") and images.read_exif_rotation(image) == UPRIGHT:
        return encoded
    kind = "jpeg" if image.format == "JPEG" else "png"
    return images.encode(images.decode_rgb(encoded, exif=False), kind)


def _read_records(
    source: Any,
    notes: Notes,
    *,
    label_map: Any = None,
    val_fraction: float | None = None,
    seed: int = 0,
    progress: bool = True,
    **others: Any,
) -> _Dataset:
    if others:
        raise UsageError(f"--{min(others)} does not apply to records.")
    splits.check_fraction(val_fraction, seed)
    stored = RecordSet(source, label_map, notes)
    present = set(filter(None, stored.splits))
    if fraction := splits.choose_val_fraction(present, val_fraction, _VAL_FRACTION, notes):
        stored.hold_out(fraction, seed)
    schema = Schema(
        {name: (number, name) for number, name in stored.names.items()},
        masks=keys.MASK in stored.keys,
        keypoints=stored.slots,
        oriented=keys.ORIENTED_X in stored.keys,
        semantic=bool(stored.keys & keys.SEMANTIC_KEYS.keys()),
    )
    of_images = {keys.IMAGE_LABEL, keys.NEGATIVES, keys.NOT_EXHAUSTIVE, keys.IGNORED_REGIONS}
    has_labels = bool(stored.keys & of_images)
    return _Dataset((x[0] for x in stored.read(progress)), stored.label_map, schema, has_labels)
