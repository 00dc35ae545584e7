"""Usage: detection-ops export --config CONFIG --output PATH [--model MODEL.keras]

Writes the config's evaluation pipeline, alone or with a detector, as a SavedModel or a LiteRT
model. The export is reloaded and compared with the pipeline first; PATH changes only if they agree.
"""

import contextlib
import importlib
import os
import sys
import warnings
import zipfile
from typing import Any

from absl import flags

from detection_ops import files
from detection_ops.cli import quiet
from detection_ops.errors import DataError, UsageError

_SUPPRESSION = ("iou_threshold", "score_threshold", "max_detections")
_ONLY_WITH_A_MODEL = ("box_format", "suppress", "quantize", "import_module", *_SUPPRESSION)


def define(values: flags.FlagValues) -> None:
    def text(name: str, help_text: str) -> None:
        flags.DEFINE_string(name, None, help_text, flag_values=values)

    def switch(name: str, default: bool | None, help_text: str) -> None:
        flags.DEFINE_bool(name, default, help_text, flag_values=values)

    text("config", "A config of ours, a pipeline.config, or the name of a ready one.")
    text("output", "The SavedModel's folder or the LiteRT file, or its URL.")
    flags.DEFINE_enum(
        "format",
        None,
        ["saved_model", "litert"],
        "What to write. By default litert if PATH ends in .tflite, and otherwise saved_model.",
        flag_values=values,
    )
    text("model", "A .keras file, whose detections the export then gives.")
    flags.DEFINE_multi_string(
        "import_module", None, "A module that registers the model's own layers.", flag_values=values
    )
    text("label_map", "A label map to use in place of the config's.")
    text("box_format", "The format of the model's boxes, such as xyxy, if nothing else states it.")
    switch("suppress", None, "Suppress overlapping boxes. By default only if scores are by class.")
    for name, help_text in (
        ("iou_threshold", "Suppress boxes that overlap a better one by more than this (0.5)."),
        ("score_threshold", "Suppress boxes whose score is not above this (0.05)."),
    ):
        flags.DEFINE_float(name, None, help_text, flag_values=values)
    flags.DEFINE_integer(
        "max_detections", None, "Keep this many boxes at most (100).", flag_values=values
    )
    switch("quantize", False, "For LiteRT, store the model's weights in 8 bits.")
    switch("exif_orientation", True, "Turn image files upright; --noexif_orientation does not.")
    flags.DEFINE_multi_string(
        "samples", None, "Image files, or a glob, to check the export on.", flag_values=values
    )


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if arguments or not values.config or not values.output:
        extra = f' "{arguments[0]}" belongs to no flag.' if arguments else ""
        raise UsageError(f"Use: detection-ops export --config CONFIG --output PATH.{extra}")
    kind = values.format or ("litert" if values.output.endswith(".tflite") else "saved_model")
    own, other = "quantize", "exif_orientation"
    if kind == "saved_model":
        own, other = other, own
    if values[other].present:
        raise UsageError(f"--{other} does not apply to --format {kind}.")
    for name in _ONLY_WITH_A_MODEL:
        if values[name].present and not values.model:
            raise UsageError(f"--{name} needs --model.")
    limits: Any = {name: values[name].value for name in _SUPPRESSION if values[name].present}
    if limits and values.suppress is False:
        raise UsageError(f"--{next(iter(limits))} does not go with --nosuppress.")

    quiet.import_tensorflow()
    from detection_ops import config, export, layers

    pipeline = config.load(values.config, training=False, label_map=values.label_map).pipeline
    try:
        suppression = layers.NonMaxSuppression(**limits) if limits else values.suppress
    except ValueError as error:
        raise UsageError(str(error)) from None
    model = _load(values.model, values.import_module or ()) if values.model else None
    with contextlib.redirect_stdout(sys.stderr):
        report = getattr(export, kind)(
            pipeline,
            values.output,
            model=model,
            box_format=values.box_format,
            suppression=suppression,
            label_map=values.label_map if values.model else None,
            samples=values.samples,
            verbose=False,
            **{own: values[own].value},
        )
    print(report)
    return 0


def _load(path: str, modules: Any) -> Any:
    import keras

    sys.path.append(os.getcwd())  # As `python -m` would, but behind what is installed.
    for name in modules:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise UsageError(f"--import_module {name}: {error}.") from None
    with files.open_binary(path) as stream:
        if not path.endswith(".h5") and not zipfile.is_zipfile(stream):
            raise DataError(f'{path} is no Keras model. Write one with model.save("model.keras").')
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping variable loading for optimizer")
            # Safe mode, the default, refuses Python code stored in the file.
            return keras.saving.load_model(os.path.expanduser(path), compile=False)
    except (ImportError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        cause = str(error).rpartition("Exception encountered: ")[2].split(" Full object config")[0]
        raise DataError(
            f"{path} does not load: {cause[:500]}\nInstall what the model was made with, such as "
            "keras-hub, and name the module of any layers of your own with --import_module."
        ) from None
