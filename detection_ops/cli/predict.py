"""Usage: detection-ops predict IMAGES --model M --output DIR

Runs a model on images and videos, given as files, folders and patterns. Writes a picture or a video
of each, and DIR/detections.json in COCO's results format; or, with --labels, a labelled dataset. A
file that cannot be read is reported, the rest go on, and the exit status is 1.
"""

import contextlib
import functools
import sys

from absl import flags

from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError, counted


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"model": "A SavedModel's folder, or a .tflite, .onnx or .keras file."})
    add("string", {"output": "The folder to write to."})
    add("string", {"config": "The pipeline of a Keras model."})
    add("string", {"label_map": "Names the classes, in place of the model's.", **options.ENCODING})
    options.add_model_options(values)
    drawn = "Detections are drawn, or become labels, from this score. The JSON file has all."
    add("float", {"score_threshold": drawn}, default=0.3, upper_bound=1)
    add("string", options.THRESHOLDS)
    labels = "Write a dataset in this format, for people to correct. DIR must be new or empty."
    add("enum", {"labels": labels}, enum_values=["coco", "yolo"])


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if not (arguments and values.model and values.output):
        raise UsageError(f"Name images, a model and a folder. {__doc__.splitlines()[0]}")
    quiet.import_tensorflow()
    from detection_ops import config
    from detection_ops.decoding import LabelMap
    from detection_ops.evaluation import inference, pictures, predictions, prelabels

    if predictions.is_export(values.model) and options.given(values, "config", "first_class"):
        raise UsageError(
            "An export has its pipeline and its ids. Leave out --config and --first_class."
        )
    found = inference.find_files(arguments, values.output)
    options.import_modules(values)
    label_map = values.label_map and LabelMap.load(values.label_map, values.encoding)
    reading = {"label_map": label_map, "encoding": values.encoding, "training": False}
    pipeline = config.load(values.config, **reading).pipeline if values.config else None
    with contextlib.redirect_stdout(sys.stderr):
        predictor = inference.Predictor(
            values.model,
            pipeline,
            None if pipeline else label_map,
            values.score_threshold,
            options.read_thresholds(values),
            **options.given(values, "box_format", "first_class"),
        )
        if values.labels:
            summary = prelabels.write(predictor, found, values.output, values.labels)
        else:
            summary = pictures.write(predictor, found, values.output)
    failed = f" {counted(predictor.failed, 'file')} could not be read." * bool(predictor.failed)
    print(summary + failed)
    return 1 if failed else 0
