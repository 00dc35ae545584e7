"""The SavedModel and its signatures."""

from typing import Any

import tensorflow as tf

from detection_ops import files
from detection_ops.export.detector import Detector
from detection_ops.export.preparation import OUTPUTS, Preparation, as_pipeline


def saved_model(
    pipeline: Any,
    path: files.Path,
    *,
    model: Any = None,
    box_format: str | None = None,
    exif_orientation: bool = True,
) -> None:
    """Writes a pipeline, alone or with a model, as a SavedModel."""
    pipeline = as_pipeline(pipeline)
    preparation = Preparation(pipeline)
    detector = None if model is None else Detector(model, pipeline, box_format)

    def signature(prepare: Any, shape: Any, dtype: tf.DType) -> Any:
        def serve(input_tensor: tf.Tensor) -> Any:
            batch = prepare(input_tensor)
            return detector.named(batch) if detector else {key: batch[key] for key in OUTPUTS}

        spec = tf.TensorSpec(shape, dtype, "input_tensor")
        return tf.function(serve, autograph=False).get_concrete_function(spec)

    pixels = [None, None, None, 3]
    signatures = {
        "image_tensor": signature(preparation.pixels, pixels, tf.uint8),
        "float_image_tensor": signature(
            lambda x: preparation.pixels(tf.saturate_cast(x + 0.5, tf.uint8)), pixels, tf.float32
        ),
        "encoded_image_string_tensor": signature(
            lambda x: preparation.files(x, exif_orientation), [None], tf.string
        ),
        "tf_example": signature(preparation.records, [None], tf.string),
    }
    signatures["serving_default"] = signatures["image_tensor"]
    module = tf.Module()
    module.held = list(signatures["image_tensor"].variables)
    with files.staged(path) as draft:
        tf.saved_model.save(module, draft, signatures)
