"""Reads YOLO in the Ultralytics and Darknet layouts: box, polygon and pose rows."""

import array
import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence

import numpy as np

from detection_ops import files
from detection_ops.datasets.annotations import (
    WARNING,
    Annotations,
    Entry,
    Instance,
    Keypoints,
    bounds,
)
from detection_ops.datasets.context import ReadContext
from detection_ops.datasets.folder import (
    IMAGE_ENDINGS,
    Folder,
    ending,
    shared_length,
    split_named,
    stem,
    walk,
)
from detection_ops.datasets.formats import class_lists, values, yolo_config
from detection_ops.datasets.formats.yolo_config import Config
from detection_ops.errors import DataError

_ROW = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t,;|]+[-+]?[\d.][\d.,eE+-]*){4}")
_SEPARATORS = re.compile(r"[\s;|]+")
_LARGEST = 2.0  # A fraction may overshoot the edge. Beyond this it is in pixels.


def find(folder: Folder) -> list[str]:
    """Configs, or else the first file that has a YOLO row."""
    configs = [path for path in folder.files if yolo_config.is_config(path)]
    return configs or list(itertools.islice(filter(_has_row, folder.with_ending(".txt")), 1))


def _has_row(path: str) -> bool:
    with open(path, "rb") as stream:
        return bool(_ROW.search(stream.read(512).replace(b"\0", b"")))


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    one_label = folder.is_file and ending(folder.source) == ".txt"
    from_config = folder.is_file and not one_label
    configs = _configs(folder, from_config)
    if not one_label:
        _enrol(context, configs)
    labels = {folder.source: None} if one_label else _label_files(context, from_config)
    config_of = _nearest(configs)
    jobs = [(path, config_of(os.path.dirname(path))) for path in labels]
    paired = []
    for (path, _), (objects, unused) in zip(jobs, context.parse(_read_files, jobs), strict=True):
        entry = Entry(folder.short(path), stem(path), objects, normalised=True)
        entry.split = folder.split_of(path)
        if image := labels[path]:
            entry.path, entry.name = image, os.path.basename(image)
        else:
            context.locate(entry, path, entry.name)
        for reason in unused:
            context.notes.add(WARNING, reason, entry.origin)
        paired.append((path, entry))
    if not paired and context.members:
        raise DataError(
            f"{paths[0]}: none of the images has a label file. They were sought beside the "
            'images and in a folder "labels" beside "images". Put them there.'
        )
    annotations = _with_ids(context, context.complete(paired, whole=not one_label), configs)
    # A folder given with --images may serve other datasets too.
    annotations.bare_is_background = not one_label and not folder.images_given
    return annotations


def _configs(folder: Folder, from_config: bool) -> list[Config]:
    """One for each folder that has any, the outermost first."""
    found = [p for p in folder.around if yolo_config.is_config(p) or class_lists.is_class_list(p)]
    chosen: dict[str, Config] = {}
    given = [folder.source] if from_config else []
    for path in [*given, *sorted(found, key=yolo_config.priority)]:
        kept = chosen.get(os.path.dirname(path))
        if kept is None:
            chosen[os.path.dirname(path)] = kept = yolo_config.load(path)
        elif not kept.names:
            kept.names = yolo_config.load(path).names
        if from_config and kept.names:
            break
    return sorted(chosen.values(), key=lambda config: config.path.count(os.sep))


def _nearest(configs: list[Config]) -> Callable[[str], Config]:
    """Gives the config that names the classes of the labels in a folder."""
    named = [config for config in configs if config.names or config.keypoints] or [Config("")]

    @functools.cache
    def config_of(folder: str) -> Config:
        def fit(config: Config) -> tuple[bool, int]:
            home = os.path.dirname(config.path).split(os.sep)
            shared = shared_length(home, folder.split(os.sep))
            # A data.yaml outranks the classes.txt that labelImg leaves among the labels.
            return shared == len(home) and not class_lists.is_class_list(config.path), shared

        return max(named, key=fit)

    return config_of


def _enrol(context: ReadContext, configs: list[Config]) -> None:
    """Finds the images of each split."""
    for config in configs:
        inside = [yolo_config.resolve_inside(config, written) for _, written in config.splits]
        for (split, written), path in zip(config.splits, inside, strict=True):
            # When the others lie beside the config, "../test" does not mean a neighbour's folder.
            if path is None and not (any(inside) and ".." in written):
                path = yolo_config.resolve_as_written(config, written)
            if path is None:
                where = f"{context.folder.short(config.path)}: {split} at {written}"
                context.notes.add(WARNING, "splits that are named but not there", where)
            elif os.path.isdir(path):
                for image in walk(path):
                    if ending(image) in IMAGE_ENDINGS:
                        context.enrol(image, split)
            else:
                context.enrol_list(path, split)
    if not any(config.splits for config in configs):
        for path in context.folder.around:
            if _is_split_list(path):
                context.enrol_list(path, split_named(stem(path)) or "train")


def _is_split_list(path: str) -> bool:
    if ending(path) != ".txt" or not split_named(stem(path)):
        return False
    return os.path.getsize(path) > 0 and not _has_row(path)  # "train_7.txt" may be a label file.


