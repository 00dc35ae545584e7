"""The base classes of dense detectors' targets and decoders."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.layers import arguments
from detection_ops.layers.base import TensorLayer, as_tensor, to_dense
from detection_ops.layers.keras_targets import ToKerasTargets
from detection_ops.ops.arguments import dimensions

_READ = (
    fields.IMAGE, fields.BOXES, fields.CLASSES, fields.NUM_BOXES, fields.FILENAME, fields.TRANSFORM,
)  # fmt: skip


class ImageObjects(NamedTuple):
    """One image's objects without padding rows, and its crowd regions. Boxes are "yxyx" pixels."""

    boxes: tf.Tensor
    labels: tf.Tensor
    weights: tf.Tensor
    crowds: tf.Tensor


class DenseTargets(ToKerasTargets):
    """Ends a pipeline with `(images, targets)`, where a subclass makes each image's targets."""

    not_compiled = "The number of objects varies."

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__("yxyx", keep_crowds=True, **kwargs)
        self.num_classes = arguments.integer(num_classes, "num_classes")

    def _make_encoder(self, size: Sequence[Any]) -> tuple[Any, dict[str, list[Any]]]:
        """Returns a function from `ImageObjects` to float32 targets, and the targets' shapes."""
        raise NotImplementedError

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tuple[Any, Any]:
        read = {key: x[key] for key in _READ if key in x} if isinstance(x, Mapping) else x
        images, plain = super().call(read)
        largest = tf.reduce_max(plain["labels"])

        def message() -> tf.Tensor:
            return asserts.join(
                "An object has class id ", largest + 1, f", but {type(self).__name__} has "
                f"num_classes={self.num_classes}. Raise it to the label map's largest id.",
            )  # fmt: skip

        labels = asserts.require(largest < self.num_classes, message, plain["labels"])
        size = image_size(images)
        encode, shapes = self._make_encoder(size)

        def column(key: str, default: float) -> tf.Tensor:
            return tf.cast(to_dense(x.get(key, tf.fill(tf.shape(labels), default))), tf.float32)

        def encode_image(rows: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
            boxes, labels, weights, crowd = rows
            visible = tf.minimum(boxes[:, 2:], tf.cast(size, tf.float32)) > tf.nn.relu(boxes[:, :2])
            real = (labels >= 0) & tf.reduce_all(visible, 1)
            single = real & (crowd <= 0)
            crowds = boxes[real & (crowd > 0)]
            return encode(ImageObjects(boxes[single], labels[single], weights[single], crowds))

        rows = plain["boxes"], labels, column(fields.WEIGHTS, 1.0), column(fields.IS_CROWD, 0.0)
        if images.shape.rank == 3:
            targets = encode_image(rows)
        else:  # One image at a time, which bounds the memory.
            specs = {key: tf.TensorSpec(shape) for key, shape in shapes.items()}
            targets = tf.map_fn(
                encode_image, rows, parallel_iterations=1, fn_output_signature=specs
            )
        for key, value in targets.items():
            value.set_shape([*images.shape[:-3], *shapes[key]])
        return images, targets


class DenseDecoder(TensorLayer):
    """Takes `(images, outputs)`, where `outputs` is a dict of a model's `output_names`."""

    takes_batches = True
    output_names: tuple[str, ...] = ()

    def _select_input(self, x: Any) -> Any:
        is_pair = isinstance(x, list | tuple) and len(x) == 2 and isinstance(x[1], Mapping)
        if not (is_pair and all(name in x[1] for name in self.output_names)):
            received = f"the outputs {sorted(x[1])}" if is_pair else type(x).__name__
            raise ValueError(
                f"{type(self).__name__} takes (images, outputs), with the outputs "
                f"{list(self.output_names)}. Received: {received}"
            )
        return x[0], {name: x[1][name] for name in self.output_names}

    def _as_tensors(self, x: Any) -> Any:
        return as_tensor(x[0]), {name: as_tensor(value) for name, value in x[1].items()}

    def _read_outputs(self, x: Any) -> list[tf.Tensor]:
        """Casts the outputs to float32, since half precision cannot hold a pixel position."""
        return [tf.cast(x[1][name], tf.float32) for name in self.output_names]


def image_size(images: tf.Tensor) -> list[Any]:
    """Returns the height and the width, as numbers where they are known."""
    return dimensions(images)[-3:-1]
