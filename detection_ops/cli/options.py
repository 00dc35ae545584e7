"""Defines and reads the flags that several commands share."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from absl import flags

from detection_ops import files
from detection_ops.errors import DataError, UsageError


def add(values: flags.FlagValues, kind: str, helps: dict[str, str], **settings: Any) -> None:
    """Defines a flag for each name of `helps`, with absl's `DEFINE_<kind>` and its `settings`."""
    settings = {"default": None, "flag_values": values} | settings
    for name, text in helps.items():
        getattr(flags, f"DEFINE_{kind}")(name, help=text, **settings)


def given(values: flags.FlagValues, *names: str) -> dict[str, Any]:
    """Returns the values of those flags among `names` that are on the command line."""
    return {name: values[name].value for name in names if values[name].present}


READING = ("format", "images", "box_format", "boxes_on", "bit_depth")
ENCODING = {"encoding": "That of the config and the label map, such as gbk, if it is not UTF-8."}
THRESHOLDS = {
    "score_thresholds": "A score threshold for each class: a file with the output of evaluate "
    '--json, or one like {"cat": 0.4}.'
}


def read_thresholds(values: flags.FlagValues) -> Any:
    """Returns the dict in the file of --score_thresholds, or None without that flag."""
    if (path := values.score_thresholds) is None:
        return None
    from detection_ops.datasets.reading.formats.documents import parse_json

    found = parse_json(path, files.read_text(path))
    if not isinstance(found, dict):
        raise DataError(f'{path} holds no thresholds. Write them like {{"cat": 0.4}}.')
    return found["thresholds"] if isinstance(found.get("thresholds"), dict) else found


def add_config(values: flags.FlagValues, config_help: str) -> None:
    texts = {"config": config_help, "label_map": "The label map, in place of the config's."}
    add(values, "string", texts | ENCODING)
    add(values, "bool", {"eval": "Take the config's files and steps of evaluation."}, default=False)


def add_input(values: flags.FlagValues, use: str, splits: str) -> None:
    what = "records (a path, a glob or a folder), or annotated images (a folder or a file)"
    add(values, "multi_string", {"input": f"{use}: {what}. It may repeat."}, default=[])
    add(
        values, "string", {"split": f"Of annotated images, the split to take. By default {splits}."}
    )


def add_reading(values: flags.FlagValues) -> None:
    """Defines the flags of `READING`, which say how to read annotated images."""
    texts = {
        "format": "The annotations' format, if the files do not show it: coco, voc, ...",
        "images": "The folder or .zip file of the images, if it is not in or beside the source.",
        "box_format": "That of Hugging Face's or a CSV file's boxes, such as xywh or center_xywh.",
        "boxes_on": "What boxes were drawn on: a rotated photo as stored or upright, or an image "
        "of the stated size.",
    }
    add(values, "string", texts)
    add(values, "integer", {"bit_depth": "The bits in use in 16-bit images, such as 10 or 12."})


def add_decoding(values: flags.FlagValues) -> None:
    add_reading(values)
    add(values, "bool", {"masks": "Read masks, or with --nomasks not. By default, if stored."})
    add(values, "integer", {"num_keypoints": "Keypoints per object. By default, as stored."})


def add_model_options(values: flags.FlagValues) -> None:
    add(
        values, "multi_string", {"import_module": "A module that registers a Keras model's layers."}
    )
    add(values, "string", {"box_format": "That of its boxes, such as xyxy, if nothing states it."})
    first = (
        "What the model calls class id 1: 0 for a Keras model by default, and 1 if it gives ids."
    )
    add(values, "integer", {"first_class": first}, lower_bound=0)


def import_modules(values: flags.FlagValues) -> None:
    sys.path.append(os.getcwd())  # As `python -m` would, but behind what is installed.
    for name in values.import_module or ():
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise UsageError(f"--import_module {name}: {error}.") from None


def check_page_name(path: str | None) -> None:
    """Requires .html, since "--html train-*" would otherwise overwrite a file of records."""
    if path is not None and not path.lower().endswith((".html", ".htm")):
        raise UsageError(f"{path}: end the page's name in .html.")


def get_audit_arguments(
    values: flags.FlagValues, arguments: list[str], usage: str
) -> dict[str, Any]:
    """Returns the arguments that `audit.check` and `audit.preview` have in common."""
    arguments = [*values.input, *arguments]
    if not arguments and not values.config:
        raise UsageError(f"Name the records: {usage}")
    if values.eval and not values.config:
        raise UsageError("--eval chooses a side of a config. Name one with --config.")
    named = given(values, "label_map", "config", "masks", "num_keypoints", "encoding", "split")
    return {"files": with_reading(values, arguments), "training": not values.eval, **named}


def with_reading(values: flags.FlagValues, arguments: list[str]) -> Any:
    """Returns the paths, or the dataset at them if a flag of `READING` says how to read it."""
    if not (reading := given(values, *READING)):
        return arguments or None
    if len(arguments) != 1:
        raise UsageError(f"--{next(iter(reading))} is for one folder or file of annotations.")
    from detection_ops.datasets.source import read_all

    return read_all(arguments[0], **reading, **given(values, "label_map", "encoding"))


@contextlib.contextmanager
def config_errors(config: str | None) -> Iterator[None]:
    """Adds the config's name to a ValueError that its steps raise when they run."""
    try:
        yield
    except ValueError as error:
        if config is None or type(error) is not ValueError:
            raise
        raise DataError(f"{config}: {error}") from None
