"""Converts a dataset: reads its annotations, builds a record per image, and writes shards."""

import contextlib
import functools
from collections.abc import Sequence

from detection_ops import files
from detection_ops.datasets import parallel
from detection_ops.datasets.annotations import Entry, Note, Notes
from detection_ops.datasets.images import check_max_side, quietly
from detection_ops.datasets.lookup.folder import Folder
from detection_ops.datasets.reading import classes
from detection_ops.datasets.reading import dataset as reading
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.writing import example
from detection_ops.datasets.writing.output import Shards, Written, drafted, refuse_left_out
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import DataError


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
    boxes_on: str | None = None,
    box_format: str | None = None,
    val_fraction: float | None = None,
    seed: int = 0,
    encoding: str | None = None,
    strict: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Written:
    """Writes `output/<split>-NNNNN-of-NNNNN.tfrecord` and `output/label_map.pbtxt`.

    Args:
        source: A dataset's folder, or one annotation file of it.
        output: A folder or its URL. The files appear in it all at once or not at all.
        format: Such as "coco", "voc", "yolo" or "cvat". By default it is found from the files.
        images: The folder that holds the images, if it is not in or beside `source`.
        split: Puts every image in this split, whatever the source says.
        label_map: Fixes the class ids. By default they are the dataset's own where it has any,
            and otherwise follow the order of the names.
        max_side: Scales images with a longer side down to this many pixels.
        masks: Whether to store the masks that the source has.
        keep_unannotated: Whether images that no annotation describes count as having no objects,
            or are left out. By default they are kept for YOLO, where that is the convention.
        boxes_on: For photos with an EXIF rotation, whether the annotations lie on the "stored"
            pixels or on the "upright" photo. By default it is decided for each annotation file.
        box_format: For Hugging Face's files, which state none; as in `RecordWriter`. By default it
            is the one that fits the boxes.
        val_fraction: Moves about this fraction of the training images to "val".
        seed: Another seed moves other images.
        encoding: The encoding of text files that are not Unicode, such as "gbk" or "cp1251".
            By default it is the one that an XML file declares, or else "cp1252".
        strict: Whether to fail rather than leave anything out.
        overwrite: Whether to replace the records and label map of an earlier run.
        workers: The number of processes. By default a long job gets one for each core.
        progress: Whether a long job shows a bar on stderr.

    Returns:
        The paths and counts, and notes on everything that was fixed or left out.

    Example:
        >>> written = datasets.convert("annotated", "converted", max_side=256)
        >>> written.images
        {'train': 16}
    """
    check_max_side(max_side)
    context = ReadContext(Folder(source, images), encoding, workers, progress)
    with drafted(output, overwrite=overwrite) as draft, contextlib.closing(Shards(draft)) as shards:
        entries, schema, final_map = reading.read(
            context,
            format=format,
            split=split,
            label_map=label_map,
            masks=masks,
            keep_unannotated=keep_unannotated,
            boxes_on=boxes_on,
            box_format=box_format,
            val_fraction=val_fraction,
            seed=seed,
        )
        encode = functools.partial(_encode, schema, max_side)
        title = "Writing" if progress else None
        with contextlib.closing(
            parallel.map_chunks(encode, entries, workers=workers, progress=title)
        ) as chunks:
            for records, notes in chunks:
                context.notes.extend(notes)
                for record in records:
                    shards.add(*record)
        refuse_left_out(
            context.folder.source, context.notes, is_empty=not shards.images, strict=strict
        )
        text = final_map.to_text() + classes.permutation_comment(schema.permutation)
        return shards.finish(output, text, context.notes)


@quietly()
def _encode(
    schema: example.Schema, max_side: int | None, entries: Sequence[Entry]
) -> tuple[list[tuple[str, bytes, int]], list[Note]]:
    notes = Notes()
    records = []
    for entry in entries:
        assert entry.split
        try:
            image = example.load_image(entry, max_side)
        except (DataError, OSError) as error:
            notes.left_out("images that cannot be read", f"{entry.path}: {error}")
        else:
            records.append((entry.split, *example.record(entry, image, schema, notes)))
    return records, notes.sorted()
