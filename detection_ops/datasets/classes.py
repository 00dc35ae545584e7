"""Gives each class name its id, the same in every split and run."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from detection_ops.datasets.annotations import (
    WARNING,
    Annotations,
    Entry,
    Notes,
    natural_order,
    printable,
)
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError, did_you_mean

Classes = dict[str, tuple[int, str]]  # name in the source -> (id, name in the label map)


def assign(
    annotations: Annotations, given: LabelMap | None, notes: Notes
) -> tuple[LabelMap, Classes]:
    """Ids are those of `given`, or else the dataset's own, or else in the order of the names."""
    used: dict[str, str] = {}
    for entry in annotations.entries:
        for item in entry.objects:
            used.setdefault(item.name, entry.origin)
    if given is not None:
        return given, look_up(used, given, annotations.numbered)
    ids = dict(annotations.ids)
    added = sorted(used.keys() - ids.keys(), key=natural_order)
    ids.update((name, i) for i, name in enumerate(added, max(ids.values(), default=0) + 1))
    if not ids:
        raise DataError(
            f"{annotations.entries[0].origin}: the annotations hold no object and name no class. "
            "If the images are all background, name the classes with --label_map."
        )
    _note_look_alikes(ids, notes)
    label_map = LabelMap.from_names({number: name for name, number in ids.items()})
    return label_map, {name: (number, name) for name, number in ids.items()}


def _note_look_alikes(names: Iterable[str], notes: Notes) -> None:
    """They are not merged, since "a" and "A" are two classes in a dataset of letters."""
    alike: dict[str, list[str]] = {}
    for name in names:
        key = re.sub(r"[\s_.-]", "", unicodedata.normalize("NFKC", name).casefold())
        alike.setdefault(key, []).append(f'"{name}"')
    for group in alike.values():
        if len(group) > 1:
            notes.add(WARNING, "class names that look alike, kept apart", " and ".join(group))


def add_keypoints(label_map: LabelMap, entries: list[Entry], names: tuple[str, ...]) -> None:
    """Names the keypoint slots, each under one class as the Object Detection API demands."""
    waiting = {name: slot for slot, name in enumerate(names)}
    items = {item.name: item for item in label_map.proto.item}
    for instance in (instance for entry in entries for instance in entry.objects):
        if not waiting:
            return
        for name in instance.keypoints.names if instance.keypoints else ():
            if name in waiting:
                items[instance.name].keypoints.add(id=waiting.pop(name), label=name)


def look_up(used: Mapping[str, str], label_map: LabelMap, numbered: Mapping[str, int]) -> Classes:
    """Finds the names `used` (name -> where), falling back on the ids of `numbered` ones."""
    found: Classes = {}
    unknown = []
    for name, where in used.items():
        if (number := label_map.ids.get(name) or _shown_as(label_map, name)) > 0:
            found[name] = (number, name)
        elif (number := numbered.get(name, 0)) > 0 and number in label_map.names:
            found[name] = (number, label_map.names[number])
        else:
            unknown.append(_unknown(name, where, [*label_map.ids, *label_map.names.values()]))
    if unknown:
        more = [f"There are {len(unknown) - 10} more."] * (len(unknown) > 10)
        cure = "Add each missing class to the label map with an id of 1 or more, or rename it."
        raise DataError("\n".join([*unknown[:10], *more, cure]))
    return found


def _shown_as(label_map: LabelMap, name: str) -> int:
    """The id of the one class with this display name, or 0."""
    numbers = [number for number, shown in label_map.names.items() if shown == name]
    return numbers[0] if len(numbers) == 1 else 0


def _unknown(name: str, where: str, known: Iterable[str]) -> str:
    hint = did_you_mean(name, (other for other in known if other != name))
    return printable(f'{where}: the label map has no class "{name}".{hint}')
