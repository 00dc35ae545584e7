"""Reads CSV files with one row for each box."""

import csv
import io
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from detection_ops.datasets.annotations import FLAGS, Annotations, Box, Entry, Instance
from detection_ops.datasets.reading import box_formats
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import csv_columns, documents, rows, values
from detection_ops.datasets.reading.formats.csv_columns import CORNERS, Columns
from detection_ops.errors import DataError

_SEPARATORS = ",;\t| "
_ROWS_SEARCHED = 200
_SURE_DECIMAL_COMMA = re.compile(r"\s*[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?\s*")
_SWAP_MARKS = str.maketrans(",.", ".,")
_TOTALS = r"(?i)\W*((sub|grand )?total|sum|mean|average)s?\b"
_HOW = "Start it with a header such as: filename,class,xmin,ymin,xmax,ymax"


def find(context: ReadContext) -> list[str]:
    folder, found = context.folder, []
    for path in folder.files if folder.is_file else folder.find_files(".csv", ".tsv"):
        try:
            _BoxTable(TextReader(folder.root, context.texts.encoding), path)
        except DataError:
            continue
        found.append(path)
    return found


def read(context: ReadContext, paths: list[str]) -> Annotations:
    for path in sorted(set(context.folder.find_files(".csv", ".tsv")) - set(paths)):
        reason = "CSV files without the columns of a box, or in an unknown --encoding"
        context.notes.left_out(reason, context.folder.shorten(path))
    found = [entry for path in paths for entry in read_entries(context, path)]
    names = {item.name for entry in found for item in entry.objects}
    numbered = {name: int(name) for name in names if re.fullmatch(r"[0-9]{1,9}", name)}
    if len(numbered) < len(names):
        return Annotations(found)
    if len(set(numbered.values())) < len(numbered):  # "1" and "01" cannot share an id.
        return Annotations(found, numbered=numbered)
    shift = int(0 in numbered.values())
    return Annotations(found, {name: n + shift for name, n in numbered.items()}, numbered)


class Table:
    """A CSV file whose separator is found by trying `layouts` on its first rows.

    A layout is a function of a row. `columns` is the first result that is not None or False.
    """

    def __init__(self, texts: TextReader, path: str, *layouts: Callable[[list[str]], Any]) -> None:
        self.path, self._text = path, texts.read(path)
        for layout, self._separator in itertools.product(layouts, _SEPARATORS):
            first = _parse_rows(path, self._text[:50_000], self._separator, lenient=True)
            for self._start, row in itertools.islice(first, _ROWS_SEARCHED):
                if columns := layout(row):
                    self.columns = columns
                    return
        raise DataError(f"{path}: found no columns for the four numbers of a box. {_HOW}")

    def all_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the rows that are not empty, with their line numbers."""
        return _parse_rows(self.path, self._text, self._separator, lenient=False)


class _BoxTable(Table):
    columns: Columns

    def __init__(self, texts: TextReader, path: str) -> None:
        super().__init__(texts, path, csv_columns.parse_header, csv_columns.infer_from_values)
        # Without a header, a row above may be an image with no object.
        self._start = self._start if self.columns.headings else 0

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yields the rows below the header that are not empty, with their line numbers."""
        header, used = list(self.columns.headings), self.columns.index.values()
        for line, row in self.all_rows():
            # Only an unused cell may span lines, and only if it does not seem to hold rows.
            for i, cell in enumerate(row):
                if (
                    "\n" in cell
                    and line > self._start
                    and (i in used or cell.count(self._separator) > 3)
                ):
                    raise DataError(
                        f"{self.path}, line {line}: a quote opens here and takes in the next "
                        "lines. Close it, or remove it."
                    )
            is_box = line < self._start and len(rows.find_numbers(" ".join(row))) >= 4
            is_box = is_box and "i" in map(
                csv_columns.classify_cell, row
            )  # Sorted above the header.
            if (line > self._start or is_box) and row != header:
                yield line, row


