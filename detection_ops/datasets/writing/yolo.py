"""Any dataset, or records, as a folder that Ultralytics reads."""

import collections
import functools
import os
import pathlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from detection_ops import files, staging
from detection_ops.datasets import images, parallel
from detection_ops.datasets.annotations import OWN_TOOL, Entry, Instance, Note, Notes
from detection_ops.datasets.lookup.paths import stem
from detection_ops.datasets.reading import holdout
from detection_ops.datasets.reading import records as stored
from detection_ops.datasets.reading.classes import stated_permutation
from detection_ops.datasets.source import read_all
from detection_ops.datasets.writing import example, yolo_rows
from detection_ops.datasets.writing.output import (
    Written,
    final_path,
    refuse_left_out,
    refuse_to_replace,
)
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, UsageError
from detection_ops.images.orientation import UPRIGHT
from detection_ops.records import schema as keys

_CONFIG, _LISTED = "data.yaml", f".{OWN_TOOL}_files"


class _Image(NamedTuple):
    split: str
    name: str
    encoded: bytes
    size: tuple[int, int]
    objects: list[Instance]  # in pixels, under the label map's names


class _Dataset(NamedTuple):
    images: Iterable[_Image]
    label_map: LabelMap
    task: str
    slots: tuple[str, ...]
    permutation: Sequence[int] | None
    notes: Notes


