"""`evaluate`: a model or its results, and a source, to a `Result`."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from detection_ops import layers
from detection_ops.data import sources
from detection_ops.datasets.reading.dataset import pause_garbage_collection
from detection_ops.decoding.label_map import as_label_map
from detection_ops.errors import DataError, UsageError
from detection_ops.evaluation import (
    causes,
    classes,
    matching,
    predictions,
    results_file,
    yolo_results,
)
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.evaluation.result import Result
from detection_ops.evaluation.truth import Truth, find_label_map
from detection_ops.export.metadata import ExportMetadata
from detection_ops.export.preprocessing import as_pipeline
from detection_ops.layers import arguments
from detection_ops.progress import show_progress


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
    class_ids: str | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    keypoint_sigmas: Sequence[float] | None = None,
    progress: bool = True,
) -> Result:
    """Scores a detector's boxes, and its masks and keypoints if the source has them too.

    Args:
        model: A SavedModel, a LiteRT or an ONNX model, as a path or loaded; a Keras model, its file
            or any callable, with `pipeline`; COCO results, as a `.json` file or a list; or a folder
            of YOLO `.txt` predictions.
        files: What to score on: any input of `data.load`.
        pipeline: The training pipeline. Its first steps read `files`, and its choice and numbering
            of classes applies to them. The rest runs only for a model that is no export.
        label_map: Names the classes, and without a pipeline reads the records. By default the
            pipeline's or the source's.
        batch_size: Images per call of a model that is no export.
        box_format: As in `export.saved_model`, for such a model.
        suppression: Likewise.
        first_class: What the detections call class id 1. By default 0 for such a model, else 1.
        class_ids: How to match the detections' classes: by "names"; by the ids of the "source"
            file or of the "label_map"; or counted without gaps, "from_0" or "from_1". By default
            by name where both sides have names, and else in the one way that fits.
        score_threshold: That of the confusion matrix. By default the one with the best F1.
        max_detections: How many detections count per image and class, or for LVIS per image. By
            default 100, or 300 for LVIS, and more if an image has more objects.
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
    if max_detections is not None:
        max_detections = arguments.integer(max_detections, "max_detections", 11)
    if score_threshold is not None:
        score_threshold = arguments.number(score_threshold, "score_threshold", -float("inf"))
    if class_ids is not None:
        arguments.one_of(class_ids, "class_ids", classes.CHOICES)
    if predictions.is_path(files) and os.fspath(files).lower().endswith((".json", ".yaml", ".csv")):
        raise UsageError(f"{os.fspath(files)} holds no records. Pass datasets.read(...) of it.")
    entries, options = (
        sources.entries(files),
        {"box_format": box_format, "suppression": suppression},
    )
    label_map = None if label_map is None else as_label_map(label_map)
    reading = pipeline or layers.DecodeExample(label_map or find_label_map(entries))
    reading = as_pipeline(layers.Pipeline(reading) if isinstance(reading, list) else reading)
    truth = Truth(entries, reading, label_map)
    limit, results = max_detections or truth.detection_limit(), None
    is_yolo = bool(yolo_results.find(model))
    if is_yolo or isinstance(model, list) or str(model).lower().endswith(".json"):
        predictions.refuse_options(options)
        results = _read_results(model, truth, is_yolo)
        found, facts = results.found, ExportMetadata(names=results.names)
        have_names = classes.are_names(results.names) and classes.are_names(truth.names)
        if is_yolo and not (class_ids or have_names) and first_class is None:
            class_ids = "from_0"
    else:
        given = None if pipeline is None else reading
        runner = predictions.make_runner(model, given, batch_size, first_class, limit, **options)
        found, facts = detect(runner, truth, progress), ExportMetadata()
        if isinstance(runner, predictions.Export):
            facts = dataclasses.replace(runner.facts, names=runner.names)
        else:
            first_class = None  # It has been applied.
    if first_class is not None:
        shift = 1 - arguments.integer(first_class, "first_class", 0)
        found, class_ids = found.replace(classes=found.classes + shift), class_ids or "label_map"
    found = _match_classes(truth, found, facts, class_ids, is_file=results is not None)
    if results:
        found = results.add_keypoints(found, truth)
    elif isinstance(runner, predictions.Export):
        runner.warn_of_limits(found, truth)
    result = Result(truth, found, limit, score_threshold, keypoint_sigmas)
    if results and not results.has_boxes:
        result._drop_box_scores()
    elif not result.scores["AP50"] >= causes.NEAR_ZERO:
        result.cause = (results and results.cause) or causes.likely_cause(
            truth, found, bool(results)
        )
    if result.cause:
        warnings.warn(f"The mAP is near 0. {result.cause}", stacklevel=2)
    return result


def detect(runner: Any, truth: Truth, progress: bool) -> ObjectTable:
    """Runs a model on all images of a source."""
    options = {"total": len(truth.images), "unit": " images", "leave": False}
    outputs = show_progress("Detecting", runner.on(truth), progress, **options)
    pairs = enumerate(zip(outputs, truth.images, strict=True))
    tables = [ObjectTable.from_detections(x, image.size, index) for index, (x, image) in pairs]
    return ObjectTable.concatenate(tables)


@pause_garbage_collection()
def _read_results(given: Any, truth: Truth, is_yolo: bool) -> results_file.Results:
    name, rows = "The results", given
    if not isinstance(given, list):
        name = os.fspath(given)
        rows = yolo_results.load(given, truth) if is_yolo else results_file.load(given)
    results = results_file.Results(rows, name, truth.images)
    if results.may_be_stems:
        by_stem = results_file.Results(rows, name, truth.images, as_stems=True)
        results = by_stem if _fits_better(by_stem.found, results.found, truth) else results
    if any(image.shrunk_from for image in truth.images):
        scales = np.array([np.divide(x.size, x.shrunk_from or x.size)[::-1] for x in truth.images])
        shrunk = results.found.boxes * np.tile(scales, 2)[results.found.images]
        if _fits_better(results.found.replace(boxes=shrunk), results.found, truth):
            raise DataError(
                f"{name}: the boxes are in pixels of the original images, and the source was "
                "shrunk with max_side. Score against the annotated folder, without max_side."
            )
    return results


def _fits_better(first: ObjectTable, second: ObjectTable, truth: Truth) -> bool:
    """Whether one reading of the detections covers the objects better, whatever their classes."""

    def coverage(found: ObjectTable) -> float:
        pairs = matching.find_overlaps(found, truth.objects, matching.BACKGROUND_IOU)
        best = np.zeros(len(truth.objects))
        np.maximum.at(best, pairs.objects, pairs.ious)
        return best.sum()

    return coverage(first) > coverage(second)


def _match_classes(
    truth: Truth, found: ObjectTable, model: ExportMetadata, stated: str | None, is_file: bool
) -> ObjectTable:
    """Returns the detections, after which they and `truth` have the same ids."""
    own = model.source_names if model.remap else model.names
    has_names = classes.are_names(own) and classes.are_names(truth.names)
    if stated == "names" and not has_names:
        raise UsageError(
            'class_ids="names" needs names for the classes of the model and the source.'
        )
    if has_names and stated in (None, "names") and not truth.facts.remap:
        classes.match_names(truth, model, is_complete=not is_file, is_stated=bool(stated))
        return found
    if model.remap and not truth.facts.remap:
        truth.relabel(model.model_id, model.remap_names(truth.names) | model.names)
        return found
    found = classes.match_ids(truth, found, None if stated == "names" else stated, is_file)
    if not classes.are_names(truth.names) and stated in (None, "label_map"):
        truth.names = truth.names | model.names
    return found
