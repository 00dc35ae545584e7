"""Reads YOLO in the Ultralytics and Darknet layouts: box, polygon, oriented and pose rows."""

import array
import functools
import itertools
import os
import re
from collections.abc import Callable, Sequence

import numpy as np

from detection_ops.datasets.annotations import Annotations, Entry, Instance, Keypoints, bounds
from detection_ops.datasets.lookup.folder import shared_length
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, ending, split_named, stem, walk
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import class_lists, values, yolo_config
from detection_ops.datasets.reading.formats.yolo_config import Config
from detection_ops.errors import DataError

_ROW = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t,;|]+[-+]?[\d.][\d.,eE+-]*){4}")
_SEPARATORS = re.compile(r"[\s;|]+")
_LARGEST = 2.0  # A fraction may overshoot the edge. From here on it is something else.


def find(context: ReadContext) -> list[str]:
    """Configs, or else the first file that has a YOLO row."""
    folder = context.folder
    configs = [path for path in folder.files if yolo_config.is_config(path)]
    texts = (path for path in folder.with_ending(".txt") if path not in context.not_yolo)
    first = list(itertools.islice(filter(_has_row, texts), 1))
    # Roboflow puts a data.yaml beside DOTA's files too.
    return first if context.not_yolo and not first else configs or first


def _has_row(path: str) -> bool:
    with open(path, "rb") as stream:
        return bool(_ROW.search(stream.read(512).replace(b"\0", b"")))


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    one_label = folder.is_file and ending(folder.source) == ".txt"
    from_config = folder.is_file and not one_label
    configs = _configs(context, from_config)
    if not one_label:
        _find_splits(context, configs)
    labels = {folder.source: None} if one_label else _label_files(context, from_config)
    config_of = _nearest(configs)
    jobs = [(path, config_of(os.path.dirname(path))) for path in labels]
    entries = [
        Entry(
            folder.short(path), stem(path), objects, image, folder.split_of(path), normalised=True
        )
        for (path, image), objects in zip(
            labels.items(), context.parse(_read_file, jobs), strict=True
        )
    ]
    if not entries and context.members:
        raise DataError(
            f"{paths[0]}: none of the images has a label file. They were sought beside the "
            'images and in a folder "labels" beside "images". Put them there.'
        )
    _note_doubtful_polygons(context, entries)
    _keep_rotation(entries)
    annotations = _with_ids(context, entries, configs)
    annotations.per_image = True
    for config in configs:
        for names in (config.keypoints, *config.keypoints_of.values()) if config.flips else ():
            annotations.mirrored |= {
                x: names[i] for x, i in zip(names, config.flips or (), strict=True)
            }
    # A folder given with --images may serve other datasets too.
    annotations.bare_is_background = not one_label and not folder.images_given
    return annotations


def _configs(context: ReadContext, from_config: bool) -> list[Config]:
    """One for each folder that has any, the outermost first."""
    folder = context.folder
    found = [p for p in folder.around if yolo_config.is_config(p) or class_lists.is_class_list(p)]
    chosen: dict[str, Config] = {}
    given = [folder.source] if from_config else []
    for path in [*given, *sorted(found, key=yolo_config.priority)]:
        kept = chosen.get(os.path.dirname(path))
        if kept is None:
            chosen[os.path.dirname(path)] = kept = yolo_config.load(context.texts, path)
        elif not kept.names:
            kept.names = yolo_config.load(context.texts, path).names
        if from_config and kept.names:
            break
    return sorted(chosen.values(), key=lambda config: config.path.count(os.sep))


def _nearest(configs: list[Config]) -> Callable[[str], Config]:
    """Gives the config that names the classes of the labels in a folder."""
    named = (
        [c for c in configs if c.names or c.keypoints]
        or [c for c in configs if c.count]
        or [Config("")]
    )

    @functools.cache
    def config_of(folder: str) -> Config:
        def fit(config: Config) -> tuple[bool, int]:
            home = os.path.dirname(config.path).split(os.sep)
            shared = shared_length(home, folder.split(os.sep))
            # A data.yaml outranks the classes.txt that labelImg leaves among the labels.
            return shared == len(home) and not class_lists.is_class_list(config.path), shared

        return max(named, key=fit)

    return config_of


