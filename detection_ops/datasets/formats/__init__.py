"""Tells which format a dataset is in, and reads it.

A format is a module with `find(context)`, which lists the files that it recognises, and
`read(context, paths)`, which returns their `Annotations`. It need not look for the images.
"""

from detection_ops.datasets.annotations import Annotations
from detection_ops.datasets.context import ReadContext
from detection_ops.datasets.formats import coco, csv_table, voc, yolo
from detection_ops.errors import DataError, UsageError, did_you_mean

# In order of preference, for folders that hold the same annotations in several formats.
_READERS = {"coco": coco, "voc": voc, "yolo": yolo, "csv": csv_table}
_ENDINGS = {".json": "coco", ".xml": "voc", ".csv": "csv", ".tsv": "csv"}


def read(context: ReadContext, name: str | None) -> Annotations:
    folder = context.folder
    if name is not None and name.lower() not in _READERS:
        raise UsageError(
            f'Unknown format "{name}".{did_you_mean(name, _READERS)} Use {", ".join(_READERS)}.'
        )
    tried = [name.lower()] if name else list(_READERS)
    found = {kind: paths for kind in tried if (paths := _READERS[kind].find(context))}
    if not found:
        # The reader that a file's ending suggests can say what is wrong with the file.
        for last, kind in _ENDINGS.items():
            if kind in tried and len(paths := folder.with_ending(last)) == 1:
                found.setdefault(kind, paths)
    if not found and name and folder.is_file:
        found = {tried[0]: folder.files}
    if not found:
        packed = folder.with_ending(".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
        raise DataError(
            f"{folder.source}: found no {name or 'COCO, Pascal VOC, YOLO or CSV'} annotations. "
            + (
                f"Unpack {folder.short(packed[0])} first."
                if packed
                else "Name the dataset's folder or its .json, .xml, .yaml or .csv file."
            )
        )
    chosen, *others = found
    for other in others:
        reason = f"annotations in another format than {chosen}, not read; --format chooses"
        context.notes.warn(reason, f"{other}: {folder.short(found[other][0])}")
    return _READERS[chosen].read(context, found[chosen])
