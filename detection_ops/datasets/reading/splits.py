"""Puts each image in one split, and takes a validation split from the training images."""

import collections
import hashlib
import itertools
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from detection_ops.datasets.annotations import Entry, Instance, Notes
from detection_ops.datasets.images import is_one_color
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.errors import UsageError

_ORDER = {"train": 0, "val": 1, "test": 2}
_HELD_OUT = {"train": 0, "val": 2, "test": 3}  # Other splits count as 1.


def rank_split(split: str | None) -> tuple:
    return _ORDER.get(str(split), 3), split


def assign_splits(context: ReadContext, entries: list[Entry], forced: str | None) -> list[Entry]:
    """Merges the entries of each image, puts it in one split, and sorts them by split."""
    notes = context.notes
    by_image: dict[str | None, dict[str | None, Entry]] = {}
    for entry in entries:
        entry.split = forced or entry.split
        kept = by_image.setdefault(entry.path, {}).setdefault(entry.split, entry)
        if kept is not entry:
            _merge(kept, entry, notes)
    # Images without a split go to "train", unless the dataset states its own training set.
    rest = "unlisted" if any(entry.split == "train" for entry in entries) else "train"
    settled = []
    for by_split in by_image.values():
        general = by_split.pop(None, None)
        if general and not by_split:
            general.split = rest
            settled.append(general)
            if rest == "unlisted":
                notes.warn('images that no split lists, put in "unlisted"', general.name)
        for entry in by_split.values():
            if general:
                _merge(entry, general, notes)
            settled.append(entry)
    keys = _find_copies(context, settled)
    keep = keep_held_out([(keys.get(x.path, x.path), str(x.split), x.name) for x in settled], notes)
    kept_by_path = {x.path: x for x in itertools.compress(settled, keep)}
    for entry in settled:  # A table that was split by row has an image's objects in two splits.
        own = kept_by_path.get(entry.path, entry)
        if own is not entry and _object_keys(entry) - _object_keys(own):
            _merge(own, entry, notes)
    return sorted(itertools.compress(settled, keep), key=lambda entry: rank_split(entry.split))


def identify_images(
    images: Iterable[tuple[bytes, Callable[[], bytes], str, Hashable]],
) -> list[Hashable]:
    """Returns a key for each image, which its copies share.

    A copy has the same bytes. Blank frames of different videos are equal too, so their names and
    objects must also agree.

    Args:
        images: Each one's SHA-256, a function that reads it, its name and its objects.
    """
    listed, seen, is_blank = [], set(), {}
    for digest, read, name, objects in images:
        if digest in seen and digest not in is_blank:
            is_blank[digest] = is_one_color(read())
        seen.add(digest)
        listed.append((digest, get_stem(name), hash(objects)))
    return [key if is_blank.get(key[0]) else key[0] for key in listed]


def _find_copies(context: ReadContext, entries: list[Entry]) -> dict[str | None, Hashable]:
    """Returns the key of each path that may be a copy, since its size occurs in two splits."""
    if len({entry.split for entry in entries}) < 2:
        return {}
    sized = [(_file_size(entry), entry) for entry in entries]
    counts = collections.Counter(size for size, _ in {(size, x.split) for size, x in sized})
    # They stay in order, since Parquet is slow to read in any other.
    suspects = {x.path: x for size, x in sized if size and counts[size] > 1}.values()
    digests = context.map_images(hash_image, suspects)
    hashed = [(digest, entry) for digest, entry in zip(digests, suspects, strict=True) if digest]
    keys = identify_images((digest, x.read_image, x.name, _object_keys(x)) for digest, x in hashed)
    return {entry.path: key for (_, entry), key in zip(hashed, keys, strict=True)}


def _file_size(entry: Entry) -> int | None:
    try:
        return entry.content_size or os.path.getsize(str(entry.path))
    except OSError:
        return None


def keep_held_out(images: Sequence[tuple[Hashable, str, str]], notes: Notes) -> list[bool]:
    """Returns which (key, split, name) images to keep, so that each key is in one split.

    The held-out split wins, unless it repeats all images of the other split.
    """
    listed = collections.defaultdict(set)
    for key, split, _ in images:
        listed[key].add(split)
    sizes = collections.Counter(split for splits in listed.values() for split in splits)
    shared = collections.Counter(
        x for each in listed.values() for x in itertools.permutations(each, 2)
    )
    keep = []
    for key, split, name in images:
        chosen, *others = sorted(listed[key], key=lambda x: (_HELD_OUT.get(x, 1), x))
        for later in others:
            chosen = later if shared[chosen, later] < sizes[chosen] else chosen
        keep.append(split == chosen)
        if split != chosen:
            reason = f"images in both {split} and {chosen}, kept only in {chosen}"
            is_whole = shared[chosen, split] == sizes[chosen]
            notes.fixed(f"{reason}, since {split} repeats all of it" if is_whole else reason, name)
    return keep


