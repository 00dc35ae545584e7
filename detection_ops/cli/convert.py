"""Usage: detection-ops convert SOURCE --output DIR

Turns annotations into DIR/<split>-NNNNN-of-NNNNN.tfrecord and DIR/label_map.pbtxt. SOURCE is the
dataset's folder, its .zip file or one annotation file. The format, the images and the splits are
found from it.

With records as SOURCE (a folder, files or globs), writes COCO JSON and the images.
With --to yolo, writes a folder for Ultralytics from either.
"""

import functools
from typing import Any

from absl import flags

from detection_ops import files
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_ONLY_FOR_DATASETS = (
    *options.READING, "split", "max_side", "masks", "keep_unannotated", "val_fraction",
    "seed", "encoding", "strict", "workers",
)  # fmt: skip


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"input": "The same as SOURCE.", "output": "The folder to write to, or its URL."})
    options.add_reading(values)
    add("string", {"split": "Put every image in this split."})
    add("string", {"label_map": "A label map that fixes the class ids."})
    add("integer", {"max_side": "Scale images with a longer side down to this many pixels."})
    add("bool", {"masks": "Store SOURCE's masks; --nomasks leaves them out."}, default=True)
    add("bool", {"keep_unannotated": "Keep images without annotations as background (YOLO does)."})
    add("float", {"val_fraction": "Move this fraction of the training images to val."})
    add("integer", {"seed": "Another seed moves other images."}, default=0)
    add(
        "string", {"task": "With --to yolo: detect, segment, pose or obb. By default, as labelled."}
    )
    add("string", {"encoding": "That of text files that are not Unicode, such as gbk or cp1251."})
    add("bool", {"strict": "Fail rather than leave anything out."}, default=False)
    add("bool", {"overwrite": "Replace an earlier run in DIR. Other files stay."}, default=False)
    add("integer", {"workers": "The number of processes. By default a long job uses every core."})
    what = "What to write. By default coco if SOURCE is records, and otherwise records."
    add("enum", {"to": what}, enum_values=["records", "coco", "yolo"])


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    arguments = [values.input, *arguments] if values.input else arguments
    if not arguments or not values.output:
        raise UsageError("Name a source and a folder: detection-ops convert SOURCE --output DIR")
    if any(files.is_url(path) for path in (values.output, values.label_map or "", *arguments)):
        quiet.import_tensorflow()
    from detection_ops import datasets
    from detection_ops.datasets.reading.records import is_dataset

    if values.task and values.to != "yolo":
        raise UsageError("--task needs --to yolo.")
    has_dataset = values.format or any(is_dataset(path, unknown=True) for path in arguments)
    target = values.to or ("records" if has_dataset else "coco")
    if arguments[1:] and (target == "records" or (target == "yolo" and has_dataset)):
        raise UsageError(
            f"Name one SOURCE, not {len(arguments)}: the folder that holds them all. "
            "Put quotes around a path with spaces."
        )
    source: Any = arguments if arguments[1:] else arguments[0]
    given = options.given(values, *_ONLY_FOR_DATASETS)
    if target == "coco" and given:
        raise UsageError(f"--{next(iter(given))} does not apply when records are turned into COCO.")
    given |= options.given(values, "label_map", "overwrite", "task")
    write: Any = {"records": datasets.convert, "coco": datasets.to_coco, "yolo": datasets.to_yolo}
    print(write[target](source, values.output, **given))
    return 0
