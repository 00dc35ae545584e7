"""Reads the CSV of AutoML Vision and TFLite Model Maker: no header, and corners as fractions."""

import re

from detection_ops.datasets.annotations import Annotations, Entry, Instance, bounds
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import class_lists, csv_table, documents, values
from detection_ops.errors import DataError

NAME = "AutoML CSV"

_SETS = ("TRAIN", "TRAINING", "VALIDATE", "VALIDATION", "TEST", "UNASSIGNED", "")
_FRACTION = re.compile(r"-?([01]([.,]\d*)?|[.,]\d+|\d([.,]\d+)?e-\d+)", re.IGNORECASE)


def find(context: ReadContext) -> list[str]:
    return [x for x in context.folder.with_ending(".csv", ".tsv") if _is_automl(documents.head(x))]


def _is_automl(head: bytes) -> bool:
    """Whether its first row of more than a set, an image and a class has eight fractions."""
    lines = head.decode("latin-1").replace("\r", "\n").split("\n")[:200]
    for separator in ",;\t":
        rows = ([cell.strip(' "') for cell in x.split(separator)] for x in lines)
        row = next((row for row in rows if any(row[3:])), [""])
        cells = row[2 + (row[0].upper() in _SETS) :]
        filled = [place for place, cell in enumerate(cells) if cell]
        if filled in ([0, 1, 4, 5], [*range(8)]) and all(
            map(_FRACTION.fullmatch, filter(None, cells))
        ):
            return True
    return False


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: dict[tuple, Entry] = {}
    for path in paths:
        origin, own = context.folder.short(path), context.folder.split_of_table(path)
        for line, row in csv_table.plain_rows(context.texts, path):
            with documents.at(f"{path}, line {line}", NAME):
                stated = row.pop(0).upper() if row[0].upper() in _SETS else ""
                split = "train" if stated == "UNASSIGNED" else values.split(stated) or own
                entry = entries.setdefault(
                    (path, row[0], split), Entry(origin, row[0], [], None, split, normalised=True)
                )
                if any(row[2:]):
                    entry.objects.append(_instance(row))
                elif any(row[1:]):
                    context.notes.left_out("classes without a box", f"{origin}, line {line}")
    return Annotations([*entries.values()], class_lists.ids(context, entries.values()))


def _instance(row: list[str]) -> Instance:
    written = [cell for cell in row[2:] if cell]
    if len(written) not in (4, 8):
        raise DataError(
            f"the row has {len(written)} coordinates. Write set,image,class,xmin,ymin,,,xmax,ymax,,"
        )
    corners = [values.number(cell, "a coordinate", decimal_comma="," in cell) for cell in written]
    if max(corners) >= 2:
        raise DataError(f"{max(corners):g} is no fraction of the image. Divide it by the size.")
    return Instance(values.class_name(row[1]), bounds([corners]))
