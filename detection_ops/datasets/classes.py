"""Gives each class name its id, the same in every split and run."""

from collections.abc import Iterable, Mapping

from detection_ops.datasets.annotations import Annotations, natural_order, printable
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError, did_you_mean

Classes = dict[str, tuple[int, str]]  # name in the source -> (id, name in the label map)


def assign(annotations: Annotations, given: LabelMap | None) -> tuple[LabelMap, Classes]:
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
    label_map = LabelMap.from_names({number: name for name, number in ids.items()})
    return label_map, {name: (number, name) for name, number in ids.items()}


def look_up(used: Mapping[str, str], label_map: LabelMap, numbered: Mapping[str, int]) -> Classes:
    """Finds the names `used` (name -> where), falling back on the ids of `numbered` ones."""
    found: Classes = {}
    unknown = []
    for name, where in used.items():
        if label_map.ids.get(name, 0) > 0:
            found[name] = (label_map.ids[name], name)
        elif (number := numbered.get(name, 0)) > 0 and number in label_map.names:
            found[name] = (number, label_map.names[number])
        else:
            unknown.append(_unknown(name, where, label_map.ids))
    if unknown:
        more = [f"There are {len(unknown) - 10} more."] * (len(unknown) > 10)
        cure = "Add each missing class to the label map with an id of 1 or more, or rename it."
        raise DataError("\n".join([*unknown[:10], *more, cure]))
    return found


def _unknown(name: str, where: str, known: Iterable[str]) -> str:
    hint = did_you_mean(name, (other for other in known if other != name))
    return printable(f'{where}: the label map has no class "{name}".{hint}')
