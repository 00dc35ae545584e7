"""Usage: detection-ops convert SOURCE --output DIR

Turns annotations into DIR/<split>-NNNNN-of-NNNNN.tfrecord and DIR/label_map.pbtxt. SOURCE is the
dataset's folder or one annotation file. The format, the images and the splits are found from it.

With records as SOURCE (a folder, files or globs), writes COCO JSON and the images.
With --to yolo, writes a folder for Ultralytics from either.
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
    "box_format",
    "val_fraction",
    "seed",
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
    text("format", "The format of SOURCE, if it is not to be found from the files: coco, voc, ...")
    text("images", "The folder that holds the images, if it is not in or beside SOURCE.")
    text("split", "Put every image in this split.")
    text("label_map", "A label map that fixes the class ids.")
    count("max_side", "Scale images with a longer side down to this many pixels.")
    switch("masks", True, "Store the masks that SOURCE has; --nomasks leaves them out.")
    switch("keep_unannotated", None, "Keep images without annotations as background (YOLO does).")
    text("boxes_on", "Where boxes lie if EXIF rotates a photo: stored or upright.")
    text("box_format", "The box format of Hugging Face's files, such as xywh or xyxy.")
    flags.DEFINE_float(
        "val_fraction",
        None,
        "Move this fraction of the training images to val.",
        flag_values=values,
    )
    flags.DEFINE_integer("seed", 0, "Another seed moves other images.", flag_values=values)
    text("task", "With --to yolo: detect, segment, pose or obb. By default it follows the labels.")
    text("encoding", "The encoding of text files that are not Unicode, such as gbk or cp1251.")
    switch("strict", False, "Fail rather than leave anything out.")
    switch("overwrite", False, "Replace the files of an earlier run in DIR. Other files stay.")
    count("workers", "The number of processes. By default a long job gets one for each core.")
    flags.DEFINE_enum(
        "to",
        None,
        ["records", "coco", "yolo"],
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
    from detection_ops.datasets.reading.records import holds_only_records

    shared: dict[str, Any] = {"label_map": values.label_map, "overwrite": values.overwrite}
    if values.task and values.to != "yolo":
        raise UsageError("--task needs --to yolo.")
    if values.to == "yolo" and (not arguments[1:] or all(map(holds_only_records, arguments))):
        given: dict[str, Any] = {
            name: values[name].value for name in _ONLY_TO_RECORDS if values[name].present
        }
        source = arguments if arguments[1:] else arguments[0]
        written = datasets.to_yolo(source, values.output, task=values.task, **shared, **given)
    elif values.to == "coco" or (values.to is None and holds_only_records(arguments[0])):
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
