"""Formats with a text file per image and a row per object, other than YOLO."""

import collections
import itertools
import os
import re
from collections.abc import Callable, Iterator

from detection_ops.datasets.annotations import Entry, Instance
from detection_ops.datasets.lookup.paths import ending, stem
from detection_ops.datasets.reading.context import ReadContext, Texts
from detection_ops.datasets.reading.formats import class_lists, documents

NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"

_SAMPLED = 50  # Files of each folder.


def lines(path: str) -> list[str]:
    """The first few that are not empty."""
    text = documents.head(path, 1024).decode("latin-1").replace("\r", "\n")
    return [line.strip() for line in text.split("\n")[:8] if line.strip()]


def find(context: ReadContext, row: re.Pattern[str]) -> list[str]:
    """The label files of each folder in which most files have such a `row`."""
    by_folder = collections.defaultdict(list)
    for path in context.folder.with_ending(".txt"):
        if not class_lists.is_class_list(path):
            by_folder[os.path.dirname(path)].append(path)

    def fits(path: str) -> bool:
        return any(map(row.fullmatch, lines(path)))

    samples = {
        home: [*itertools.islice(filter(_has_numbers, paths), _SAMPLED)]
        for home, paths in by_folder.items()
    }
    homes = {
        x for x, sample in samples.items() if 2 * sum(map(fits, sample)) >= max(len(sample), 1)
    }
    # A split without any object lies beside the others, or in a folder of the same name.
    kin = {part for home in homes for part in os.path.split(home)}
    homes |= {x for x, sample in samples.items() if not sample and kin & {*os.path.split(x)}}
    listed = (path for home in sorted(homes) for path in by_folder[home])
    return [path for path in listed if context.folder.namesakes(stem(path)) or fits(path)]


def _has_numbers(path: str) -> bool:
    return any(len(re.findall(r"[\d.]+", line)) > 3 for line in lines(path))


def numbered(texts: Texts, path: str) -> Iterator[tuple[str, str]]:
    """The place and the text of each line that is not empty or a comment."""
    for number, line in enumerate(texts.read(path).split("\n"), 1):
        if (line := line.strip("\x1a\ufeff \t\u00a0")) and not line.startswith("#"):
            yield f"{path}, line {number}", line


def entries(
    context: ReadContext, paths: list[str], objects: Callable[[Texts, str], list[Instance]]
) -> list[Entry]:
    folder = context.folder
    return [
        Entry(folder.short(path), stem(path), found, split=folder.split_of(path))
        for path, found in zip(paths, context.parse(objects, [(x,) for x in paths]), strict=True)
    ]


def of_images(context: ReadContext) -> list[str]:
    """For a format that the user named: every text file that is called like an image."""
    folder = context.folder
    return [x for x in folder.files if ending(x) == ".txt" and folder.namesakes(stem(x))]
