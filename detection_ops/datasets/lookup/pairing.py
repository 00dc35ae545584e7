"""Pairs annotations with image files. A loose match must be unique in both directions."""

import collections
import os
from typing import NamedTuple

from detection_ops.datasets.annotations import Entry, Notes
from detection_ops.datasets.lookup.folder import Folder, mirror_key, shared_length
from detection_ops.datasets.lookup.paths import ending, fold, image_key, parts, stem
from detection_ops.errors import DataError


class _Claim(NamedTuple):
    entry: Entry
    origin: str  # the annotation file's full path
    written: list[str]  # the parts of the name that led to the image
    image: str
    group: tuple[str, ...]  # claims whose images are expected in one folder

    def place(self, path: str) -> tuple:
        """Stands for the claims of this group that lead to files like `path`."""
        return self.group, os.path.dirname(path), _same_ending(self.written[-1], path)


def locate(folder: Folder, entries: list[Entry], notes: Notes, *, per_image: bool = False) -> None:
    """Sets each entry's `path`, or leaves it None. `per_image` is as in `Annotations`."""
    rivals = collections.defaultdict(list)
    for entry in entries:
        if claim := _claim(folder, entry, per_image):
            rivals[claim.image].append(claim)
    kept: list[_Claim] = []
    doubts: collections.Counter[tuple] = collections.Counter()
    for image, claims in rivals.items():
        winners = claims if len(claims) == 1 else _winners(folder, claims, per_image)
        kept += winners
        won = {claim.group for claim in winners}
        doubts.update(claim.place(image) for claim in claims if claim.group not in won)
    # A folder of masks, or of another video, shows itself by the namesakes that were passed over.
    support = collections.Counter(claim.place(claim.image) for claim in kept)
    places = collections.Counter(place[0] for place in support)
    for claim in kept:
        if places[claim.group] > 1:
            doubts.update(
                {*map(claim.place, folder.namesakes(claim.image))} - {claim.place(claim.image)}
            )
    for claim in kept:
        place = claim.place(claim.image)
        if doubts[place] < support[place] or _is_exact(claim):
            _accept(folder, claim, notes)
    for entry, _, written, image, _ in (claim for claims in rivals.values() for claim in claims):
        if entry.path is None:
            entry.name = "/".join(written)
            reason = "namesakes of a missing image, not used since they may be other images"
            notes.warn(reason, f"{folder.short(image)} for {entry.name} in {entry.origin}")


def _claim(folder: Folder, entry: Entry, per_image: bool) -> _Claim | None:
    origin, names = os.path.join(folder.root, entry.origin), [entry.name]
    if per_image:
        # Files get renamed in pairs while the name inside stays, so the file's own comes first.
        agree = image_key((parts(entry.name) or [""])[-1]) == image_key(stem(origin))
        names.insert(agree, stem(origin))
    tied: list[str] = []
    for name in names:
        found = [entry.path] if entry.path else folder.find_image(name, origin, entry.split)
        if len(found) == 1:
            entry.path, written = None, parts(name)
            group = (os.path.dirname(origin) if per_image else origin, *written[:-1])
            return _Claim(entry, origin, written, found[0], group)
        tied = tied or found
    if tied:
        shown = " or ".join(folder.short(path) for path in tied[:3])
        raise DataError(
            f'{origin}: the image "{entry.name}" may be {shown}. '
            "Name the right folder with --images, or remove the file that is not meant."
        )
    return None


def _winners(folder: Folder, claims: list[_Claim], per_image: bool) -> list[_Claim]:
    """Those of several claims on one image that do describe it."""
    fits = [_fit(folder, claim, per_image) for claim in claims]
    top = max(fits)
    best = [claim for claim, fit in zip(claims, fits, strict=True) if fit == top]
    if per_image:
        return best if len({(claim.group, claim.written[-1]) for claim in best}) == 1 else []
    first = best[0]
    if any(claim.written != first.written and not _repeats(claim, first) for claim in best):
        return []
    return [c for c, fit in zip(claims, fits, strict=True) if fit == top or _repeats(c, first)]


def _fit(folder: Folder, claim: _Claim, per_image: bool) -> tuple:
    """How well a claim fits its image, the weightiest evidence first."""
    if not per_image and _is_exact(claim):
        return (True,)
    home, base = os.path.split(claim.image)
    ours, theirs = (mirror_key(path).split("/") for path in (os.path.dirname(claim.origin), home))
    return (
        False,
        per_image and fold(stem(claim.origin)) in (fold(stem(base)), fold(base)),
        per_image and ours == theirs,
        shared_length(fold(home).split(os.sep)[::-1], map(fold, claim.written[-2::-1])),
        _same_ending(claim.written[-1], base),
        claim.written[-1] in (base, stem(base)),
        claim.entry.split is not None and claim.entry.split == folder.split_of(claim.image),
        folder.is_named_after(claim.origin, claim.image),
        shared_length(ours, theirs),
        per_image and shared_length(ours[::-1], theirs[::-1]),
    )


def _repeats(claim: _Claim, other: _Claim) -> bool:
    """Whether a second file tells of the same objects, as a table of all splits does."""
    ours, theirs = ({(item.name, item.box) for item in c.entry.objects} for c in (claim, other))
    one_split = len({claim.entry.split, other.entry.split} - {None}) < 2
    return claim.origin != other.origin and one_split and not (ours and ours.isdisjoint(theirs))


def _same_ending(name: str, path: str) -> bool:
    return image_key(name) == fold(name) or ending(name) == ending(path)


def _is_exact(claim: _Claim) -> bool:
    return claim.image == os.path.join(os.path.dirname(claim.origin), *claim.written)


def _accept(folder: Folder, claim: _Claim, notes: Notes) -> None:
    entry, written = claim.entry, parts(claim.entry.name)[:-1]
    entry.path, entry.split = claim.image, entry.split or folder.split_of(claim.image)
    # A record keeps folders that tell images apart, but not someone's home folder.
    if ":" in entry.name or entry.name.startswith(("/", "\\")) or ".." in written:
        written = []
    if written and fold(written[-1]) not in fold(claim.image).split(os.sep):
        where = f"{folder.short(claim.image)} for {entry.name} in {entry.origin}"
        notes.warn("images found in another folder than their annotation names", where)
    entry.name = "/".join([*written, os.path.basename(claim.image)])
