"""The LiteRT (TFLite) model."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from detection_ops import files, staging
from detection_ops.errors import UsageError
from detection_ops.export import examples, flatbuffer, parity, quantization
from detection_ops.export.conversion import SIGNATURE, Conversion
from detection_ops.export.preparation import as_pipeline

_CHECKED_OF_CALIBRATION = 8


def litert(
    pipeline: Any,
    path: files.Path,
    *,
    model: Any = None,
    quantize: bool | str = False,
    input_size: Any = None,
    outputs: str = "detections",
    box_format: str | None = None,
    suppression: Any = None,
    label_map: Any = None,
    first_class: int | None = None,
    score_thresholds: Mapping[Any, float] | None = None,
    samples: files.Path | Iterable[files.Path] | None = None,
    tiles: bool | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> parity.ParityReport:
    """Writes a pipeline as it evaluates, alone or with a model, as a file of LiteRT builtin ops.

    Its one signature, `image_tensor`, takes uint8 `[1, H, W, 3]` as `input_tensor`. The outputs,
    the result, `pipeline`, `model`, `box_format`, `suppression`, `label_map`, `first_class`,
    `score_thresholds`, `samples` and `verbose` are as in `saved_model`; masks come per box only,
    and class names are in the file's metadata. A step that cannot convert raises `UsageError`.

    Args:
        path: The `.tflite` file or its URL. An earlier export of ours there is replaced.
        quantize: True stores the network's weights in 8 bits (dynamic-range quantisation), and
            "float16" in 16. "int8" also runs it in 8 bits, and is calibrated on `samples`.
        input_size: `(H, W)`, for a static model: fixed shapes and no control flow. By default it
            takes any size.
        outputs: "detections"; "raw", every decoded box and its scores without NMS; or "task", the
            four that the TFLite Task Library and MediaPipe expect.
        tiles: False exports a pipeline with `RandomTile`, for tiles that you cut yourself. By
            default it is refused, because only a SavedModel can cut them.
        overwrite: Whether to replace any other file at `path`.

    Example:
        >>> export.litert(layers.Letterbox(32), "letterbox.tflite", verbose=False).path
        'letterbox.tflite'
    """
    pipeline, mode = as_pipeline(pipeline), quantization.mode_of(quantize)
    check_target(path, "LiteRT", _is_own, overwrite)
    options = (box_format, suppression, label_map, first_class, score_thresholds)
    job = Conversion(pipeline, model, options, input_size, outputs, "LiteRT", tiles)
    paths = examples.paths_of(samples)
    if isinstance(mode, str) and model is None:
        raise UsageError(f'quantize="{mode}" needs a `model`.')
    if mode == "int8" and not paths:
        raise UsageError(
            'quantize="int8" measures its ranges on real images. Pass about 100 as `samples` '
            "(--samples or --input)."
        )
    tried = job.to_try(paths[:: -(-len(paths) // _CHECKED_OF_CALIBRATION) if mode == "int8" else 1])
    whole = job.traced(job.finish)
    content = unquantized = job.converted(whole)
    job.require_static(content, whole)
    if mode == "int8":
        images = (job.fitted(examples.read(x, True, job.preparation)).pixels for x in paths)
        content = quantization.int8(content, images)
    elif mode:
        content = quantization.float16(content) if mode == "float16" else job.converted(whole, True)
    changed = quantization.summary(unquantized, content, mode) if mode else ""
    runners = []
    if job.detector:  # Detections do not show the image, so the pipeline is checked alone as well.
        content = flatbuffer.with_metadata(content, job.facts, outputs == "task")
        runners.append(runner(job.converted(job.traced(job.alone))))
    report = job.check(path, tried, [runner(content), *runners])
    if (row := report.differences[0]).found and changed:
        changed += f" The boxes that are found again have a mean IoU of {row.iou:.3f}."
    report = dataclasses.replace(report, quantization=changed)
    report.enforce(bool(mode))
    staging.write_bytes(path, content)
    if verbose:
        print(report)
    return report


def runner(content: bytes) -> Any:
    """The function that runs a model's one signature."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        Interpreter = tf.lite.Interpreter
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TensorFlow's own interpreter announces its end.
        return Interpreter(model_content=content).get_signature_runner()


def check_target(
    path: files.Path, kind: str, is_own: Callable[[bytes], bool], overwrite: bool
) -> None:
    """Refuses a folder and, unless told to `overwrite` it, a file that is no export of ours."""
    name = os.path.expanduser(path)
    if files.is_folder(name) or name.endswith(("/", os.sep)):
        raise UsageError(f"{name} is a folder. Name a file for the {kind} model.")
    if overwrite or not (files.exists(name) and files.size(name)):
        return
    if not is_own(files.read_bytes(name)):
        raise UsageError(
            f"{name} exists and is no {kind} model that detection_ops wrote. Choose another path, "
            "or replace it with --overwrite (in Python, overwrite=True)."
        )


def _is_own(content: bytes) -> bool:
    """Every release has written one signature, whose name and input no converter uses."""
    if content[4:8] != b"TFL3":
        return False
    try:
        [signature] = flatbuffer.unpacked(content).signatureDefs
        names = [signature.signatureKey, *(each.name for each in signature.inputs)]
    except Exception:  # A damaged file raises whatever its offsets lead to.
        return False
    return names == [SIGNATURE.encode(), b"input_tensor"]
