"""Runs the LiteRT converter on a pipeline and a model, for LiteRT and ONNX exports."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, files, layers, staging
from detection_ops.engine.kinds import Sample
from detection_ops.engine.render.tensorflow import resample
from detection_ops.errors import UsageError
from detection_ops.export import builtin_ops, examples, fitting, flatbuffer, models, parity, saved
from detection_ops.export.detector import RAW_BOXES, Detector, from_raw
from detection_ops.export.preprocessing import Preprocessor, select_outputs, step_name
from detection_ops.export.tiling import refuse_tiles
from detection_ops.layers import arguments

SIGNATURE = "image_tensor"
OUTPUTS = ("detections", "raw", "task")

Finish = Callable[[Sample], Sample]


class Converter:
    """Converts and checks one export. The arguments are those of `export.litert`.

    `target` names the format in errors.

    Attributes:
        finish: Turns a preprocessed batch into the outputs, without class names.
    """

    def __init__(
        self,
        pipeline: layers.Pipeline,
        model: Any,
        options: Sequence[Any],
        input_size: Any,
        outputs: str,
        target: str,
        tiles: bool | None,
    ) -> None:
        refuse_tiles(pipeline, tiles, target)
        try:
            self.size = None if input_size is None else arguments.size(input_size, "input_size")
            self.outputs = arguments.one_of(outputs, "outputs", OUTPUTS)
        except ValueError as error:
            raise UsageError(str(error)) from None
        models.refuse_half_precision(model, target)
        self.preprocessor, self.target = Preprocessor(pipeline, options[2]), target
        self.detector = detector = Detector.for_export(model, pipeline, *options, reframes=False)
        if detector is None and outputs != "detections":
            raise UsageError(f'outputs="{outputs}" needs a `model`.')
        if outputs == "task" and self.size is None:
            raise UsageError('outputs="task" needs an `input_size`, such as that of the camera.')
        if outputs == "raw" and detector and (detector.suppression or detector.thresholds):
            raise UsageError(
                'outputs="raw" leaves NMS out. Leave out `suppression` and `score_thresholds` too.'
            )
        self.finish: Finish = select_outputs
        if detector is not None:
            special = {"raw": detector.raw, "task": detector.detect_for_tasks}
            self.finish = special.get(outputs, detector)
        thresholds = detector.thresholds if detector else {}
        self.metadata = dataclasses.replace(self.preprocessor.metadata, thresholds=thresholds)
        self._fitter = self.size and fitting.InputResizer(self.size, self.metadata)
        self._resources = models.find_resources(model, *pipeline.flat_layers())

    def trace(self, finish: Finish, steps: int | None = None) -> Any:
        """Traces the export for a batch of one image, optionally through only the first `steps`."""
        shape = [1, *(self.size or (None, None)), 3]

        def function(images: tf.Tensor) -> Sample:
            with _tf_compat.fold_constants() if self.size else contextlib.nullcontext():
                batch = self.preprocessor.single_image(tf.squeeze(images, [0]), steps)
            return finish(batch)

        token = resample.shrink_in_bands.set(True)
        try:
            return saved.trace(function, shape, tf.uint8).get_concrete_function()
        finally:
            resample.shrink_in_bands.reset(token)

    def trace_stages(self, function: Any) -> Iterator[tuple[str, Any]]:
        """Yields the name of each step and of the model, with the export traced up to it."""
        for count, step in enumerate([*self.preprocessor.steps, *self.preprocessor.batch_steps], 1):
            yield step_name(step), self.trace(select_outputs, count)
        yield "The model", function

    def convert(self, function: Any, weights_in_8_bits: bool = False) -> bytes:
        """Returns the LiteRT model, or raises a `UsageError` that names the stage that fails."""
        kinds = builtin_ops.find_unsupported(builtin_ops.find_used_ops(function))
        try:
            if not kinds:
                return self._run_converter(function, weights_in_8_bits)
        except Exception as error:  # The converter's own error class is private.
            if not (kinds := builtin_ops.parse_failed_ops(error)):
                raise
        raise builtin_ops.make_error(kinds, self.trace_stages(function), self.target)

    def _run_converter(self, function: Any, weights_in_8_bits: bool) -> bytes:
        # Only the way through a SavedModel converts Keras 3's weights on every TensorFlow.
        with staging.scratch_folder() as folder:
            saved.write(folder, {SIGNATURE: function}, resources=self._resources)
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=[SIGNATURE])
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
            converter.optimizations = [tf.lite.Optimize.DEFAULT] if weights_in_8_bits else []
            return converter.convert()

    def require_static(self, content: bytes, function: Any) -> None:
        """Raises an error that names the first stage with control flow or a dynamic size."""
        if self.size is not None and (problem := flatbuffer.find_dynamic_op(content)):
            stages = self.trace_stages(function)
            name = next(name for name, x in stages if flatbuffer.find_dynamic_op(self.convert(x)))
            rotated = "If it gives oriented boxes, their NMS is a loop: pass suppression=False. "
            raise UsageError(
                f"{name} cannot be part of a static model: it needs {problem}. "
                + (rotated if name == "The model" else "")
                + "Write it with fixed shapes and tf.where, or leave out `input_size`."
            )

    def fit_to_input(self, example: examples.Example) -> examples.Example:
        if not self._fitter:
            return example
        return dataclasses.replace(example, pixels=self._fitter(example.pixels)[0])

    def load_examples(self, paths: Sequence[str]) -> list[examples.Example]:
        return [*map(self.fit_to_input, examples.load(paths, True, self.preprocessor))]

    def check(
        self, path: files.Path, checked: Sequence[Any], runners: Sequence[Any]
    ) -> parity.ParityReport:
        """Checks parity. `runners` run the export and then, if it has a model, its pipeline."""
        detect: Any = self.detector
        if self.detector and self.outputs == "raw":
            detect = lambda batch: from_raw(self.finish(batch))  # noqa: E731
        reference, pairs = parity.Reference(self.preprocessor, detect), []
        for each in checked:
            pixels = np.ascontiguousarray(each.make_input(SIGNATURE))
            first, *others = (run(input_tensor=pixels) for run in runners)
            first = from_raw(first) if RAW_BOXES in first else first
            pairs.append((first | (others[0] if others else {}), reference(each, SIGNATURE)))
        rows = [reference.compare(SIGNATURE, pairs)]
        return parity.ParityReport(os.fspath(path), len(checked), rows)
