"""A folder of annotations and images to records."""

import contextlib
import functools
import gc
from collections.abc import Iterator, Sequence

from detection_ops import files
from detection_ops.datasets import classes, example, formats, parallel, splits
from detection_ops.datasets.annotations import LEFT_OUT, Entry, Note, Notes, printable
from detection_ops.datasets.context import ReadContext
from detection_ops.datasets.folder import Folder
from detection_ops.datasets.images import check_max_side, prepare
from detection_ops.datasets.output import Shards, Written, check_split, drafted
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, UsageError


def convert(
    source: files.Path,
    output: files.Path,
    *,
    format: str | None = None,
    images: files.Path | None = None,
    split: str | None = None,
    label_map: files.Path | LabelMap | None = None,
    max_side: int | None = None,
    masks: bool = True,
    keep_unannotated: bool | None = None,
    strict: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Written:
    """Writes `output/<split>-NNNNN-of-NNNNN.tfrecord` and `output/label_map.pbtxt`.

    Args:
        source: A dataset's folder, or one annotation file of it.
        output: A folder or its URL. The files appear in it all at once or not at all.
        format: "coco", "voc", "yolo" or "csv". By default it is found from the files.
        images: The folder that holds the images, if it is not in or beside `source`.
        split: Puts every image in this split, whatever the source says.
        label_map: Fixes the class ids. By default they are the dataset's own where it has any,
            and otherwise follow the order of the names.
        max_side: Scales images with a longer side down to this many pixels.
        masks: Whether to store the masks that the source has.
        keep_unannotated: Whether images that no annotation describes count as having no objects,
            or are left out. By default they are kept for YOLO, where that is the convention.
        strict: Whether to fail rather than leave anything out.
        overwrite: Whether to replace the records and label map of an earlier run.
        workers: The number of processes. By default a long job gets one for each core.
        progress: Whether a long job shows a bar on stderr.

    Returns:
        The paths and counts, and notes on everything that was mended or left out.
    """
    check_max_side(max_side)
    if workers is not None and workers < 1:
        raise UsageError(f"workers must be 1 or more. Received: {workers!r}")
    if split is not None:
        check_split(split)
    given = None if label_map is None else as_label_map(label_map)
    job = ReadContext(Folder(source, images), Notes(), workers, progress)
    with drafted(output, overwrite=overwrite) as draft, contextlib.closing(Shards(draft)) as shards:
        with _collector_paused():
            annotations = formats.read(job, format)
            entries = _with_images(job, annotations.entries)
            keep = annotations.bare_is_background if keep_unannotated is None else keep_unannotated
            entries = splits.settle(entries + job.unannotated(entries, keep=keep), job.notes, split)
        final_map, lookup = classes.assign(annotations, given, job.notes)
        schema = _schema(entries, lookup, masks)
        if given is None:
            classes.add_keypoints(final_map, entries, schema.keypoints)
        if not masks:
            for entry in entries:
                entry.objects = [item._replace(mask=None) for item in entry.objects]
        encode = functools.partial(_encode, schema, max_side)
        title = "Writing" if progress else None
        with contextlib.closing(
            parallel.map_chunks(encode, entries, workers=workers, progress=title)
        ) as chunks:
            for records, notes in chunks:
                job.notes.extend(notes)
                for record in records:
                    shards.add(*record)
        left_out = "\n".join(str(note) for note in job.notes.sorted() if note.action == LEFT_OUT)
        if not shards.images:
            raise DataError(f"{job.folder.source}: no image could be read.\n{left_out}")
        if strict and left_out:
            raise DataError(f"Nothing was written. Mend these, or go without --strict.\n{left_out}")
        return shards.finish(output, final_map.to_text(), job.notes)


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


def _with_images(job: ReadContext, entries: list[Entry]) -> list[Entry]:
    """The entries whose image was found. It is an error if there are none."""
    if not entries:
        raise DataError(f"{job.folder.source}: the annotations name no image. Export them again.")
    sought = f"anywhere under {job.folder.image_root}"
    missing = [entry for entry in entries if entry.path is None]
    if len(missing) == len(entries):
        lines = [printable(f"{entry.name} (named in {entry.origin})") for entry in missing[:10]]
        lines += [f"and {len(missing) - 10:,} more"] * (len(missing) > 10)
        raise MissingFileError(
            "\n  ".join([f"All {len(missing):,} images are missing:", *lines])
            + f"\nThey were sought {sought}, in any letter case and with any image ending. "
            "Put them there, or name their folder with --images."
        )
    for entry in missing:
        where = f"{entry.name} (named in {entry.origin}, {len(entry.objects)} objects)"
        job.notes.add(LEFT_OUT, f"missing images, sought {sought}", where)
    return [entry for entry in entries if entry.path is not None]


def _schema(entries: list[Entry], lookup: classes.Classes, masks: bool) -> example.Schema:
    has_masks = False
    skeletons: dict[tuple[str, ...], None] = {}
    for entry in entries:
        for item in entry.objects:
            has_masks = has_masks or item.mask is not None
            if item.keypoints:
                skeletons[item.keypoints.names] = None
    names = tuple(dict.fromkeys(name for skeleton in skeletons for name in skeleton))
    return example.Schema(lookup, masks and has_masks, names)


def _encode(
    schema: example.Schema, max_side: int | None, entries: Sequence[Entry]
) -> tuple[list[tuple[str, bytes, int]], list[Note]]:
    notes = Notes()
    records = []
    for entry in entries:
        assert entry.path and entry.split
        try:
            with open(entry.path, "rb", buffering=0) as stream:
                image = prepare(stream.read(), max_side)
        except (DataError, OSError) as error:
            notes.add(LEFT_OUT, "images that cannot be read", f"{entry.path}: {error}")
        else:
            records.append((entry.split, *example.record(entry, image, schema, notes)))
    return records, notes.sorted()
