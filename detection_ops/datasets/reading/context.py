"""What readers work with: the files, their text, the notes, and the lists of the splits."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from detection_ops import files
from detection_ops.datasets import images
from detection_ops.datasets.annotations import Annotations, Entry, Notes
from detection_ops.datasets.lookup import pairing
from detection_ops.datasets.lookup.folder import Folder
from detection_ops.datasets.lookup.index import AMBIGUOUS, Reference
from detection_ops.datasets.lookup.paths import (
    MASK_FOLDER,
    image_key,
    parts,
    sibling_splits,
    split_named,
    stem,
)
from detection_ops.datasets.parallel import map_items
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import UsageError

_Result = TypeVar("_Result")


@dataclasses.dataclass
class Texts:
    """Reads the text files of a dataset, and notes those that are not UTF-8."""

    root: str
    encoding: str | None
    notes: Notes = dataclasses.field(default_factory=Notes)

    def warn(self, reason: str, path: str) -> None:
        self.notes.warn(reason, path.removeprefix(self.root + os.sep))

    def left_out(self, reason: str, path: str) -> None:
        self.notes.left_out(reason, path.removeprefix(self.root + os.sep))

    def read(self, path: str, declared: str | None = None) -> str:
        """`declared` is the encoding that the file itself names."""
        with open(path, "rb", buffering=0) as stream:
            text, used = files.decode_text(stream.read(), path, self.encoding or declared)
        if used not in ("ascii", "utf-8") and not (self.encoding or declared):
            self.warn(f"files that are not UTF-8, read as {used}; see --encoding", path)
        return text


class ReadContext:
    def __init__(
        self,
        folder: Folder,
        encoding: str | None = None,
        workers: int | None = None,
        progress: bool = False,
    ) -> None:
        if workers is not None and workers < 1:
            raise UsageError(f"workers must be 1 or more. Received: {workers!r}")
        self.folder, self.notes = folder, Notes()
        self.texts = Texts(folder.root, encoding, self.notes)
        self._workers, self._title = workers, "Reading" if progress else None
        # The splits that list each image, and the listed images that are nowhere.
        self.members: dict[str, list[str]] = {}
        self._absent: list[Entry] = []
        # What the user has stated.
        self.format: str | None = None
        self.box_format: str | None = None
        self.label_map: LabelMap | None = None
        self.reported: set[str] = set()  # Images that a reader has counted as left out.
        self.text_samples: dict[str, Any] = {}  # As `rows.sample` gives them.
        self.not_yolo: set[str] = set()  # Text files whose rows are another format's.

    def map(self, function: Callable[[Any, Notes], _Result], items: Sequence) -> Iterator[_Result]:
        """Yields `function(item, notes)` for each item, from all cores."""
        return map_items(function, items, self.notes, self._workers, self._title)

    def parse(self, function: Callable[..., _Result], jobs: Sequence[tuple]) -> Iterator[_Result]:
        """Yields `function(texts, *job)` for each job, from all cores."""
        root, encoding = self.folder.root, self.texts.encoding
        return self.map(lambda job, notes: function(Texts(root, encoding, notes), *job), jobs)

    def image_sizes(self, entries: list[Entry]) -> Iterator[Any]:
        """Yields `images.read_sizes` of each entry."""
        bare = [Entry("", "", [], entry.path, content=entry.content) for entry in entries]
        return self.map(lambda entry, _: images.read_sizes(entry), bare)

    def class_ids(self, declared: Iterable[tuple[int, str]], path: str) -> dict[str, int]:
        """The id of each name among (id, name) pairs. A repeated name keeps its first."""
        ids: dict[str, int] = {}
        for number, name in declared:
            if ids.setdefault(name, number) != number:
                reason = "class names with two ids, merged; rename one to keep them apart"
                self.notes.warn(reason, f'{self.folder.short(path)}: "{name}"')
        return ids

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
            lines = (x.strip().strip("\"'\x1a\ufeff") for x in self.texts.read(path).split("\n"))
            names = [self._listed_name(x) for x in lines if parts(x) and not x.startswith("#")]
            references = [Reference(name, path, split, stems) for name in names]
            # A copy of a dataset lists its own images, though the paths may lead to the original's.
            for name, match in zip(names, folder.index.match(references), strict=True):
                found = [match.path or folder.stated_path(name, path)]
                homes = {*map(os.path.dirname, match.namesakes)}
                if match.problem == AMBIGUOUS and len(homes) == 1:
                    found = [*match.namesakes]  # The annotation tells "1.jpg" from "1.png".
                elif not found[0]:
                    entry = Entry(folder.short(path), name, [], split=split)
                    pairing.refuse_ambiguous(folder, entry, match)
                    self._absent.append(entry)
                for image in filter(None, found):
                    if split or image not in self.members:
                        self.add_to_split(image, split or "train")

    def _listed_name(self, line: str) -> str:
        """A line may also have a second column, or name the annotation file."""
        names = (line, line.split()[0], line.removesuffix(".xml"))
        return next(filter(self.folder.index.namesakes, names), line)

    def pair(self, annotations: Annotations) -> list[Entry]:
        """The entries with their images and listed splits, then the missing listed images."""
        entries = annotations.entries
        outside = [entry for entry in entries if not entry.content]
        pairing.locate(self.folder, outside, self.notes, per_image=annotations.per_image)
        if entries and entries[0].origin == self.folder.short(self.folder.source):
            # One annotation file stands for its own images alone, whatever the lists name.
            self.members = {e.path: self.members[e.path] for e in entries if e.path in self.members}
            return self._in_listed_splits(entries)
        named = {image_key(os.path.basename(e.name)) for e in entries if e.path is None}
        absent = [e for e in self._absent if image_key(parts(e.name)[-1]) not in named]
        return self._in_listed_splits(entries + absent)

    def unannotated(self, entries: list[Entry], *, keep: bool) -> list[Entry]:
        """Notes the images that nothing describes, and returns entries for them if to `keep`."""
        claimed = {entry.path for entry in entries}
        paths = [path for path in self.members if path not in claimed]
        if keep or not self.folder.is_file:
            paths += [path for path in self._unnamed(entries) if path not in self.members]
        kept = []
        for path in paths:
            short, split = self.folder.short(path), self.folder.split_of(path)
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
                    self.notes.warn(reason, self.folder.short(home))
        return self._in_listed_splits(kept)

    def _in_listed_splits(self, entries: list[Entry]) -> list[Entry]:
        listed = []
        for entry in entries:
            splits = self.members.get(entry.path or "", [])
            entry.split = splits[0] if splits else entry.split
            listed += [entry, *(dataclasses.replace(entry, split=split) for split in splits[1:])]
        return listed

    def _unnamed(self, entries: list[Entry]) -> list[str]:
        """The images beside those of `entries`, but for twins such as "1.png" of "1.jpg"."""
        claimed = {os.path.splitext(entry.path)[0] for entry in entries if entry.path}
        folders = {os.path.dirname(path) for path in claimed}
        claimed |= {
            os.path.join(os.path.dirname(str(x.path)), stem(x.name)) for x in entries if x.content
        }
        return [
            path
            for path in self.folder.images
            if os.path.splitext(path)[0] not in claimed and os.path.dirname(path) in folders
        ]


def split_lists(paths: Iterable[str]) -> list[tuple[str, str | None]]:
    """The text files among `paths` that are named after a split, each with that split."""
    stems = {path: stem(path) for path in paths if path.lower().endswith(".txt")}
    splits = {name: split for name in stems.values() if (split := split_named(name))}
    pooled = {name for name in stems.values() if name.lower().endswith(("trainval", "train_val"))}
    found: dict[str, str | None] = {**(splits or sibling_splits(stems.values()))}
    found |= {name: None for name in pooled if name in found or name.lower().startswith("train")}
    return [(path, found[name]) for path, name in stems.items() if name in found]
