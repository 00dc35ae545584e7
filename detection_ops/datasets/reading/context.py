"""The state that all format readers share: the files, their text, the notes and the splits."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from detection_ops import files
from detection_ops.datasets.annotations import Annotations, Entry, Notes
from detection_ops.datasets.lookup import pairing
from detection_ops.datasets.lookup.folder import DatasetFolder
from detection_ops.datasets.lookup.index import AMBIGUOUS, Reference
from detection_ops.datasets.lookup.paths import (
    MASK_FOLDER,
    get_stem,
    parse_sibling_splits,
    parse_split,
    split_path,
    to_image_key,
)
from detection_ops.datasets.parallel import map_items
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import UsageError

_Result = TypeVar("_Result")


@dataclasses.dataclass
class TextReader:
    """Reads the text files of a dataset, and notes those that are not UTF-8."""

    root: str
    encoding: str | None
    notes: Notes = dataclasses.field(default_factory=Notes)

    def warn(self, reason: str, path: str) -> None:
        self.notes.warn(reason, path.removeprefix(self.root + os.sep))

    def left_out(self, reason: str, path: str) -> None:
        self.notes.left_out(reason, path.removeprefix(self.root + os.sep))

    def read(self, path: str, declared: str | None = None) -> str:
        """Returns a file's text. `declared` is the encoding that the file itself names."""
        with open(path, "rb", buffering=0) as stream:
            text, used = files.decode_text(stream.read(), path, self.encoding or declared)
        if used not in ("ascii", "utf-8") and not (self.encoding or declared):
            self.warn(f"files that are not UTF-8, read as {used}; see --encoding", path)
        # Files that were concatenated have byte-order marks and DOS end marks in the middle.
        return text.replace("\ufeff", "").replace("\x1a", "")


