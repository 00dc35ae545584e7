"""Finds the image file of each annotated entry, using `index.ImageIndex`."""

import collections
import os

from detection_ops.datasets.annotations import Entry, Notes
from detection_ops.datasets.lookup.folder import DatasetFolder
from detection_ops.datasets.lookup.index import AMBIGUOUS, TAKEN, Match, Reference
from detection_ops.datasets.lookup.paths import fold_case, get_stem, split_path, to_image_key
from detection_ops.errors import DataError


def locate_images(
    folder: DatasetFolder, entries: list[Entry], notes: Notes, *, per_image: bool = False
) -> None:
    """Sets each entry's `path`, or leaves it None. `per_image` is as in `Annotations`."""
    owners = collections.defaultdict(list)
    for entry in entries:
        if entry.path:
            owners[entry.path].append(entry)
    unmatched: dict[int, tuple[Entry, Match]] = {}
    # Files get renamed in pairs while the name inside stays, so a file's own name comes first.
    for by_own_name in (True, False) if per_image else (False,):
        sought = [entry for entry in entries if not entry.path]
        sought = [x for x in sought if by_own_name or not (per_image and _names_own_image(x))]
        references = [_make_reference(folder, entry, by_own_name) for entry in sought]
        taken = set(owners)
        matches = folder.index.match(references, per_image=per_image, stated_path=folder.find_exact)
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
        if problem == TAKEN and any(
            _describes_same_objects(entry, x, per_image) for x in owners[namesakes[0]]
        ):
            entry.path = namesakes[0]
        elif namesakes:
            reason = "namesakes of a missing image, not used since they may be other images"
            notes.warn(reason, f"{folder.shorten(namesakes[0])} for {entry.name} in {entry.origin}")
    for entry in entries:
        if entry.path:
            entry.split = entry.split or folder.get_split(entry.path)
            # A record keeps folders that tell images apart, but not someone's home folder.
            folders = split_path(entry.name)[:-1]
            if ":" in entry.name or entry.name.startswith(("/", "\\")) or ".." in folders:
                folders = []
            entry.name = "/".join([*folders, os.path.basename(entry.path)])
        elif per_image and not _names_own_image(entry):
            entry.name = get_stem(entry.origin)


def refuse_ambiguous(folder: DatasetFolder, entry: Entry, match: Match) -> None:
    if match.problem == AMBIGUOUS:
        raise DataError(
            f'{os.path.join(folder.root, entry.origin)}: the image "{entry.name}" may be '
            f"{' or '.join(map(folder.shorten, match.namesakes[:3]))}. Name the right folder with "
            "--images, or remove the file that is not meant."
        )


def _names_own_image(entry: Entry) -> bool:
    """Returns whether an annotation file has the same name as the image that it describes."""
    name = (split_path(entry.name) or [""])[-1]
    return fold_case(get_stem(entry.origin)) in (fold_case(name), to_image_key(name))


def _make_reference(folder: DatasetFolder, entry: Entry, by_own_name: bool) -> Reference:
    own = get_stem(entry.origin)
    name = own if by_own_name and not _names_own_image(entry) else entry.name
    origin = os.path.join(folder.root, entry.origin)
    return Reference(name, origin, entry.split, is_stem=by_own_name and name.split("/")[-1] == own)


def _describes_same_objects(entry: Entry, other: Entry, per_image: bool) -> bool:
    """Returns whether two files describe the same objects, as a table of all splits does."""
    ours, theirs = ({(item.name, item.box) for item in x.objects} for x in (entry, other))
    if entry.origin == other.origin or (per_image and ours != theirs):
        return False
    return bool(ours & theirs) if ours else len({entry.split, other.split} - {None}) < 2


def _refuse_two_descriptions(folder: DatasetFolder, owners: dict[str, list[Entry]]) -> None:
    """Raises if two annotation files describe one image with different boxes."""
    for path, (first, *others) in owners.items():
        for other in others:
            if [x.box for x in first.objects] != [x.box for x in other.objects]:
                raise DataError(
                    f"{first.origin} and {other.origin} both describe {folder.shorten(path)}, and "
                    "differ. Name one of their folders as the source, and the images with --images."
                )
