"""Decides which frame boxes were drawn in, for photos that are rotated or have been resized."""

import collections
import os

from detection_ops.datasets import images
from detection_ops.datasets.annotations import (
    OWN_TOOL,
    STATED,
    STORED,
    UPRIGHT,
    Entry,
    make_printable,
)
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.errors import DataError
from detection_ops.images import orientation

# Label Studio shows the upright photo, but states the size of the stored pixels.
_TOOLS = {"Label Studio": UPRIGHT, "LabelMe": UPRIGHT, OWN_TOOL: STORED}
_SHOWN = {STORED: "the stored pixels", UPRIGHT: "the upright photo"}
_WHICH_SIZE = (
    "If the images were resized after labelling, scale the boxes with --boxes_on stated. "
    "If the stated sizes are wrong, keep the boxes with --boxes_on upright."
)
_SLACK = 1.02  # Boxes overshoot the edge a little in either frame.


def decide_frames(
    context: ReadContext, entries: list[Entry], *, per_image: bool, scale_boxes: bool
) -> None:
    """Sets `boxes_on` of the entries whose image is rotated or resized, and notes the choice.

    The rotated photos of one annotation file are decided together, or `per_image` those of one
    folder. An image of another size than the stated one is an error, unless `scale_boxes`.
    """
    annotated = [entry for entry in entries if entry.objects and not entry.content]
    groups = collections.defaultdict(list)
    headers = list(context.map_images(images.read_header, annotated))
    for entry, header in zip(annotated, headers, strict=True):
        if header is None:
            continue
        stored, rotation = header
        upright = rotation.size(stored)
        if _is_resized(entry, stored) and _is_resized(entry, upright):
            if not scale_boxes:
                raise DataError(make_printable(f"{describe_sizes(entry, upright)}. {_WHICH_SIZE}"))
            entry.boxes_on = STATED
        elif rotation != orientation.UPRIGHT:
            by_size = _pick_frame(entry.size == stored, entry.size == upright)
            key = os.path.dirname(entry.origin) if per_image else entry.origin
            groups[key].append((entry, _frame_that_fits(entry, stored, upright), by_size))
    for group in groups.values():
        tool = group[0][0].tool
        agreeing = sum(1 if boxes == size else -1 for _, boxes, size in group if boxes and size)
        trust_sizes = tool not in _TOOLS and agreeing >= 0
        own = [boxes or (size if trust_sizes else None) for _, boxes, size in group]
        common = STORED if own.count(STORED) > own.count(UPRIGHT) else UPRIGHT
        for (entry, boxes, _), frame in zip(group, own, strict=True):
            if frame:
                why = "only there do they fit" if boxes else "the stated size says so"
            elif any(own):
                frame, why = common, "most others beside them are"
            elif tool in _TOOLS:
                frame, why = _TOOLS[tool], f"{tool} puts them there"
            else:
                frame, why = UPRIGHT, "nothing says otherwise"
            entry.boxes_on = frame
            reason = (
                f"images with an EXIF rotation whose boxes were taken to be on {_SHOWN[frame]}, "
                f"since {why}; --boxes_on overrides this"
            )
            context.notes.warn(reason, f"{entry.name} in {entry.origin}")


def describe_sizes(entry: Entry, size: tuple[int, int]) -> str:
    stated = "{:g}x{:g}".format(*entry.size or size)
    return f"{entry.name} is {size[0]}x{size[1]}, {entry.origin} says {stated}"


def _is_resized(entry: Entry, size: tuple[int, int]) -> bool:
    """Returns whether the entry's boxes are in pixels, and it states a size other than `size`."""
    if entry.normalised or not entry.size:
        return False
    if not (min(entry.size) >= 1 and entry.size[0] * entry.size[1] <= images.MAX_PIXELS):
        return False
    return any(max(pair) > _SLACK * min(pair) for pair in zip(entry.size, size, strict=True))


def _frame_that_fits(entry: Entry, stored: tuple[int, int], upright: tuple[int, int]) -> str | None:
    """Returns the frame that contains all the boxes, if only one does."""
    boxes = [item.box for item in entry.objects if not item.rotation] or [(0, 0, 0, 0)]
    right, bottom = (max(max(box[axis::2]) for box in boxes) / _SLACK for axis in (0, 1))
    fits = (right <= width and bottom <= height for width, height in (stored, upright))
    return _pick_frame(*fits)


def _pick_frame(stored: bool, upright: bool) -> str | None:
    return None if stored == upright else STORED if stored else UPRIGHT
