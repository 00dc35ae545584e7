"""Helpers for the formats that have a text file per image and a row per object."""

import collections
import itertools
import os
import re
from collections.abc import Iterator

from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.datasets.reading.formats import class_lists, documents
from detection_ops.errors import DataError

NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"

COMMENT = r"#(?![A-Z/0]+[!?]|N/A|#+[\s,;]+[\d.])"  # Not a spreadsheet's #REF!, #N/A or ####.

_PADDING = "\x1a \t\u00a0,;|"
_VALUE = re.compile(rf"(?i){NUMBER}|[-+]?(nan|inf)")
_SAMPLED = 50  # Files of each folder, and a tenth of that among many folders.


def read_first_lines(path: str) -> list[str]:
    """Returns the first few lines of a file that are not empty."""
    text = documents.read_head(path, 2048).decode("latin-1").replace("\r", "\n").replace('"', "")
    return [line.strip() for line in text.split("\n") if line.strip(_PADDING)][:12]


def sample_files(context: ReadContext) -> dict[str, tuple[list[str], list[list[str]]]]:
    """Returns each folder's text files, and the first lines of some that hold numbers."""
    by_folder = collections.defaultdict(list)
    for path in context.folder.find_files(".txt"):
        if not class_lists.is_class_list(path):
            by_folder[os.path.dirname(path)].append(path)
    count = _SAMPLED if len(by_folder) < 100 else _SAMPLED // 10
    return {
        home: (
            paths,
            [*itertools.islice(filter(_has_numbers, map(read_first_lines, paths)), count)],
        )
        for home, paths in by_folder.items()
    }


def find(context: ReadContext, row: re.Pattern[str]) -> list[str]:
    """Returns the label files of each folder in which most files have such a `row`."""

    def fits(start: list[str]) -> bool:
        return any(map(row.fullmatch, start))

    samples = {home: starts for home, (_, starts) in context.text_samples.items()}
    homes = {x for x, found in samples.items() if 2 * sum(map(fits, found)) >= max(len(found), 1)}
    # A split without any object lies beside the others, or in a folder of the same name.
    kin = {part for home in homes for part in os.path.split(home)}
    homes |= {x for x, found in samples.items() if not found and kin & {*os.path.split(x)}}
    listed = (path for home in sorted(homes) for path in context.text_samples[home][0])
    return [
        path
        for path in listed
        if context.folder.index.namesakes(get_stem(path)) or fits(read_first_lines(path))
    ]


def _has_numbers(start: list[str]) -> bool:
    return any(len(re.findall(r"[\d.]+", line)) > 3 for line in start)


def find_numbers(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,;|\"]+", text) if _VALUE.fullmatch(word)]


def read_rows(texts: TextReader, path: str, header: str = "(?!)") -> Iterator[tuple[str, str]]:
    """Yields the place and the text of each row, without quotes.

    It skips comments, lines that start like `header`, and a title above the rows.
    """
    title, has_rows = None, False
    for number, line in enumerate(texts.read(path).replace('"', "").split("\n"), 1):
        place, line = f"{path}, line {number}", line.strip()
        if not line[:1].isdigit():
            if not line.strip(_PADDING) or re.match(f"{COMMENT}|{header}", line):
                continue
            found = find_numbers(line)
            if (
                not has_rows
                and line[0].isalpha()
                and len(found) < 3
                and all(map(str.isdigit, found))
            ):
                title = place, line
                continue
        has_rows = True
        yield place, line
    if title and not (
        has_rows or re.search(r"(?i)(\b|_)(x|left)(\b|_|\d).*(\b|_)(y|top)", title[1])
    ):
        raise DataError(f"{title[0]}: it holds text and no row. Write the rows, or empty the file.")
    if title:
        texts.warn("label files with text above the rows, which was passed over", path)


def find_by_image_name(context: ReadContext) -> list[str]:
    """Returns every text file that has the name of an image."""
    folder = context.folder
    return [x for x in folder.find_files(".txt") if folder.index.namesakes(get_stem(x))]
