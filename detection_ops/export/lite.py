"""The LiteRT (TFLite) model."""

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import tensorflow as tf

from detection_ops import files, staging
from detection_ops.errors import UsageError
from detection_ops.export import builtin_ops, models, parity, saved
from detection_ops.export.detector import Detector
from detection_ops.export.examples import examples
from detection_ops.export.preparation import Preparation, as_pipeline, name_of

_SIGNATURE = "image_tensor"


def litert(
    pipeline: Any,
    path: files.Path,
    *,
    model: Any = None,
    quantize: bool = False,
    box_format: str | None = None,
    suppression: Any = None,
    label_map: Any = None,
    first_class: int | None = None,
    samples: files.Path | Iterable[files.Path] | None = None,
    verbose: bool = True,
) -> parity.ParityReport:
    """Writes a pipeline as it evaluates, alone or with a model, as a file of LiteRT builtin ops.

    Its one signature, `image_tensor`, takes uint8 `[1, H, W, 3]` of any size as `input_tensor`.
    The outputs, the result, `pipeline`, `model`, `box_format`, `suppression`, `label_map`,
    `first_class`, `samples` and `verbose` are as in `saved_model`; masks come per box only. A step
    that cannot convert raises `UsageError`.

    Args:
        path: The `.tflite` file or its URL.
        quantize: Whether to store the model's weights in 8 bits (dynamic-range quantisation).

    Example:
        >>> export.litert(layers.Letterbox(32), "letterbox.tflite", verbose=False).path
        'letterbox.tflite'
    """
    pipeline = as_pipeline(pipeline)
    _refuse_other_content(os.path.expanduser(path))
    models.refuse_half_precision(model)
    preparation = Preparation(pipeline)
    options = (box_format, suppression, label_map, first_class)
    detector = Detector.of(model, pipeline, *options, reframes=False)
    tried = examples(samples, True, preparation)
    resources = models.resources(model, *pipeline.flat_layers())

    def traced(finish: Callable[[Any], Any]) -> Any:
        return _trace(lambda image: finish(preparation.one(image)))

    def stages() -> Iterator[tuple[str, Callable[[], Any]]]:
        for count, step in enumerate([*preparation.steps, *preparation.batch_steps], 1):
            so_far = functools.partial(preparation.one, steps=count)
            yield name_of(step), functools.partial(_trace, so_far)
        yield "The model", lambda: whole

    def converted(function: Any, quantize: bool) -> bytes:
        try:
            return _convert(function, quantize, resources)
        except Exception as error:  # The converter's own error class is private.
            if kinds := builtin_ops.named_by(error):
                raise builtin_ops.error_for(kinds, stages()) from error
            raise

    whole = traced(saved.outputs_of(detector))
    if kinds := builtin_ops.unsupported(builtin_ops.used_ops(whole)):
        raise builtin_ops.error_for(kinds, stages())
    content = converted(whole, quantize)
    runners = [runner(content)]
    if detector:  # Detections do not show the image, so the pipeline is checked alone as well.
        runners.append(runner(converted(traced(saved.outputs_of(None)), False)))
    reference = parity.Reference(preparation, detector)
    pairs = []
    for each in tried:
        answers = [run(input_tensor=each.input_for(_SIGNATURE)) for run in runners]
        pairs.append((answers[0] | answers[-1], reference(each, _SIGNATURE)))
    report = parity.ParityReport(
        os.fspath(path), len(tried), [reference.compare(_SIGNATURE, pairs)]
    )
    report.enforce(quantize)
    staging.write_bytes(path, content)
    if verbose:
        print(report)
    return report


def _trace(function: Callable[[tf.Tensor], Any]) -> Any:
    """Traces a function of one image, which arrives as a batch of one."""
    traced = saved.trace(lambda images: function(images[0]), [1, None, None, 3], tf.uint8)
    return traced.get_concrete_function()


def _convert(function: Any, quantize: bool, resources: list[Any]) -> bytes:
    # Only the way through a SavedModel converts Keras 3's weights on every TensorFlow.
    with staging.scratch_folder() as folder:
        saved.write(folder, {_SIGNATURE: function}, resources=resources)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=[_SIGNATURE])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if quantize else []
        return converter.convert()


def runner(content: bytes) -> Any:
    """The function that runs a model's one signature."""
    try:
        from ai_edge_litert.interpreter import Interpreter
    except ImportError:
        Interpreter = tf.lite.Interpreter
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TensorFlow's own interpreter announces its end.
        return Interpreter(model_content=content).get_signature_runner()


def _refuse_other_content(path: str) -> None:
    if files.is_folder(path) or path.endswith(("/", os.sep)):
        raise UsageError(f"{path} is a folder. Name a file, such as model.tflite.")
    if files.exists(path) and not path.endswith(".tflite"):
        with files.open_binary(path) as stream:
            if (head := stream.read(8)) and head[4:] != b"TFL3":
                raise UsageError(f"{path} exists and is no LiteRT model. Choose another path.")
