"""`evaluate`: a model or a results file, and a source, to a `Result`."""

import functools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tqdm

from detection_ops import layers
from detection_ops.data import sources
from detection_ops.decoding.label_map import as_label_map
from detection_ops.drawing.detections import Arrays
from detection_ops.errors import UsageError
from detection_ops.evaluation import causes, metrics, predictions, results_file
from detection_ops.evaluation.objects import Objects, groups
from detection_ops.evaluation.result import Result
from detection_ops.evaluation.truth import Truth
from detection_ops.export import detector
from detection_ops.export.preparation import as_pipeline
from detection_ops.layers import arguments

_COCO_KEYPOINTS, _SIGMA = 17, 0.05


def evaluate(
    model: Any,
    files: Any,
    *,
    pipeline: Any = None,
    label_map: Any = None,
    batch_size: int = 8,
    box_format: str | None = None,
    suppression: Any = None,
    first_class: int | None = None,
    score_threshold: float | None = None,
    max_detections: int = 100,
    keypoint_sigmas: Sequence[float] | None = None,
    progress: bool = True,
) -> Result:
    """Scores a detector's boxes, and its masks and keypoints if the source has them too.

    Args:
        model: A SavedModel, a LiteRT or an ONNX model, as a path or loaded; a Keras model, its file
            or any callable, with `pipeline`; or COCO results, as a `.json` file or a list. Their
            `image_id` is a record's `source_id`.
        files: What to score on: any input of `data.load`.
        pipeline: The training pipeline. Its first steps read `files`, and its choice and numbering
            of classes applies to them. The rest runs only for a model that is no export.
        label_map: Names the classes, and without a pipeline reads the records. By default the
            pipeline's, the source's or the export's.
        batch_size: Images per call of a model that is no export.
        box_format: As in `export.saved_model`, for such a model.
        suppression: Likewise.
        first_class: What the detections call class id 1. By default 0 for such a model, else 1.
        score_threshold: That of the confusion matrix. By default the one with the best F1.
        max_detections: How many detections per image and class count in COCO's scores.
        keypoint_sigmas: Each keypoint's tolerance in OKS. By default COCO's for 17, else 0.05.
        progress: Whether to show a progress bar.

    Returns:
        The scores and mistakes. For an mAP near 0 there is also a warning with its likely cause.

    Example:
        >>> photos = datasets.read("annotated")
        >>> guess = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9], "score": 0.5}
        >>> evaluation.evaluate([guess], photos, progress=False).scores["AP50"]
        0.0
    """
    max_detections = arguments.integer(max_detections, "max_detections", 11)
    if score_threshold is not None:
        score_threshold = arguments.number(score_threshold, "score_threshold", -float("inf"))
    is_results = isinstance(model, list) or (
        predictions.is_path(model) and os.fspath(model).lower().endswith(".json")
    )
    if predictions.is_path(files) and os.fspath(files).lower().endswith((".json", ".yaml", ".csv")):
        raise UsageError(f"{os.fspath(files)} holds no records. Pass datasets.read(...) of it.")
    entries = sources.entries(files)
    reading = layers.DecodeExample(_label_map(entries, label_map)) if pipeline is None else pipeline
    reading = as_pipeline(layers.Pipeline(reading) if isinstance(reading, list) else reading)
    options = {"box_format": box_format, "suppression": suppression}
    names, cause = detector.names_of(reading, label_map), None
    if is_results:
        _refuse(options)
        name = "The results" if isinstance(model, list) else os.fspath(model)
        rows = model if isinstance(model, list) else results_file.load(model)
        truth = Truth(entries, reading)
        found, cause = results_file.read(rows, name, truth.images)
        del rows
    else:
        given = None if pipeline is None else reading
        runner = runner_for(model, given, batch_size, first_class, **options)
        if isinstance(runner, predictions.Export) and given is None and runner.facts.remap:
            reading = layers.Pipeline([reading, *runner.facts.class_steps()])
            names = detector.names_of(reading)
        truth = Truth(entries, reading)
        found = detected(runner.on(truth), truth, progress)
        names = runner.names | names
        first_class = first_class if isinstance(runner, predictions.Export) else None
    if first_class is not None:
        shift = 1 - arguments.integer(first_class, "first_class", 0)
        found = [each.replace(classes=each.classes + shift) for each in found]
    crowded = max(
        max(map(len, groups(x.objects.classes).values()), default=0) for x in truth.images
    )
    if crowded > max_detections:
        warnings.warn(
            f"An image has {crowded:,} objects of one class, but only {max_detections:,} "
            "detections count in COCO's scores. Raise max_detections (--max_detections).",
            stacklevel=2,
        )
    if names and (foreign := causes.foreign_ids(found, names)):
        warnings.warn(foreign, stacklevel=2)
    result = score(truth, found, names, score_threshold, keypoint_sigmas, progress, max_detections)
    if not result.scores["AP50"] >= causes.NEAR_ZERO:
        result.cause = cause or causes.likely_cause(truth.images, found, is_results, [*names])
    if result.cause:
        warnings.warn(f"The mAP is near 0. {result.cause}", stacklevel=2)
    return result


