"""The files that describe a YOLO dataset: data.yaml, Darknet's obj.data, and lists of classes."""

import dataclasses
import os
import re
from typing import Any

from detection_ops import files
from detection_ops.datasets.folder import ending, parts, split_named, stem
from detection_ops.datasets.formats import class_lists, values
from detection_ops.errors import DataError

_YAML_KEY = re.compile(rb"(?m)(^|[{,\xbf\xfe\xff\r])\s*[\"']?(names|kpt_shape)[\"']?\s*:")
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "seq", "map"))}


@dataclasses.dataclass
class Config:
    path: str
    names: dict[int, str] = dataclasses.field(default_factory=dict)
    splits: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # (split, as written)
    base: str = ""  # what the paths of the splits are relative to
    keypoints: tuple[str, ...] = ()
    keypoint_values: int = 3


def is_config(path: str) -> bool:
    kind = ending(path)
    if kind not in (".yaml", ".yml", ".data"):
        return False
    with open(path, "rb") as stream:
        head = stream.read(1 << 16).replace(b"\0", b"")
    return bool(re.search(rb"names\s*=", head) if kind == ".data" else _YAML_KEY.search(head))


def load(path: str) -> Config:
    if class_lists.is_class_list(path):
        return Config(path, dict(enumerate(class_lists.read(path))))
    return _darknet(path) if ending(path) == ".data" else _ultralytics(path)


def priority(path: str) -> tuple[int, bool, str]:
    """Which of several in one folder counts."""
    rank = {".yaml": 0, ".yml": 0, ".data": 1}.get(ending(path), 2)
    return rank, stem(path).lower() not in ("data", "dataset", "obj", "classes"), path


def resolve_inside(config: Config, written: str) -> str | None:
    """Finds a path under the config's folder by dropping the leading folders of another machine."""
    wanted = [part for part in [*parts(config.base), *parts(written)] if part != ".."]
    # "../test/images" must not shrink to "images".
    own = range(max(0, len(wanted) - min(2, len(parts(written)))), len(wanted))
    last = max((i for i in own if split_named(wanted[i])), default=len(wanted) - 1)
    for start in range(last + 1):
        if found := _existing(os.path.dirname(config.path), wanted[start:]):
            return found
    return None


def resolve_as_written(config: Config, written: str) -> str | None:
    pieces = (os.path.expanduser(piece.replace("\\", "/")) for piece in (config.base, written))
    path = os.path.abspath(os.path.join(os.path.dirname(config.path), *pieces))
    return path if os.path.exists(path) else None


def _existing(folder: str, names: list[str]) -> str | None:
    """Follows `names` down from `folder`, in any letter case."""
    for name in names:
        listed = os.listdir(folder) if os.path.isdir(folder) else []
        fitting = [name] if name in listed else [n for n in listed if n.lower() == name.lower()]
        if not fitting:
            return None
        folder = os.path.join(folder, min(fitting))
    return folder


def _darknet(path: str) -> Config:
    config = Config(path)
    for key, value in re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(.*\S)", files.read_text(path)):
        if split := split_named(key):
            config.splits.append((split, value))
        elif key == "names" and (
            found := resolve_inside(config, value) or resolve_as_written(config, value)
        ):
            config.names = dict(enumerate(class_lists.read(found)))
    return config


def _ultralytics(path: str) -> Config:
    document = _read_yaml(path)
    config = Config(path, _names(path, document.get("names")))
    if (base := document.get("path")) not in _NULLS and isinstance(base, str):
        config.base = base
    for key, value in document.items():
        if key.lower() in ("train", "val", "valid", "validation", "test") and value not in _NULLS:
            listed = _texts(path, key, value if isinstance(value, list) else [value])
            config.splits += [(split_named(key) or key, item) for item in listed]
    if (shape := document.get("kpt_shape", "")) not in _NULLS:
        if not re.fullmatch(r"\d{1,4} [23]", " ".join(_texts(path, "kpt_shape", shape))):
            raise DataError(f'{path}: write "kpt_shape" as [keypoints, 2 or 3], such as [17, 3].')
        count, config.keypoint_values = map(int, shape)
        named = document.get("kpt_names")
        named = next(iter(named.values()), []) if isinstance(named, dict) else named
        config.keypoints = tuple(_texts(path, "kpt_names", named or []))
        if not len(set(config.keypoints)) == len(config.keypoints) == count:
            config.keypoints = tuple(str(i) for i in range(count))
    return config


def _read_yaml(path: str) -> dict[str, Any]:
    import yaml

    text = files.read_text(path).rstrip("\x1a").replace("\u00a0", " ").replace("\t", "  ")
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if (tag := getattr(event, "tag", None)) not in _PLAIN_TAGS:
                line = getattr(event.start_mark, "line", 0) + 1
                raise DataError(
                    f"{path}, line {line}: the YAML tag {tag} is never "
                    "executed. Write a plain value there."
                )
        # This loader builds only text, lists and maps, so a class called "no" or "007" stays so.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", error)
        raise DataError(f"{place}: not valid YAML ({problem}). Mend it there.") from None
    if not isinstance(document, dict):
        raise DataError(f'{path} is not a YOLO data.yaml, which has "names", "train" and "val".')
    return document


def _texts(path: str, key: str, listed: Any) -> list[str]:
    # Nested values are refused unseen: aliases can make them as large as they like.
    if not isinstance(listed, list) or not all(isinstance(item, str) for item in listed):
        raise DataError(f'{path}: "{key}" must be a flat list. Write it as [a, b].')
    return [values.name(item) for item in listed]


def _names(path: str, names: Any) -> dict[int, str]:
    if names is None or names in _NULLS:
        return {}
    if not isinstance(names, dict):
        found = dict(enumerate(_texts(path, "names", names)))
    elif all(re.fullmatch(r"[0-9]{1,9}", key) for key in names):
        found = dict(zip(map(int, names), _texts(path, "names", list(names.values())), strict=True))
    else:
        raise DataError(f'{path}: the keys under "names" must be class numbers, as in "0: cat".')
    if not all(found.values()):
        raise DataError(f'{path}: a class under "names" has no name. Give it one.')
    return found
