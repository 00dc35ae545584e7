"""Gives each annotated entry its image file, by the rule of `index`."""

import collections
import os

from detection_ops.datasets.annotations import Entry, Notes
from detection_ops.datasets.lookup.folder import Folder
from detection_ops.datasets.lookup.index import AMBIGUOUS, TAKEN, Match, Reference
from detection_ops.datasets.lookup.paths import fold, image_key, parts, stem
from detection_ops.errors import DataError


def locate(folder: Folder, entries: list[Entry], notes: Notes, *, per_image: bool = False) -> None:
    """Sets each entry's `path`, or leaves it None. `per_image` is as in `Annotations`."""
    owners = collections.defaultdict(list)
    for entry in entries:
        if entry.path:
            owners[entry.path].append(entry)
    unmatched: dict[int, tuple[Entry, Match]] = {}
    # Files get renamed in pairs while the name inside stays, so a file's own name comes first.
    for by_own_name in (True, False) if per_image else (False,):
        sought = [entry for entry in entries if not entry.path]
        sought = [x for x in sought if by_own_name or not (per_image and _agrees(x))]
        references = [_reference(folder, entry, by_own_name) for entry in sought]
        taken = set(owners)
        matches = folder.index.match(
            references, per_image=per_image, stated_path=folder.stated_path
        )
        for entry, match in zip(sought, matches, strict=True):
            if match.path and match.path not in taken:
                entry.path = match.path
                owners[match.path].append(entry)
            else:
                match = Match(None, TAKEN, [match.path]) if match.path else match
                unmatched.setdefault(id(entry), (entry, match))
        if by_own_name:
            _refuse_two_descriptions(folder, owners)
    for entry, match in unmatched.values():
        if entry.path:
            continue
        refuse_ambiguous(folder, entry, match)
        _, problem, namesakes = match
        if problem == TAKEN and any(_repeats(entry, x, per_image) for x in owners[namesakes[0]]):
            entry.path = namesakes[0]
        elif namesakes:
            reason = "namesakes of a missing image, not used since they may be other images"
            notes.warn(reason, f"{folder.short(namesakes[0])} for {entry.name} in {entry.origin}")
    for entry in entries:
        if entry.path:
            entry.split = entry.split or folder.split_of(entry.path)
            # A record keeps folders that tell images apart, but not someone's home folder.
            folders = parts(entry.name)[:-1]
            if ":" in entry.name or entry.name.startswith(("/", "\\")) or ".." in folders:
                folders = []
            entry.name = "/".join([*folders, os.path.basename(entry.path)])
        elif per_image and not _agrees(entry):
            entry.name = stem(entry.origin)


def refuse_ambiguous(folder: Folder, entry: Entry, match: Match) -> None:
    if match.problem == AMBIGUOUS:
        raise DataError(
            f'{os.path.join(folder.root, entry.origin)}: the image "{entry.name}" may be '
            f"{' or '.join(map(folder.short, match.namesakes[:3]))}. Name the right folder with "
            "--images, or remove the file that is not meant."
        )


def _agrees(entry: Entry) -> bool:
    """Whether the name inside an image's annotation file is that file's own."""
    name = (parts(entry.name) or [""])[-1]
    return fold(stem(entry.origin)) in (fold(name), image_key(name))


def _reference(folder: Folder, entry: Entry, by_own_name: bool) -> Reference:
    own = stem(entry.origin)
    name = own if by_own_name and not _agrees(entry) else entry.name
    origin = os.path.join(folder.root, entry.origin)
    return Reference(name, origin, entry.split, is_stem=by_own_name and name.split("/")[-1] == own)


def _repeats(entry: Entry, other: Entry, per_image: bool) -> bool:
    """Whether a second file tells of the same objects, as a table of all splits does."""
    ours, theirs = ({(item.name, item.box) for item in x.objects} for x in (entry, other))
    if entry.origin == other.origin or (per_image and ours != theirs):
        return False
    return bool(ours & theirs) if ours else len({entry.split, other.split} - {None}) < 2


def _refuse_two_descriptions(folder: Folder, owners: dict[str, list[Entry]]) -> None:
    """Two files per image are two versions of its labels, or else two images of one name."""
    for path, (first, *others) in owners.items():
        for other in others:
            if [x.box for x in first.objects] != [x.box for x in other.objects]:
                raise DataError(
                    f"{first.origin} and {other.origin} both describe {folder.short(path)}, and "
                    "differ. Name one of their folders as the source, and the images with --images."
                )