def _parse_rows(
    path: str, text: str, separator: str, lenient: bool
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if not lenient:
            place = f"{path}, line {line}"
            raise DataError(f"{place}: {error}. Look for an unclosed quote.") from None


def read_entries(context: ReadContext, path: str, *, fractions: bool = False) -> list[Entry]:
    """Reads one table. `fractions` says that its format has no other unit."""
    table = _BoxTable(context.texts, path)
    origin = context.folder.shorten(table.path)
    default_split = context.folder.get_table_split(table.path)
    columns = _resolve_columns(context, table)
    index = columns.index
    numeric = [index[role] for role in columns.box]
    written = {row[i] for _, row in table.rows() for i in numeric if i < len(row)}
    swapped = (text.translate(_SWAP_MARKS) for text in written)
    commas, points = ([*filter(_SURE_DECIMAL_COMMA.fullmatch, x)] for x in (written, swapped))
    decimal_comma = len(commas) > len(points)
    may_be_grouped = not (decimal_comma or fractions) and values.may_be_thousands(written)
    width = max(len(columns.headings), max(index.values()) + 1)
    entries: dict[tuple[str, str | None], Entry] = {}
    # With the headings x and y, or with none, the box format is not stated.
    is_open = columns.box[0] == "x" or bool(context.box_format and not columns.headings)
    places = []
    for line, row in table.rows():
        cells = {role: row[i] if i < len(row) else "" for role, i in index.items()}
        has_box = any(cells[role] for role in columns.box)
        if _is_remark(context, table, cells, row):
            context.notes.left_out("rows of text", f"{origin}, line {line}: {row[0][:40]}")
            continue
        with documents.locate_errors(f"{table.path}, line {line}", "CSV"):
            if len(row) < 4 and len(rows.find_numbers(" ".join(row))) >= 4:
                raise DataError("the row has another separator than the rest. Save the file again.")
            if any(row[width:]):
                raise DataError(
                    f"the row has {len(row)} values for {width} columns. "
                    "Put quotes around a value that holds the separator."
                )
            if not cells["image"]:
                raise DataError("the row names no image. Fill in the name, or remove the row.")
            key = (cells["image"], values.parse_split_name(cells.get("split")) or default_split)
            if key not in entries:
                size = values.parse_size(cells.get("width"), cells.get("height"))
                entries[key] = Entry(origin, key[0], [], split=key[1], size=size)
                entries[key].box_formats = box_formats.SIZED if is_open else ()
            if has_box:
                item = _parse_object(cells, columns, decimal_comma, is_open)
                if may_be_grouped:
                    item = item._replace(
                        grouped_box=_parse_object(cells, columns, True, is_open).box
                    )
                entries[key].objects.append(item)
                places.append((line, values.check_fractions(item.box) if fractions else item.box))
            elif cells.get("class"):
                context.notes.left_out("classes without a box", f"{origin}, line {line}")
    fractions = fractions or box_formats.are_fractions(path, places)
    for entry in entries.values():
        entry.normalised = fractions
    return list(entries.values())


def _resolve_columns(context: ReadContext, table: _BoxTable) -> Columns:
    """Finds an image or class column with an unknown heading by its contents."""
    columns, origin = table.columns, context.folder.shorten(table.path)
    sample = [row for _, row in itertools.islice(table.rows(), 200)]
    kinds = {
        i: {csv_columns.classify_cell(row[i]) for row in sample if i < len(row)}
        for i in columns.spare
    }
    for role, wanted in (("image", "i"), ("class", "t")):
        fitting = [i for i in columns.spare if wanted in kinds[i]]
        if role not in columns.index and len(fitting) == 1:
            columns.index[role] = fitting[0]
    spare = [columns.headings[i] for i in columns.spare if i not in columns.index.values()]
    if "image" not in columns.index or ("class" not in columns.index and spare):
        heading = "class" if "image" in columns.index else "filename"
        raise DataError(
            f"{table.path}: cannot tell which of the columns {', '.join(columns.headings)} is the "
            f'{heading}. Give it the heading "{heading}".'
        )
    for i in columns.spare:
        if re.search(r"rotation|(?<![a-z])angle|theta", columns.headings[i].lower()):
            _refuse_angles(table, i)
    if "class" not in columns.index:
        context.notes.warn('files without a class column; all are "object"', origin)
    if not columns.headings:
        reason = f"files without a header, read as {', '.join(columns.index)}"
        context.notes.warn(reason, origin)
    return columns


def _refuse_angles(table: _BoxTable, column: int) -> None:
    for line, row in table.rows():
        if re.search("[1-9]", "".join(row[column : column + 1])):
            raise DataError(
                f'{table.path}, line {line}: "{table.columns.headings[column]}" is {row[column]}, '
                "and rotated boxes are not read from CSV. Export them as DOTA or YOLO-OBB. If the "
                "column does not rotate the boxes, rename or remove it."
            )


def _is_remark(
    context: ReadContext, table: _BoxTable, cells: dict[str, str], row: list[str]
) -> bool:
    """Returns whether a row is a title, a comment, units or totals, and not a mistyped box."""
    name, filled = cells["image"], [cells[role] for role in table.columns.box if cells[role]]
    has_digits = any(re.search(r"\d", cell) for cell in filled)
    if cells.get("class", name) and has_digits:
        return False
    if name and context.folder.index.namesakes(name):
        return False
    if re.match(rows.COMMENT, row[0]) or re.match(_TOTALS, row[0]):
        return True
    is_box = len(rows.find_numbers(" ".join(row))) >= 4 or (cells.get("class") and len(filled) == 4)
    return not (is_box or csv_columns.classify_cell(name) == "i")


def _parse_object(
    cells: dict[str, str], columns: Columns, decimal_comma: bool, is_open: bool
) -> Instance:
    a, b, c, d = [
        values.parse_number(cells[role], role, decimal_comma=decimal_comma) for role in columns.box
    ]
    box: Box = (a, b, c, d)
    if is_open:
        pass  # `box_formats` places it.
    elif columns.box[0] == "center_x":
        box = (a - c / 2, b - d / 2, a + c / 2, b + d / 2)
    elif columns.box != CORNERS:
        box = (a, b, a + c, b + d)
    elif not columns.headings and (a > c or b > d):
        raise DataError(
            f"the file has no header, and its boxes are not {', '.join(CORNERS)}. {_HOW}, "
            "or give --box_format."
        )
    name = sys.intern(values.clean_name(cells.get("class", "object")))
    if not name:
        raise DataError("the box has no class. Fill it in, or remove the row.")
    # Open Images writes -1 for "not annotated".
    flags = [cells.get(role) != "-1" and values.parse_flag(cells.get(role), role) for role in FLAGS]
    return Instance(name, box, None, None, None, *flags)
