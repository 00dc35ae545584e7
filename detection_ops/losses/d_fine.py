"""The loss of KerasHub's D-FINE, taken per image. KerasHub itself is not imported."""

from typing import Any

import tensorflow as tf


def use_per_image_loss(model: Any) -> Any:
    """Makes a KerasHub D-FINE detector take its loss per image, on the real objects only.

    KerasHub's own loss counts padding rows as objects, and compares every image of a batch with
    the first one's boxes. This one sums it over single images, and divides by the batch's number of
    objects. It needs Keras's TensorFlow backend, and is not saved: call it again after loading.

    Args:
        model: A `keras_hub.models.DFineObjectDetector`, to be trained on the "boxes" `[B, N, 4]`
            and "labels" `[B, N]` of `ToKerasTargets("rel_center_xywh")`.

    Returns:
        The same model, to compile and fit as usual. Another kind of model is refused.

    Example:
        >>> losses.use_per_image_loss(keras.Sequential())
        Traceback (most recent call last):
        ValueError: `model` must be a KerasHub DFineObjectDetector. Received: Sequential
    """
    if not any(cls.__name__ == "DFineObjectDetector" for cls in type(model).__mro__):
        raise ValueError(
            f"`model` must be a KerasHub DFineObjectDetector. Received: {type(model).__name__}"
        )
    own_loss = type(model).compute_loss

    def compute_loss(
        x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, **_: Any
    ) -> tf.Tensor:
        is_real = y["labels"] >= 0
        counts = tf.reduce_sum(tf.cast(is_real, tf.float32), 1)

        def image_loss(index: tf.Tensor) -> tf.Tensor:
            objects = {key: y[key][index][is_real[index]][None] for key in ("boxes", "labels")}
            outputs = {key: value[index][None] for key, value in y_pred.items()}
            mean = tf.cast(own_loss(model, None, objects, outputs, None), tf.float32)
            return mean * counts[index]

        with_objects = tf.cast(tf.where(counts > 0)[:, 0], tf.int32)
        total = tf.reduce_sum(tf.map_fn(image_loss, with_objects, fn_output_signature=tf.float32))
        total += tf.reduce_sum(tf.where(counts > 0, 0.0, _background_loss(model, y_pred)))
        return total / tf.maximum(tf.reduce_sum(counts), 1.0)

    model.compute_loss = compute_loss
    model.train_function = model.test_function = None  # They may hold the other loss.
    model.jit_compile = False  # The number of objects differs from image to image.
    return model


def _background_loss(model: Any, outputs: Any) -> tf.Tensor:
    """Each image's varifocal loss, `[B]`, if it had no objects. KerasHub fails on such an image."""
    sums = []
    for key in ("intermediate_logits", "enc_topk_logits"):
        logits = tf.cast(outputs[key], tf.float32)
        weights = model.matcher_alpha * tf.stop_gradient(tf.sigmoid(logits)) ** model.matcher_gamma
        sums.append(tf.reduce_sum(weights * tf.nn.softplus(logits), range(1, logits.shape.rank)))
    return model.weight_dict["loss_vfl"] * tf.add_n(sums)
