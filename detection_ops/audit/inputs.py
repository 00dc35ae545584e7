"""What `check` and `preview` are given: files or a folder, a label map, a config or a pipeline."""

import collections
import dataclasses
import functools
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from detection_ops import config as configs
from detection_ops import files as file_access
from detection_ops import layers
from detection_ops.audit import stored
from detection_ops.datasets import coco_export
from detection_ops.datasets.output import LABEL_MAP
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.drawing import scenes
from detection_ops.errors import UsageError
from detection_ops.records import framing

Files = file_access.Path | Iterable[file_access.Path]


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Files of records, and how to read them. `extras` holds any `masks` and `num_keypoints`."""

    paths: list[str]
    pipeline: layers.Pipeline | None
    decoder: layers.DecodeExample | None
    label_map: LabelMap | None
    label_map_path: str | None
    extras: dict[str, Any]

    @property
    def frame(self) -> int | None:
        return self.decoder.frame if self.decoder else None

    def decoder_for(self, found: dict[str, Any]) -> layers.DecodeExample:
        """The pipeline's own, or else one for the masks and keypoints that were `found`."""
        return self.decoder or layers.DecodeExample(self.label_map, **found | self.extras)


def resolve(
    files: Files | None,
    label_map: Any,
    config: Any,
    training: bool,
    encoding: str | None,
    **extras: Any,
) -> Inputs:
    """`config` is a path, a ready config's name, a `Config`, or a pipeline."""
    extras = {name: value for name, value in extras.items() if value is not None}
    if extras.get("num_keypoints", 0) < 0:
        raise UsageError(f"num_keypoints must be 0 or more. Received: {extras['num_keypoints']}")
    listed = _listed(() if files is None else files)
    if _is_path(config):
        load = functools.partial(configs.load, config, training=training, encoding=encoding)
        if label_map is None and (beside := _label_map_in(listed)):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Those that still hold come again below.
                label_map = None if load().label_map else beside
        named, given, label_map = label_map or config, load(label_map=label_map), None
    else:
        named, given = label_map, config
    if isinstance(given, configs.Config):
        listed = listed or (given._checked_files() if files is None else [])
        given = given.pipeline
    pipeline = (
        None if given is None else layers.Pipeline(given if isinstance(given, list) else [given])
    )
    decoder = decoder_of(pipeline)
    if decoder and (clash := [*extras, *["label_map"] * (label_map is not None)]):
        raise UsageError(f"The pipeline's DecodeExample sets {clash[0]}. Change it there.")
    if decoder is None and label_map is None:
        named = label_map = _label_map_in(listed)
    known = decoder.label_map if decoder else None
    known = known if label_map is None else as_label_map(label_map, encoding)
    paths = file_access.match(path for item in listed for path in coco_export.record_paths(item))
    path = os.fspath(named) if _is_path(named) and "\n" not in os.fspath(named) else None
    return Inputs(paths, pipeline, decoder, known, path, extras)


def decoder_of(pipeline: Any) -> layers.DecodeExample | None:
    return next((x for x in scenes.steps(pipeline) if isinstance(x, layers.DecodeExample)), None)


def spread(
    paths: list[str], count: int, start: int = 0, frame: int | None = None
) -> list[stored.StoredRecord]:
    """Up to `count` records from `start` on, taken from the files in turn. A sequence gives one."""

    def records(path: str) -> Iterator[stored.StoredRecord]:
        for index, serialized in itertools.islice(framing.read(path), start, None):
            parts = stored.parse(path, index, serialized, frame)
            yield next(part for part in parts if part.frame in (None, max(frame or 0, 0)))

    turns, taken = collections.deque(map(records, paths)), list[stored.StoredRecord]()
    while turns and len(taken) < count:
        if record := next(turns[0], None):
            taken.append(record)
            turns.rotate(-1)
        else:
            turns.popleft()
    return taken


def names_for(pipeline: Any, records: Iterable[stored.StoredRecord]) -> dict[int, str]:
    """The names of the classes that leave a pipeline: its label map's, or else the records' own."""
    if known := scenes.label_map_of(pipeline):
        return known.names
    renumbers = any(isinstance(step, layers.RemapClasses) for step in scenes.steps(pipeline))
    return {} if renumbers else stored.class_names(records)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(files: Any) -> list[str]:
    return [os.path.expanduser(item) for item in ([files] if _is_path(files) else files)]


def _label_map_in(listed: list[str]) -> str | None:
    """The label map that `convert` left in a folder, if the folder itself is what was named."""
    paths = [file_access.join(item, LABEL_MAP) for item in listed if file_access.is_folder(item)]
    return paths[0] if len(paths) == 1 and file_access.exists(paths[0]) else None
