"""Tells which format a dataset is in, and reads it.

A format is a module with `find(context)`, which lists the files that it recognises, and
`read(context, paths)`, which returns their `Annotations`. It need not look for the images.
"""

import os

from detection_ops.datasets.annotations import Annotations
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.formats import (
    automl,
    coco,
    createml,
    csv_table,
    cvat,
    dota,
    hugging_face,
    kitti,
    label_studio,
    labelme,
    open_images,
    rows,
    unread,
    visdrone,
    voc,
    yolo,
)
from detection_ops.errors import DataError, UsageError, did_you_mean

# In order of preference, for folders that hold the same annotations in several formats.
READERS = {
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "open_images": open_images,
    "automl": automl,
    "csv": csv_table,
    "cvat": cvat,
    "label_studio": label_studio,
    "labelme": labelme,
    "createml": createml,
    "dota": dota,
    "kitti": kitti,
    "visdrone": visdrone,
    "hugging_face": hugging_face,
}
_ALSO = {"lvis": "coco", "rolabelimg": "voc", "yolo_obb": "yolo", "huggingface": "hugging_face"}
_ENDINGS = {".json": "coco", ".xml": "voc", ".csv": "csv", ".tsv": "csv"}
_OF_ROWS = ("dota", "kitti", "visdrone")


def read(context: ReadContext, name: str | None) -> Annotations:
    folder = context.folder
    kind = name and _ALSO.get(plain := name.lower().replace("-", "_"), plain)
    if kind is not None and kind not in READERS:
        raise UsageError(
            f'Unknown format "{name}".{did_you_mean(kind, READERS)} Use {", ".join(READERS)}.'
        )
    found = _find(context, kind)
    if not found:
        _suggest(context, kind)
        unread.refuse(folder.files)
        packed = folder.with_ending(".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
        raise DataError(
            f"{folder.source}: found no {name or 'COCO, Pascal VOC, YOLO or CSV'} annotations"
            + (". " if name else ", nor those of any other format that is read. ")
            + (
                f"Unpack {folder.short(packed[0])} first."
                if packed
                else "Name the dataset's folder or its .json, .xml, .yaml or .csv file."
            )
        )
    chosen, *others = found
    if context.box_format and chosen != "hugging_face":
        raise UsageError(f"--box_format is for Hugging Face's files, and these are {chosen}.")
    for other in others:
        if rest := sorted(set(found[other]) - set(found[chosen])):
            reason = f"annotations in another format than {chosen}, not read; --format chooses"
            context.notes.warn(reason, f"{other}: {folder.short(rest[0])}")
    try:
        return READERS[chosen].read(context, found[chosen])
    except DataError:
        unread.refuse(found[chosen])
        _suggest(context, kind)
        raise


def _suggest(context: ReadContext, kind: str | None) -> None:
    """Raises if the format that the user named has no files here, and another has."""
    if kind and not READERS[kind].find(context) and not (kind == "dota" and dota.doubtful(context)):
        for other, reader in READERS.items():
            if reader.find(context):
                raise DataError(
                    f"{context.folder.source}: found no {kind} annotations, but some of {other}. "
                    "Leave out --format."
                ) from None


def _find(context: ReadContext, kind: str | None) -> dict[str, list[str]]:
    folder, tried = context.folder, [kind] if kind else list(READERS)
    by_rows = {name: READERS[name].find(context) for name in _OF_ROWS}
    context.not_yolo = {path for paths in by_rows.values() for path in paths}
    listed = {
        name: by_rows[name] if name in by_rows else READERS[name].find(context) for name in tried
    }
    found = {name: paths for name, paths in listed.items() if paths}
    if not kind and next(iter(found), "yolo") == "yolo" and not context.not_yolo:
        doubtful = dota.doubtful(context)
        if doubtful and os.path.basename(os.path.dirname(doubtful[0])).lower() == "labeltxt":
            return {"dota": doubtful}
        if doubtful:
            raise DataError(
                f"{doubtful[0]}: its rows of numbers may be DOTA, with the class last, or YOLO "
                "in pixels, with the class first. Choose with --format dota or --format yolo."
            )
    if not found and kind in _OF_ROWS and (paths := rows.of_images(context)):
        return {str(kind): paths}
    if not found:
        # The reader that a file's ending suggests can say what is wrong with the file.
        for last, name in _ENDINGS.items():
            if name in tried and len(paths := folder.with_ending(last)) == 1:
                found.setdefault(name, paths)
    return found or ({kind: folder.files} if kind and folder.is_file else {})
