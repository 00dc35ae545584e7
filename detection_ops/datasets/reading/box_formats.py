"""Decides the unit and the format of boxes in files that state neither."""

import collections
import itertools
import math
from collections.abc import Iterable

import numpy as np

from detection_ops.datasets import boxes, images
from detection_ops.datasets.annotations import Box, Entry
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.errors import DataError

ANY = ("xywh", "xyxy", "center_xywh", "yxyx")
SIZED = ("xywh", "center_xywh")  # In x, y, w, h, the point is the top left or the center.

_LARGEST_FRACTION = 1.5
_SLACK = 0.02  # A box may overshoot the edge by this fraction of the image.


def are_fractions(path: str, rows: Iterable[tuple[int | str, Box]]) -> bool:
    """Returns whether a table's (line, box) rows are fractions. Mixed units are an error."""
    places: dict[bool, list[int | str]] = {True: [], False: []}
    for place, box in rows:
        if not all(map(math.isfinite, box)):
            continue  # It is left out when it is stored.
        is_small = max(map(abs, box)) < _LARGEST_FRACTION
        if not is_small or any(value % 1 for value in box):  # 0, 0, 1, 1 may be either.
            places[is_small].append(place)
    if all(places.values()):
        odd = len(places[True]) <= len(places[False])
        ours, theirs = (
            x if isinstance(x, str) else f"line {x}" for x, *_ in (places[odd], places[not odd])
        )
        units = {True: "fractions of the image", False: "pixels"}
        raise DataError(
            f"{path}, {ours}: this box is in {units[odd]}, but {len(places[not odd]):,} of the "
            f"table's boxes are in {units[not odd]}, such as that of {theirs}. "
            "Write all in one unit."
        )
    return not places[False]


def to_corners(context: ReadContext, entries: list[Entry]) -> None:
    """Converts the boxes whose format the file does not state to (xmin, ymin, xmax, ymax)."""
    _resolve_thousands(context, entries)
    groups = collections.defaultdict(list)
    for entry in entries:
        if entry.box_formats and entry.objects:
            groups[entry.box_formats, entry.normalised].append(entry)
    for group in groups.values():
        box_format = context.box_format or _infer_box_format(context, group)
        for entry in group:
            placed = boxes.to_corners(np.array([x.box for x in entry.objects]), box_format).tolist()
            entry.normalised = box_format.startswith("rel_")
            entry.objects = [
                item._replace(box=(*box,), area=None if entry.normalised else item.area)
                for item, box in zip(entry.objects, placed, strict=True)
            ]
    in_pixels = (x.box for entry in entries if not entry.normalised for x in entry.objects)
    first = next(in_pixels, None)
    if first and all(0 < max(box) <= 1 for box in itertools.chain([first], in_pixels)):
        raise DataError(
            f"{context.folder.source}: every box lies inside its image's first pixel. This format "
            "takes pixels, so multiply fractions by the image's width and height."
        )


def _read_sizes(context: ReadContext, entries: list[Entry]) -> list[tuple[float, float]]:
    """Returns each image's upright (width, height), or infinity if it cannot be read."""
    headers = context.map_images(images.read_header, entries)
    return [x[1].size(x[0]) if x else (np.inf, np.inf) for x in headers]


def _resolve_thousands(context: ReadContext, entries: list[Entry]) -> None:
    """Reads "1.234" among whole numbers as 1.234 or 1234, whichever gives valid boxes."""
    files = collections.defaultdict(list)
    for entry in entries:
        if not entry.normalised and any(x.grouped_box not in (None, x.box) for x in entry.objects):
            files[entry.origin].append(entry)
    for origin, group in files.items():
        fit_as_decimals = fit_as_thousands = True
        for entry, size in zip(group, _read_sizes(context, group), strict=True):
            limits = (1 + _SLACK) * np.array(size)
            rows = [
                (x.box, x.grouped_box) for x in entry.objects if x.grouped_box not in (None, x.box)
            ]
            start, end = np.split(np.array(rows), 2, 2)  # [N, reading, (x, y)]
            sides = end if entry.box_formats else end - start
            fit_as_decimals &= bool((sides[:, 0] > 1.5).all())
            is_inside = np.maximum(start, end)[:, 1] <= limits
            fit_as_thousands &= bool(((sides[:, 1] > 0) & is_inside).all())
        if fit_as_decimals == fit_as_thousands:
            raise DataError(
                f"{origin}: among whole numbers, one such as 1.234 may mean 1234, and the boxes of "
                f"{group[0].name} do not tell. Write 1234, or 1.2340 for a decimal."
            )
        for entry in group if fit_as_thousands else ():
            entry.objects = [x._replace(box=x.grouped_box or x.box) for x in entry.objects]


@np.errstate(invalid="ignore")
def _infer_box_format(context: ReadContext, entries: list[Entry]) -> str:
    """Returns the only format in which every box has an area and lies in its image."""
    unit, names = "rel_" if entries[0].normalised else "", entries[0].box_formats
    sizes = [(1, 1) if unit else entry.size if entry.content else None for entry in entries]
    unknown = [entry for entry, size in zip(entries, sizes, strict=True) if not size]
    measured = iter(_read_sizes(context, unknown))
    owners = np.repeat(range(len(entries)), [len(entry.objects) for entry in entries])
    limits = np.array([size or next(measured) for size in sizes])[owners]
    written = np.array([item.box for entry in entries for item in entry.objects])
    areas = np.array([0 if unit else x.area or 0 for entry in entries for x in entry.objects])
    misfits, has_areas = {}, {}
    for name in names:
        start, end = np.split(boxes.to_corners(written, name), 2, 1)
        fits = ((start < end) & (start >= -_SLACK * limits) & (end <= (1 + _SLACK) * limits)).all(1)
        misfits[unit + name] = np.flatnonzero(~fits & np.isfinite(written).all(1))
        has_areas[unit + name] = np.isclose((end - start).prod(1), areas, 0.02).all()
    fitting = [name for name, wrong in misfits.items() if not wrong.size]
    fitting = [name for name in fitting if has_areas[name]] or fitting
    source, usual = context.folder.source, unit + names[0]
    if names == SIZED and misfits[usual].size < misfits[unit + names[1]].size:
        return usual
    if len(fitting) == 1 and names == ANY:
        reason = f"boxes read as {fitting[0]}, the one format that fits; see --box_format"
        context.notes.warn(reason, source)
        return fitting[0]
    found = f"its boxes fit {' and '.join(fitting)} alike"
    if len(fitting) < 2:
        best = usual if fitting else min(misfits, key=lambda name: misfits[name].size)
        entry, count = entries[owners[misfits[best][0]]], misfits[best].size
        other = f"all fit {fitting[0]}" if fitting else "no other format fits them all either"
        found = (
            f"{count:,} of its {len(written):,} boxes do not fit {best}, such as one of "
            f"{entry.name} in {entry.origin}, and {other}"
        )
    raise DataError(f"{source} does not state its box format: {found}. Name it with --box_format.")
