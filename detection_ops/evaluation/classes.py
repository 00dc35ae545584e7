"""Brings the classes of detections and of the ground truth under the same ids."""

import itertools
import re
import warnings
from collections.abc import Mapping

import numpy as np

from detection_ops.errors import DataError, counted
from detection_ops.evaluation import matching
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.evaluation.truth import Truth
from detection_ops.export.metadata import ExportMetadata

READINGS = {
    "source": "the annotation file's own ids",
    "label_map": "the label map's ids",
    "from_1": "counting from 1 without gaps",
    "from_0": "counting from 0 without gaps",
}
CHOICES = ("names", *READINGS)


def are_names(names: Mapping[int, str]) -> bool:
    """Returns whether the names tell the classes apart, and are more than their numbers."""
    return len({*names.values()}) == len(names) and not all(map(str.isdecimal, names.values()))


def match_names(truth: Truth, model: ExportMetadata, *, is_complete: bool, is_stated: bool) -> None:
    """Gives the ground truth the model's ids, by the names of the classes.

    Args:
        is_complete: Whether `model` has the names of all its classes, or of the detected ones.
        is_stated: Whether the user asked for this, so that names that differ are no error.
    """
    # Later entries win. A merged class is named after its parts, as in "car/van".
    known: dict[str, int | None] = {
        part: number for number, name in model.names.items() for part in name.split("/")
    }
    known |= {name: number for number, name in model.names.items()}
    known |= {name: model.model_id(number) for number, name in model.source_names.items()}
    known = {_fold(name): number for name, number in known.items()} | known
    spellings = [*truth.names.items()]
    spellings += [(n, name) for name, n in truth.label_map.ids.items()] if truth.label_map else []
    new_ids: dict[int, int | None] = {}
    for spell, (number, name) in itertools.product((str, _fold), spellings):
        if spell(name) in known:
            new_ids.setdefault(number, known[spell(name)])
    used = np.unique(truth.objects.classes).tolist()
    unknown = [number for number in used if number not in new_ids]
    spare = model.names.keys() - new_ids.values()
    clashes = [number for number in unknown if number in spare or (spare and not new_ids)]
    if clashes and not is_stated:
        own, other = (
            truth.names.get(clashes[0]),
            model.names.get(clashes[0], model.names[min(spare)]),
        )
        raise DataError(
            f'The source has the class "{own}", which the model lacks, and the model has '
            f'"{other}", which the source lacks. If their ids agree, pass class_ids="label_map" '
            '(--class_ids label_map). If they are different classes, pass class_ids="names".'
        )
    if unknown and is_complete:
        listed = ", ".join(f'"{truth.names.get(number, number)}"' for number in unknown[:5])
        warnings.warn(f"The model has no class {listed}, whose AP is therefore 0.", stacklevel=3)
    names, free = dict(model.names), itertools.count(max(*model.names, *truth.names, *used) + 1)
    for number in sorted({*truth.names, *used} - new_ids.keys()):
        new_ids[number] = new = next(free) if number in model.names else number
        names[new] = truth.names.get(number, str(number))
    truth.relabel(new_ids.get, names)


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def match_ids(truth: Truth, found: ObjectTable, stated: str | None, is_file: bool) -> ObjectTable:
    """Gives detections the ground truth's ids, by the reading that is `stated` or that fits."""
    used, readings = np.unique(found.classes).tolist(), _readings(truth)
    chosen = usual = "source" if is_file else "label_map"
    is_complete = truth.label_map is not None and not truth.facts.remap
    if stated:
        chosen = stated
    elif is_complete and (is_file or not readings[usual].keys() >= {*used}):
        chosen = _choose(truth, found, used, {usual: readings[usual]} | readings)
    table = readings[chosen]
    if truth.label_map and (foreign := [number for number in used if number not in table]):
        count = int(np.isin(found.classes, foreign).sum())
        warnings.warn(
            f"The label map lacks the class id of {counted(count, 'detection')}, such as "
            f"{foreign[0]}, and the mAP leaves those out. Compare the model's ids with it.",
            stacklevel=3,
        )
    taken = {*table.values()}
    free = itertools.count(max([0, *used, *taken]) + 1)
    return found.relabel(lambda n: table[n] if n in table else next(free) if n in taken else n)


def _readings(truth: Truth) -> dict[str, dict[int, int]]:
    """For each way to read a detection's id, the ground truth's id for it."""
    ids = sorted({*truth.names, *truth.objects.classes.tolist()})
    same, own = {number: number for number in ids}, truth.own_label_map or truth.label_map
    source = same
    if own and truth.label_map and not truth.facts.remap:
        tables = [*own.source_ids.values()]
        table = tables[0] if tables and all(x == tables[0] for x in tables) else None
        table = table or own.source_ids.get(str(truth.images[0].split))
        here = {n: truth.label_map.ids.get(name) for name, n in own.ids.items()}
        pairs = (table or {str(number): number for number in here}).items()
        source = {int(key): new for key, n in pairs if (new := here.get(n)) is not None} or same
    counted_ids = [number for number in ids if number > 0]
    from_1, from_0 = (dict(enumerate(counted_ids, first)) for first in (1, 0))
    return {"source": source, "label_map": same, "from_1": from_1, "from_0": from_0}


def _choose(
    truth: Truth, found: ObjectTable, used: list[int], readings: dict[str, dict[int, int]]
) -> str:
    """A reading fits if it has all ids, and if the boxes do not clearly speak for another.

    The first of `readings` is the usual one. It stays as long as no other does better.
    """
    usual, distinct = next(iter(readings)), dict[tuple, str]()
    is_valid = {name: table.keys() >= {*used} for name, table in readings.items()}
    for name, table in readings.items():
        is_likely = name != "from_0" or 0 in used or not is_valid[usual]
        if name == usual or (is_valid[name] and is_likely):
            distinct.setdefault((*map(table.get, used),), name)
    if len(distinct) == 1:
        return usual
    # Each object votes with the id of the best detection that covers it, of whatever class.
    pairs = matching.find_overlaps(found, truth.objects, matching.IOU)
    pairs = pairs.where(np.argsort(-found.scores[pairs.detections], kind="stable"))
    pairs = pairs.where(matching.first_of_each(pairs.objects, pairs.objects >= 0))
    said = np.searchsorted(used, found.classes[pairs.detections])
    true = truth.objects.classes[pairs.objects]
    votes = {name: int((np.array(ids)[said] == true).sum()) for ids, name in distinct.items()}
    most = max(votes.values())
    fitting = [x for x in votes if is_valid[x] and most - votes[x] <= max(2, most / 4)]
    if votes[usual] == most and (is_valid[usual] or all(votes[x] < most for x in fitting)):
        return usual
    if len(fitting) != 1:
        options = " or ".join(f'"{name}" ({READINGS[name]})' for name in votes)
        raise DataError(
            "The detections' class ids can be read in more than one way. Say which is meant with "
            f"class_ids (--class_ids): {options}."
        )
    if fitting[0].startswith("from"):
        text = f"The detections' class ids only fit as {READINGS[fitting[0]]}, and are read so."
        warnings.warn(text, stacklevel=4)
    return fitting[0]
