"""Makes one entry of all that describe the same image, and settles its split."""

import collections

from detection_ops.datasets.annotations import Entry, Instance, Notes

_ORDER = {"train": 0, "val": 1, "test": 2}


def settle(entries: list[Entry], notes: Notes, forced: str | None) -> list[Entry]:
    """Returns entries with a split, ordered by it. An image is at most once in each split."""
    by_image: dict[str | None, dict[str | None, Entry]] = {}
    for entry in entries:
        entry.split = forced or entry.split
        kept = by_image.setdefault(entry.path, {}).setdefault(entry.split, entry)
        if kept is not entry:
            _merge(kept, entry, notes)
    # What no split claims is training data, unless that would add to a stated training set.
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
        if len(by_split) > 1:
            where = f"{settled[-1].name}: {' and '.join(map(str, by_split))}"
            notes.warn("images that the source puts in more than one split", where)
    return sorted(settled, key=lambda entry: (_ORDER.get(entry.split or "", 3), entry.split))


def _merge(kept: Entry, other: Entry, notes: Notes) -> None:
    """Objects of one class and box are one, such as a person with a mask and with keypoints."""
    origins = " and ".join(dict.fromkeys((kept.origin, other.origin)))
    if kept.normalised != other.normalised or len({kept.size, other.size} - {None}) > 1:
        reason = "second descriptions of an image, in other units or for another size"
        notes.left_out(reason, f"{kept.name} in {other.origin}")
        return
    notes.fixed("images described twice, merged", f"{kept.name} in {origins}")
    places = collections.defaultdict(list)
    for index, item in enumerate(kept.objects):
        places[_identity(item)].append(index)
    kept.objects = list(kept.objects)
    for item in other.objects:
        if twins := places[_identity(item)]:
            index = twins.pop(0)
            old = kept.objects[index]
            kept.objects[index] = old._replace(
                mask=old.mask or item.mask, keypoints=old.keypoints or item.keypoints
            )
        else:
            kept.objects.append(item)


def _identity(item: Instance) -> tuple:
    return item.name, *(round(value, 3) for value in item.box)
