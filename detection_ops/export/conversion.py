"""A pipeline and a model through the LiteRT converter: the way of LiteRT and ONNX exports."""

import contextlib
import dataclasses
import functools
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
from detection_ops.export.facts import Facts
from detection_ops.export.preparation import Preparation, name_of
from detection_ops.export.tiling import refuse_tiles
from detection_ops.layers import arguments

SIGNATURE = "image_tensor"
OUTPUTS = ("detections", "raw", "task")

Finish = Callable[[Sample], Sample]


class Conversion:
    """The arguments are those of `export.litert`. `target` names the format in errors.

    Attributes:
        finish: From a prepared batch to the outputs, without class names.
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
        self.preparation, self.target = Preparation(pipeline, options[2]), target
        self.detector = detector = Detector.of(model, pipeline, *options, reframes=False)
        if detector is None and outputs != "detections":
            raise UsageError(f'outputs="{outputs}" needs a `model`.')
        if outputs == "task" and self.size is None:
            raise UsageError('outputs="task" needs an `input_size`, such as that of the camera.')
        if outputs == "raw" and detector and (detector.suppression or detector.thresholds):
            raise UsageError(
                'outputs="raw" leaves NMS out. Leave out `suppression` and `score_thresholds` too.'
            )
        self.alone = self.finish = saved.outputs_of(None)
        if detector is not None:
            self.finish = {"raw": detector.raw, "task": detector.for_tasks}.get(outputs, detector)
        facts = Facts.from_pipeline(pipeline, options[2])
        self.facts = dataclasses.replace(facts, thresholds=detector.thresholds if detector else {})
        self._fitter = self.size and fitting.Fitter(self.size, self.facts)
        self._resources = models.resources(model, *pipeline.flat_layers())

    def traced(self, finish: Finish, steps: int | None = None) -> Any:
        """The concrete function of one image, which arrives as a batch of one."""
        shape = [1, *(self.size or (None, None)), 3]

        def function(images: tf.Tensor) -> Sample:
            with _tf_compat.folding_constants() if self.size else contextlib.nullcontext():
                batch = self.preparation.one(tf.squeeze(images, [0]), steps)
            return finish(batch)

        token = resample.in_bands.set(True)
        try:
            return saved.trace(function, shape, tf.uint8).get_concrete_function()
        finally:
            resample.in_bands.reset(token)

    def stages(self, whole: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        """The name of each step and then the model, and what traces all up to it."""
        for count, step in enumerate([*self.preparation.steps, *self.preparation.batch_steps], 1):
            yield name_of(step), functools.partial(self.traced, self.alone, count)
        yield "The model", lambda: whole

    def converted(self, function: Any, weights_in_8_bits: bool = False) -> bytes:
        """The LiteRT model. What cannot convert raises a `UsageError` that names its stage."""
        kinds = builtin_ops.unsupported(builtin_ops.used_ops(function))
        try:
            if not kinds:
                return self._convert(function, weights_in_8_bits)
        except Exception as error:  # The converter's own error class is private.
            if not (kinds := builtin_ops.named_by(error)):
                raise
        raise builtin_ops.error_for(kinds, self.stages(function), self.target)

    def _convert(self, function: Any, weights_in_8_bits: bool) -> bytes:
        # Only the way through a SavedModel converts Keras 3's weights on every TensorFlow.
        with staging.scratch_folder() as folder:
            saved.write(folder, {SIGNATURE: function}, resources=self._resources)
            converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=[SIGNATURE])
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
            converter.optimizations = [tf.lite.Optimize.DEFAULT] if weights_in_8_bits else []
            return converter.convert()

    def require_static(self, content: bytes, function: Any) -> None:
        """Names the first stage that leaves control flow or a size that depends on values."""
        if self.size is not None and (problem := flatbuffer.not_static(content)):
            stages = self.stages(function)
            name = next(
                name for name, trace in stages if flatbuffer.not_static(self.converted(trace()))
            )
            rotated = "If it gives oriented boxes, their NMS is a loop: pass suppression=False. "
            raise UsageError(
                f"{name} cannot be part of a static model: it needs {problem}. "
                + (rotated if name == "The model" else "")
                + "Write it with fixed shapes and tf.where, or leave out `input_size`."
            )

    def fitted(self, example: examples.Example) -> examples.Example:
        if not self._fitter:
            return example
        return dataclasses.replace(example, pixels=self._fitter(example.pixels)[0])

    def to_try(self, paths: Sequence[str]) -> list[examples.Example]:
        return [*map(self.fitted, examples.examples(paths, True, self.preparation))]

    def check(
        self, path: files.Path, tried: Sequence[Any], runners: Sequence[Any]
    ) -> parity.ParityReport:
        """`runners` run the export and then, if it has a model, its pipeline alone."""
        detect: Any = self.detector
        if self.detector and self.outputs == "raw":
            detect = lambda batch: from_raw(self.finish(batch))  # noqa: E731
        reference, pairs = parity.Reference(self.preparation, detect), []
        for each in tried:
            pixels = np.ascontiguousarray(each.input_for(SIGNATURE))
            first, *others = (run(input_tensor=pixels) for run in runners)
            first = from_raw(first) if RAW_BOXES in first else first
            pairs.append((first | (others[0] if others else {}), reference(each, SIGNATURE)))
        rows = [reference.compare(SIGNATURE, pairs)]
        return parity.ParityReport(os.fspath(path), len(tried), rows)
