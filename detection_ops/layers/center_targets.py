"""Targets for CenterNet, and their decoder."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.layers import arguments
from detection_ops.layers.dense_targets import DenseDecoder, DenseTargets, ImageObjects, image_size
from detection_ops.ops.arguments import dimensions

_OBJECTS_AT_ONCE = 32


class CenterTargets(DenseTargets):
    """Ends a pipeline with `(images, targets)` for CenterNet, on `h` by `w` cells.

    The targets have the names of the model's outputs, and end in a channel of weights:

    - "center_logits" `[B, h, w, num_classes + 1]`, for `losses.CenterFocal`: a heatmap per class,
      which is 1 in the cell of an object's center. The weight is the object's there, 0 elsewhere in
      a crowd or in an object of weight 0, and otherwise 1.
    - "center_sizes" and "center_offsets" `[B, h, w, 3]`, for `losses.SmoothL1(0)`: the height and
      width, and the center's place in its cell, in cells. The weight is 0 without a center.

    Of two objects with one cell, the first gives the size and the offset.

    Args:
        num_classes: The largest class id.
        stride: `h` and `w` are the image's sides divided by this, rounded down.
        min_overlap: The IoU that sets the radius of the peaks, by CenterNet's formula.

    Example:
        >>> sample = {"image": tf.zeros([16, 16, 3]), "groundtruth_boxes": [[0.0, 0.0, 0.5, 0.75]]}
        >>> _, targets = layers.CenterTargets(2)(sample | {"groundtruth_classes": [1]})
        >>> targets["center_sizes"][1, 1].numpy().tolist()
        [2.0, 3.0, 1.0]
    """

    def __init__(
        self, num_classes: int, *, stride: int = 4, min_overlap: float = 0.7, **kwargs: Any
    ) -> None:
        super().__init__(num_classes, **kwargs)
        self.stride = arguments.integer(stride, "stride")
        self.min_overlap = arguments.fraction(min_overlap, "min_overlap")

    def _make_encoder(self, size: Sequence[Any]) -> tuple[Any, dict[str, list[Any]]]:
        grid = tf.maximum(tf.stack(size) // self.stride, 1)
        cells = [tf.cast(tf.range(count), tf.float32) for count in tf.unstack(grid)]
        scale = tf.tile(tf.cast(grid / size, tf.float32), [2])

        def encode(objects: ImageObjects) -> dict[str, tf.Tensor]:
            counts = objects.weights > 0
            boxes, weights = objects.boxes[counts] * scale, objects.weights[counts][:, None]
            center, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            peak = tf.clip_by_value(tf.floor(center), 0, tf.cast(grid - 1, tf.float32))
            heat = self._draw_heatmaps(cells, peak, sides, objects.labels[counts])

            place = tf.cast(peak, tf.int32)
            distinct, group = tf.unique(place[:, 0] * grid[1] + place[:, 1])
            first = tf.math.unsorted_segment_min(tf.range(tf.size(group)), group, tf.size(distinct))

            def scatter_at_peaks(values: tf.Tensor) -> tf.Tensor:
                rows = tf.gather(tf.concat([values, weights], 1), first)
                return tf.scatter_nd(tf.gather(place, first), rows, [grid[0], grid[1], 3])

            sizes = scatter_at_peaks(sides)
            ignored = tf.concat([objects.crowds, objects.boxes[~counts]], 0) * scale
            y, x = (
                tf.cast((ignored[:, i, None] < at + 1) & (at < ignored[:, i + 2, None]), tf.float32)
                for i, at in enumerate(cells)
            )
            elsewhere = tf.cast(tf.matmul(y, x, transpose_a=True) <= 0, tf.float32)
            weight = tf.where(sizes[..., 2] > 0, sizes[..., 2], elsewhere)
            return {
                "center_logits": tf.transpose(tf.concat([heat, weight[None]], 0), [1, 2, 0]),
                "center_sizes": sizes,
                "center_offsets": scatter_at_peaks(center - peak),
            }

        known = [max(side // self.stride, 1) if isinstance(side, int) else None for side in size]
        depths = {"center_logits": self.num_classes + 1, "center_sizes": 3, "center_offsets": 3}
        return encode, {name: [*known, depth] for name, depth in depths.items()}

    def _draw_heatmaps(
        self, cells: list[tf.Tensor], peaks: tf.Tensor, sides: tf.Tensor, labels: tf.Tensor
    ) -> tf.Tensor:
        """Draws the highest Gaussian of each class in each cell, `[num_classes, h, w]`."""
        m, total, area = self.min_overlap, tf.reduce_sum(sides, 1), tf.reduce_prod(sides, 1)
        equations = [
            (1, -total, area * (1 - m) / (1 + m)),
            (4, -2 * total, (1 - m) * area),
            (4 * m, 2 * m * total, (m - 1) * area),
        ]
        # CenterNet divides by 2 and not by 2a. Its published results rest on that.
        roots = [(tf.sqrt(b**2 - 4 * a * c) - b) / 2 for a, b, c in equations]
        sigma = (2 * tf.nn.relu(tf.floor(tf.reduce_min(roots, 0)))[:, None] + 1) / 6
        y, x = (
            tf.exp(-(((at - peaks[:, i, None]) / sigma) ** 2) / 2) for i, at in enumerate(cells)
        )

        def add(start: tf.Tensor, heat: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            rows = slice(start, start + _OBJECTS_AT_ONCE)
            bells = y[rows, :, None] * x[rows, None, :]
            return rows.stop, tf.tensor_scatter_nd_max(heat, labels[rows, None], bells)

        empty = tf.zeros([self.num_classes, tf.size(cells[0]), tf.size(cells[1])])
        return tf.while_loop(
            lambda start, _: start < tf.size(labels), add, (0, empty), parallel_iterations=1
        )[1]


class DecodeCenters(DenseDecoder):
    """Turns CenterNet's outputs into what exports and `evaluate` take. They need no NMS.

    Called on `(images, outputs)`, with "center_logits" `[B, h, w, classes]`, and "center_sizes" and
    "center_offsets" `[B, h, w, 2]`. It gives the highest peaks as "boxes" `[B, M, 4]` in "yxyx"
    pixels, "scores" and "labels" `[B, M]`. Rows without a peak have the label -1.

    Args:
        max_detections: `M`.

    Example:
        >>> ones = tf.ones([1, 1, 1, 2])
        >>> outputs = {"center_logits": ones, "center_sizes": ones, "center_offsets": ones / 2}
        >>> layers.DecodeCenters(1)((tf.zeros([1, 4, 4, 3]), outputs))["boxes"].numpy().tolist()
        [[[0.0, 0.0, 4.0, 4.0]]]
    """

    output_names = ("center_logits", "center_sizes", "center_offsets")

    def __init__(self, max_detections: int = 100, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_detections = arguments.integer(max_detections, "max_detections")

    def call(self, x: Any, training: bool = False, seed: Any = None) -> dict[str, tf.Tensor]:
        logits, sizes, offsets = self._read_outputs(x)
        batch, height, width, classes = dimensions(logits)
        heat = tf.sigmoid(logits)
        peaks = tf.where(heat >= tf.nn.max_pool2d(heat, 3, 1, "SAME") - 1e-6, heat, 0.0)
        peaks = tf.reshape(peaks, [batch, height * width * classes])
        # The padding lets a small map give as many rows as a large one.
        peaks = tf.pad(peaks, [[0, 0], [0, self.max_detections]])
        scores, at = tf.math.top_k(peaks, self.max_detections)
        real = scores > 0
        cell = tf.where(real, at // classes, 0)
        values = tf.reshape(tf.concat([sizes, offsets], -1), [batch, height * width, 4])
        sides, offset = tf.split(tf.gather(values, cell, batch_dims=1), 2, -1)
        center = tf.cast(tf.stack([cell // width, cell % width], -1), tf.float32) + offset
        boxes = tf.concat([center - tf.nn.relu(sides) / 2, center + tf.nn.relu(sides) / 2], -1)
        scale = tf.cast(image_size(x[0]) * 2, tf.float32) / tf.cast([height, width] * 2, tf.float32)
        return {
            "boxes": tf.where(real[..., None], boxes * scale, 0.0),
            "scores": scores,
            "labels": tf.where(real, at % classes, -1),
        }
