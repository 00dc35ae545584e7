"""Exports a SavedModel and its signatures."""

import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from detection_ops import _tf_compat, files, staging
from detection_ops.engine.kinds import Sample
from detection_ops.errors import UsageError
from detection_ops.export import builtin_ops, models, parity
from detection_ops.export.detector import Detector
from detection_ops.export.examples import Example, expand_paths, load
from detection_ops.export.metadata import ExportMetadata, discard_inherited
from detection_ops.export.preprocessing import Preprocessor, as_pipeline, select_outputs
from detection_ops.export.tiling import TiledDetector, Tiles, choose_tiles

USE_THRESHOLDS = "use_thresholds"
"""The variable that `evaluate` sets to 0, so that no score threshold cuts the mAP."""

_PIXELS = [None, None, None, 3]
_GRAPH = "saved_model.pb"  # TensorFlow Serving treats a folder with this file as complete.
# Every release has written these. The Object Detection API's exports share only some.
_OWN_NAMES = {"prepare", "resources", "image_tensor", "float_image_tensor", "tf_example"}
_LAMBDA, _SIGNATURE = "__inference_<lambda>", "__inference_signature_wrapper"
_WEIGHTS = re.compile(r"variables\.(index|data-\d+-of-\d+)")


def saved_model(
    pipeline: Any,
    path: files.Path,
    *,
    model: Any = None,
    box_format: str | None = None,
    suppression: Any = None,
    label_map: Any = None,
    first_class: int | None = None,
    score_thresholds: Mapping[Any, float] | None = None,
    reframe_masks: bool | None = None,
    tiles: Tiles | bool | None = None,
    exif_orientation: bool = True,
    samples: files.Path | Iterable[files.Path] | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> parity.ParityReport:
    """Exports a pipeline in evaluation mode, alone or with a model. It needs only TensorFlow.

    Each signature takes a batch of any size as `input_tensor`: `image_tensor` (also
    `serving_default`) uint8 `[B, H, W, 3]`, `float_image_tensor` the same in float32 from 0 to 255,
    `encoded_image_string_tensor` the bytes of image files, and `tf_example` records.

    Without a model the outputs are `image`, `true_image_shape` and `transform`. With one they are
    `detection_boxes` `[B, M, 4]`, normalised `(ymin, xmin, ymax, xmax)` on the image that was sent,
    `detection_scores`, `detection_classes`, `detection_class_names` and `num_detections`, and
    those of any masks and keypoints. The loaded export can also be called, like `image_tensor`.

    Args:
        pipeline: A `layers.Pipeline`. `ToKerasTargets` is left out.
        path: A folder or its URL. An earlier export of ours there is replaced on success, and
            other files beside it stay.
        model: A KerasHub detector, or any callable from a batch of images to `{"boxes", "scores",
            "labels"}`, where a label is the class id minus 1. `scores` may be `[B, N, classes]`
            instead of labels. `num_detections`, `keypoints`, `keypoint_scores`, and `masks` of the
            whole image or `box_masks` of each box are optional.
        box_format: That of the model's boxes. By default its `bounding_box_format`, or else that
            of the pipeline's `ToKerasTargets`.
        suppression: NMS for the model's boxes: a `layers.NonMaxSuppression`, True for the default
            one, or False. By default only a model that gives scores per class gets it.
        label_map: Names the model's classes, in place of the pipeline's label map.
        first_class: The model's label for class id 1: by default 0, and 1 if it gives ids.
        score_thresholds: The lowest score to keep of each class, by name or id, such as the
            `thresholds` of an `evaluation.Result`.
        reframe_masks: Masks also come over the whole image, at a byte per pixel and row, and by
            default with at most 1,024 pixels a side. True gives the full size, and False none.
        tiles: A `Tiles`, to cut each image and merge the detections, or False. By default those of
            the pipeline's `RandomTile`, if it has one. There are then as many rows as the fullest
            image of the batch needs, and masks come per box only.
        exif_orientation: Whether image files are turned upright, as their EXIF data say.
        samples: Image files, globs or folders to check the export on, besides synthetic ones.
        overwrite: Whether to replace a SavedModel that something else wrote, weights included, or
            to write into a folder of other files.
        verbose: Whether to print the report.

    Returns:
        How far the reloaded export is from the evaluation pipeline. Too far raises `DataError`.

    Example:
        >>> report = export.saved_model(layers.Letterbox(32), "served", verbose=False)
        >>> serve = tf.saved_model.load("served").signatures["image_tensor"]
        >>> serve(input_tensor=tf.zeros([2, 48, 64, 3], tf.uint8))["image"].shape
        TensorShape([2, 32, 32, 3])
    """
    pipeline = as_pipeline(pipeline)
    preprocessor = Preprocessor(pipeline, label_map)
    tiles = choose_tiles(pipeline, tiles)
    options = (box_format, suppression, label_map, first_class, score_thresholds)
    reframes = False if tiles else reframe_masks
    detector = Detector.for_export(model, pipeline, *options, reframes=reframes)
    if tiles is not None and detector is None:
        raise UsageError(
            "Tiles, as of a RandomTile, are cut and merged only around a `model` (--model). To "
            "export the steps for one tile alone, pass tiles=False (--notiles)."
        )
    checked = load(expand_paths(samples), exif_orientation, preprocessor)
    prepare = _trace_signatures(preprocessor, exif_orientation)
    # The check reads the images from `prepare`, since a model's outputs do not show them.
    held = {"prepare": prepare, "resources": models.find_resources(model, *pipeline.flat_layers())}
    metadata, reference = preprocessor.metadata, parity.Reference(preprocessor, detector)
    start = prepare
    finish: Callable[[Sample], Sample] = select_outputs
    if detector is not None:
        held[USE_THRESHOLDS] = detector.use_thresholds = tf.Variable(1.0, trainable=False)
        metadata = dataclasses.replace(metadata, thresholds=detector.thresholds)
        # All signatures share one trace of the model.
        finish = tf.function(detector.detect_with_names, autograph=False)
        if tiles is not None:
            tiled = TiledDetector(pipeline, detector, tiles, label_map)
            start, finish = _trace_signatures(tiled, exif_orientation), detector.add_names
            metadata = dataclasses.replace(metadata, tiles=dataclasses.asdict(tiles))
            reference = parity.Reference(preprocessor, None, tiled.pixels)
    serve = {name: _chain(first, finish) for name, first in start.items()}
    replaced = functools.partial(_find_replaced_files, os.path.expanduser(path), overwrite)
    with staging.staged_folder(path, _GRAPH, replaced) as draft:
        _save(draft, serve, metadata, **held)
        loaded = tf.saved_model.load(draft)
        rows = []
        for name in prepare:
            pairs = [(_run(loaded, name, each), reference(each, name)) for each in checked]
            rows.append(reference.compare(name, pairs))
        report = parity.ParityReport(os.fspath(path), len(checked), rows)
        report.enforce()
    if verbose:
        print(report)
    return report


def _trace_signatures(preprocessor: Preprocessor, exif_orientation: bool) -> dict[str, Any]:
    """Traces the method of `preprocessor` that each signature needs."""
    pixels = trace(preprocessor.pixels, _PIXELS, tf.uint8)
    return {
        "image_tensor": pixels,
        # The pipeline was trained on bytes, so that is what it gets.
        "float_image_tensor": trace(
            lambda x: pixels(tf.saturate_cast(x + 0.5, tf.uint8)), _PIXELS, tf.float32
        ),
        "encoded_image_string_tensor": trace(
            lambda x: preprocessor.files(x, exif_orientation), [None], tf.string
        ),
        "tf_example": trace(preprocessor.records, [None], tf.string),
    }


def _chain(first: Any, finish: Callable[[Sample], Sample]) -> Any:
    [spec] = first.input_signature
    return trace(lambda x: finish(first(x)), spec.shape, spec.dtype)


def trace(function: Callable[[tf.Tensor], Any], shape: Any, dtype: tf.DType) -> Any:
    """Wraps `function` as a `tf.function` of one tensor, `input_tensor`."""
    spec = tf.TensorSpec(shape, dtype, "input_tensor")
    return tf.function(lambda input_tensor: function(input_tensor), [spec], autograph=False)


def write(folder: str, signatures: dict[str, Any], **held: Any) -> None:
    """Saves concrete functions with their variables, and with `held` as attributes."""
    function = next(iter(signatures.values()))
    if any("PyFunc" in kind for kind in builtin_ops.find_used_ops(function)):
        raise UsageError(
            "A step or the model calls tf.py_function or tf.numpy_function, which an export "
            "cannot hold. Write it in TensorFlow ops."
        )
    module = tf.Module()
    module.weights = list(function.variables)
    for name, value in held.items():
        setattr(module, name, value)
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, folder, signatures, options)