class ReadContext:
    def __init__(
        self,
        folder: DatasetFolder,
        encoding: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        if workers is not None and workers < 1:
            raise UsageError(f"workers must be 1 or more. Received: {workers!r}")
        self.folder, self.notes = folder, Notes()
        self.texts = TextReader(folder.root, encoding, self.notes)
        self._workers, self._title = workers, "Reading" if progress else None
        # The splits that list each image, and the listed images that are nowhere.
        self.members: dict[str, list[str]] = {}
        self._absent: list[Entry] = []
        # The user's options.
        self.format: str | None = None
        self.box_format: str | None = None
        self.label_map: LabelMap | None = None
        self.reported: set[str] = set()  # Images that a reader has counted as left out.
        self.text_samples: dict[str, Any] = {}  # As `rows.sample_files` gives them.
        self.not_yolo: set[str] = set()  # Text files whose rows are another format's.

    def map(self, function: Callable[[Any, Notes], _Result], items: Sequence) -> Iterator[_Result]:
        """Yields `function(item, notes)` for each item, using all cores."""
        return map_items(function, items, self.notes, self._workers, self._title)

    def parse(self, function: Callable[..., _Result], *columns: Iterable) -> Iterator[_Result]:
        """Yields `function(texts, *row)` for each row of the `columns`, using all cores."""
        root, encoding = self.folder.root, self.texts.encoding
        rows = list(zip(*columns, strict=True))
        return self.map(lambda row, notes: function(TextReader(root, encoding, notes), *row), rows)

    def read_entries(
        self, function: Callable[[TextReader, str], Entry], paths: list[str]
    ) -> list[Entry]:
        """Reads files that each describe one image, and gives each entry its file's split."""
        entries = list(self.parse(function, paths))
        for path, entry in zip(paths, entries, strict=True):
            entry.origin, entry.split = self.folder.shorten(path), self.folder.get_split(path)
        return entries

    def map_images(
        self, function: Callable[[Entry], _Result], entries: Iterable[Entry]
    ) -> Iterator[_Result]:
        """Yields `function` of each entry, using all cores. Workers get only the image's place."""
        bare = [Entry("", "", [], entry.path, content=entry.content) for entry in entries]
        return self.map(lambda entry, _: function(entry), bare)

    def add_to_split(self, image: str, split: str) -> None:
        if split not in self.members.setdefault(image, []):
            self.members[image].append(split)

    def read_split_lists(
        self, lists: Sequence[tuple[str, str | None]], stems: bool = False
    ) -> None:
        """Reads (path, split) text files that name an image on each line, or its stem.

        A split of None, as for trainval.txt, adds to "train" what no other list has.
        """
        folder = self.folder
        for path, split in sorted(lists, key=lambda pair: pair[1] is None):
            lines = (x.strip().strip("\"'") for x in self.texts.read(path).split("\n"))
            names = [
                self._parse_list_line(x) for x in lines if split_path(x) and not x.startswith("#")
            ]
            references = [Reference(name, path, split, stems) for name in names]
            # A copy of a dataset lists its own images, though the paths may lead to the original's.
            for name, match in zip(names, folder.index.match(references), strict=True):
                found = [match.path or folder.find_exact(name, path)]
                homes = {*map(os.path.dirname, match.namesakes)}
                if match.problem == AMBIGUOUS and len(homes) == 1:
                    found = [*match.namesakes]  # The annotation tells "1.jpg" from "1.png".
                elif not found[0]:
                    entry = Entry(folder.shorten(path), name, [], split=split)
                    pairing.refuse_ambiguous(folder, entry, match)
                    self._absent.append(entry)
                for image in filter(None, found):
                    if split or image not in self.members:
                        self.add_to_split(image, split or "train")

    def _parse_list_line(self, line: str) -> str:
        """Returns the image name in a line, which may have a second column or end in .xml."""
        names = (line, line.split()[0], line.removesuffix(".xml"))
        return next(filter(self.folder.index.namesakes, names), line)

    def pair_with_images(self, annotations: Annotations) -> list[Entry]:
        """Finds each entry's image and split, and appends the listed images that are missing."""
        entries = annotations.entries
        outside = [entry for entry in entries if not entry.content]
        pairing.locate_images(self.folder, outside, self.notes, per_image=annotations.per_image)
        if entries and entries[0].origin == self.folder.shorten(self.folder.source):
            # One annotation file stands for its own images alone, whatever the lists name.
            self.members = {e.path: self.members[e.path] for e in entries if e.path in self.members}
            return self._apply_split_lists(entries)
        named = {to_image_key(os.path.basename(e.name)) for e in entries if e.path is None}
        absent = [e for e in self._absent if to_image_key(split_path(e.name)[-1]) not in named]
        return self._apply_split_lists(entries + absent)

    def collect_unannotated(self, entries: list[Entry], *, keep: bool) -> list[Entry]:
        """Notes the images without annotations, and returns entries for them if `keep`."""
        claimed = {entry.path for entry in entries}
        paths = [path for path in self.members if path not in claimed]
        if keep or not self.folder.is_file:
            paths += [path for path in self._find_other_images(entries) if path not in self.members]
        kept = []
        for path in paths:
            short, split = self.folder.shorten(path), self.folder.get_split(path)
            if keep:
                kept.append(Entry(short, os.path.basename(path), [], path, split))
                self.notes.warn("images without annotations, kept as background", short)
            elif path not in self.reported:
                reason = "images without annotations; --keep_unannotated keeps them as background"
                self.notes.left_out(reason, short)
        if not (self.folder.is_file or self.folder.images_given or any(x.content for x in entries)):
            used = {os.path.dirname(path) for path in (*claimed, *paths) if path}
            for home in sorted({os.path.dirname(path) for path in self.folder.images} - used):
                if not MASK_FOLDER.fullmatch(os.path.basename(home)):
                    reason = "folders of images that nothing annotates, not read"
                    self.notes.warn(reason, self.folder.shorten(home))
        return self._apply_split_lists(kept)

    def _apply_split_lists(self, entries: list[Entry]) -> list[Entry]:
        listed = []
        for entry in entries:
            splits = self.members.get(entry.path or "", [])
            entry.split = splits[0] if splits else entry.split
            listed += [entry, *(dataclasses.replace(entry, split=split) for split in splits[1:])]
        return listed

    def _find_other_images(self, entries: list[Entry]) -> list[str]:
        """Returns the other images in the entries' folders, except "1.png" beside "1.jpg"."""
        claimed = {os.path.splitext(entry.path)[0] for entry in entries if entry.path}
        folders = {os.path.dirname(path) for path in claimed}
        claimed |= {
            os.path.join(os.path.dirname(str(x.path)), get_stem(x.name))
            for x in entries
            if x.content
        }
        return [
            path
            for path in self.folder.images
            if os.path.splitext(path)[0] not in claimed and os.path.dirname(path) in folders
        ]


def find_split_lists(paths: Iterable[str]) -> list[tuple[str, str | None]]:
    """Returns the text files among `paths` that are named after a split, with that split."""
    stems = {path: get_stem(path) for path in paths if path.lower().endswith(".txt")}
    splits = {name: split for name in stems.values() if (split := parse_split(name))}
    pooled = {name for name in stems.values() if name.lower().endswith(("trainval", "train_val"))}
    found: dict[str, str | None] = {**(splits or parse_sibling_splits(stems.values()))}
    found |= {name: None for name in pooled if name in found or name.lower().startswith("train")}
    return [(path, found[name]) for path, name in stems.items() if name in found]
