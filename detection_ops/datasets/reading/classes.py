"""Gives each class its id and each keypoint its slot, the same in every split and run."""

import collections
import copy
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from detection_ops.datasets.annotations import (
    Annotations,
    Entry,
    Notes,
    make_printable,
    natural_sort_key,
)
from detection_ops.decoding import LabelMap
from detection_ops.decoding import label_map as label_maps
from detection_ops.errors import DataError, did_you_mean

Classes = dict[str, tuple[int, str]]  # name in the source -> (id, name in the label map)

_FREQUENCIES: dict[str, Any] = {"f": 1, "c": 2, "r": 3}  # As in the label map's proto.
_MOST_HINTED = 5000  # Searching a larger label map for near names takes too long.


def assign_ids(
    annotations: Annotations, given: LabelMap | None, notes: Notes
) -> tuple[LabelMap, Classes]:
    """Takes class ids from `given`, or else from the dataset, or else from the name order."""
    used: dict[str, str] = {}
    for entry in annotations.entries:
        for item in entry.objects:
            used.setdefault(item.name, entry.origin)
        for name in entry.semantic.names if entry.semantic else ():
            used.setdefault(name, entry.origin)
        for names in (entry.labels or {}).values():
            used |= {name: entry.origin for name in names if name not in used}
    if given is not None:
        aliased = {
            x: (given.ids[alias], alias)
            for x, alias in annotations.aliases.items()
            if given.ids.get(alias)
        }
        others = {name: where for name, where in used.items() if name not in aliased}
        return given, aliased | look_up(others, given, annotations.numbered)
    ids = dict(annotations.ids)
    added = sorted(used.keys() - ids.keys(), key=natural_sort_key)
    ids.update((name, i) for i, name in enumerate(added, max(ids.values(), default=0) + 1))
    if not ids:
        raise DataError(
            f"{annotations.entries[0].origin}: the annotations hold no object and name no class. "
            "If the images are all background, name the classes with --label_map."
        )
    _note_similar_names(ids, notes)
    label_map = LabelMap.from_names(dict(sorted((n, name) for name, n in ids.items())))
    return label_map, {name: (number, name) for name, number in ids.items()}


def _note_similar_names(names: Iterable[str], notes: Notes) -> None:
    """Warns of similar class names. They stay apart, since "a" and "A" may be two classes."""
    alike: dict[str, list[str]] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold()
        key = re.sub(r"^0+(?=\d)|(?<=\d)\.0+$| \(\d+\)$|[\s_.-]", "", plain)
        alike.setdefault(key, []).append(f'"{name}"')
    for group in alike.values():
        if len(group) > 1:
            notes.warn("class names that look alike, kept apart", " and ".join(group))


def note_crowds(entries: list[Entry], notes: Notes) -> None:
    """Warns of classes that have only crowds. CVAT marks every mask as a crowd."""
    seen = {(item.name, item.is_crowd) for entry in entries for item in entry.objects}
    for name in sorted(name for name, _ in seen if (name, False) not in seen):
        reason = 'classes whose every object is a crowd, which is no training target; see "iscrowd"'
        notes.warn(reason, name)


def order_keypoints(
    found: Iterable[tuple[str, ...]], declared: Iterable[Iterable[str]], label_map: LabelMap | None
) -> tuple[str, ...]:
    """Orders keypoint names as the label map does, or else the skeletons, or else by name."""
    used = {name for names in found for name in names}
    slots = label_maps.get_keypoint_slots(label_map.proto) if label_map else {}
    stated = sorted(slots, key=slots.__getitem__) if used & slots.keys() else []
    every = (*stated, *itertools.chain(*declared), *sorted(used, key=natural_sort_key))
    return (*dict.fromkeys(every),) if used else ()


def add_keypoints(
    label_map: LabelMap, annotations: Annotations, classes: Classes, slots: tuple[str, ...]
) -> LabelMap:
    """Returns a label map that lists each keypoint under the first class that has it."""
    if not slots:
        return copy.deepcopy(label_map)
    used = {(name, own) for name, own in annotations.skeletons.items()}
    objects = (item for entry in annotations.entries for item in entry.objects)
    used |= {(item.name, item.keypoints.names) for item in objects if item.keypoints}
    ids = label_map.ids | {name: number for name, (number, _) in classes.items()}
    owners = dict.fromkeys(slots, label_map.num_classes)
    for name, points in used:
        for point in owners.keys() & points if name in ids else ():
            owners[point] = min(owners[point], ids[name])
    twins = [annotations.mirrored.get(name, name) for name in slots]
    is_stated = annotations.mirrored and {*twins} == {*slots}
    return label_map.with_keypoints(owners, [*map(slots.index, twins)] if is_stated else None)


def add_scoring_metadata(
    label_map: LabelMap, annotations: Annotations, classes: Classes, slots: tuple[str, ...]
) -> None:
    """Stores the source's own ids, keypoint orders and class frequencies in the label map."""
    ids = {name: number for name, (number, _) in classes.items()} | label_map.ids
    tables = {
        split: {str(own): ids[name] for own, name in table.items() if name in ids}
        for split, table in annotations.source_ids.items()
    }
    orders = {
        str(ids[name]): [slots.index(point) for point in points]
        for name, points in annotations.skeletons.items()
        if slots and points not in ((), slots) and name in ids
    }
    differs = any(int(own) != number for x in tables.values() for own, number in x.items())
    label_map.source_ids = (tables if differs else {}) if tables else label_map.source_ids
    label_map.keypoint_orders = orders or label_map.keypoint_orders
    for item in label_map.proto.item:
        if frequency := _FREQUENCIES.get(annotations.frequencies.get(item.name, "")):
            item.frequency = frequency


def look_up(used: Mapping[str, str], label_map: LabelMap, numbered: Mapping[str, int]) -> Classes:
    """Finds each name of `used` (name -> where) in the label map, or else its `numbered` id."""
    found: Classes = {}
    unknown = []
    shown_as = collections.defaultdict(list)
    if not all(map(label_map.ids.get, used)):
        for number, shown in label_map.names.items():
            shown_as[shown].append(number)
    for name, where in used.items():
        numbers = shown_as.get(name, [])
        if (number := label_map.ids.get(name) or (numbers[0] if len(numbers) == 1 else 0)) > 0:
            found[name] = (number, name)
        elif (number := numbered.get(name, 0)) > 0 and number in label_map.names:
            found[name] = (number, label_map.names[number])
        else:
            unknown.append((name, where))
    if unknown:
        known = {*label_map.ids, *shown_as} if len(shown_as) <= _MOST_HINTED else set()
        lines = [
            f'{where}: the label map has no class "{name}".{did_you_mean(name, known - {name})}'
            for name, where in unknown[:10]
        ]
        if len(unknown) > 10:
            lines.append(f"There are {len(unknown) - 10} more.")
        fix = "Add each missing class to the label map with an id of 1 or more, or rename it."
        raise DataError("\n".join([*map(make_printable, lines), fix]))
    return found
