"""Reads YOLO in the Ultralytics and Darknet layouts: box, polygon, oriented and pose rows."""

import array
import itertools
import math
import os
import re
from collections.abc import Sequence

import numpy as np

from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Instance,
    Keypoints,
    compute_bounds,
)
from detection_ops.datasets.lookup.paths import (
    IMAGE_ENDINGS,
    count_common_prefix,
    get_extension,
    get_stem,
    walk,
)
from detection_ops.datasets.reading.context import ReadContext, TextReader, find_split_lists
from detection_ops.datasets.reading.formats import class_lists, documents, rows, values, yolo_config
from detection_ops.datasets.reading.formats.yolo_config import YoloConfig
from detection_ops.errors import DataError

_ROW = re.compile(rb"(?m)^\W*\d+(\.0*)?([ \t,;|]+[-+]?[\d.][\d.,eE+-]*){4}")
_SEPARATORS = re.compile(r"[\s;|]+")
POLYGON_FORMATS = ("yolo_segment", "yolo_obb")
_LARGEST = 2.0  # A fraction may overshoot the edge, but a value this large is no fraction.
_COMMENT = re.compile(rows.COMMENT)
_NOTES = {
    "scored": "label files whose last values were taken for a confidence or track id, not used",
    "pose": 'label files read as boxes with keypoints, though no "kpt_shape" says so',
}

Candidates = dict[str, Instance]  # What a row may be, the likelier first: "polygon", "box", ...


def find(context: ReadContext) -> list[str]:
    """Returns the YOLO configs, or else the first file that has a YOLO row."""
    folder = context.folder
    configs = [path for path in folder.files if yolo_config.is_config(path)]
    texts = (path for path in folder.find_files(".txt") if path not in context.not_yolo)
    first = list(itertools.islice(filter(_has_row, texts), 1))
    # Roboflow puts a data.yaml beside DOTA's files too.
    return first if context.not_yolo and not first else configs or first


def _has_row(path: str) -> bool:
    return bool(_ROW.search(documents.read_head(path, 512).replace(b'"', b"")))


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    one_label = folder.is_file and get_extension(folder.source) == ".txt"
    from_config = folder.is_file and not one_label
    configs = _load_configs(context, from_config)
    if not one_label:
        _find_splits(context, configs)
    labels = {folder.source: None} if one_label else _find_label_files(context, from_config)
    homes = [os.path.dirname(path) for path in labels]
    config_of = {home: _choose_config(configs, home) for home in set(homes)}
    parsed = list(context.parse(_read_file, labels, map(config_of.get, homes)))
    stated = {"polygon"} if context.format in POLYGON_FORMATS else set()
    in_dataset = {kind for found in parsed for row in found if len(row) == 1 for kind in row}
    entries = []
    for (path, image), found in zip(labels.items(), parsed, strict=True):
        objects = _choose_candidates(context, path, found, stated, in_dataset)
        split = folder.get_split(path)
        entries.append(
            Entry(folder.shorten(path), get_stem(path), objects, image, split, normalised=True)
        )
    if not entries and context.members:
        raise DataError(
            f"{paths[0]}: none of the images has a label file. They were sought beside the "
            'images and in a folder "labels" beside "images". Put them there.'
        )
    if not stated:
        _check_polygons(context, entries)
    _mark_oriented_boxes(entries)
    annotations = _assign_class_ids(context, entries, configs)
    annotations.per_image = True
    for config in configs:
        annotations.bit_depth = annotations.bit_depth or config.bit_depth
        for number, name in config.names.items():
            points = config.keypoints_of.get(number, config.keypoints)
            annotations.skeletons.setdefault(name, points)
        for names in (config.keypoints, *config.keypoints_of.values()):
            annotations.mirrored |= {names[at]: names[i] for at, i in enumerate(config.flips)}
    # A folder given with --images may serve other datasets too.
    annotations.bare_is_background = not one_label and not folder.images_given
    return annotations


def _load_configs(context: ReadContext, from_config: bool) -> list[YoloConfig]:
    """Returns one config for each folder that has any, the outermost first."""
    folder = context.folder
    found = [
        p for p in folder.all_files if yolo_config.is_config(p) or class_lists.is_class_list(p)
    ]
    chosen: dict[str, YoloConfig] = {}
    given = [folder.source] if from_config else []
    for path in [*given, *sorted(found, key=yolo_config.rank_config)]:
        kept = chosen.get(os.path.dirname(path))
        if kept is None:
            chosen[os.path.dirname(path)] = kept = yolo_config.load(context.texts, path)
        elif not kept.names:
            kept.names = yolo_config.load(context.texts, path).names
        if from_config and kept.names:
            break
    return sorted(chosen.values(), key=lambda config: config.path.count(os.sep))


def _choose_config(configs: list[YoloConfig], folder: str) -> YoloConfig:
    """Returns the config that names the classes of the label files in `folder`."""
    named = (
        [c for c in configs if c.names or c.keypoints]
        or [c for c in configs if c.count]
        or [YoloConfig("")]
    )

    def fit(config: YoloConfig) -> tuple[bool, int]:
        home = os.path.dirname(config.path).split(os.sep)
        shared = count_common_prefix(home, folder.split(os.sep))
        # A data.yaml outranks the classes.txt that labelImg leaves among the labels.
        return shared == len(home) and not class_lists.is_class_list(config.path), shared

    return max(named, key=fit)