def _label_files(context: ReadContext, only_listed: bool) -> dict[str, str | None]:
    """Each label file, with its image where a split's list already tells."""
    labels: dict[str, str | None] = {}
    for image in context.members:
        own = os.path.splitext(image)[0] + ".txt"
        mirrored = f"{os.sep}labels{os.sep}".join(own.rsplit(f"{os.sep}images{os.sep}", 1))
        if path := next(filter(os.path.isfile, (mirrored, own)), None):
            labels.setdefault(path, image)
    homes = {os.path.dirname(path) for path in labels}
    for path in context.folder.around:
        if ending(path) != ".txt" or path in labels or class_lists.is_class_list(path):
            continue
        if only_listed and homes and os.path.dirname(path) not in homes:
            continue
        if len(context.folder.find_image(stem(path), path)) > 0 or _has_row(path):
            labels[path] = None
    return dict(sorted(labels.items()))


def _with_ids(context: ReadContext, entries: list[Entry], configs: list[Config]) -> Annotations:
    ids: dict[str, int] = {}
    for config in configs:
        for index, name in sorted(config.names.items()):
            if name not in ids:
                ids[name] = index + 1 if config is configs[0] else max(ids.values(), default=0) + 1
    if ids:
        return Annotations(entries, ids)
    reason = "no data.yaml or classes.txt, so class n has the id n + 1; --label_map names them"
    context.notes.add(WARNING, reason, context.folder.source)
    ids = {item.name: int(item.name) + 1 for entry in entries for item in entry.objects}
    return Annotations(entries, ids, numbered=ids)


def _read_files(jobs: Sequence[tuple[str, Config]]) -> list[tuple[list[Instance], list[str]]]:
    return [_read_file(*job) for job in jobs]


def _read_file(path: str, config: Config) -> tuple[list[Instance], list[str]]:
    """Returns the objects, and the reasons of notes on what was not used."""
    objects: list[Instance] = []
    unused = set()
    for number, line in enumerate(files.read_text(path).split("\n"), 1):
        line = line.partition("#")[0].strip("\x1a\ufeff \t")
        # A heading has no number where the coordinates would be.
        if line[:1].isalpha() and not objects and not re.search(r"\d\W+\d", line):
            unused.add("label files with text above the rows, which was passed over")
            continue
        try:
            if row := _numbers(line):
                objects.append(_instance(row, config))
            if len(row) == 6:
                unused.add(
                    "label files with a sixth value, such as a confidence, which was not used"
                )
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    return objects, sorted(unused)


def _numbers(line: str) -> list[float]:
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        words = [word.strip(",\"'") for word in _SEPARATORS.split(line)]
    if sum(map(bool, words)) < 5:
        words = [word.strip("\"' ") for word in line.split(",")]
    return [
        values.number(word.replace(",", "."), f"value {index}")
        for index, word in enumerate(filter(None, words), 1)
    ]


def _instance(row: list[float], config: Config) -> Instance:
    name, rest = _class_name(row[0], config), row[1:]
    keypoints = _keypoints(rest[4:], config)
    is_polygon = keypoints is None and len(rest) >= 6 and len(rest) % 2 == 0
    if keypoints is None and not is_polygon and len(rest) not in (4, 5):
        raise DataError(
            f"the row has {len(row)} values. Write the class and then a box (centre x, centre y, "
            "width, height), a polygon (x, y, x, y, ...), or a box and its keypoints."
        )
    if (largest := max(rest if is_polygon else rest[:4])) > _LARGEST:
        raise DataError(
            f"{largest:g} is no fraction of the image. Divide x by its width and y by its height."
        )
    if is_polygon:
        outline = [array.array("d", rest)]
        return Instance(name, bounds(outline), outline)
    x, y, width, height = rest[:4]
    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Instance(name, box, None, keypoints)


def _class_name(value: float, config: Config) -> str:
    if not (value.is_integer() and 0 <= value < 1e9):
        raise DataError(f"the row starts with {value:g}. Start it with the class: 0, 1, 2, ...")
    if config.names and int(value) not in config.names:
        raise DataError(
            f"there is no class {int(value)} among the {len(config.names)} of {config.path}, "
            "which count from 0. Add its name there, or mend the row."
        )
    return config.names.get(int(value)) or str(int(value))


def _keypoints(extra: list[float], config: Config) -> Keypoints | None:
    if not extra:
        return None
    names, width = config.keypoints, config.keypoint_values
    if not names:
        # Without kpt_shape only the visibility flags tell a pose from a polygon.
        flags = set(extra[2::3])
        could_be_polygon = len(extra) % 2 == 0 and 2 not in flags and any(extra)
        if len(extra) % 3 or not flags <= {0, 1, 2} or could_be_polygon:
            return None
        names = tuple(str(i) for i in range(len(extra) // 3))
    if len(extra) != width * len(names):
        raise DataError(
            f'the row has {len(extra) + 5} values, where "kpt_shape" in {config.path} asks for '
            f"{5 + width * len(names)}. Mend one of the two."
        )
    points = np.reshape(extra, (-1, width))
    if width == 2:  # An unlabelled point is written as zeros or as negative numbers.
        points = np.column_stack([points, 2 * ((points >= 0).all(1) & points.any(1))])
    return Keypoints(names, points)
