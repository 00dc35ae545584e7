"""Reads the CSV of AutoML Vision and TFLite Model Maker: no header, and corners as fractions."""

import contextlib
import re

from detection_ops.datasets.annotations import Annotations, Entry, Instance, compute_bounds
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import (
    class_lists,
    csv_columns,
    csv_table,
    documents,
    values,
)
from detection_ops.errors import DataError

NAME = "AutoML CSV"

_SETS = ("TRAIN", "TRAINING", "VALIDATE", "VALIDATION", "TEST", "UNASSIGNED", "")
_FRACTION = re.compile(r"-?([01]([.,]\d*)?|[.,]\d+|\d([.,]\d+)?e-\d+)", re.IGNORECASE)


def find(context: ReadContext) -> list[str]:
    found = []
    for path in context.folder.find_files(".csv", ".tsv"):
        with contextlib.suppress(DataError):
            texts = TextReader(context.folder.root, context.texts.encoding)
            if csv_table.Table(texts, path, csv_columns.parse_header, _has_corners).columns is True:
                found.append(path)
    return found


def _has_corners(row: list[str]) -> bool:
    """Returns whether a row has eight fractions after its set, its image and its class."""
    cells = row[2 + (row[0].upper() in _SETS) :]
    filled = [place for place, cell in enumerate(cells) if cell]
    return filled in ([0, 1, 4, 5], [*range(8)]) and all(
        map(_FRACTION.fullmatch, filter(None, cells))
    )


def read(context: ReadContext, paths: list[str]) -> Annotations:
    entries: dict[tuple, Entry] = {}
    for path in paths:
        origin, own = context.folder.shorten(path), context.folder.get_table_split(path)
        for line, row in csv_table.Table(context.texts, path, _has_corners).all_rows():
            with documents.locate_errors(f"{path}, line {line}", NAME):
                stated = row.pop(0).upper() if row[0].upper() in _SETS else ""
                split = (
                    "train" if stated == "UNASSIGNED" else values.parse_split_name(stated) or own
                )
                entry = entries.setdefault(
                    (path, row[0], split), Entry(origin, row[0], [], None, split, normalised=True)
                )
                if any(row[2:]):
                    entry.objects.append(_parse_object(row))
                elif any(row[1:]):
                    context.notes.left_out("classes without a box", f"{origin}, line {line}")
    return Annotations([*entries.values()], class_lists.read_ids(context, entries.values()))


def _parse_object(row: list[str]) -> Instance:
    written = [cell for cell in row[2:] if cell]
    if len(written) not in (4, 8):
        raise DataError(
            f"the row has {len(written)} coordinates. Write set,image,class,xmin,ymin,,,xmax,ymax,,"
        )
    corners = [
        values.parse_number(cell, "a coordinate", decimal_comma="," in cell) for cell in written
    ]
    return Instance(values.parse_class(row[1]), values.check_fractions(compute_bounds([corners])))