def _merge(kept: Entry, other: Entry, notes: Notes) -> None:
    """Adds the objects of `other` to `kept`. Two with the same class and box become one."""
    origins = " and ".join(dict.fromkeys((kept.origin, other.origin)))
    if kept.normalised != other.normalised or len({kept.size, other.size} - {None}) > 1:
        reason = "second descriptions of an image, in other units or for another size"
        notes.left_out(reason, f"{kept.name} in {other.origin}")
        return
    notes.fixed("images described twice, merged", f"{kept.name} in {origins}")
    places = collections.defaultdict(list)
    for index, item in enumerate(kept.objects):
        places[_object_key(item)].append(index)
    kept.objects = list(kept.objects)
    for item in other.objects:
        if twins := places[_object_key(item)]:
            index = twins.pop(0)
            old = kept.objects[index]
            kept.objects[index] = old._replace(
                mask=old.mask or item.mask, keypoints=old.keypoints or item.keypoints
            )
        else:
            kept.objects.append(item)


def _object_key(item: Instance) -> tuple:
    return item.name, *(round(value, 3) for value in item.box)


def _object_keys(entry: Entry) -> frozenset[tuple]:
    return frozenset(map(_object_key, entry.objects))


def check_fraction(fraction: float | None, seed: int) -> None:
    if fraction is not None and not (isinstance(fraction, int | float) and 0 < fraction < 1):
        raise UsageError(
            f"val_fraction must lie between 0 and 1, such as 0.2. Received: {fraction!r}"
        )
    if not isinstance(seed, int):
        raise UsageError(f"seed must be a whole number. Received: {seed!r}")


def choose_val_fraction(
    splits: Collection[str | None], stated: float | None, default: float | None, notes: Notes
) -> float | None:
    """Returns the user's fraction, or else `default` if the dataset has a train and no val."""
    if "train" in splits and "val" not in splits:
        if default and not stated:
            reason = f"datasets without a val, which were split as by --val_fraction {default}"
            notes.fixed(reason, "val")
        return stated or default
    if stated:
        raise UsageError(
            "--val_fraction makes a val out of train, and this dataset has "
            f"{', '.join(sorted(map(str, splits)))}. "
            "Leave it out, or pool all images first with --split train."
        )
    return None


def hold_out(context: ReadContext, entries: list[Entry], fraction: float, seed: int) -> list[Entry]:
    """Moves a fraction of "train" to "val", and returns the entries sorted by split."""
    train = [entry for entry in entries if entry.split == "train"]
    names = ([item.name for item in entry.objects] for entry in train)
    images = zip(context.map_images(hash_image, train), names, strict=True)
    held = choose_val([*images], fraction, seed, context.notes)
    for entry, is_held in zip(train, held, strict=True):
        entry.split = "val" if is_held else "train"
    return sorted(entries, key=lambda entry: rank_split(entry.split))


def choose_val(
    images: Sequence[tuple[bytes, Iterable[str]]], fraction: float, seed: int, notes: Notes
) -> list[bool]:
    """Returns which images go to validation. Each is given as its SHA-256 and its classes."""
    # A draw depends only on the bytes and the seed, so copies of an image go to the same split.
    hashes = (digest and hashlib.sha256(b"%d:" % seed + digest).digest() for digest, _ in images)
    draws = [int.from_bytes(each[:6], "big") / 2**48 if each else 1.0 for each in hashes]
    held = _cover_classes(zip(draws, (names for _, names in images), strict=True), fraction, notes)
    return [number in held for number in draws]


def _cover_classes(
    images: Iterable[tuple[float, Iterable[str]]], fraction: float, notes: Notes
) -> set[float]:
    """Returns the draws below `fraction`, adjusted so that each class is in both splits."""
    classes: dict[float, set[str]] = collections.defaultdict(set)
    holders: dict[str, set[float]] = collections.defaultdict(set)
    for number, names in images:
        classes[number].update(names)
        for name in classes[number]:
            holders[name].add(number)
    held = {number for number in classes if number < fraction}
    counts = collections.Counter((x, number in held) for number in classes for x in classes[number])
    for name in sorted(holders, key=lambda name: (len(holders[name]), name)):
        for side in (False, True):
            if counts[name, side]:
                continue
            # Training needs every class. Otherwise no class may lose its last image on a side.
            free = [x for x in holders[name] if all(counts[c, not side] > 1 for c in classes[x])]
            if free := free or ([] if side else [*holders[name]]):
                moved = min(free, key=lambda number: (abs(number - fraction), number))
                held ^= {moved}
                counts.update({(c, side): 1 for c in classes[moved]})
                counts.subtract({(c, not side): 1 for c in classes[moved]})
    for name in sorted(x for x in holders if not counts[x, True]):
        notes.warn("classes with too few images to be in val too", name)
    return held if len(held) < len(classes) else set()


def hash_image(entry: Entry) -> bytes:
    """Returns the SHA-256 of an image's file."""
    try:
        return hashlib.sha256(entry.read_image()).digest()
    except (OSError, ValueError):
        return b""  # It is reported when it is converted.