def _save(folder: str, functions: dict[str, Any], metadata: ExportMetadata, **held: Any) -> None:
    signatures = {name: function.get_concrete_function() for name, function in functions.items()}
    signatures["serving_default"] = signatures["image_tensor"]
    held["__call__"] = functions["image_tensor"]
    held["facts_json"] = tf.function(lambda: tf.constant(metadata.to_json()), [], autograph=False)
    held["bit_depth"] = tf.function(lambda: tf.constant(metadata.bit_depth), [], autograph=False)
    write(folder, signatures, **held)


def _run(loaded: Any, name: str, example: Example) -> Sample:
    given = tf.constant(example.make_input(name))
    return loaded.prepare[name](given) | loaded.signatures[name](input_tensor=given)


def read_metadata(loaded: Any, signatures: Iterable[Any]) -> ExportMetadata:
    """Reads a loaded model's metadata, unless a user's code is in any of its `signatures`."""
    if hasattr(loaded, "facts_json"):
        text = loaded.facts_json().numpy()
    elif hasattr(loaded, "class_names_json"):  # Version 0.1.0 stored only the names.
        text = b'{"names": %s}' % loaded.class_names_json().numpy()
    else:
        return ExportMetadata()
    for graph in (each.graph.as_graph_def() for each in signatures):
        if not _count_saves(graph.node, _index_functions(graph)):
            return discard_inherited()
    return ExportMetadata.from_json(text)


