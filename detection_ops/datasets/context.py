"""What a reader works with: the files, the notes, and the pairing of annotations with images."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from detection_ops import files
from detection_ops.datasets import parallel
from detection_ops.datasets.annotations import LEFT_OUT, WARNING, Entry, Notes
from detection_ops.datasets.folder import MASK_FOLDERS, Folder, image_key, mirror_key, parts, stem
from detection_ops.errors import DataError

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclasses.dataclass
class ReadContext:
    folder: Folder
    notes: Notes
    workers: int | None = None
    progress: bool = False
    # The splits that list each image, and the listed images that are nowhere.
    members: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    _absent: list[Entry] = dataclasses.field(default_factory=list)

    def parse(
        self, function: Callable[[Sequence[_Item]], list[_Result]], items: Sequence[_Item]
    ) -> Iterator[_Result]:
        """Maps `function`, which takes and returns a list, over all cores."""
        title = "Reading" if self.progress else None
        for chunk in parallel.map_chunks(function, items, workers=self.workers, progress=title):
            yield from chunk

    def locate(self, entry: Entry, origin: str, *names: str) -> None:
        """Sets `entry.path` to the image of the first of `names` that leads to one."""
        tied: list[str] = []
        for name in names:
            found = self.folder.find_image(name, origin, entry.split)
            if len(found) == 1:
                entry.path = found[0]
                entry.split = entry.split or self.folder.split_of(entry.path)
                written = parts(entry.name)
                # A record keeps folders that tell images apart, but not someone's home folder.
                foreign = ":" in entry.name or entry.name.startswith(("/", "\\")) or ".." in written
                base = os.path.basename(entry.path)
                entry.name = "/".join([*([] if foreign else written[:-1]), base])
                return
            tied = tied or found
        if tied:
            shown = " or ".join(self.folder.short(path) for path in tied[:3])
            raise DataError(
                f'{origin}: the image "{entry.name}" may be {shown}. '
                "Name the right folder with --images, or remove the file that is not meant."
            )

    def enrol(self, image: str, split: str) -> None:
        if split not in self.members.setdefault(image, []):
            self.members[image].append(split)

    def enrol_list(self, path: str, split: str, *, only_new: bool = False) -> None:
        """Puts the images that the text file `path` names, one a line, in `split`."""
        for line in files.read_text(path).split("\n"):
            line = line.strip().strip("\"'\x1a\ufeff")
            if not parts(line) or line.startswith("#"):
                continue
            entry = Entry(self.folder.short(path), line, [], split=split)
            self.locate(entry, path, line, line.split()[0], line.removesuffix(".xml"))
            if entry.path is None:
                self._absent.append(entry)
            elif not (only_new and entry.path in self.members):
                self.enrol(entry.path, split)

    def complete(self, paired: list[tuple[str, Entry]], *, whole: bool) -> list[Entry]:
        """Finishes a format that has one file an image, given as (that file, its entry).

        For a `whole` dataset, the listed images that are missing join the entries.
        """
        _drop_weak_claims(paired)
        entries = [entry for _, entry in paired]
        if not whole:
            self.members = {e.path: self.members[e.path] for e in entries if e.path in self.members}
            return self._in_listed_splits(entries)
        named = {image_key(os.path.basename(e.name)) for e in entries if e.path is None}
        entries += [e for e in self._absent if image_key(parts(e.name)[-1]) not in named]
        return self._in_listed_splits(entries)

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
                self.notes.add(WARNING, "images without annotations, kept as background", short)
            else:
                reason = "images without annotations; --keep_unannotated keeps them as background"
                self.notes.add(LEFT_OUT, reason, short)
        if not (self.folder.is_file or self.folder.images_given):
            used = {os.path.dirname(path) for path in (*claimed, *paths) if path}
            for home in sorted({os.path.dirname(path) for path in self.folder.images} - used):
                if os.path.basename(home).lower() not in MASK_FOLDERS:
                    reason = "folders of images that nothing annotates, not read"
                    self.notes.add(WARNING, reason, self.folder.short(home))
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
        return [
            path
            for path in self.folder.images
            if os.path.splitext(path)[0] not in claimed and os.path.dirname(path) in folders
        ]


def _drop_weak_claims(paired: list[tuple[str, Entry]]) -> None:
    """A file whose own image is missing must not take the image of another file."""
    claims: dict[str, list[tuple[str, Entry]]] = {}
    for origin, entry in paired:
        if entry.path:
            claims.setdefault(entry.path, []).append((origin, entry))
    for image, rivals in claims.items():
        if len(rivals) > 1:
            own = (image_key(os.path.basename(image)), mirror_key(os.path.dirname(image)))
            fits = [
                (image_key(stem(origin)) == own[0], mirror_key(os.path.dirname(origin)) == own[1])
                for origin, _ in rivals
            ]
            best = max(fits)
            for (origin, entry), fit in zip(rivals, fits, strict=True):
                if fit < best:
                    entry.path, entry.name = None, stem(origin)
