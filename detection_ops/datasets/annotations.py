"""The types that every reader returns: images, their objects, and notes on what was changed."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

FIXED = "Mended"  # Programs compare `Note.action` with these three values.
LEFT_OUT = "Left out"
WARNING = "Warning"

STORED, UPRIGHT = "stored", "upright"  # The frames of a photo with an EXIF rotation.
STATED = "stated"  # The frame of the size that an annotation states, if the image was resized.
FLAGS = ("is_crowd", "difficult", "truncated", "group_of")  # as in `Instance` and in records
OWN_TOOL = "detection_ops"

_EXAMPLES_KEPT = 10

Box = tuple[float, float, float, float]


class Keypoints(NamedTuple):
    names: tuple[str, ...]
    values: np.ndarray  # [K, 3] (x, y, visibility): 0 unlabelled, 1 hidden, 2 visible


class Instance(NamedTuple):
    """One object. Its coordinates are in the units of its `Entry`."""

    name: str
    box: Box  # (xmin, ymin, xmax, ymax)
    mask: Any = None  # flat (x, y, ...) polygons, COCO RLE, [H, W], LayeredMask, Segment
    keypoints: Keypoints | None = None
    area: float | None = None
    is_crowd: bool = False
    difficult: bool = False
    truncated: bool = False
    group_of: bool = False
    rotation: float = 0.0  # of `box`, in degrees clockwise about its center
    corners: Any = None  # an oriented box: (x, y) of four corners, flat
    track: int | None = None  # the same for an object in all frames of a video
    grouped_box: Any = None  # `box` if "1.234" means 1234, where that may be so


class SemanticMask(NamedTuple):
    """A semantic mask, which gives every pixel a class.

    A pixel of a PNG file has an index, or the color code R + 256 G + 65536 B. `by_index` and
    `by_color` map these to class names, where "" is the background and None is ignored. Without
    either table, the values are class ids.
    """

    source: Any  # a PNG file's path, or [H, W] values
    by_index: Any = None
    by_color: Any = None
    colors_first: bool = False  # Colors that a label map states count before a pixel's index.

    @property
    def names(self) -> set[str]:
        return set(filter(None, [*(self.by_index or {}).values(), *(self.by_color or {}).values()]))


@dataclasses.dataclass(slots=True)
class Entry:
    """One image and its objects."""

    origin: str  # the file that describes it
    name: str  # what that file calls it
    objects: list[Instance]
    path: str | None = None  # None if it was not found
    split: str | None = None
    size: tuple[float, float] | None = None  # (width, height) as the annotation states it
    normalised: bool = False  # coordinates are fractions of the image, not pixels
    source_id: str | None = None
    filename: str | None = None  # for the record, if that is not `name`
    tool: str = ""  # the program that wrote `origin`, if it says so
    boxes_on: str | None = None  # STORED, UPRIGHT or STATED; None counts as UPRIGHT
    semantic: SemanticMask | None = None
    labels: dict[str, list[str]] | None = None  # classes that are "present", "absent", "incomplete"
    box_formats: tuple[str, ...] = ()  # the formats its boxes may be in, while they are as written
    content: Callable[[], bytes] | None = None  # gives an image that lies inside the file at `path`
    content_size: int = 0  # the number of bytes that `content` gives
    ignored_regions: Sequence[Box] = ()  # where a detection is no false alarm

    def read_image(self) -> bytes:
        if self.content:
            return self.content()
        with open(str(self.path), "rb", buffering=0) as stream:
            return stream.read()

    def __reduce__(self) -> tuple:
        # Plain tuples travel to a worker several times faster than named ones.
        origin, name, objects, *rest = (getattr(self, field) for field in self.__slots__)
        return _unpickle_entry, (origin, name, list(map(tuple, objects)), *rest)


def _unpickle_entry(origin: str, name: str, rows: list[tuple], *rest: Any) -> Entry:
    return Entry(origin, name, [tuple.__new__(Instance, row) for row in rows], *rest)


@dataclasses.dataclass
class Annotations:
    """The images of a whole dataset, and what its files declare about the classes.

    `numbered` has the ids of classes that it knows only by number, which a label map may name.
    `bare_is_background` is set where the format leaves an image without objects undescribed.
    `per_image` is set where each image has a file of its own, which is named after it.
    `aliases` has another name that a label map may have for a class.
    `skeletons` has the declared keypoint names of each class, in their order.
    `mirrored` has the keypoint that each one becomes when the image is flipped.
    `source_ids` has each split's own class ids with their names, where files state them.
    `frequencies` has LVIS's "r", "c" or "f" for each class.
    `bit_depth` is the camera's, which the COCO and YOLO folders of this package state.
    """

    entries: list[Entry]
    ids: dict[str, int] = dataclasses.field(default_factory=dict)
    numbered: dict[str, int] = dataclasses.field(default_factory=dict)
    bare_is_background: bool = False
    per_image: bool = False
    aliases: dict[str, str] = dataclasses.field(default_factory=dict)
    skeletons: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    mirrored: dict[str, str] = dataclasses.field(default_factory=dict)
    source_ids: dict[str, dict[int, str]] = dataclasses.field(default_factory=dict)
    frequencies: dict[str, str] = dataclasses.field(default_factory=dict)
    bit_depth: int | None = None


@dataclasses.dataclass(frozen=True)
class Schema:
    """The classes, fields and image options that all records of a dataset share."""

    classes: Mapping[str, tuple[int, str]]  # name in the source -> (id, name in the label map)
    masks: bool = False
    keypoints: tuple[str, ...] = ()
    oriented: bool = False
    semantic: bool = False
    stores_masks: bool = True  # If not, a mask is drawn only where it gives its object's area.
    max_side: int | None = None
    bit_depth: int | None = None


@dataclasses.dataclass
class Note:
    """Counts the items that were fixed, left out or warned about for one reason.

    Attributes:
        action: "Mended" (printed as "Fixed"), "Left out" or "Warning".
        reason: What they are and what became of them.
        count: How many there are.
        examples: Where the first ten are.
    """

    action: str
    reason: str
    count: int = 0
    examples: list[str] = dataclasses.field(default_factory=list)

    def __str__(self) -> str:
        shown = self.examples if self.action == LEFT_OUT else self.examples[:3]
        action = "Fixed" if self.action == FIXED else self.action
        lines = [f"{action}: {self.reason} ({self.count:,})", *shown]
        if self.count > len(shown):
            lines.append(f"and {self.count - len(shown):,} more")
        return "\n  ".join(make_printable(line) for line in lines)


class Notes:
    """Collects notes, and merges those that have the same reason."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str], Note] = {}

    def add(self, action: str, reason: str, where: str) -> None:
        self.extend([Note(action, reason, 1, [where])])

    warn = functools.partialmethod(add, WARNING)
    fixed = functools.partialmethod(add, FIXED)
    left_out = functools.partialmethod(add, LEFT_OUT)

    def extend(self, notes: Iterable[Note]) -> None:
        for note in notes:
            kept = self._notes.setdefault(
                (note.action, note.reason), Note(note.action, note.reason)
            )
            kept.count += note.count
            kept.examples += note.examples[: _EXAMPLES_KEPT - len(kept.examples)]

    def sorted(self) -> list[Note]:
        order = (FIXED, LEFT_OUT, WARNING)
        return sorted(self._notes.values(), key=lambda note: order.index(note.action))


def make_printable(text: str) -> str:
    """Escapes control characters, and others that a terminal cannot show."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def natural_sort_key(text: str) -> list[Any]:
    """Returns a sort key under which "class2" comes before "class10"."""
    parts = re.split(r"([0-9]{1,18})", text)
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], text]


def number_repeats(names: Mapping[Any, str]) -> dict[Any, str]:
    """Gives classes that share a name their own, in order: "crane", "crane (2)", "crane (3)"."""
    stated, counts, unique = set(names.values()), collections.Counter[str](), {}
    for key, name in names.items():
        counts[name] += 1
        while counts[name] > 1 and f"{name} ({counts[name]})" in stated:
            counts[name] += 1
        unique[key] = name if counts[name] == 1 else f"{name} ({counts[name]})"
    return unique


def compute_bounds(polygons: Iterable[Any]) -> Box:
    """Returns the box around flat (x, y, ...) polygons."""
    points = np.concatenate([np.reshape(polygon, (-1, 2)) for polygon in polygons])
    (xmin, ymin), (xmax, ymax) = points.min(0).tolist(), points.max(0).tolist()
    return xmin, ymin, xmax, ymax