def _find_splits(context: ReadContext, configs: list[YoloConfig]) -> None:
    """Finds the images of each split."""
    lists: list[tuple[str, str | None]] = []
    for config in configs:
        inside = [yolo_config.resolve_inside(config, written) for _, written in config.splits]
        for (split, written), path in zip(config.splits, inside, strict=True):
            # When the others lie beside the config, "../test" does not mean a neighbour's folder.
            if path is None and not (any(inside) and ".." in written):
                path = yolo_config.resolve_as_written(config, written)
            if path is None:
                where = f"{context.folder.shorten(config.path)}: {split} at {written}"
                context.notes.warn("splits that are named but not there", where)
            elif os.path.isdir(path):
                for image in walk(path):
                    if get_extension(image) in IMAGE_ENDINGS and image not in context.folder.hidden:
                        context.add_to_split(image, split)
            else:
                lists.append((path, split))
    if not any(config.splits for config in configs):
        # "train_7.txt" may be a label file.
        named = find_split_lists(context.folder.all_files)
        lists = [
            (path, split) for path, split in named if os.path.getsize(path) and not _has_row(path)
        ]
    context.read_split_lists(lists)


def _find_label_files(context: ReadContext, only_listed: bool) -> dict[str, str | None]:
    """Returns each label file, with its image if a split's list already tells it."""
    labels: dict[str, str | None] = {}
    for image in context.members:
        own = os.path.splitext(image)[0] + ".txt"
        mirrored = f"{os.sep}labels{os.sep}".join(own.rsplit(f"{os.sep}images{os.sep}", 1))
        if path := next(filter(os.path.isfile, (mirrored, own)), None):
            labels.setdefault(path, image)
    homes = {os.path.dirname(path) for path in labels}
    for path in context.folder.all_files:
        if get_extension(path) != ".txt" or path in labels or class_lists.is_class_list(path):
            continue
        if path in context.not_yolo:
            continue
        if only_listed and homes and os.path.dirname(path) not in homes:
            continue
        if context.folder.index.namesakes(get_stem(path)) or _has_row(path):
            labels[path] = None
    return dict(sorted(labels.items()))


def _assign_class_ids(
    context: ReadContext, entries: list[Entry], configs: list[YoloConfig]
) -> Annotations:
    ids: dict[str, int] = {}
    for config in configs:
        for index, name in config.names.items():
            if name not in ids:
                ids[name] = index + 1 if config is configs[0] else max(ids.values(), default=0) + 1
    if ids:
        return Annotations(entries, ids)
    reason = "no names in a data.yaml or classes.txt, so class n has the id n + 1; see --label_map"
    context.notes.warn(reason, context.folder.source)
    ids = {item.name: int(item.name) + 1 for entry in entries for item in entry.objects}
    ids |= {str(index): index + 1 for config in configs for index in range(config.count)}
    return Annotations(entries, ids, numbered=ids)


def _choose_candidates(
    context: ReadContext, path: str, found: list[Candidates], stated: set[str], in_dataset: set[str]
) -> list[Instance]:
    """Reads an ambiguous row like the other rows of its file, or else of the dataset."""
    in_file = {kind for row in found if len(row) == 1 for kind in row}
    objects, kinds = [], set()
    for row in found:
        known = (x for evidence in (stated, in_file, in_dataset, row) for x in row if x in evidence)
        kinds.add(kind := next(known))
        objects.append(row[kind])
    for kind in sorted(kinds & _NOTES.keys()):
        context.texts.warn(_NOTES[kind], path)
    return objects


