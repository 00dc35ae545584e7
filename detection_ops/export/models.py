"""Calls and inspects Keras and KerasHub models. KerasHub itself is never imported."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, layers
from detection_ops.errors import UsageError
from detection_ops.layers.base import call_with_options
from detection_ops.layers.resizing import Resizer

_SCALERS = (keras.layers.Rescaling, keras.layers.Normalization)


def predict(model: Any, images: tf.Tensor) -> tuple[Any, layers.NonMaxSuppression | None]:
    """Returns a model's predictions, and the NMS that it asks for."""
    if not isinstance(model, keras.layers.Layer):
        return call_with_options(model, images, training=False), None
    inputs = getattr(model, "inputs", None) or [None]
    images = tf.cast(images, getattr(inputs[0], "dtype", "float32"))
    if can_trace(model):
        return _call_and_decode(model, images)
    raw, suppression = _call_and_decode(model, keras.ops.convert_to_tensor(images.numpy()))
    return keras.tree.map_structure(keras.ops.convert_to_numpy, raw), suppression


def can_trace(model: Any) -> bool:
    """Returns whether a model is made of TensorFlow ops, unlike one on another Keras backend."""
    return not isinstance(model, keras.layers.Layer) or keras.backend.backend() == "tensorflow"


def _call_and_decode(model: Any, images: Any) -> tuple[Any, layers.NonMaxSuppression | None]:
    raw = model(images, training=False)
    if not hasattr(model, "decode_predictions"):
        return raw, None
    decoder: Any = getattr(model, "prediction_decoder", None)
    if not type(decoder).__module__.startswith("keras_hub."):
        return model.decode_predictions(raw, images), None
    # KerasHub's NMS needs a fixed batch size, so ours takes its place and its settings.
    ours = layers.NonMaxSuppression(
        decoder.iou_threshold, decoder.confidence_threshold, decoder.max_detections, per_class=False
    )
    return type(model).decode_predictions(_DetectorWithoutNms(model), raw, images), ours


class _DetectorWithoutNms:
    """A KerasHub detector whose decoder lets every box through. The model stays as it is."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self.prediction_decoder = self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def __call__(self, boxes: tf.Tensor, scores: tf.Tensor, images: Any = None) -> Any:
        from_logits = self._model.prediction_decoder.from_logits
        return {"boxes": boxes, "scores": keras.ops.sigmoid(scores) if from_logits else scores}


def _find_d_fine_class(model: Any) -> Any:
    """Returns KerasHub's D-FINE class if the model is one, and otherwise None."""
    return next((cls for cls in type(model).__mro__ if cls.__name__ == "DFineObjectDetector"), None)


def box_format(model: Any) -> str | None:
    """Returns the format of a model's detections, if the model states one."""
    return "yxyx" if _find_d_fine_class(model) else getattr(model, "bounding_box_format", None)


def check_targets(model: Any, pipeline: layers.Pipeline) -> None:
    """Raises `UsageError` if a KerasHub detector would misread the pipeline's batches."""
    if not any(cls.__module__.startswith("keras_hub.") for cls in type(model).__mro__):
        return
    d_fine = _find_d_fine_class(model)
    wanted = "rel_center_xywh" if d_fine else box_format(model)
    for layer in pipeline.flat_layers():
        if isinstance(layer, layers.ToKerasTargets) and wanted not in (None, layer.box_format):
            raise UsageError(
                f'The loss of {type(model).__name__} reads boxes as "{wanted}". End the pipeline '
                f'with ToKerasTargets("{wanted}"). Received: box_format={layer.box_format!r}'
            )
    if d_fine and getattr(model.compute_loss, "__func__", None) is d_fine.compute_loss:
        raise UsageError(
            "KerasHub's D-FINE loss counts padding rows as objects, and compares every image with "
            "the first one's boxes. Call losses.use_per_image_loss(model) before `fit`."
        )


def refuse_own_preprocessing(model: Any, pipeline: layers.Pipeline) -> None:
    """Raises `UsageError` if the model would resize or normalise what the pipeline gives it."""
    converter = getattr(getattr(model, "preprocessor", None), "image_converter", None)
    size, scale, offset = (getattr(converter, x, None) for x in ("image_size", "scale", "offset"))
    work = {}
    if size is not None:
        work["resize"] = f"Letterbox({tuple(size)})"
    if scale is not None or offset is not None:
        std = 1 / np.float64(1 if scale is None else scale)
        mean = 0 - np.float64(0 if offset is None else offset) * std
        work["normalise"] = f"Normalize({mean.round(3).tolist()}, {std.round(3).tolist()})"
    if work:
        raise UsageError(
            f"The model's own preprocessor would {' and '.join(work)} each image a second time, "
            "after the pipeline. Build the model with preprocessor=None, or set "
            "model.preprocessor = None, before you train it. In the pipeline that work is "
            f"{' and '.join(work.values())}."
        )
    steps = pipeline.flat_layers()
    for layer in _find_leading_layers(model):
        verb, kind = ("normalise", layers.Normalize)
        if isinstance(layer, keras.layers.Resizing):
            verb, kind = ("resize", Resizer)  # type: ignore[assignment]
        if step := next((step for step in steps if isinstance(step, kind)), None):
            raise UsageError(
                f'The model\'s layer "{layer.name}" would {verb} each image a second time, after '
                f"the pipeline's {type(step).__name__}. Take out one of the two, and train again."
            )


def _find_leading_layers(model: Any) -> Iterator[Any]:
    """Yields the resizing and scaling layers that a functional or sequential model starts with."""
    if isinstance(model, keras.Sequential | keras.Function):
        for layer in model.layers:
            if isinstance(layer, (keras.layers.Resizing, *_SCALERS)):
                yield layer
            elif not isinstance(layer, keras.layers.InputLayer):
                yield from _find_leading_layers(layer)
                return


def refuse_half_precision(model: Any, target: str) -> None:
    """Raises `UsageError` for a model whose layers LiteRT has no builtin ops for."""
    for layer in _tf_compat.all_layers(model) if isinstance(model, keras.layers.Layer) else ():
        if layer.compute_dtype in ("float16", "bfloat16"):
            raise UsageError(
                f'The model cannot convert to {target}: its layer "{layer.name}" computes in '
                f"{layer.compute_dtype}. Build it again in float32, and load the weights into that."
            )


def find_resources(*owners: Any) -> list[Any]:
    """Finds the lookup tables and TensorFlow modules that a SavedModel must hold."""
    found = []
    for owner in owners:
        if isinstance(owner, keras.layers.Layer):
            # Holding a whole Keras model would save its optimizer too.
            found += [
                value
                for layer in _tf_compat.all_layers(owner)
                for value in vars(layer).values()
                if isinstance(value, tf.saved_model.experimental.TrackableResource)
            ]
        elif _tf_compat.is_trackable(owner):
            found.append(owner)
    return found
