"""Decides whether boxes were drawn on a photo's stored pixels or after its EXIF rotation."""

import collections
import os

from detection_ops.datasets.annotations import OWN_TOOL, STORED, UPRIGHT, Entry
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.images import orientation

# Label Studio shows the upright photo, but states the size of the stored pixels.
_TOOLS = {"Label Studio": UPRIGHT, "LabelMe": UPRIGHT, OWN_TOOL: STORED}
_SHOWN = {STORED: "the stored pixels", UPRIGHT: "the upright photo"}
_SLACK = 1.02  # Boxes overshoot the edge a little in either frame.


def decide_frames(context: ReadContext, entries: list[Entry], *, per_image: bool) -> None:
    """Sets `boxes_on` of the entries whose image has an EXIF rotation, and notes the choice.

    The entries of one annotation file are decided together, or `per_image` those of one folder.
    """
    annotated = [entry for entry in entries if entry.objects and not entry.content]
    groups = collections.defaultdict(list)
    for entry, found in zip(annotated, context.read_headers(annotated), strict=True):
        if found and found[1] != orientation.UPRIGHT:
            sizes = found[0], found[1].size(found[0])
            groups[os.path.dirname(entry.origin) if per_image else entry.origin].append(
                (
                    entry,
                    _frame_that_fits(entry, *sizes),
                    _pick_frame(*(entry.size == each for each in sizes)),
                )
            )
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


def _frame_that_fits(entry: Entry, stored: tuple[int, int], upright: tuple[int, int]) -> str | None:
    """Returns the frame that contains all the boxes, if only one does."""
    boxes = [item.box for item in entry.objects if not item.rotation] or [(0, 0, 0, 0)]
    right, bottom = (max(max(box[axis::2]) for box in boxes) / _SLACK for axis in (0, 1))
    return _pick_frame(
        *(right <= width and bottom <= height for width, height in (stored, upright))
    )


def _pick_frame(stored: bool, upright: bool) -> str | None:
    return None if stored == upright else STORED if stored else UPRIGHT
