"""Runs a model on images: an export of any kind, or a Keras model with its pipeline."""

import contextlib
import functools
import os
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import data, fields, files, layers
from detection_ops.drawing import detections
from detection_ops.drawing.detections import Arrays
from detection_ops.errors import DataError, MissingFileError, UsageError
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.evaluation.truth import Truth
from detection_ops.export import detector, flatbuffer, lite, models, onnx_model, saved
from detection_ops.export.fitting import InputResizer
from detection_ops.export.metadata import ExportMetadata
from detection_ops.export.preprocessing import Preprocessor


class Export:
    """A SavedModel, a LiteRT or an ONNX model: its path, or what its runtime loaded.

    Args:
        limit: For scoring: how many detections to keep of an export that has no NMS.

    Attributes:
        facts: What it states about its classes and its input.
        names: Its class names by id, as far as they are known yet.
        takes_files: Whether it decodes JPEG files itself.
    """

    def __init__(self, model: Any, limit: int = 0) -> None:
        self._limit, self._rows = limit, 0
        self._name, facts, shape = "The export", ExportMetadata(), []
        if is_path(model):
            self._name = os.fspath(model)
            model, facts = _load_export(self._name)
        self._model = model  # Its signatures alone do not keep its variables alive.
        self._run_files = None
        if hasattr(model, "signatures"):
            own = model.signatures
            self._run = own.get("image_tensor", own.get("serving_default"))
            self._run_files = own.get("encoded_image_string_tensor")
            facts = saved.read_metadata(model, filter(None, (self._run, self._run_files)))
        elif hasattr(model, "get_modelmeta"):
            self._run, shape = onnx_model.make_runner(model), model.get_inputs()[0].shape
            facts = onnx_model.read_metadata(model)
        else:
            is_interpreter = hasattr(model, "get_signature_runner")
            self._run = model.get_signature_runner() if is_interpreter else model
            shape = next(iter(self._run.get_input_details().values()))["shape_signature"].tolist()
        self.facts, self.names, self.bit_depth = facts, facts.names, facts.bit_depth
        self.takes_files = self._run_files is not None
        is_static = len(shape) == 4 and all(isinstance(x, int) and x > 0 for x in shape[1:3])
        self._fitter = InputResizer(shape[1:3], facts) if is_static else None

    def __call__(self, image: bytes | np.ndarray) -> Arrays:
        """One image's detections. A static model gets it at its size, and one without NMS ours."""
        if isinstance(image, bytes):
            return self._found(self._run_files, np.array([image], object))
        if self._fitter is None:
            return self._found(self._run, image[None])
        pixels, window = self._fitter(image)
        return self._fitter.restore(self._found(self._run, pixels[None]), window)

    def _found(self, run: Any, given: np.ndarray) -> Arrays:
        is_saved = hasattr(self._model, "signatures")
        try:
            if run is None:
                raise ValueError(f"its signatures are {sorted(self._model.signatures)}")
            batch = tf.constant(given) if is_saved else np.ascontiguousarray(given)
            outputs = run(input_tensor=batch)
            is_raw = detector.RAW_BOXES in outputs and detector.BOXES not in outputs
            outputs = self._from_raw(outputs) if is_raw else outputs
            found, self._rows = detections.select_image(outputs), outputs[detector.SCORES].shape[-1]
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"{self._name} is no detector that takes uint8 images as `input_tensor`. "
                f"Export the pipeline with a model. It fails with: {error}"
            ) from error
        self.names = detections.collect_names(found) | self.names
        return found

    @functools.cached_property
    def _from_raw(self) -> Any:
        nms = layers.NonMaxSuppression()
        nms = detector.widen(nms, self._limit) if self._limit else nms
        return tf.function(
            lambda raw: detector.from_raw(raw, nms), autograph=False, reduce_retracing=True
        )

    def on(self, truth: Truth) -> Iterator[Arrays]:
        """Each image's detections, with a SavedModel's score thresholds turned off."""
        with contextlib.ExitStack() as stack:
            if (switch := getattr(self._model, saved.USE_THRESHOLDS, None)) is not None:
                stack.callback(switch.assign, switch.numpy())
                switch.assign(0)
            yield from map(self, truth.stored("jpeg" if self.takes_files else "none"))

    def warn_of_limits(self, found: ObjectTable, truth: Truth) -> None:
        """Says so if what is built into the export holds its scores down."""
        objects, rows = (
            np.bincount(x.images, minlength=len(truth.images)) for x in (truth.objects, found)
        )
        if not self.facts.tiles and ((rows == self._rows) & (objects > rows)).any():
            warnings.warn(
                f"{self._name} gives at most {self._rows:,} detections, and an image has "
                f"{objects.max():,} objects. Export it with a larger max_detections.",
                stacklevel=3,
            )


