"""Exports a LiteRT (TFLite) model."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from detection_ops import files, staging
from detection_ops.errors import UsageError
from detection_ops.export import examples, flatbuffer, overwriting, parity, quantization
from detection_ops.export.conversion import SIGNATURE, Converter
from detection_ops.export.preprocessing import as_pipeline, select_outputs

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
    overwriting.check_target(path, "LiteRT", _is_own, overwrite)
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
    model_file, runners = flatbuffer.unpack(content), []
    model_file.description = overwriting.BLANK_CHECKSUM
    if converter.detector is None:
        content = flatbuffer.pack(model_file)
    else:
        content = flatbuffer.pack_with_metadata(model_file, converter.metadata, outputs == "task")
        # Detections do not show the image, so the pipeline is checked alone as well.
        runners.append(make_runner(converter.convert(converter.trace(select_outputs))))
    report = converter.check(path, checked, [make_runner(content), *runners])
    if (row := report.differences[0]).found and changed:
        changed += f" The boxes that are found again have a mean IoU of {row.iou:.3f}."
    report = dataclasses.replace(report, quantization=changed)
    report.enforce(bool(mode))
    staging.write_bytes(path, overwriting.fill_checksum(content))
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


def _is_own(content: bytes) -> bool:
    """Recognises our exports by their signature, its input's name, and its batch of one image."""
    if content[4:8] != b"TFL3":
        return False
    try:
        model = flatbuffer.unpack(content)
        [signature] = model.signatureDefs
        [given] = signature.inputs
        tensor = model.subgraphs[0].tensors[given.tensorIndex]
        # What a user converts from a SavedModel of ours has these names too, but any batch size.
        batch_size = (tensor.shape if tensor.shapeSignature is None else tensor.shapeSignature)[0]
    except Exception:  # A damaged file raises whatever its offsets lead to.
        return False
    found = (signature.signatureKey, given.name, batch_size)
    return found == (SIGNATURE.encode(), b"input_tensor", 1)