def _find_splits(context: ReadContext, configs: list[Config]) -> None:
    """Finds the images of each split."""
    lists: list[tuple[str, str | None]] = []
    for config in configs:
        inside = [yolo_config.resolve_inside(config, written) for _, written in config.splits]
        for (split, written), path in zip(config.splits, inside, strict=True):
            # When the others lie beside the config, "../test" does not mean a neighbour's folder.
            if path is None and not (any(inside) and ".." in written):
                path = yolo_config.resolve_as_written(config, written)
            if path is None:
                where = f"{context.folder.short(config.path)}: {split} at {written}"
                context.notes.warn("splits that are named but not there", where)
            elif os.path.isdir(path):
                for image in walk(path):
                    if ending(image) in IMAGE_ENDINGS:
                        context.add_to_split(image, split)
            else:
                lists.append((path, split))
    if not any(config.splits for config in configs):
        lists = [(p, split_named(stem(p))) for p in context.folder.around if _is_split_list(p)]
    context.read_split_lists(lists)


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
        if path in context.not_yolo:
            continue
        if only_listed and homes and os.path.dirname(path) not in homes:
            continue
        if len(context.folder.find_image(stem(path), path)) > 0 or _has_row(path):
            labels[path] = None
    return dict(sorted(labels.items()))


def _with_ids(context: ReadContext, entries: list[Entry], configs: list[Config]) -> Annotations:
    ids: dict[str, int] = {}
    for config in configs:
        for name, index in context.class_ids(sorted(config.names.items()), config.path).items():
            if name not in ids:
                ids[name] = index + 1 if config is configs[0] else max(ids.values(), default=0) + 1
    if ids:
        return Annotations(entries, ids)
    reason = "no names in a data.yaml or classes.txt, so class n has the id n + 1; see --label_map"
    context.notes.warn(reason, context.folder.source)
    ids = {item.name: int(item.name) + 1 for entry in entries for item in entry.objects}
    ids |= {str(index): index + 1 for config in configs for index in range(config.count)}
    return Annotations(entries, ids, numbered=ids)


def _note_doubtful_polygons(context: ReadContext, entries: list[Entry]) -> None:
    """One polygon may look like something else by chance, but hardly all of a dataset's."""
    rows = [(e.origin, item.mask[0]) for e in entries for item in e.objects if item.mask]
    tracked = all(row[-1] == 1 for _, row in rows)
    posed = len({len(row) for _, row in rows}) == 1 and any(
        all(_holds_points(row[: len(row) - extra], width) for _, row in rows)
        for width, extra in itertools.product((2, 3), range(3))
    )
    if rows and (tracked or posed):
        other = 'a box with keypoints, which "kpt_shape" in data.yaml would select'
        other = "ending in a confidence and a track id" if tracked else other
        context.notes.warn(f"rows read as polygons that also read as {other}", rows[0][0])


def _keep_rotation(entries: list[Entry]) -> None:
    """Only this tells YOLO-OBB from polygons: that each has four corners. They stay masks too."""
    if {len(item.mask[0]) for entry in entries for item in entry.objects if item.mask} == {8}:
        for entry in entries:
            entry.objects = [x._replace(corners=x.mask[0]) if x.mask else x for x in entry.objects]


def _holds_points(row: Sequence[float], width: int) -> bool:
    """Whether `row` reads as a box and then keypoints of `width` values that lie in it."""
    (x, y, w, h), rest = row[:4], row[4:]
    points = [point for point in zip(rest[::width], rest[1::width], strict=False) if any(point)]
    inside = all(abs(a - x) <= 0.6 * w and abs(b - y) <= 0.6 * h for a, b in points)
    return inside and len(rest) >= width and len(rest) % width == 0