def runner_for(
    model: Any, pipeline: Any, batch_size: int = 1, first_class: int | None = None, **options: Any
) -> predictions.Export | predictions.InProcess:
    """What runs `model`. The `options` are those of a `Detector`."""
    if predictions.is_export(model):
        _refuse(options)
        return predictions.Export(model)
    if pipeline is None:
        raise UsageError(
            "A model that is no export needs the `pipeline` (--config) that it was trained with."
        )
    if predictions.is_keras_file(model):
        model = predictions.keras_model(os.fspath(model))
    finder = detector.Detector(model, pipeline, first_class=first_class, **options)
    return predictions.InProcess(finder, pipeline, batch_size)


def detected(outputs: Iterable[Arrays], truth: Truth, progress: bool) -> list[Objects]:
    bar = _bar(progress, "Detecting", " images")(outputs, total=len(truth.images))
    return [Objects.detected(x, image.size) for x, image in zip(bar, truth.images, strict=True)]


def score(
    truth: Truth,
    found: Sequence[Objects],
    names: Mapping[int, str],
    threshold: float | None = None,
    sigmas: Sequence[float] | None = None,
    progress: bool = False,
    most: int = 100,
) -> Result:
    bar = _bar(progress, "Scoring", " classes")
    kinds = {"bbox": metrics.coco(truth.images, found, progress=bar, most=most)}
    if found[0].masks is not None and (images := truth.with_extra("masks")):
        kinds["segm"] = metrics.coco(images, found, "segm", progress=bar, most=most)
    if found[0].keypoints is not None and (count := found[0].keypoints.shape[1]):
        if sigmas is not None and not (len(sigmas) == count and min(sigmas) > 0):
            raise UsageError(f"`keypoint_sigmas` needs {count} numbers above 0. Received: {sigmas}")
        if sigmas is None and count != _COCO_KEYPOINTS:
            sigmas = [_SIGMA] * count
        if images := truth.with_extra("keypoints", count):
            kinds["keypoints"] = metrics.coco(images, found, "keypoints", sigmas, bar)
    result = Result(truth, found, names, kinds, threshold)
    if found[0].oriented_boxes is not None and (images := truth.with_extra("oriented_boxes")):
        result.scores["DOTA_mAP"] = metrics.dota_map(images, found)
    return result


def _bar(progress: bool, title: str, unit: str) -> Any:
    options = {"desc": title, "unit": unit, "disable": not progress}
    return functools.partial(tqdm.tqdm, delay=1, leave=False, **options)


def _label_map(entries: list[Any], given: Any) -> Any:
    return getattr(entries[0], "label_map", None) if given is None else as_label_map(given)


def _refuse(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"`{name}` is for a model that is no export. Leave it out.")
