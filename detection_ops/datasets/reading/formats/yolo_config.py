"""Reads the files that describe a YOLO dataset: data.yaml, Darknet's obj.data and class lists."""

import dataclasses
import os
import re
from typing import Any

from detection_ops.datasets.annotations import number_repeats
from detection_ops.datasets.lookup.paths import get_extension, get_stem, parse_split, split_path
from detection_ops.datasets.reading.context import TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, values
from detection_ops.errors import DataError

_YAML_KEY = re.compile(rb"(?m)(?:^|[{,\r])[ \t]*[\"']?(\w+)[\"']?[ \t]*:")
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_DEEPEST = 20
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "seq", "map"))}


@dataclasses.dataclass
class YoloConfig:
    path: str
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    splits: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # (split, as written)
    base: str = ""  # what the paths of the splits are relative to
    keypoints: tuple[str, ...] = ()
    keypoints_of: dict[int, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # by class
    flips: tuple[int, ...] = ()
    keypoint_values: int = 3
    count: int = 0  # of the classes, where they have no names
    bit_depth: int | None = None


def is_config(path: str) -> bool:
    kind = get_extension(path)
    if kind not in (".yaml", ".yml", ".data"):
        return False
    head = documents.read_head(path)
    if kind == ".data":
        return bool(re.search(rb"names\s*=", head))
    keys = set(_YAML_KEY.findall(head))  # A model's file has "nc" too.
    return bool(keys & {b"names", b"kpt_shape"}) or (b"nc" in keys and b"backbone" not in keys)


def load(texts: TextReader, path: str) -> YoloConfig:
    if class_lists.is_class_list(path):
        return YoloConfig(path, dict(enumerate(class_lists.read(texts, path))))
    if get_extension(path) == ".data":
        return _load_darknet(texts, path)
    return _load_ultralytics(texts, path)


def rank_config(path: str) -> tuple[int, bool, str]:
    """Returns a sort key. Of several configs in one folder, the first counts."""
    rank = {".yaml": 0, ".yml": 0, ".data": 1}.get(get_extension(path), 2)
    return rank, get_stem(path).lower() not in ("data", "dataset", "obj", "classes"), path


def resolve_inside(config: YoloConfig, written: str) -> str | None:
    """Finds a path under the config's folder by dropping the leading folders of another machine."""
    wanted = [part for part in [*split_path(config.base), *split_path(written)] if part != ".."]
    # "../test/images" must not shrink to "images".
    own = range(max(0, len(wanted) - min(2, len(split_path(written)))), len(wanted))
    last = max((i for i in own if parse_split(wanted[i])), default=len(wanted) - 1)
    for start in range(last + 1):
        if found := _follow_path(os.path.dirname(config.path), wanted[start:]):
            return found
    return None


def resolve_as_written(config: YoloConfig, written: str) -> str | None:
    pieces = (os.path.expanduser(piece.replace("\\", "/")) for piece in (config.base, written))
    path = os.path.abspath(os.path.join(os.path.dirname(config.path), *pieces))
    return path if os.path.exists(path) else None


def _follow_path(folder: str, names: list[str]) -> str | None:
    """Follows `names` down from `folder`, in any letter case."""
    for name in names:
        listed = os.listdir(folder) if os.path.isdir(folder) else []
        fitting = [name] if name in listed else [n for n in listed if n.lower() == name.lower()]
        if not fitting:
            return None
        folder = os.path.join(folder, min(fitting))
    return folder


def _load_darknet(texts: TextReader, path: str) -> YoloConfig:
    config = YoloConfig(path)
    for line in texts.read(path).split("\n"):
        key, _, value = map(str.strip, line.partition("="))
        if value and key.lower() in _SPLIT_KEYS:  # "eval" chooses the format of results.
            config.splits.append((parse_split(key) or key, value))
        elif (
            key == "names"
            and value
            and (found := resolve_inside(config, value) or resolve_as_written(config, value))
        ):
            config.names = dict(enumerate(class_lists.read(texts, found)))
    return config


def _load_ultralytics(texts: TextReader, path: str) -> YoloConfig:
    document = _read_yaml(path, texts.read(path))
    config = YoloConfig(path, _parse_names(path, document.get("names")))
    if not config.names and (count := document.get("nc", "")) not in _NULLS:
        if not (isinstance(count, str) and re.fullmatch(r"[0-9]{1,5}", count)):
            raise DataError(f'{path}: "nc" must be a number of classes, at most 99,999.')
        config.count = int(count)
    if (depth := document.get("bit_depth", "")) not in _NULLS:
        if not (isinstance(depth, str) and re.fullmatch(r"[89]|1[0-6]", depth)):
            raise DataError(f'{path}: "bit_depth" must be a whole number from 8 to 16.')
        config.bit_depth = int(depth)
    if (base := document.get("path")) not in _NULLS and isinstance(base, str):
        config.base = base
    for key, value in document.items():
        # Release 0.1 listed under "stand_ins" the splits that only repeat another.
        if (
            key.lower() in _SPLIT_KEYS
            and value not in _NULLS
            and key not in document.get("stand_ins", ())
        ):
            listed = _parse_list(path, key, value if isinstance(value, list) else [value])
            config.splits += [(parse_split(key) or key, item) for item in listed]
    if (shape := document.get("kpt_shape", "")) not in _NULLS:
        if not re.fullmatch(r"\d{1,4} [23]", " ".join(_parse_list(path, "kpt_shape", shape))):
            raise DataError(f'{path}: write "kpt_shape" as [keypoints, 2 or 3], such as [17, 3].')
        count, config.keypoint_values = map(int, shape)
        _name_keypoints(config, document, count)
        if (flips := document.get("flip_idx") or "") not in _NULLS:
            if sorted(_parse_list(path, "flip_idx", flips)) == sorted(map(str, range(count))):
                config.flips = tuple(map(int, flips))
            else:
                reason = "configs whose flip_idx does not list each keypoint once, not used"
                texts.warn(reason, path)
    return config


def _name_keypoints(config: YoloConfig, document: dict[str, Any], count: int) -> None:
    """Reads the keypoint names. A class that `kpt_names` lacks gets those of the first class."""
    named, numbers = document.get("kpt_names") or [], {x: str(n) for n, x in config.names.items()}
    for key, listed in (named if isinstance(named, dict) else {"0": named}).items():
        names = tuple(_parse_list(config.path, "kpt_names", listed))
        if len(set(names)) == len(names) == count:
            config.keypoints = config.keypoints or names
            if re.fullmatch(
                r"[0-9]{1,9}", number := key if key.isdecimal() else numbers.get(key, "")
            ):
                config.keypoints_of[int(number)] = names
    config.keypoints = config.keypoints or tuple(str(i) for i in range(count))


def _read_yaml(path: str, text: str) -> dict[str, Any]:
    import yaml

    text = text.replace("\u00a0", " ").replace("\t", "  ")
    depth = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise DataError(f"{path} is nested beyond the limit of {_DEEPEST} levels. Fix it.")
            if (tag := getattr(event, "tag", None)) not in _PLAIN_TAGS:
                line = getattr(event.start_mark, "line", 0) + 1
                raise DataError(
                    f"{path}, line {line}: the YAML tag {tag} is never "
                    "executed. Write a plain value there."
                )
        # This loader builds only text, lists and maps, so a class called "no" or "007" stays so.
        document = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", error)
        raise DataError(f"{place}: not valid YAML ({problem}). Fix it there.") from None
    if not isinstance(document, dict):
        raise DataError(f'{path} is not a YOLO data.yaml, which has "names", "train" and "val".')
    return document


def _parse_list(path: str, key: str, listed: Any) -> list[str]:
    # Nested values are never expanded, since YAML aliases can make them huge.
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        raise DataError(f'{path}: "{key}" must be a flat list. Write it as [a, b].')
    try:
        return [values.clean_name(item) for item in listed]
    except DataError as error:
        raise DataError(f"{path}: {error}") from None


def _parse_names(path: str, names: Any) -> dict[int, str]:
    if names is None or names in _NULLS:
        return {}
    if not isinstance(names, dict):
        found = dict(enumerate(_parse_list(path, "names", names)))
    elif all(re.fullmatch(r"[0-9]{1,9}", key) for key in names):
        found = dict(
            zip(map(int, names), _parse_list(path, "names", list(names.values())), strict=True)
        )
    else:
        raise DataError(f'{path}: the keys under "names" must be class numbers, as in "0: cat".')
    if not all(found.values()):
        raise DataError(f'{path}: a class under "names" has no name. Give it one.')
    return number_repeats(dict(sorted(found.items())))