def _check_polygons(context: ReadContext, entries: list[Entry]) -> None:
    """Raises if most of the dataset's polygons look like poses or like tracked boxes."""
    found = [(e.origin, item.mask[0]) for e in entries for item in e.objects if item.mask]
    sample = [row for _, row in found[:: 1 + len(found) // 100] if len(row) < 1000]
    is_posed = len({len(row) for _, row in found}) == 1 and any(
        2 * sum(_looks_like_pose(row[: len(row) - extra], width) for row in sample) > len(sample)
        for width, extra in itertools.product((2, 3), range(3))
    )
    if is_posed and 2 * sum(map(_crosses_itself, sample)) > len(sample):
        raise DataError(
            f"{found[0][0]}: the dataset's rows read as polygons, and as boxes with keypoints too. "
            'Give "kpt_shape" in data.yaml for keypoints, or --format yolo_segment for polygons.'
        )
    # A polygon that ends on the bottom edge mostly has another corner there.
    if found and all(len(x) > 6 and x[-1] == 1 and 1 not in x[1:-1:2] for _, x in found):
        raise DataError(
            f"{found[0][0]}: every polygon ends in 1, so its last two values may be a confidence "
            "and a track id. Remove those, or pass --format yolo_segment if they are a corner."
        )


def _crosses_itself(polygon: Sequence[float]) -> bool:
    """Returns whether edges cross, which is rare in outlines and usual through keypoints."""
    start = np.reshape(polygon, (-1, 2)) @ [1, 1j]
    sides = ((np.roll(start, -1) - start).conj()[:, None] * (start - start[:, None])).imag
    separates = sides * np.roll(sides, -1, 1) < -1e-12  # [i, j]: j has an end on each side of i.
    return bool((separates & separates.T).any())


def _mark_oriented_boxes(entries: list[Entry]) -> None:
    """Makes polygons oriented boxes too, if all have four corners. YOLO-OBB has no other sign."""
    if {len(item.mask[0]) for entry in entries for item in entry.objects if item.mask} == {8}:
        for entry in entries:
            entry.objects = [x._replace(corners=x.mask[0]) if x.mask else x for x in entry.objects]


def _looks_like_pose(row: Sequence[float], width: int) -> bool:
    """Returns whether `row` is a box and then points of `width` values that lie in it."""
    (x, y, w, h), rest = row[:4], row[4:]
    points = [point for point in zip(rest[::width], rest[1::width], strict=False) if any(point)]
    inside = all(abs(a - x) <= 0.6 * w and abs(b - y) <= 0.6 * h for a, b in points)
    return inside and len(rest) >= width and len(rest) % width == 0


def _read_file(texts: TextReader, path: str, config: YoloConfig) -> list[Candidates]:
    found = []
    for place, line in rows.read_rows(texts, path):
        with documents.locate_errors(place, "YOLO"):
            found.append(_parse_row(_parse_numbers(_COMMENT.split(line)[0]), config))
    return found


def _parse_numbers(line: str) -> list[float]:
    try:
        return [float(word) for word in line.split()]
    except ValueError:
        words = [word.strip(",\"'") for word in _SEPARATORS.split(line)]
    if sum(map(bool, words)) < 5:
        words = [word.strip("\"' ") for word in line.split(",")]
    return [
        values.parse_number(word.replace(",", "."), f"value {index}")
        for index, word in enumerate(filter(None, words), 1)
    ]


def _parse_row(row: list[float], config: YoloConfig) -> Candidates:
    name, rest = _parse_class(row[0] if row else math.nan, config), row[1:]
    length = 4 + len(config.keypoints) * config.keypoint_values
    extra, found = rest[length:], {}
    # Predictions end in a confidence, a track id or both.
    is_scored = len(extra) == 1 or (len(extra) == 2 and any(map(float.is_integer, extra)))
    is_scored |= len(extra) == 2 and bool(config.keypoints)
    own = rest[:length] if is_scored else rest
    keypoints = _parse_keypoints(own, config, int(row[0]))
    if (keypoints or len(own) == 4) and not max(own[:4]) >= _LARGEST:
        x, y, width, height = own[:4]
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        kind = "scored" if is_scored else "pose" if keypoints and not config.keypoints else "box"
        found[kind] = Instance(name, box, None, keypoints)
    is_outline = len(rest) >= 6 and len(rest) % 2 == 0 and not config.keypoints
    if is_outline and not max(rest) >= _LARGEST:
        outline = [array.array("d", rest)]
        polygon = {"polygon": Instance(name, compute_bounds(outline), outline)}
        is_likelier = found and (_looks_like_pose(rest, 3) if keypoints else _is_first_track(rest))
        found = found | polygon if is_likelier else polygon | found
    if found:
        return found
    if not (keypoints or is_outline or len(own) == 4):
        raise DataError(
            f"the row has {len(row)} values. Write the class and then a box (center x, center y, "
            "width, height), a polygon (x, y, x, y, ...) with no confidence or track id after it, "
            'or a box and its keypoints, with "kpt_shape" in data.yaml.'
        )
    raise DataError(
        f"{max(rest):g} is no fraction of the image. Divide x by its width and y by its height, "
        'remove a track id after a polygon, or give "kpt_shape" in data.yaml for keypoints.'
    )


def _is_first_track(row: list[float]) -> bool:
    """Returns whether six values are a box in the image, a confidence and the track id 1."""
    x, y, width, height = row[:4]
    return max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) < 0.51 and row[-1] == 1


def _parse_class(value: float, config: YoloConfig) -> str:
    if not (value.is_integer() and 0 <= value < 1e9):
        raise DataError(f"the row starts with {value:g}. Start it with the class: 0, 1, 2, ...")
    if (known := config.names or range(config.count)) and int(value) not in known:
        raise DataError(
            f"there is no class {int(value)} among the {len(known)} of {config.path}, "
            "which count from 0. Add its name there, or fix the row."
        )
    return config.names.get(int(value)) or str(int(value))


def _parse_keypoints(row: list[float], config: YoloConfig, number: int) -> Keypoints | None:
    if not (extra := row[4:]):
        return None
    names, width = config.keypoints_of.get(number, config.keypoints), config.keypoint_values
    if not names:
        # Without kpt_shape only the visibility flags tell a pose from a polygon.
        if len(extra) % 3 or not set(extra[2::3]) <= {0, 1, 2}:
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
