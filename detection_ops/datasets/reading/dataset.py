"""Reads a dataset's annotations in any format, up to where each image can become a record."""

import contextlib
import dataclasses
import gc
import os
from collections.abc import Iterator
from typing import NamedTuple

from detection_ops import files
from detection_ops.datasets import boxes as box_formats
from detection_ops.datasets.annotations import STORED, UPRIGHT, Entry, printable
from detection_ops.datasets.reading import classes, formats, holdout, splits
from detection_ops.datasets.reading import orientation as frames
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.writing import example
from detection_ops.datasets.writing.output import check_split
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, UsageError


class Dataset(NamedTuple):
    entries: list[Entry]  # each with an image file and a split, ordered by split
    schema: example.Schema
    label_map: LabelMap


def read(
    context: ReadContext,
    *,
    format: str | None = None,
    split: str | None = None,
    label_map: files.Path | LabelMap | None = None,
    masks: bool = True,
    keep_unannotated: bool | None = None,
    boxes_on: str | None = None,
    box_format: str | None = None,
    val_fraction: float | None = None,
    seed: int = 0,
) -> Dataset:
    """Takes the options of `convert`. Only `val_fraction` reads more of images than headers."""
    if boxes_on not in (None, STORED, UPRIGHT):
        raise UsageError(f'boxes_on must be "{STORED}" or "{UPRIGHT}". Received: {boxes_on!r}')
    holdout.check(val_fraction, seed)
    context.box_format = box_format and box_formats.check(box_format)
    if split is not None:
        check_split(split)
    if isinstance(label_map, str | os.PathLike) and os.path.isfile(label_map):
        path = os.fspath(label_map)
        label_map = LabelMap.from_text(context.texts.read(path), source=path)
    given = None if label_map is None else as_label_map(label_map)
    with _collector_paused():
        annotations = formats.read(context, format)
        entries = _with_images(context, context.pair(annotations))
        keep = annotations.bare_is_background if keep_unannotated is None else keep_unannotated
        entries = splits.settle(
            entries + context.unannotated(entries, keep=keep), context.notes, split
        )
    if val_fraction:
        entries = holdout.divide(context, entries, val_fraction, seed)
    for entry in entries:
        entry.boxes_on = boxes_on
        if not masks:
            entry.objects = [item._replace(mask=None) for item in entry.objects]
            entry.semantic = None
    if boxes_on is None:
        frames.decide(context, entries, per_image=annotations.per_image)
    final_map, lookup = classes.assign(annotations, given, context.notes)
    classes.note_crowds(entries, context.notes)
    schema = _schema(entries, lookup)
    if order := classes.permutation(schema.keypoints, annotations.mirrored):
        schema = dataclasses.replace(schema, permutation=order)
    if given is None:
        classes.add_keypoints(final_map, entries, schema.keypoints)
    return Dataset(entries, schema, final_map)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles, which Python would search over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _with_images(context: ReadContext, entries: list[Entry]) -> list[Entry]:
    """The entries whose image was found. It is an error if there are none."""
    if not entries:
        raise DataError(
            f"{context.folder.source}: the annotations name no image. Export them again."
        )
    sought = f"anywhere under {context.folder.image_root}"
    missing = [entry for entry in entries if entry.path is None]
    if len(missing) == len(entries):
        lines = [printable(f"{entry.name} (named in {entry.origin})") for entry in missing[:10]]
        lines += [f"and {len(missing) - 10:,} more"] * (len(missing) > 10)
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


def _schema(entries: list[Entry], lookup: classes.Classes) -> example.Schema:
    objects = [item for entry in entries for item in entry.objects]
    skeletons = dict.fromkeys(item.keypoints.names for item in objects if item.keypoints)
    names = tuple(dict.fromkeys(name for skeleton in skeletons for name in skeleton))
    return example.Schema(
        lookup,
        any(item.mask is not None for item in objects),
        names,
        oriented=any(item.rotation or item.corners is not None for item in objects),
        semantic=any(entry.semantic is not None for entry in entries),
    )
