"""Takes a validation split from training images, by the hash of each image's bytes."""

import collections
import functools
import hashlib
from collections.abc import Collection, Iterable, Sequence

from detection_ops.datasets.annotations import Entry, Notes
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.errors import UsageError


def check(fraction: float | None, seed: int) -> None:
    if fraction is not None and not (isinstance(fraction, int | float) and 0 < fraction < 1):
        raise UsageError(
            f"val_fraction must lie between 0 and 1, such as 0.2. Received: {fraction!r}"
        )
    if not isinstance(seed, int):
        raise UsageError(f"seed must be a whole number. Received: {seed!r}")


def check_splits(splits: Collection[str | None]) -> None:
    if "val" in splits or "train" not in splits:
        listed = ", ".join(sorted(map(str, splits)))
        raise UsageError(
            f"--val_fraction makes a val out of train, and this dataset has {listed}. "
            "Leave it out, or pool all images first with --split train."
        )


def draw(content: bytes, seed: int) -> float:
    """From 0 to 1. It depends on nothing else, so an image keeps its side, as its copies do."""
    digest = hashlib.sha256(b"%d:" % seed + hashlib.sha256(content).digest()).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def choose(
    images: Iterable[tuple[float, Iterable[str]]], fraction: float, notes: Notes
) -> set[float]:
    """The draws that go to validation, of images given as their draw and their classes."""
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
    return held


def divide(context: ReadContext, entries: list[Entry], fraction: float, seed: int) -> list[Entry]:
    """`entries`, still ordered by split, with a part of "train" as "val"."""
    check_splits({entry.split for entry in entries})
    train = [entry for entry in entries if entry.split == "train"]
    draws = list(context.map(functools.partial(_draws, seed), train))
    names = ([item.name for item in entry.objects] for entry in train)
    held = choose(zip(draws, names, strict=True), fraction, context.notes)
    for entry, number in zip(train, draws, strict=True):
        entry.split = "val" if number in held else "train"
    return sorted(entries, key=lambda entry: {"train": 0, "val": 1}.get(str(entry.split), 2))


def _draws(seed: int, entries: Sequence[Entry]) -> list[float]:
    found = []
    for entry in entries:
        try:
            found.append(draw(entry.read_image(), seed))
        except (OSError, ValueError):
            found.append(1.0)  # It is reported when it is converted.
    return found
