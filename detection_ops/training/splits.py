"""Divides what `check` takes into images to train on and images to validate on."""

import hashlib
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from detection_ops import data, files
from detection_ops.audit.inputs import Records
from detection_ops.datasets.annotations import Notes
from detection_ops.datasets.lookup.paths import parse_split
from detection_ops.datasets.reading import records, splits
from detection_ops.errors import DataError, UsageError, counted
from detection_ops.records import tf_example
from detection_ops.records.index import IndexedFile

VAL_FRACTION = 0.2


class Subset(data.Source):
    """Some records of other sources, each given as its source and its index there."""

    def __init__(self, name: str, places: Sequence[tuple[Any, int]]) -> None:
        self._name, self._places = name, places

    @property
    def name(self) -> str:
        return self._name

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> bytes:
        source, at = self._places[index]
        return source[at]


def by_name(given: Records) -> dict[str, Records]:
    """Returns the splits of a dataset, or of record files by their names."""
    found: dict[str, Any] = {}
    if isinstance(given, list):
        for path, split in records.get_splits(given).items():
            name = parse_split(split, loosely=True) or "train"
            found.setdefault(name, []).append(path)
    else:
        names = dict.fromkeys(str(entry.split) for entry in given.entries)
        found = {name: given.only(name) for name in names}
    return found


def choose(found: dict[str, Records], wanted: str, flag: str) -> Records:
    """Returns the split `wanted`, or the only one."""
    if wanted not in found and len(found) > 1:
        raise UsageError(
            f'There is no split "{wanted}", only {", ".join(found)}. Name one with {flag}.'
        )
    return found.get(wanted) or next(iter(found.values()))


def share_a_file(a: list[str], b: list[str]) -> bool:
    return not set(map(os.path.realpath, a)).isdisjoint(map(os.path.realpath, b))


def hold_out(given: Records, say: Callable[[str], None]) -> tuple[Subset, Subset]:
    """Takes a fifth for validation, as `convert --val_fraction` does. Copies stay on one side."""
    if isinstance(given, list) and any(map(files.is_url, given)):
        raise UsageError("Remote records cannot be divided. Name validation records with --val.")
    sources: list[Any] = [*map(IndexedFile, given)] if isinstance(given, list) else [given]
    places = [(source, index) for source in sources for index in range(len(source))]
    if isinstance(given, list):
        images = [_describe_record(source[index]) for source, index in places]
    else:
        images = [(splits.hash_image(x), [item.name for item in x.objects]) for x in given.entries]
    held = splits.choose_val(images, VAL_FRACTION, 0, Notes())
    if all(held) or not any(names for _, names in itertools.compress(images, held)):
        raise DataError(
            f"There is no validation split, and none can be held out of "
            f"{counted(len(held), 'image')}. Add images with objects, or name "
            "validation data with --val."
        )
    say(f"There is no validation split, so {sum(held):,} of the {len(held):,} images are held out.")
    return (
        Subset("the training images", [x for x, out in zip(places, held, strict=True) if not out]),
        Subset("the held-out images", [*itertools.compress(places, held)]),
    )


def _describe_record(serialized: bytes) -> tuple[bytes, list[str]]:
    """Returns an image's SHA-256 and classes. Some programs store one hash for all images."""
    [(_, features)] = tf_example.parse(serialized)
    record = tf_example.Record(features)
    names = [text or str(number) for text, number in record.labels]
    return hashlib.sha256(record.encoded or serialized).digest(), names
