"""Resolves what the commands are given: records or a dataset, a label map and a pipeline."""

import collections
import dataclasses
import functools
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from detection_ops import config as configs
from detection_ops import files as file_access
from detection_ops import layers
from detection_ops.audit import stored
from detection_ops.datasets import source
from detection_ops.datasets.annotations import Note
from detection_ops.datasets.lookup.paths import LABEL_MAP
from detection_ops.datasets.reading import records as stored_records
from detection_ops.datasets.source import FolderSource
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.drawing import scenes
from detection_ops.errors import UsageError
from detection_ops.records import framing, tf_example

Files = file_access.Path | Iterable[file_access.Path] | FolderSource
Records = list[str] | FolderSource


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Records, and how to read them. `extras` holds any `masks` and `num_keypoints`."""

    records: Records
    pipeline: layers.Pipeline | None
    decoder: layers.DecodeExample | None
    label_map: LabelMap | None
    label_map_path: str | None
    extras: dict[str, Any]

    @property
    def frame(self) -> int | None:
        return self.decoder.frame if self.decoder else None

    def get_decoder(self, found: dict[str, Any]) -> layers.DecodeExample:
        """Returns the pipeline's decoder, or else one for the masks and keypoints `found`."""
        return self.decoder or layers.DecodeExample(self.label_map, **found | self.extras)


def resolve(
    files: Files | None,
    label_map: Any,
    config: Any,
    training: bool,
    encoding: str | None,
    split: str | None,
    **extras: Any,
) -> Inputs:
    """Finds the records and how to read them. `config` may also be a `Config` or a pipeline."""
    extras = {name: value for name, value in extras.items() if value is not None}
    if extras.get("num_keypoints", 0) < 0:
        raise UsageError(f"num_keypoints must be 0 or more. Received: {extras['num_keypoints']}")
    if isinstance(files, Iterator):
        files = list(files)
    dataset = read_annotated(files, split, label_map=label_map, encoding=encoding)
    listed = _to_path_list(() if files is None or dataset else files)
    own_map = dataset.label_map if dataset else _find_label_map(listed)
    if _is_path(config):
        load = functools.partial(configs.load, config, training=training, encoding=encoding)
        label_map = _fallback_label_map(load, own_map) if label_map is None else label_map
        named, given, label_map = label_map or config, load(label_map=label_map), None
    else:
        named, given = label_map, config
    if isinstance(given, configs.Config):
        listed = listed or (given._checked_files() if files is None else [])
        given = given.pipeline
    pipeline = (
        None if given is None else layers.Pipeline(given if isinstance(given, list) else [given])
    )
    decoder = find_decoder(pipeline)
    clash = [*extras] if label_map is None else [*extras, "label_map"]
    if decoder and clash:
        raise UsageError(f"The pipeline's DecodeExample sets {clash[0]}. Change it there.")
    if decoder is None and label_map is None:
        named = label_map = own_map
    known = decoder.label_map if decoder else None
    known = known if label_map is None else as_label_map(label_map, encoding)
    path = os.fspath(named) if _is_path(named) and "\n" not in os.fspath(named) else None
    return Inputs(dataset or _find_record_files(listed), pipeline, decoder, known, path, extras)


def load_with_config(
    path: str, files: list[str], split: str | None, *, training: bool, **options: Any
) -> tuple[configs.Config, Records]:
    """Loads a config, and finds the records or the dataset split that suits its mode."""
    load = functools.partial(
        configs.load, path, training=training, encoding=options.get("encoding")
    )
    dataset = read_annotated(files, split, **options)
    if dataset and split is None:
        dataset = dataset.only("train" if training else "val", or_sole=True)
    own_map = dataset.label_map if dataset else _find_label_map(_to_path_list(files))
    config = load(label_map=options.get("label_map") or _fallback_label_map(load, own_map))
    return config, dataset.warn_of_notes() if dataset else files and _find_record_files(files)


def read_annotated(files: Files | None, split: str | None, **options: Any) -> FolderSource | None:
    """Returns the dataset that `files` name, or one split of it, or None for records."""
    if isinstance(files, FolderSource):
        return files if split is None else files.only(split)
    listed = _to_path_list(() if files is None else files)
    if not any(map(stored_records.is_dataset, listed)):
        if split is not None:
            raise UsageError(
                "--split is for annotated images. For records, name the split's files."
            )
        return None
    if len(listed) > 1:
        raise UsageError(
            f"Name one dataset, not {len(listed)} paths: the folder that holds them all. "
            "Put quotes around a path with spaces."
        )
    if options.get("label_map") is not None:
        options["label_map"] = as_label_map(options["label_map"], options.get("encoding"))
    found = source.read_all(listed[0], **options)
    return found if split is None else found.only(split)


def _fallback_label_map(load: Callable[[], configs.Config], label_map: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The caller loads it again, and warns then.
        return None if label_map is None or load().label_map else label_map


def _find_record_files(listed: list[str]) -> list[str]:
    return file_access.match(
        path for item in listed for path in stored_records.find_record_files(item)
    )


def build_record(dataset: FolderSource, index: int) -> tuple[stored.StoredRecord, list[Note]]:
    """Returns the record of an annotated image, and the notes from building it."""
    features, notes = dataset.features(index)
    [record] = stored.parse(dataset.get_path(index), None, tf_example.serialize(features))
    record.split = str(dataset.entries[index].split)
    return record, notes


def find_decoder(pipeline: Any) -> layers.DecodeExample | None:
    return next(iter(scenes.find_steps(pipeline, layers.DecodeExample)), None)


def take_records(
    given: Records, count: int, start: int = 0, frame: int | None = None
) -> list[stored.StoredRecord]:
    """Takes up to `count` records from the files in turn, and one frame of a sequence."""
    if isinstance(given, FolderSource):
        return [build_record(given, index)[0] for index in range(len(given))[start : start + count]]

    def records(path: str) -> Iterator[stored.StoredRecord]:
        try:
            for index, serialized in itertools.islice(framing.read(path), start, None):
                parts = stored.parse(path, index, serialized, frame)
                yield next(part for part in parts if part.frame in (None, max(frame or 0, 0)))
        except framing.DamagedFileError as error:
            if error.damage.code != framing.EMPTY or len(given) == 1:
                raise
            warnings.warn(f"{path} holds no record. Reading the others.", stacklevel=2)

    turns, taken = collections.deque(map(records, given)), list[stored.StoredRecord]()
    while turns and len(taken) < count:
        if record := next(turns[0], None):
            taken.append(record)
            turns.rotate(-1)
        else:
            turns.popleft()
    return taken


def get_class_names(pipeline: Any, records: Iterable[stored.StoredRecord]) -> dict[int, str]:
    """Returns the names of a pipeline's output classes, from its label map or the records."""
    if known := scenes.find_label_map(pipeline):
        return known.names
    renumbers = scenes.find_steps(pipeline, layers.RemapClasses)
    return {} if renumbers else stored.collect_class_names(records)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _to_path_list(files: Any) -> list[str]:
    return [os.path.expanduser(item) for item in ([files] if _is_path(files) else files)]


def _find_label_map(listed: list[str]) -> str | None:
    """Returns the label map that `convert` wrote into a folder, if that folder was named."""
    paths = [file_access.join(item, LABEL_MAP) for item in listed if file_access.is_folder(item)]
    return paths[0] if len(paths) == 1 and file_access.exists(paths[0]) else None
