"""Usage: detection-ops evaluate --model M | --detections FILE.json --input FILES [--html OUT]

Scores an export of any format, a Keras model with its --config, or a COCO results file: COCO's
mAP, and for each class precision, recall, F1 and the best score threshold.
"""

import contextlib
import functools
import sys

from absl import flags

from detection_ops import staging
from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_PASSED = ("batch_size", "box_format", "first_class", "max_detections", "score_threshold")


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", {"model": "A SavedModel's folder, or a .tflite, .onnx or .keras file."})
    add("string", {"detections": "A .json file of COCO results, in place of a model."})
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
    most = "Detections per image and class that count in COCO's scores (100)."
    add("integer", {"max_detections": most}, lower_bound=11)
    add("bool", {"json": "Print every figure as JSON."}, default=False)
    add("string", {"html": "Also write a page with plots and the worst mistakes here."})


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    named = [*values.input, *arguments]
    if bool(values.model) == bool(values.detections) or not (named or values.config):
        raise UsageError(
            f"Name either a model or detections, and an input. {__doc__.splitlines()[0]}"
        )
    if values.detections and not values.detections.lower().endswith(".json"):
        raise UsageError(f"{values.detections}: --detections takes a .json file of COCO results.")
    options.check_page_name(values.html)
    quiet.import_tensorflow()
    from detection_ops import evaluation
    from detection_ops.audit import inputs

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
            **options.given(values, *_PASSED),
        )
    print(result.to_json() if values.json else result)
    if values.html is not None:
        staging.write_bytes(values.html, result.to_html().encode())
        print(f"Wrote {values.html}", file=sys.stderr)
    return 0


def _numbers(words: list[str]) -> list[float]:
    try:
        return [float(word) for word in words]
    except ValueError:
        raise UsageError(f"--keypoint_sigmas takes numbers. Received: {','.join(words)}") from None
