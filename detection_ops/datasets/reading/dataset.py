"""Reads a dataset in any format, and settles its images, splits and class ids."""

import contextlib
import gc
import os
from collections.abc import Iterator
from typing import NamedTuple

from detection_ops import files
from detection_ops.datasets import boxes, images
from detection_ops.datasets.annotations import (
    STATED,
    STORED,
    UPRIGHT,
    Entry,
    Schema,
    make_printable,
)
from detection_ops.datasets.lookup.paths import check_split
from detection_ops.datasets.reading import box_formats, classes, formats, orientation, splits
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, UsageError


class Dataset(NamedTuple):
    entries: list[Entry]  # each with an image file and a split, ordered by split
    schema: Schema
    label_map: LabelMap
    image_root: str


def read_dataset(
    context: ReadContext,
    *,
    format: str | None = None,
    split: str | None = None,
    label_map: files.Path | LabelMap | None = None,
    max_side: int | None = None,
    bit_depth: int | None = None,
    masks: bool = True,
    keep_unannotated: bool | None = None,
    boxes_on: str | None = None,
    box_format: str | None = None,
    val_fraction: float | None = None,
    seed: int = 0,
    default_val_fraction: float | None = None,
    output: str | None = None,
) -> Dataset:
    """Reads the dataset of `context`. The other arguments are those of `convert`.

    Args:
        default_val_fraction: The `val_fraction` for a dataset that has no "val".
        output: The folder that is being written, which is not to be read.
    """
    if boxes_on not in (None, STORED, UPRIGHT, STATED):
        raise UsageError(f"boxes_on must be stored, upright or stated. Received: {boxes_on!r}")
    images.check_options(max_side, bit_depth)
    splits.check_fraction(val_fraction, seed)
    context.box_format = box_format and boxes.check_format(box_format)
    if split is not None:
        check_split(split)
    if isinstance(label_map, str | os.PathLike) and os.path.isfile(label_map):
        path = os.fspath(label_map)
        label_map = LabelMap.from_text(context.texts.read(path), source=path)
    context.label_map = given = None if label_map is None else as_label_map(label_map)
    with pause_garbage_collection():
        annotations = formats.read(context, format, output)
        entries = _drop_missing_images(context, context.pair_with_images(annotations))
        box_formats.to_corners(context, entries)
        keep = annotations.bare_is_background if keep_unannotated is None else keep_unannotated
        entries = splits.assign_splits(
            context, entries + context.collect_unannotated(entries, keep=keep), split
        )
    present, default = {x.split for x in entries}, None if split else default_val_fraction
    if fraction := splits.choose_val_fraction(present, val_fraction, default, context.notes):
        entries = splits.hold_out(context, entries, fraction, seed)
    for entry in entries:
        entry.boxes_on = None if boxes_on == STATED else boxes_on
        if not masks:
            entry.objects = [item._replace(mask=None) for item in entry.objects]
            entry.semantic = None
    if boxes_on in (None, STATED):
        per_image, scale_boxes = annotations.per_image, boxes_on == STATED
        orientation.decide_frames(context, entries, per_image=per_image, scale_boxes=scale_boxes)
    final_map, lookup = classes.assign_ids(annotations, given, context.notes)
    classes.note_crowds(entries, context.notes)
    objects = [item for entry in entries for item in entry.objects]
    found = {item.keypoints.names for item in objects if item.keypoints}
    slots = classes.order_keypoints(found, annotations.skeletons.values(), given)
    final_map = classes.add_keypoints(final_map, annotations, lookup, slots)
    classes.add_scoring_metadata(final_map, annotations, lookup, slots)
    final_map.bit_depth = bit_depth or final_map.bit_depth or annotations.bit_depth
    schema = Schema(
        lookup,
        masks=any(item.mask is not None for item in objects),
        keypoints=slots,
        oriented=any(item.rotation or item.corners is not None for item in objects),
        semantic=any(entry.semantic is not None for entry in entries),
        max_side=max_side,
        bit_depth=final_map.bit_depth,
    )
    return Dataset(entries, schema, final_map, context.folder.image_root)


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pauses the cycle collector, which would scan the millions of objects that are read."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _drop_missing_images(context: ReadContext, entries: list[Entry]) -> list[Entry]:
    """Returns the entries whose image was found. It is an error if there are none."""
    if not entries:
        raise DataError(
            f"{context.folder.source}: the annotations name no image. Export them again."
        )
    sought = f"anywhere under {context.folder.image_root}"
    missing = [entry for entry in entries if entry.path is None]
    if len(missing) == len(entries):
        lines = [
            make_printable(f"{entry.name} (named in {entry.origin})") for entry in missing[:10]
        ]
        if len(missing) > 10:
            lines.append(f"and {len(missing) - 10:,} more")
        lines += [str(note) for note in context.notes.sorted() if "namesakes" in note.reason]
        raise MissingFileError(
            "\n  ".join([f"All {len(missing):,} images are missing:", *lines])
            + f"\nThey were sought {sought}, in any letter case and with any image ending. "
            "Put them there, or name their folder with --images."
        )
    for entry in missing:
        where = f"{entry.name} (named in {entry.origin}, {len(entry.objects)} objects)"
        context.notes.left_out(f"missing images, sought {sought}", where)
    return [entry for entry in entries if entry.path is not None]