def _is_own(path: str) -> bool:
    """Returns whether we wrote a `saved_model.pb`. A loaded export keeps all its attributes."""
    try:
        attributes, signatures, graph = _tf_compat.read_saved_model_outline(files.read_bytes(path))
        functions = _index_functions(graph)
        saves = {_count_saves(functions[name], functions) for name in signatures.values()}
    except (DecodeError, LookupError):
        return False
    return saves == {1} and attributes | signatures.keys() >= _OWN_NAMES


def _index_functions(graph: Any) -> dict[str, Any]:
    return {each.signature.name: each.node_def for each in graph.library.function}


def _count_saves(nodes: Any, functions: Mapping[str, Any]) -> int:
    """Returns how often a signature of ours has been saved, or 0 if it is not ours.

    In every release it calls a lambda of `trace` that calls another. Each later save wraps the
    signature again, and a user's function can reach ours only through one of TensorFlow's wrappers.
    """

    def list_calls(nodes: Any, prefix: str) -> list[Any]:
        names = (node.attr["f"].func.name for node in nodes if "f" in node.attr)
        return [functions[name] for name in names if name.startswith(prefix)]

    if wrapped := list_calls(nodes, _SIGNATURE):
        earlier = _count_saves(wrapped[0], functions)
        return earlier + 1 if earlier else 0
    return int(any(list_calls(body, _LAMBDA) for body in list_calls(nodes, _LAMBDA)))


def _find_replaced_files(path: str, overwrite: bool, new: list[str]) -> list[str]:
    """Returns the files of the SavedModel at `path` that the files `new` replace."""
    names = [name for name in files.list_folder(path) if not name.startswith(staging.PARTIAL)]
    if names and not (overwrite or (_GRAPH in names and _is_own(files.join(path, _GRAPH)))):
        held = "a SavedModel that detection_ops did not write" if _GRAPH in names else "other files"
        raise UsageError(
            f"{path} holds {held}. Name a new folder, such as {files.join(path, 'saved_model')}, "
            "or write there anyway with --overwrite (in Python, overwrite=True)."
        )
    weights = filter(_WEIGHTS.fullmatch, files.list_folder(files.join(path, "variables")))
    known = {*new, "fingerprint.pb", *(f"variables/{name}" for name in weights)}
    return [name for name in sorted(known) if files.exists(files.join(path, name))]
