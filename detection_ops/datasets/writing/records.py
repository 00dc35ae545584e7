"""Converts a dataset: reads its annotations, builds a record per image, and writes shards."""

import contextlib

from detection_ops import files
from detection_ops.datasets.lookup.outputs import list_record_files
from detection_ops.datasets.source import read_all
from detection_ops.datasets.writing import example
from detection_ops.datasets.writing.output import (
    ShardWriter,
    Written,
    refuse_left_out,
    stage_output,
)
from detection_ops.decoding.label_map import LabelMap


def convert(
    source: files.Path,
    output: files.Path,
    *,
    format: str | None = None,
    images: files.Path | None = None,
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
    encoding: str | None = None,
    strict: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
) -> Written:
    """Writes `output/<split>-NNNNN-of-NNNNN.tfrecord` and `output/label_map.pbtxt`.

    Args:
        source: A dataset's folder, its .zip file, or one annotation file of it.
        output: A folder or its URL. The files appear in it all at once or not at all.
        format: Such as "coco", "voc", "yolo" or "cvat". By default it is found from the files.
        images: The folder or .zip file that holds the images, if it is not in or beside `source`.
        split: Puts every image in this split, whatever the source says.
        label_map: Fixes the class ids. By default they are the dataset's own where it has any,
            and otherwise follow the order of the names.
        max_side: Scales images with a longer side down to this many pixels.
        bit_depth: How many bits of a 16-bit image are in use, such as 10 or 12. They are scaled to
            8, and the label map tells an export to do the same.
        masks: Whether to store the masks that the source has.
        keep_unannotated: Whether images that no annotation describes count as having no objects,
            or are left out. By default they are kept for YOLO, where that is the convention.
        boxes_on: For photos with an EXIF rotation, whether the annotations lie on the "stored"
            pixels or on the "upright" photo. By default it is decided for each annotation file.
            An image of another size than its annotation states is an error until this is given:
            "stated" scales the boxes from the stated size, and the other two keep them.
        box_format: For Hugging Face's files and CSV files that state none; as in `RecordWriter`.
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
    with contextlib.ExitStack() as stack:
        draft = stack.enter_context(stage_output(output, list_record_files, overwrite=overwrite))
        shards = stack.enter_context(contextlib.closing(ShardWriter(draft)))
        dataset = read_all(
            source,
            format=format,
            images=images,
            split=split,
            label_map=label_map,
            max_side=max_side,
            bit_depth=bit_depth,
            masks=masks,
            keep_unannotated=keep_unannotated,
            boxes_on=boxes_on,
            box_format=box_format,
            val_fraction=val_fraction,
            seed=seed,
            encoding=encoding,
            workers=workers,
            progress=progress,
        )
        stack.callback(dataset.close)
        records = dataset.convert_all(example.build_framed_record, workers, progress)
        for record in stack.enter_context(contextlib.closing(records)):
            shards.add(*record)
        refuse_left_out(source, dataset.notes, is_empty=not shards.images, strict=strict)
        return shards.finish(output, dataset.label_map.to_text(), dataset.notes)
