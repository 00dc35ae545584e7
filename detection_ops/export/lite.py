"""Exports a LiteRT (TFLite) model."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from detection_ops import files, staging
from detection_ops.errors import UsageError
from detection_ops.export import examples, flatbuffer, parity, quantization
from detection_ops.export.conversion import SIGNATURE, Converter
from detection_ops.export.preprocessing import as_pipeline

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
    """Exports a pipeline in evaluation mode, alone or with a model, in LiteRT's builtin ops.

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
    pipeline, mode = as_pipeline(pipeline), quantization.parse_mode(quantize)
    check_target(path, "LiteRT", _is_own, overwrite)
    options = (box_format, suppression, label_map, first_class, score_thresholds)
    converter = Converter(pipeline, model, options, input_size, outputs, "LiteRT", tiles)
    paths = examples.expand_paths(samples)
    if isinstance(mode, str) and model is None:
        raise UsageError(f'quantize="{mode}" needs a `model`.')
    if mode == "int8" and not paths:
        raise UsageError(
            'quantize="int8" measures its ranges on real images. Pass about 100 as `samples` '
            "(--samples or --input)."
        )
    checked = converter.load_examples(
        paths[:: -(-len(paths) // _CHECKED_OF_CALIBRATION) if mode == "int8" else 1]
    )
    function = converter.trace(converter.finish)
    content = unquantized = converter.convert(function)
    converter.require_static(content, function)
    if mode == "int8":
        loaded = (examples.read(each, True, converter.preprocessor) for each in paths)
        images = (converter.fit_to_input(example).pixels for example in loaded)
        content = quantization.to_int8(content, images)
    elif mode == "float16":
        content = quantization.to_float16(content)
    elif mode:
        content = converter.convert(function, weights_in_8_bits=True)
    changed = quantization.summarize(unquantized, content, mode) if mode else ""
    runners = []
    if (
        converter.detector
    ):  # Detections do not show the image, so the pipeline is checked alone as well.
        content = flatbuffer.add_metadata(content, converter.metadata, outputs == "task")
        runners.append(make_runner(converter.convert(converter.trace(converter.pipeline_outputs))))
    report = converter.check(path, checked, [make_runner(content), *runners])
    if (row := report.differences[0]).found and changed:
        changed += f" The boxes that are found again have a mean IoU of {row.iou:.3f}."
    report = dataclasses.replace(report, quantization=changed)
    report.enforce(bool(mode))
    staging.write_bytes(path, content)
    if verbose:
        print(report)
    return report


def make_runner(content: bytes) -> Any:
    """Returns the function that runs a model's only signature."""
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
    """Refuses a folder. Without `overwrite`, it also refuses a file that is not our export."""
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
    """Recognises our exports by their signature and input names, which no converter uses."""
    if content[4:8] != b"TFL3":
        return False
    try:
        [signature] = flatbuffer.unpack(content).signatureDefs
        names = [signature.signatureKey, *(each.name for each in signature.inputs)]
    except Exception:  # A damaged file raises whatever its offsets lead to.
        return False
    return names == [SIGNATURE.encode(), b"input_tensor"]
