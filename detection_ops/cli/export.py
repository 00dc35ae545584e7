"""Usage: detection-ops export --config CONFIG --output PATH [--model MODEL.keras]

Writes the config's evaluation pipeline, alone or with a detector, as a SavedModel or a LiteRT
model. The export is reloaded and compared with the pipeline first; PATH changes only if they agree.
"""

import contextlib
import functools
import os
import re
import sys

from absl import flags

from detection_ops import staging
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_FROM_INPUT = 8
_NMS = ("iou_threshold", "score_threshold", "max_detections")
_ONLY_WITH_A_MODEL = (
    "box_format",
    "first_class",
    "reframe_masks",
    "suppress",
    "quantize",
    "import_module",
    *_NMS,
)


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"config": "A config of ours, a pipeline.config, or the name of a ready one."})
    add("string", {"output": "The SavedModel's folder or the LiteRT (TFLite) file, or its URL."})
    by_default = "By default litert if PATH ends in .tflite, and otherwise saved_model."
    add("enum", {"format": f"What to write. {by_default}"}, enum_values=["saved_model", "litert"])
    add("string", {"model": "A .keras file, whose detections the export then gives."})
    options.add_model_options(values)
    add("string", {"label_map": "A label map to use in place of the config's.", **options.ENCODING})
    add("bool", {"suppress": "Apply NMS. By default only if the model gives scores per class."})
    add("float", {"iou_threshold": "NMS drops boxes that overlap a better one by more (0.5)."})
    add("float", {"score_threshold": "NMS drops boxes whose score is not above this (0.05)."})
    add("integer", {"max_detections": "NMS keeps this many boxes at most (100)."})
    add("bool", {"quantize": "For LiteRT, store the model's weights in 8 bits."}, default=False)
    add("bool", {"exif_orientation": "Turn image files upright by their EXIF data."}, default=True)
    add("bool", {"reframe_masks": "Also give masks at the image's full size."}, default=True)
    add("multi_string", {"samples": "Image files, or a glob, to check the export on."})
    use = f"Gives the label map, and {_FROM_INPUT} images to check the export on"
    options.add_input(values, use, "val")


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if arguments or not values.config or not values.output:
        extra = f' "{arguments[0]}" belongs to no flag.' if arguments else ""
        raise UsageError(f"Use: detection-ops export --config CONFIG --output PATH.{extra}")
    kind = values.format or ("litert" if values.output.endswith(".tflite") else "saved_model")
    own, other = ["quantize"], ["exif_orientation", "reframe_masks"]
    if kind == "saved_model":
        own, other = other, own
    for name in options.given(values, *other):
        raise UsageError(f"--{name} does not apply to --format {kind}.")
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
    loaded, records = inputs.for_config(values.config, values.input, values.split, **reading)
    try:
        suppression = layers.NonMaxSuppression(**limits) if limits else values.suppress
    except ValueError as error:
        raise UsageError(str(error)) from None
    options.import_modules(values)
    model = keras_model(values.model) if values.model else None
    with contextlib.redirect_stdout(sys.stderr), staging.scratch_folder() as scratch:
        samples = list(values.samples or ())
        frame = getattr(inputs.decoder_of(loaded.pipeline), "frame", None)
        for number, record in enumerate(inputs.spread(records, _FROM_INPUT, frame=frame)):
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
            label_map=loaded.label_map if values.model and (values.label_map or records) else None,
            samples=samples or None,
            verbose=False,
            **{name: values[name].value for name in own},
        )
    print(report)
    return 0