class InProcess:
    """A model and its pipeline, run as an export of them would be. `options` go to `Detector`."""

    takes_files = False

    def __init__(self, model: Any, pipeline: layers.Pipeline, batch_size: int, **options: Any):
        self.detector = finder = detector.Detector(model, pipeline, **options)
        self.names = finder.names
        self._preparation, self._batch_size = Preprocessor(pipeline), batch_size
        self.bit_depth = self._preparation.bit_depth
        self._batches: Any = None
        self._detect: Any = finder
        if models.can_trace(finder.model):
            self._detect = tf.function(finder.__call__, autograph=False, reduce_retracing=True)
        self._prepare = saved.trace(self._preparation.pixels, [1, None, None, 3], tf.uint8)

    def __call__(self, pixels: Any) -> Arrays:
        return detections.select_image(self._detect(self._prepare(pixels[None])))

    def get_ready(self, truth: Truth) -> None:
        """Traces the model for the batches of `truth`, so that an unusable one fails early."""
        if self._batches is not None:
            return
        steps, later = self._preparation.steps, self._preparation.batch_steps
        own = [step for step in steps if not any(step is each for each in truth.reading)]
        pipeline = layers.Pipeline([*truth.reading, *own, *later])
        batches = data.load(truth.entries, pipeline, batch_size=self._batch_size)
        if models.can_trace(self.detector.model):
            self._detect = self._detect.get_concrete_function(
                detector.select_inputs(batches.element_spec)
            )
        self._batches = batches

    def on(self, truth: Truth) -> Iterator[Arrays]:
        """Each image's detections with the model's current weights."""
        self.get_ready(truth)
        for batch in self._batches:
            outputs = {k: v.numpy() for k, v in self._detect(detector.select_inputs(batch)).items()}
            for index in range(len(outputs[fields.NUM_DETECTIONS])):
                yield detections.select_image(outputs, index)


def make_runner(
    model: Any,
    pipeline: Any,
    batch_size: int = 1,
    first_class: int | None = None,
    limit: int = 0,
    **options: Any,
) -> Export | InProcess:
    """Returns what runs `model`. The other arguments are those of a `Detector`."""
    if is_export(model):
        refuse_options(options)
        return Export(model, limit)
    if pipeline is None:
        raise UsageError(
            "A model that is no export needs the `pipeline` (--config) that it was trained with."
        )
    model = keras_model(os.fspath(model)) if is_keras_file(model) else model
    return InProcess(model, pipeline, batch_size, first_class=first_class, limit=limit, **options)


def refuse_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"`{name}` is for a model that is no export. Leave it out.")


def is_path(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def is_keras_file(model: Any) -> bool:
    return is_path(model) and os.fspath(model).endswith((".keras", ".h5"))


def is_export(model: Any) -> bool:
    marks = ("signatures", "get_signature_runner", "get_input_details", "get_modelmeta")
    return (is_path(model) and not is_keras_file(model)) or any(hasattr(model, x) for x in marks)


def _load_export(path: str) -> tuple[Any, ExportMetadata]:
    """Returns the loaded model, and a LiteRT file's metadata, which its runtime does not keep."""
    path = os.path.expanduser(path)
    kinds = "Name a SavedModel's folder, or a .tflite, .onnx or .keras file."
    if not files.exists(path):
        raise MissingFileError(f"{path} does not exist. {kinds}")
    if files.is_folder(path):
        if not files.exists(files.join(path, "saved_model.pb")):
            raise DataError(f"{path} holds no saved_model.pb. Name the folder that does.")
        return tf.saved_model.load(path), ExportMetadata()
    content = files.read_bytes(path)
    try:
        if path.lower().endswith(".onnx") or onnx_model.has_our_producer(content):
            return onnx_model.open_session(content), ExportMetadata()
        return lite.make_runner(content), flatbuffer.read_metadata(content)
    except UsageError:
        raise
    except ValueError as error:
        raise DataError(f"{path} does not load as a model ({error}). {kinds}") from None


def keras_model(path: str) -> Any:
    with files.open_binary(path) as stream:
        if not path.endswith(".h5") and not zipfile.is_zipfile(stream):
            raise DataError(f'{path} is no Keras model. Write one with model.save("model.keras").')
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Skipping variable loading for optimizer")
            # Safe mode, the default, refuses Python code stored in the file.
            return keras.saving.load_model(os.path.expanduser(path), compile=False)
    except (ImportError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        cause = str(error).rpartition("Exception encountered: ")[2].split(" Full object config")[0]
        raise DataError(
            f"{path} does not load: {cause[:500]}\nInstall what the model was made with, such as "
            "keras-hub, and name the module of any layers of your own with --import_module."
        ) from None
