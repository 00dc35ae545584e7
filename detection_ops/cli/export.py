"""Usage: detection-ops export --config CONFIG --output PATH [--model MODEL.keras]

Writes the config's evaluation pipeline, alone or with a detector, as a SavedModel, a LiteRT or an
ONNX model. It is reloaded and compared with the pipeline first; PATH changes only if they agree.
"""

import contextlib
import functools
import itertools
import os
import re
import sys
from typing import Any

from absl import flags

from detection_ops import staging
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_FROM_INPUT, _TO_CALIBRATE = 8, 200
_TILING = ("tile_size", "tile_overlap", "tile_merge", "tile_whole_image")
_MODES = ("float16", "int8")
_OWN_FLAGS = {
    "saved_model": ("exif_orientation", "reframe_masks"),
    "litert": ("quantize", "input_size", "outputs"),
    "onnx": ("input_size", "outputs"),
}
_NMS = ("iou_threshold", "score_threshold", "max_detections")
_ONLY_WITH_A_MODEL = (
    "box_format",
    "first_class",
    "reframe_masks",
    "suppress",
    "score_thresholds",
    "quantize",
    "import_module",
    *_NMS,
)


class _QuantizeFlag(flags.Flag):
    """A switch, as in --quantize and --noquantize, that may also take a mode."""

    def __init__(self, text: str) -> None:
        super().__init__(flags.BooleanParser(), None, "quantize", False, text, boolean=True)

    def _parse(self, argument: Any) -> Any:
        is_mode = argument in _MODES
        try:
            return argument if is_mode else flags.BooleanParser().parse(argument)
        except ValueError:
            raise UsageError(
                f"--quantize takes float16, int8 or nothing. Received: {argument}"
            ) from None


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"config": "A config of ours, a pipeline.config, or the name of a ready one."})
    add("string", {"output": "The SavedModel's folder, or the .tflite or .onnx file, or its URL."})
    by_default = "By default that of PATH's ending, and otherwise saved_model."
    add("enum", {"format": f"What to write. {by_default}"}, enum_values=[*_OWN_FLAGS])
    add("string", {"model": "A .keras file, whose detections the export then gives."})
    options.add_model_options(values)
    add("string", {"label_map": "A label map to use in place of the config's.", **options.ENCODING})
    add("bool", {"suppress": "Apply NMS. By default only if the model gives scores per class."})
    add("float", {"iou_threshold": "NMS drops boxes that overlap a better one by more (0.5)."})
    add("float", {"score_threshold": "NMS drops boxes whose score is not above this (0.05)."})
    add("integer", {"max_detections": "NMS keeps this many boxes at most (100)."})
    add("string", options.THRESHOLDS)
    modes = "For LiteRT: alone, weights in 8 bits; or float16; or int8, which needs samples."
    flags.DEFINE_flag(_QuantizeFlag(modes), values)
    add("string", {"input_size": "HxW, such as 480x640, for a static LiteRT or ONNX model."})
    kinds = "raw is all boxes without NMS; task is for MediaPipe and the TFLite Task Library."
    add("enum", {"outputs": kinds}, enum_values=["detections", "raw", "task"], default="detections")
    add("bool", {"exif_orientation": "Turn image files upright by their EXIF data."}, default=True)
    add("bool", {"reframe_masks": "Give whole-image masks at full size. By default up to 1024."})
    add("bool", {"tiles": "Cut images into tiles. By default if the config has a random_tile."})
    add("string", {"tile_size": "HxW or a side of the tiles. By default that of random_tile."})
    add("float", {"tile_overlap": "The fraction of a tile that the next one covers too (0.2)."})
    add(
        "enum", {"tile_merge": "How tiles are merged (seams)."}, enum_values=["seams", "ios", "nms"]
    )
    add("bool", {"tile_whole_image": "Add one pass over the whole image."})
    add("bool", {"overwrite": "Replace a model at PATH that we did not write."}, default=False)
    add("multi_string", {"samples": "Image files, a glob or a folder, to check and calibrate on."})
    use = f"Gives the label map, and {_FROM_INPUT} images to check on, or {_TO_CALIBRATE} for int8"
    options.add_input(values, use, "val")


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if values.quantize is True and len(arguments) == 1 and arguments[0] in _MODES:
        values["quantize"].parse(arguments.pop())  # "--quantize int8"
    if arguments or not values.config or not values.output:
        extra = f' "{arguments[0]}" belongs to no flag.' if arguments else ""
        raise UsageError(f"Use: detection-ops export --config CONFIG --output PATH.{extra}")
    endings = {".tflite": "litert", ".onnx": "onnx"}
    kind = values.format or endings.get(os.path.splitext(values.output)[1], "saved_model")
    own = {name: values[name].value for name in _OWN_FLAGS[kind]}
    if foreign := options.given(values, *itertools.chain(*_OWN_FLAGS.values())).keys() - own.keys():
        raise UsageError(f"--{min(foreign)} does not apply to --format {kind}.")
    if values.input_size is not None:
        own["input_size"] = _parse_size(values, "input_size")
    tiling = {name[5:]: x for name, x in options.given(values, *_TILING).items()}
    if tiling and (kind != "saved_model" or not values.model or values.tiles is False):
        raise UsageError(f"--tile_{next(iter(tiling))} needs --model, tiles and a SavedModel.")
    if "size" in tiling:
        tiling["size"] = _parse_size(values, "tile_size")
    if not values.model and (stray := options.given(values, *_ONLY_WITH_A_MODEL)):
        raise UsageError(f"--{next(iter(stray))} needs --model.")
    limits = options.given(values, *_NMS)
    if limits and values.suppress is False:
        raise UsageError(f"--{next(iter(limits))} does not go with --nosuppress.")

    quiet.import_tensorflow()
    from detection_ops import export, layers
    from detection_ops.audit import inputs
    from detection_ops.evaluation.predictions import keras_model

    reading = options.given(values, "label_map", "encoding") | {"training": False}
    loaded, records = inputs.load_with_config(values.config, values.input, values.split, **reading)
    try:
        suppression = layers.NonMaxSuppression(**limits) if limits else values.suppress
        own["tiles"] = export.Tiles(**tiling) if tiling else values.tiles
    except ValueError as error:
        raise UsageError(str(error)) from None
    options.import_modules(values)
    model = keras_model(values.model) if values.model else None
    with contextlib.redirect_stdout(sys.stderr), staging.scratch_folder() as scratch:
        samples = list(values.samples or ())
        decoder = inputs.find_decoder(loaded.pipeline)
        frame = decoder.frame if decoder else None
        count = _TO_CALIBRATE if values.quantize == "int8" else _FROM_INPUT
        for number, record in enumerate(inputs.take_records(records, count, frame=frame)):
            name = re.sub(r"[^\w.,-]+", "_", os.path.basename(record.place))[-100:]
            samples.append(os.path.join(scratch, f"{number}-{name}"))
            staging.write_bytes(samples[-1], record.encoded)
        report = getattr(export, kind)(
            loaded.pipeline,
            values.output,
            model=model,
            box_format=values.box_format,
            first_class=values.first_class,
            suppression=suppression,
            score_thresholds=options.read_thresholds(values),
            label_map=loaded.label_map if values.model and not decoder else None,
            samples=samples or None,
            overwrite=values.overwrite,
            verbose=False,
            **own,
        )
    print(report)
    return 0


def _parse_size(values: flags.FlagValues, name: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d{1,5})(?:[x,](\d{1,5}))?", str(values[name].value))):
        raise UsageError(f"--{name} takes HxW, such as 480x640. Received: {values[name].value}")
    return int(sides[1]), int(sides[2] or sides[1])