def to_yolo(
    source: files.Path | Iterable[files.Path],
    output: files.Path,
    *,
    task: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Written:
    """Writes `output/data.yaml`, `output/images/<split>/` and `output/labels/<split>/`.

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
    strict, target = options.pop("strict", False), os.path.expanduser(output)

    def replaced(new: list[str]) -> list[str]:
        """An earlier run's images must go too: they might be in the other split now."""
        listed = files.join(target, _LISTED)
        earlier = files.read_bytes(listed).decode().split("\n") if files.exists(listed) else []
        own = filter(re.compile(r"(images|labels)/\w[^/]*/[^/.][^/]*").fullmatch, earlier)
        old = {name for name in (*new, *own) if files.exists(files.join(target, name))}
        refuse_to_replace(target, old, overwrite)
        if foreign := old - {*earlier, _LISTED}:
            raise UsageError(
                f"{target} holds a {min(foreign)} that is not from here. Choose another folder."
            )
        return sorted(old)

    with staging.staged_folder(target, _CONFIG, replaced) as draft:
        is_folder = isinstance(source, str | os.PathLike) and not stored.holds_only_records(
            os.fspath(source)
        )
        dataset = _of_folder(source, **options) if is_folder else _of_records(source, **options)
        if task == "pose" and not dataset.slots:
            raise UsageError("The dataset has no keypoints. Choose another task.")
        dataset = dataset._replace(task=task or dataset.task)
        counts, objects, written = _write(draft, dataset)
        refuse_left_out(source, dataset.notes, is_empty=not counts, strict=strict)
        pathlib.Path(draft, _CONFIG).write_bytes(_config(dataset, counts).encode())
        pathlib.Path(draft, _LISTED).write_bytes("\n".join([_CONFIG, *written]).encode())
    folders = {split: [final_path(output, f"images/{split}")] for split in counts}
    return Written(folders, final_path(output, _CONFIG), counts, objects, dataset.notes.sorted())


def _write(draft: str, dataset: _Dataset) -> tuple[dict[str, int], dict[str, int], list[str]]:
    notes, numbers = dataset.notes, {name: n for n, name in enumerate(_names(dataset.label_map))}
    names: dict[str, stored.FileNames] = {}
    counts: collections.Counter[str] = collections.Counter()
    objects, written = counts.copy(), []
    for split, stated, encoded, size, given in dataset.images:
        if split not in names:
            names[split] = stored.FileNames(notes, by_stem=True)
            for kind in ("images", "labels"):
                os.makedirs(os.path.join(draft, kind, split))
        counts[split] += 1
        name = names[split].take(stated, counts[split], images.open_image(encoded).format, split)
        rows = []
        for index, item in enumerate(given):
            where = f"{stated}, object {index} ({item.name})"
            if item.is_crowd:
                notes.left_out("crowds, which YOLO has no place for", where)
            else:
                row = yolo_rows.numbers(item, dataset.task, dataset.slots, size, notes, where)
                digits = (f"{value + 0.0:.8f}".rstrip("0").rstrip(".") for value in row)
                rows.append(f"{numbers[item.name]} {' '.join(digits)}\n")
        objects[split] += len(rows)
        written += [f"images/{split}/{name}", f"labels/{split}/{stem(name)}.txt"]
        pathlib.Path(draft, written[-2]).write_bytes(encoded)
        pathlib.Path(draft, written[-1]).write_bytes("".join(rows).encode())
    return (
        dict(sorted(counts.items(), key=lambda x: (x[0] != "train", x[0] != "val"))),
        dict(objects),
        written,
    )


def _names(label_map: LabelMap) -> list[str]:
    return list(dict.fromkeys(name for i, name in sorted(label_map.names.items()) if i > 0))


def _config(dataset: _Dataset, splits: Iterable[str]) -> str:
    import yaml

    names, slots, notes = dict(enumerate(_names(dataset.label_map))), dataset.slots, dataset.notes
    if max(dataset.label_map.names, default=0) != len(names):
        notes.fixed("class ids with gaps, numbered from 0 in their order", _CONFIG)
    config: dict[str, Any] = {split: f"images/{split}" for split in splits}
    if missing := [split for split in ("train", "val") if split not in config]:
        config |= dict.fromkeys(missing, next(iter(config.values()))) | {"stand_ins": missing}
        reason = "splits that Ultralytics needs, for which another stands in; see --val_fraction"
        notes.warn(reason, " and ".join(missing))
    config["names"] = names
    if dataset.task == "pose":
        config |= {"kpt_shape": [len(slots), 3], "kpt_names": {n: list(slots) for n in names}}
        if permutation := dataset.permutation or _by_names(slots):
            config["flip_idx"] = list(permutation)
        else:
            notes.warn("keypoints with no known left and right; add flip_idx to flip them", _CONFIG)
    return yaml.safe_dump(config, allow_unicode=True, sort_keys=False)


def _by_names(slots: tuple[str, ...]) -> list[int] | None:
    plain = [name.lower() for name in slots]
    other = {"left": "right", "right": "left"}
    twins = [re.sub("left|right", lambda found: other[found[0]], name) for name in plain]
    return [*map(plain.index, twins)] if twins != plain and sorted(twins) == sorted(plain) else None


def _of_folder(
    source: Any, *, max_side: int | None = None, progress: bool = True, **options: Any
) -> _Dataset:
    found = read_all(source, max_side=max_side, progress=progress, **options)
    schema, notes = found.schema, Notes()
    notes.extend(found.notes)
    if schema.semantic or any(entry.labels for entry in found.entries):
        notes.warn(_NO_PLACE, found.name)

    def placed() -> Iterator[_Image]:
        place = functools.partial(_placed, schema, found.label_map.names, max_side)
        workers, title = options.get("workers"), "Writing" if progress else None
        for chunk, more in parallel.map_chunks(
            place, found.entries, workers=workers, progress=title
        ):
            notes.extend(more)
            yield from chunk

    kinds = {"has_corners": schema.oriented, "has_masks": schema.masks}
    task = yolo_rows.task_of(has_keypoints=bool(schema.keypoints), **kinds)
    return _Dataset(placed(), found.label_map, task, schema.keypoints, schema.permutation, notes)


_NO_PLACE = "semantic masks and labels of whole images, which YOLO has no place for"


@images.quietly()
def _placed(
    schema: example.Schema, names: dict[int, str], max_side: int | None, entries: Sequence[Entry]
) -> tuple[list[_Image], list[Note]]:
    notes, found = Notes(), []
    for entry in entries:
        try:
            image = example.load_image(entry, max_side)
        except (DataError, OSError) as error:
            notes.left_out("images that cannot be read", f"{entry.path}: {error}")
            continue
        objects = [
            item._replace(name=names[schema.classes[item.name][0]])
            for item in example.placed(entry, image, notes)
        ]
        name = entry.filename or entry.name
        found.append(_Image(str(entry.split), name, _as_stored(image.encoded), image.size, objects))
    return found, notes.sorted()


def _as_stored(encoded: bytes) -> bytes:
    """Ultralytics applies an EXIF rotation, and records do not."""
    image = images.open_image(encoded)
    if image.format in ("JPEG", "MPO", "PNG") and images.exif_turn(image) == UPRIGHT:
        return encoded
    return images.encode(
        images.rgb(encoded, exif=False), "jpeg" if image.format == "JPEG" else "png"
    )


def _of_records(
    source: Any,
    *,
    label_map: Any = None,
    val_fraction: float | None = None,
    seed: int = 0,
    progress: bool = True,
    **others: Any,
) -> _Dataset:
    import tqdm

    if others:
        raise UsageError(f"--{min(others)} does not apply to records.")
    holdout.check(val_fraction, seed)
    paths, notes = stored.record_paths(source), Notes()
    known = as_label_map(label_map) if label_map is not None else stored.own_label_map(paths)
    present: set[str] = set()
    slots: dict[str, None] = {}
    drawn = []
    for path, where, record in stored.read(paths, Notes()):
        present.update(key for key in record if len(record[key]))
        with stored.naming(where):
            slots |= dict.fromkeys(stored.keypoint_names(record))
            if val_fraction and stored.split_of(path) == "train":
                names = [text or str(number) for text, number in stored.labels(record)]
                drawn.append((holdout.draw(stored.image(record)[0], seed), names))
    held: set[float] = set()
    if val_fraction:
        holdout.check_splits({*map(stored.split_of, paths)})
        held = holdout.choose(drawn, val_fraction, notes)
    if present & {*keys.SEMANTIC_KEYS, keys.IMAGE_LABEL, keys.NEGATIVES, keys.NOT_EXHAUSTIVE}:
        notes.warn(_NO_PLACE, paths[0])

    def placed() -> Iterator[_Image]:
        records = stored.read(paths, notes)
        for path, where, record in tqdm.tqdm(
            records, "Writing", unit=" images", disable=not progress, delay=1
        ):
            with stored.naming(where):
                encoded, image = stored.image(record)
                split, name = stored.split_of(path), "".join(stored.texts(record, keys.FILENAME))
                is_held = held and split == "train" and holdout.draw(encoded, seed) in held
                objects = [*stored.instances(record, image.size, known, notes, where)]
                found = _Image(
                    "val" if is_held else split, name, _as_stored(encoded), image.size, objects
                )
            yield found

    kinds = {"has_corners": keys.ORIENTED_X in present, "has_masks": keys.MASK in present}
    task = yolo_rows.task_of(has_keypoints=bool(slots), **kinds)
    permutation = stated_permutation(os.path.dirname(paths[0]), len(slots))
    return _Dataset(placed(), known, task, (*slots,), permutation, notes)
