"""Tells which format a dataset is in, and reads it.

A format is a module with `find(context)`, which lists the files that it recognises, and
`read(context, paths)`, which returns their `Annotations`. It need not look for the images.
"""

import os

from detection_ops.datasets.annotations import Annotations
from detection_ops.datasets.lookup.paths import is_record_name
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
    unsupported,
    visdrone,
    voc,
    voc_segmentation,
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
    "voc_segmentation": voc_segmentation,
}
_ALIASES = {"lvis": "coco", "rolabelimg": "voc", "huggingface": "hugging_face"}
_ALIASES |= dict.fromkeys(yolo.POLYGON_FORMATS, "yolo")
_ENDINGS = {".json": "coco", ".xml": "voc", ".csv": "csv", ".tsv": "csv", ".jsonl": "hugging_face"}
_ROW_FORMATS = ("dota", "kitti", "visdrone")


def read(context: ReadContext, name: str | None, output: str | None = None) -> Annotations:
    """Reads the format `name`, or the one that is found. `output` is the folder being written."""
    folder = context.folder
    context.format = name and name.lower().replace("-", "_")
    kind = context.format and _ALIASES.get(context.format, context.format)
    if kind is not None and kind not in READERS:
        raise UsageError(
            f'Unknown format "{name}".{did_you_mean(kind, READERS)} Use {", ".join(READERS)}.'
        )
    found = _detect_beside_outputs(context, kind, output) or _pick_unrecognised(context, kind)
    if not found:
        _refuse_wrong_format(context, kind)
        unsupported.refuse(folder.files)
        what = name or "COCO, Pascal VOC, YOLO or CSV"
        nor = "" if name else ", nor those of any other format that is read"
        fix = "Name the dataset's folder or its .json, .xml, .yaml or .csv file."
        if any(map(is_record_name, folder.files)):
            fix = "It holds records. If they are in a .zip file, unpack it first."
        elif packed := folder.find_files(".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"):
            fix = f"Unpack {folder.shorten(packed[0])} first, or name it if it is a .zip file."
        raise DataError(f"{folder.source}: found no {what} annotations{nor}. {fix}")
    chosen, *others = found
    for other in others:
        if rest := sorted(set(found[other]) - set(found[chosen])):
            reason = f"annotations in another format than {chosen}, not read; --format chooses"
            context.notes.warn(reason, f"{other}: {folder.shorten(rest[0])}")
    try:
        annotations = READERS[chosen].read(context, found[chosen])
    except DataError:
        unsupported.refuse(found[chosen])
        _refuse_wrong_format(context, kind)
        raise
    if context.box_format and not any(entry.box_formats for entry in annotations.entries):
        raise UsageError(f"These {chosen} files state their box format. Leave out --box_format.")
    return annotations


def _refuse_wrong_format(context: ReadContext, kind: str | None) -> None:
    """Raises if the format that the user named has no files here, and another has."""
    if not kind or READERS[kind].find(context) or (kind == "dota" and dota.find_ambiguous(context)):
        return
    for other, reader in READERS.items():
        if reader.find(context):
            raise DataError(
                f"{context.folder.source}: found no {kind} annotations, but some of {other}. "
                "Leave out --format."
            ) from None


def _detect_beside_outputs(
    context: ReadContext, kind: str | None, output: str | None
) -> dict[str, list[str]]:
    """Detects formats, skipping this package's own outputs unless there is nothing else."""
    folder, passed = context.folder, context.folder.outputs
    folder.hide(path for each in passed for path in each.paths)
    found = detect(context, kind)
    # Files that someone has added to our output, in its format, are a part of it.
    kept = [x for x in passed if x.format and x.folder == folder.root]
    kept = [x for x in kept if x.format in found or not found]
    if not (kept or found):
        kept = [x for x in passed if x.format and x.folder != output]
    if kept:
        passed = [each for each in passed if each not in kept]
        folder.hide(path for each in passed for path in each.paths)
        found = detect(context, kind)
    for each in passed:
        if each.format and each.folder != output and not folder.is_file:
            reason = "earlier outputs of detection_ops in the source, not read"
            context.notes.warn(reason, folder.shorten(each.paths[0]))
    return found


def detect(context: ReadContext, kind: str | None = None) -> dict[str, list[str]]:
    """Returns the source's files in each format, in order of preference, or in `kind` only."""
    tried = [kind] if kind else list(READERS)
    if kind == "voc":
        tried.append("voc_segmentation")
    context.text_samples = rows.sample_files(context)
    by_rows = {name: READERS[name].find(context) for name in _ROW_FORMATS}
    context.not_yolo = {path for paths in by_rows.values() for path in paths}
    listed = {
        name: by_rows[name] if name in by_rows else READERS[name].find(context) for name in tried
    }
    found = {name: paths for name, paths in listed.items() if paths}
    if not kind and next(iter(found), "yolo") == "yolo" and not context.not_yolo:
        doubtful = dota.find_ambiguous(context)
        if doubtful and os.path.basename(os.path.dirname(doubtful[0])).lower() == "labeltxt":
            return {"dota": doubtful}
        if doubtful:
            raise DataError(
                f"{doubtful[0]}: its rows of numbers may be DOTA, with the class last, or YOLO "
                "in pixels, with the class first. Choose with --format dota or --format yolo."
            )
    return found


def _pick_unrecognised(context: ReadContext, kind: str | None) -> dict[str, list[str]]:
    """Assigns unrecognised files to the reader that can best say what is wrong with them."""
    folder = context.folder
    if kind in _ROW_FORMATS and (paths := rows.find_by_image_name(context)):
        return {str(kind): paths}
    found: dict[str, list[str]] = {}
    for last, name in _ENDINGS.items():
        if kind in (None, name) and len(paths := folder.find_files(last)) == 1:
            found.setdefault(name, paths)
    return found or ({kind: folder.files} if kind and folder.is_file else {})
