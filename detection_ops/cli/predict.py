"""Usage: detection-ops predict IMAGES --model M --output DIR

Runs a model on image files, folders and patterns. Writes a picture of each, and DIR/detections.json
in COCO's results format. An image that cannot be read is reported, the rest go on, and the exit
status is 1.
"""

import contextlib
import functools
import sys

from absl import flags

from detection_ops import files
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError, counted


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"model": "A SavedModel's folder, or a .tflite, .onnx or .keras file."})
    add("string", {"output": "The folder to write to."})
    add("string", {"config": "The pipeline of a Keras model."})
    add("string", {"label_map": "Names the classes, in place of the model's.", **options.ENCODING})
    options.add_model_options(values)
    drawn = "Detections are drawn from this score. The JSON file has all."
    add("float", {"score_threshold": drawn}, default=0.3, upper_bound=1)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if not (arguments and values.model and values.output):
        raise UsageError(f"Name images, a model and a folder. {__doc__.splitlines()[0]}")
    quiet.import_tensorflow()
    from detection_ops import config
    from detection_ops.decoding import LabelMap
    from detection_ops.evaluation import photos, predictions, scoring

    if predictions.is_export(values.model) and options.given(values, "config", "first_class"):
        raise UsageError(
            "An export has its pipeline and its ids. Leave out --config and --first_class."
        )
    found = photos.find(arguments, values.output)
    options.import_modules(values)
    label_map = values.label_map and LabelMap.load(values.label_map, values.encoding)
    reading = {"label_map": label_map, "encoding": values.encoding, "training": False}
    pipeline = config.load(values.config, **reading).pipeline if values.config else None
    with contextlib.redirect_stdout(sys.stderr):
        own = options.given(values, "box_format", "first_class")
        runner = scoring.runner_for(values.model, pipeline, **own)
        names = label_map.names if label_map and not pipeline else {}
        count, failed = photos.predict(runner, found, values.output, names, values.score_threshold)
    print(
        f"Wrote {counted(len(found) - failed, 'picture')}, and {counted(count, 'detection')} in "
        f"{files.join(values.output, photos.RESULTS)}."
        + f" {counted(failed, 'image')} could not be read."
        * bool(failed)
    )
    return 1 if failed else 0
