"""Usage: detection-ops evaluate --model M | --detections D --input FILES [--html OUT]

Scores an export of any format, a Keras model with its --config, or another tool's predictions: the
mAP, what each kind of error costs, and for each class precision, recall and the best threshold.
"""

import contextlib
import functools
import sys

from absl import flags

from detection_ops import staging
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_PASSED = ("batch_size", "box_format", "first_class", "class_ids", "max_detections")


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"model": "A SavedModel's folder, or a .tflite, .onnx or .keras file."})
    add("string", {"detections": "A .json file of COCO results, or a folder of YOLO .txt files."})
    options.add_input(values, "What to score on", "val")
    add(
        "string",
        {"config": "The pipeline of a Keras model. Without --input, its evaluation files."},
    )
    add("string", {"label_map": "The label map, in place of the input's.", **options.ENCODING})
    options.add_model_options(values)
    add("integer", {"batch_size": "Images per call of a Keras model (8)."}, lower_bound=1)
    add("float", {"score_threshold": "For the confusion matrix. By default that of the best F1."})
    add(
        "list",
        {"keypoint_sigmas": "Each keypoint's tolerance. By default COCO's for 17, else 0.05."},
    )
    how = "How to match classes. By default by name, or else by the one reading of ids that fits."
    add(
        "enum", {"class_ids": how}, enum_values=["names", "source", "label_map", "from_1", "from_0"]
    )
    most = "Detections that count per image and class. By default 100, or more for fuller images."
    add("integer", {"max_detections": most}, lower_bound=11)
    add("bool", {"json": "Print every figure as JSON."}, default=False)
    add("string", {"html": "Also write a page with plots and the worst mistakes here."})
    add("string", {"mistakes": "Also write every mistake to this .csv file."})


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    named = [*values.input, *arguments]
    if bool(values.model) == bool(values.detections) or not (named or values.config):
        raise UsageError(
            f"Name either a model or detections, and an input. {__doc__.splitlines()[0]}"
        )
    if values.mistakes is not None and not values.mistakes.lower().endswith(".csv"):
        raise UsageError(f"{values.mistakes}: end the name of the table of mistakes in .csv.")
    options.check_page_name(values.html)
    quiet.import_tensorflow()
    from detection_ops import evaluation
    from detection_ops.audit import inputs
    from detection_ops.evaluation import yolo_results

    if (path := values.detections) and not (
        path.lower().endswith(".json") or yolo_results.find(path)
    ):
        raise UsageError(f"{path}: --detections takes a .json file, or a folder of .txt files.")
    options.import_modules(values)
    given = inputs.resolve(
        named or None, values.label_map, values.config, False, values.encoding, values.split
    )
    records = given.records
    if not isinstance(records, list):
        records = (records if values.split else records.only("val", or_sole=True)).warn_of_notes()
    with contextlib.redirect_stdout(sys.stderr), options.config_errors(values.config):
        result = evaluation.evaluate(
            values.model or values.detections,
            records,
            pipeline=given.pipeline,
            label_map=None if given.decoder else given.label_map,
            keypoint_sigmas=values.keypoint_sigmas and _numbers(values.keypoint_sigmas),
            **options.given(values, *_PASSED, "score_threshold"),
        )
    print(result.to_json() if values.json else result)
    if values.mistakes is not None:  # Excel needs the byte-order mark to read UTF-8.
        staging.write_bytes(values.mistakes, result.to_csv().encode("utf-8-sig"))
        print(f"Wrote {values.mistakes}", file=sys.stderr)
    if values.html is not None:
        staging.write_bytes(values.html, result.to_html().encode())
        print(f"Wrote {values.html}", file=sys.stderr)
    return 0


def _numbers(words: list[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        raise UsageError(f"--keypoint_sigmas takes numbers. Received: {','.join(words)}") from None
