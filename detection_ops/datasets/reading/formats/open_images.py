"""Reads Open Images: a table of boxes, with tables of class names and image labels beside it."""

import collections
import os
import re
import sys

from detection_ops.datasets.annotations import Annotations, Entry
from detection_ops.datasets.lookup.paths import get_extension
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import csv_table, documents, values

NAME = "Open Images"

_BOXES = rb"(?i)(\A|[\r\n])(?=.*\bImage.?ID\b)(?=.*\bLabel.?Name\b)(?=.*\bX.?Min\b)"
_LABELS = rb"\A\W*ImageID\W+Source\W+LabelName\W+Confidence\W*?[\r\n]"
_NAMES = rb'(?m)(^|\r)("?/[mg]/\w+"?[,;\t]|[^,;\t\n]+[,;\t] ?"?/[mg]/\w+"?\r?$)'
_CODE = re.compile(r"/[mg]/\w+")


def find(context: ReadContext) -> list[str]:
    return documents.find_matching(context, ".csv", _BOXES, 512)


def read(context: ReadContext, paths: list[str]) -> Annotations:
    folder = context.folder
    tables = [x for x in folder.all_files if get_extension(x) == ".csv" and x not in paths]
    of_names, of_labels = (
        [x for x in tables if re.search(sign, documents.read_head(x, 512))]
        for sign in (_NAMES, _LABELS)
    )
    for path in sorted(set(folder.find_files(".csv")) - {*paths, *of_names, *of_labels}):
        context.notes.warn(
            "CSV files that are not boxes, names or labels, not read", folder.shorten(path)
        )
    entries = [
        entry for path in paths for entry in csv_table.read_entries(context, path, fractions=True)
    ]
    used = {item.name for entry in entries for item in entry.objects}
    names, listed = _read_class_names(context, of_names, used)
    for entry in entries:
        entry.objects = [item._replace(name=names[item.name]) for item in entry.objects]
    for path in of_labels:
        _add_labels(context, path, entries, names)
    ids = {names[code]: number for number, code in enumerate(listed, 1)}
    return Annotations(entries, ids, aliases={name: code for code, name in names.items()})


def _read_class_names(
    context: ReadContext, paths: list[str], used: set[str]
) -> tuple[dict[str, str], list[str]]:
    """Returns the name of each machine id, and the ids of the "boxable" classes in order."""
    described: dict[str, str] = {}
    boxable: dict[str, str] = {}
    for path in paths:
        table = csv_table.Table(context.texts, path, lambda row: any(map(_CODE.fullmatch, row)))
        for _, row in table.all_rows():
            code, *rest = sorted(row, key=lambda cell: not _CODE.fullmatch(cell))
            if code.startswith("/") and (name := values.clean_name(next(filter(None, rest), ""))):
                described[code] = name
                boxable |= {code: name} if "boxable" in os.path.basename(path).lower() else {}
    for code in sorted(x for x in used - described.keys() if x.startswith("/")):
        context.notes.warn(
            "classes that no class-descriptions file names; they keep their id", code
        )
    names = {code: described.get(code, code) for code in [*boxable, *used]}
    counts = collections.Counter(names.values())
    unique = {x: name if counts[name] == 1 else f"{name} ({x})" for x, name in names.items()}
    return unique, list(boxable)


def _add_labels(
    context: ReadContext, path: str, entries: list[Entry], names: dict[str, str]
) -> None:
    by_name, origin = {entry.name: entry for entry in entries}, context.folder.shorten(path)
    for line, row in csv_table.Table(
        context.texts, path, lambda row: row[0] == "ImageID"
    ).all_rows():
        if row[0] == "ImageID":
            continue
        with documents.locate_errors(f"{path}, line {line}", NAME):
            entry, name = by_name.get(row[0]), names.get(row[2])
            confidence = values.parse_number(row[3], "Confidence")
        if entry and name and confidence in (0, 1):
            entry.labels = entry.labels or {"absent": []}
            entry.labels.setdefault("present" if confidence else "absent", []).append(
                sys.intern(name)
            )
        else:
            reason = "image labels not stored: unverified, or their image or class has no boxes"
            context.notes.warn(reason, f"{origin}, line {line}")
