"""Turns the shapes that labelling tools draw, such as ellipses and lines, into objects."""

import collections
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from detection_ops.datasets import boxes, masks
from detection_ops.datasets.annotations import Instance, Keypoints, compute_bounds
from detection_ops.datasets.reading.formats import values
from detection_ops.errors import DataError

DOT = 5.0  # Pixels: the radius of a lone point, and half the width of a line.


class Point(NamedTuple):
    name: str
    x: float
    y: float
    group: Hashable = None


def parse_points(given: Any, least: int, most: int | None = None) -> np.ndarray:
    """Converts pairs of numbers to `[N, 2]`, and checks how many there are."""
    found = np.array(
        [values.parse_numbers(pair, ["a coordinate"] * len(pair)) for pair in given], float
    )
    if found.shape[1:] != (2,) or not least <= len(found) <= (most or len(found)):
        wanted = f"{least} or more" if most is None else most
        raise DataError(
            f"it needs {wanted} points of x and y, and has {len(found)}. Draw it again."
        )
    return found


def make_ellipse(
    centre: Sequence[float], radii: Sequence[float], degrees: float = 0, count: int = 96
) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return boxes.rotate_offsets(
        np.stack([np.cos(angles), np.sin(angles)], 1) * radii, centre, degrees
    )


def make_dots(centres: np.ndarray) -> list[np.ndarray]:
    return list(make_ellipse((0, 0), (DOT, DOT), count=16) + centres[:, None])


def make_stroke(line: np.ndarray) -> list[np.ndarray]:
    """Returns the polygons of a wide line, with round joints and flat ends."""
    along = np.diff(line, axis=0)
    across = along[:, ::-1] * [DOT, -DOT] / np.maximum(np.hypot(*along.T), 1e-9)[:, None]
    start, end = line[:-1], line[1:]
    sides = np.stack([start + across, end + across, end - across, start - across], 1)
    return [*sides, *make_dots(line[1:-1])]


def make_object(name: str, polygons: Iterable[np.ndarray]) -> Instance:
    flat = [polygon.ravel() for polygon in polygons]
    return Instance(name, compute_bounds(flat), flat)


def merge_groups(objects: Iterable[tuple[Hashable, Instance]]) -> dict[Hashable, Instance]:
    """Merges the objects of one group and name, by `(group, name)`. None is no group."""
    groups = collections.defaultdict(list)
    for index, (group, item) in enumerate(objects):
        groups[(None, index) if group is None else (group, item.name)].append(item)
    return {key: _union(items) if items[1:] else items[0] for key, items in groups.items()}


def _union(items: list[Instance]) -> Instance:
    """Merges objects. A plain box adds to the merged box, and not to the mask."""
    drawn = [item.mask for item in items if item.mask is not None]
    mask: Any = [polygon for mask in drawn if isinstance(mask, list) for polygon in mask] or None
    if not all(isinstance(each, list) for each in drawn):
        mask = masks.LayeredMask(
            [step for each in drawn for step in masks.LayeredMask.of(each).steps]
        )
    return items[0]._replace(
        box=compute_bounds([item.box for item in items]),
        mask=mask,
        keypoints=next(filter(None, (item.keypoints for item in items)), None),
        corners=next((item.corners for item in items if item.corners is not None), None),
    )


def attach_keypoints(
    objects: dict[Any, Instance], marked: Sequence[Point]
) -> tuple[list[Instance], list[Point]]:
    """Makes each point a keypoint of its group's only object. Also returns the other points."""
    members, left = collections.defaultdict(list), []
    taken: dict[Any, dict[str, tuple]] = collections.defaultdict(dict)
    for key in objects:
        members[key[0]].append(key)
    for point in marked:
        owners = members[point.group]
        if point.group is None or len(owners) != 1 or point.name in taken[owners[0]]:
            left.append(point)
        else:
            taken[owners[0]][point.name] = (point.x, point.y, 2)
    return [
        item._replace(keypoints=Keypoints((*own,), np.array([*own.values()])))
        if (own := taken.get(key))
        else item
        for key, item in objects.items()
    ], left