def _read_file(texts: Texts, path: str, config: Config) -> list[Instance]:
    objects: list[Instance] = []
    reasons: set[str] = set()
    for number, line in enumerate(texts.read(path).split("\n"), 1):
        line = line.partition("#")[0].strip("\x1a\ufeff \t")
        # A heading has no number where the coordinates would be.
        if line[:1].isalpha() and not objects and not re.search(r"\d\W+\d", line):
            reasons.add("label files with text above the rows, which was passed over")
            continue
        try:
            if row := _numbers(line):
                objects.append(_instance(row, config, reasons))
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
    for reason in sorted(reasons):
        texts.warn(reason, path)
    return objects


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


def _instance(row: list[float], config: Config, reasons: set[str]) -> Instance:
    name, rest = _class_name(row[0], config), row[1:]
    # Predictions end in a confidence, a track id or both.
    length = 4 + len(config.keypoints) * config.keypoint_values
    if len(rest) == length + 1 or (len(rest) == length + 2 and _ends_in_track(rest, config)):
        rest = rest[:length]
        reasons.add(
            "label files whose last values were taken for a confidence or track id, not used"
        )
    keypoints = _keypoints(rest, config, int(row[0]))
    if keypoints and not config.keypoints:
        reasons.add('label files read as boxes with keypoints, though no "kpt_shape" says so')
    is_polygon = keypoints is None and len(rest) >= 6 and len(rest) % 2 == 0
    if keypoints is None and not is_polygon and len(rest) != 4:
        raise DataError(
            f"the row has {len(row)} values. Write the class and then a box (center x, center y, "
            "width, height), a polygon (x, y, x, y, ...) with no confidence or track id after it, "
            'or a box and its keypoints, with "kpt_shape" in data.yaml.'
        )
    if (largest := max(rest if is_polygon else rest[:4])) >= _LARGEST:
        raise DataError(
            f"{largest:g} is no fraction of the image. Divide x by its width and y by its height, "
            'remove a track id after a polygon, or give "kpt_shape" in data.yaml for keypoints.'
        )
    if is_polygon:
        outline = [array.array("d", rest)]
        return Instance(name, bounds(outline), outline)
    x, y, width, height = rest[:4]
    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Instance(name, box, None, keypoints)


def _ends_in_track(row: list[float], config: Config) -> bool:
    """A triangle has as many values as a tracked box, and may end on the edge, at 1."""
    x, y, width, height = row[:4]
    fits = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) < 0.51
    return bool(config.keypoints) or max(row[4:]) >= _LARGEST or (fits and row[-1] == 1)


def _class_name(value: float, config: Config) -> str:
    if not (value.is_integer() and 0 <= value < 1e9):
        raise DataError(f"the row starts with {value:g}. Start it with the class: 0, 1, 2, ...")
    if (known := config.names or range(config.count)) and int(value) not in known:
        raise DataError(
            f"there is no class {int(value)} among the {len(known)} of {config.path}, "
            "which count from 0. Add its name there, or fix the row."
        )
    return config.names.get(int(value)) or str(int(value))


def _keypoints(row: list[float], config: Config, number: int) -> Keypoints | None:
    if not (extra := row[4:]):
        return None
    names, width = config.keypoints_of.get(number, config.keypoints), config.keypoint_values
    if not names:
        # Without kpt_shape only the visibility flags tell a pose from a polygon.
        flags = set(extra[2::3])
        could_be_polygon = len(extra) % 2 == 0 and 2 not in flags and not _holds_points(row, 3)
        if len(extra) % 3 or not flags <= {0, 1, 2} or could_be_polygon:
            return None
        names = tuple(str(i) for i in range(len(extra) // 3))
    if len(extra) != width * len(names):
        raise DataError(
            f'the row has {len(extra) + 5} values, where "kpt_shape" in {config.path} asks for '
            f"{5 + width * len(names)}. Fix one of the two."
        )
    points = np.reshape(extra, (-1, width))
    if width == 2:  # An unlabelled point is written as zeros or as negative numbers.
        points = np.column_stack([points, 2 * ((points >= 0).all(1) & points.any(1))])
    return Keypoints(names, points)
