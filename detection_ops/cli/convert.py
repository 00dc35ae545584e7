"""Usage: detection-ops convert SOURCE --output DIR

Turns COCO, Pascal VOC, YOLO or CSV annotations into DIR/<split>-NNNNN-of-NNNNN.tfrecord and
DIR/label_map.pbtxt. SOURCE is the dataset's folder or one annotation file. The format, the images
and the splits are found from it.

With records as SOURCE (a folder, files or globs), writes COCO JSON and the images.
"""

import sys
from typing import Any

from absl import flags

from detection_ops import files
from detection_ops.cli import quiet
from detection_ops.errors import UsageError

_ONLY_TO_RECORDS = (
    "format",
    "images",
    "split",
    "max_side",
    "masks",
    "keep_unannotated",
    "boxes_on",
    "encoding",
    "strict",
    "workers",
)


def define(values: flags.FlagValues) -> None:
    def text(name: str, help_text: str) -> None:
        flags.DEFINE_string(name, None, help_text, flag_values=values)

    def count(name: str, help_text: str) -> None:
        flags.DEFINE_integer(name, None, help_text, flag_values=values)

    def switch(name: str, default: bool | None, help_text: str) -> None:
        flags.DEFINE_bool(name, default, help_text, flag_values=values)

    text("input", "The same as SOURCE.")
    text("output", "The folder to write to, or its URL.")
    text("format", "The format of SOURCE: coco, voc, yolo or csv.")
    text("images", "The folder that holds the images, if it is not in or beside SOURCE.")
    text("split", "Put every image in this split.")
    text("label_map", "A label map that fixes the class ids.")
    count("max_side", "Scale images with a longer side down to this many pixels.")
    switch("masks", True, "Store the masks that SOURCE has; --nomasks leaves them out.")
    switch("keep_unannotated", None, "Keep images without annotations as background (YOLO does).")
    text("boxes_on", "Where boxes lie if EXIF rotates a photo: stored or upright.")
    text("encoding", "The encoding of text files that are not Unicode, such as gbk or cp1251.")
    switch("strict", False, "Fail rather than leave anything out.")
    switch("overwrite", False, "Replace the files of an earlier run in DIR. Other files stay.")
    count("workers", "The number of processes. By default a long job gets one for each core.")
    flags.DEFINE_enum(
        "to",
        None,
        ["records", "coco"],
        "What to write. By default coco if SOURCE is records, and otherwise records.",
        flag_values=values,
    )


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    arguments = [values.input, *arguments] if values.input else arguments
    if not arguments or not values.output:
        raise UsageError("Name a source and a folder: detection-ops convert SOURCE --output DIR")
    if any(files.is_url(path) for path in (values.output, values.label_map or "", *arguments)):
        quiet.import_tensorflow()
    from detection_ops import datasets
    from detection_ops.datasets.coco_export import holds_only_records

    shared: dict[str, Any] = {"label_map": values.label_map, "overwrite": values.overwrite}
    if values.to == "coco" or (values.to is None and holds_only_records(arguments[0])):
        for name in _ONLY_TO_RECORDS:
            if values[name].present:
                raise UsageError(f"--{name} does not apply when records are turned into COCO.")
        records = arguments[0] if len(arguments) == 1 else arguments
        written = datasets.to_coco(records, values.output, **shared)
    elif len(arguments) > 1:
        raise UsageError(
            f"Name one SOURCE, not {len(arguments)}: the folder that holds them all. "
            "Put quotes around a path with spaces."
        )
    else:
        options: dict[str, Any] = {name: values[name].value for name in _ONLY_TO_RECORDS}
        written = datasets.convert(arguments[0], values.output, **shared, **options)
    encoding = sys.stdout.encoding or "utf-8"
    print(str(written).encode(encoding, "backslashreplace").decode(encoding))
    return 0
