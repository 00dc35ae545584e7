"""Targets for detectors with anchors, such as RetinaNet and SSD, and their decoder."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.layers import arguments
from detection_ops.layers.dense_targets import DenseDecoder, DenseTargets, ImageObjects, image_size
from detection_ops.ops import anchors as anchor_ops
from detection_ops.ops import matching


class AnchorTargets(DenseTargets):
    """Ends a pipeline with `(images, targets)` for a model with `A` anchors.

    The targets have the names of the model's outputs, "class_logits" `[B, A, num_classes]` and
    "box_codes" `[B, A, 4]`, and are what `losses.Focal`, `SmoothL1` and `BoxIoU` take:

    - "class_logits" `[B, A, 2]`: the label, which is the class id minus 1, -1 for background or -2
      if ignored; and the weight, which is the object's, 1 for background and 0 if ignored.
    - "box_codes" `[B, A, 6]`: the code, the object's weight, and the ratio of the anchor's second
      side to its first. All are 0 for an anchor without an object.

    A crowd is no target, and background anchors that lie mostly inside it are ignored. A box with
    no area in the image is left out. Arguments left at None follow the library of `layout`.

    Args:
        num_classes: The largest class id.
        layout: One of `ops.pyramid_anchors`, or "ssd" for `ops.ssd_anchors`. The codes are
            `(y, x, height, width)`, and for "keras_hub" `(x, y, width, height)`.
        levels, ratios: As in those two functions.
        scales, anchor_scale: As in `ops.pyramid_anchors`.
        fractions, interpolated_ratio, reduce_lowest: As in `ops.ssd_anchors`.
        matcher: "argmax" goes by `thresholds`. "atss" finds a threshold for each object.
        thresholds: An anchor is background below the first IoU, learns its best object from the
            second, and is ignored in between. By default 0.5, and (0.4, 0.5) for "keras_hub".
        force_match: Whether each object also gets its best anchor, however low the IoU. By default
            it does, except with "keras_hub" or "atss".
        code_scales: Four factors on the codes. By default (10, 10, 5, 5) for "od_api" and "ssd",
            and otherwise 1.

    Example:
        >>> sample = {"image": tf.zeros([64, 64, 3]), "groundtruth_boxes": [[0.0, 0.0, 0.5, 0.5]]}
        >>> _, targets = layers.AnchorTargets(3, "garden")(sample | {"groundtruth_classes": [2]})
        >>> targets["box_codes"].shape, np.unique(targets["class_logits"][:, 0]).tolist()
        (TensorShape([774, 6]), [-1.0, 1.0])
    """

    def __init__(
        self,
        num_classes: int,
        layout: str,
        *,
        levels: Sequence[int] | None = None,
        ratios: Sequence[float] | None = None,
        scales: int = 3,
        anchor_scale: float = 4.0,
        fractions: Sequence[float] = (0.2, 0.95),
        interpolated_ratio: float = 1.0,
        reduce_lowest: bool = True,
        matcher: str = "argmax",
        thresholds: arguments.Range | None = None,
        force_match: bool | None = None,
        code_scales: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, **kwargs)
        self.layout = arguments.one_of(layout, "layout", (*anchor_ops.PYRAMID_LAYOUTS, "ssd"))
        is_ssd, is_hub = layout == "ssd", layout == "keras_hub"
        if levels is None:
            levels = (4, 9) if is_ssd else (3, 7)
        if ratios is None:
            ratios = anchor_ops.SSD_RATIOS if is_ssd else (0.5, 1, 2)
        if thresholds is None:
            thresholds = (0.4, 0.5) if is_hub else 0.5
        if force_match is None:
            force_match = matcher == "argmax" and not is_hub
        if code_scales is None:
            code_scales = (10, 10, 5, 5) if layout in ("od_api", "ssd") else (1, 1, 1, 1)
        self.levels = arguments.integers(levels, "levels", 0)
        self.ratios = arguments.numbers(ratios, "ratios")
        self.scales = arguments.integer(scales, "scales")
        self.anchor_scale = arguments.number(anchor_scale, "anchor_scale")
        self.fractions = arguments.numbers(fractions, "fractions")
        self.interpolated_ratio = arguments.number(interpolated_ratio, "interpolated_ratio")
        self.reduce_lowest, self.force_match = bool(reduce_lowest), bool(force_match)
        self.matcher = arguments.one_of(matcher, "matcher", ("argmax", "atss"))
        self.thresholds = arguments.factors(thresholds, "thresholds", 1)
        self.code_scales = arguments.numbers(code_scales, "code_scales")
        if len(self.code_scales) != 4 or min(self.code_scales) <= 0:
            raise arguments.refuse("code_scales", "four numbers above 0", code_scales)
        self.anchors_per_cell()  # It refuses arguments that make no anchors.

    def anchors_per_cell(self) -> dict[int, int]:
        """Returns how many anchors a model must predict in each cell, by level."""
        return dict(enumerate((len(level.sizes) for level in self._make_levels(1)), self.levels[0]))

    def _make_levels(self, size: Any) -> list[anchor_ops.Level]:
        if self.layout == "ssd":
            shapes = self.fractions, self.ratios, self.interpolated_ratio, self.reduce_lowest
            return anchor_ops.ssd_levels(size, self.levels, *shapes)
        return anchor_ops.pyramid_levels(
            size, self.layout, self.levels, self.scales, self.ratios, self.anchor_scale
        )

    def _to_code_order(self, boxes: tf.Tensor) -> tf.Tensor:
        """Swaps y and x for KerasHub. Doing it again swaps them back."""
        return tf.gather(boxes, [1, 0, 3, 2], axis=-1) if self.layout == "keras_hub" else boxes

    def _make_encoder(self, size: Sequence[Any]) -> tuple[Any, dict[str, list[Any]]]:
        levels = self._make_levels(size)
        anchors, matcher = anchor_ops.to_boxes(levels), matching.Matcher(levels)

        def encode(objects: ImageObjects) -> dict[str, tf.Tensor]:
            if self.matcher == "atss":
                match = matcher.atss(objects.boxes)
            else:
                match = matcher.argmax(objects.boxes, *self.thresholds)
            if self.force_match:
                match = matcher.force(match, objects.boxes, objects.weights > 0)
            match = matcher.ignore(match, objects.crowds)

            positives = tf.where(match >= 0)
            rows = tf.gather_nd(match, positives)
            own = self._to_code_order(tf.gather_nd(anchors, positives))
            codes = anchor_ops.encode(self._to_code_order(tf.gather(objects.boxes, rows)), own)
            ratios = (own[:, 3:] - own[:, 1:2]) / (own[:, 2:3] - own[:, :1])
            weights = tf.gather(objects.weights, rows)[:, None]
            values = tf.concat([codes * self.code_scales, weights, ratios], 1)
            classes = tf.stack([tf.cast(objects.labels, tf.float32), objects.weights], 1)
            classes = tf.concat([[[matching.IGNORED, 0.0], [matching.BACKGROUND, 1.0]], classes], 0)
            return {
                "class_logits": tf.gather(classes, match - matching.IGNORED),
                "box_codes": tf.scatter_nd(positives, values, [tf.size(match, tf.int64), 6]),
            }

        return encode, {"class_logits": [anchors.shape[0], 2], "box_codes": [anchors.shape[0], 6]}


class DecodeAnchors(DenseDecoder):
    """Turns a model's "class_logits" and "box_codes" into what exports and `evaluate` take.

    Called on `(images, outputs)`, it gives "boxes" `[B, A, 4]` as "yxyx" pixels and "scores"
    `[B, A, classes]`, before NMS. Only the size of the images is used.

    Args:
        targets: The `AnchorTargets` that the model is trained on, which has its anchors and codes.

    Example:
        >>> targets = layers.AnchorTargets(3, "od_api", ratios=[1], scales=1, levels=(3, 3))
        >>> outputs = {"class_logits": tf.zeros([1, 1, 3]), "box_codes": tf.zeros([1, 1, 4])}
        >>> layers.DecodeAnchors(targets)((tf.zeros([1, 8, 8, 3]), outputs))["boxes"].numpy()
        array([[[-12., -12.,  20.,  20.]]], dtype=float32)
    """

    output_names = ("class_logits", "box_codes")

    def __init__(self, targets: AnchorTargets, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(targets, AnchorTargets):
            raise arguments.refuse("targets", "the pipeline's layers.AnchorTargets", targets)
        self.targets = targets

    def call(self, x: Any, training: bool = False, seed: Any = None) -> dict[str, tf.Tensor]:
        targets, (logits, codes) = self.targets, self._read_outputs(x)
        anchors = anchor_ops.to_boxes(targets._make_levels(image_size(x[0])))
        if not codes.shape[-2:].is_compatible_with(anchors.shape):
            raise ValueError(
                f'For images of {x[0].shape}, "box_codes" must be [B, {anchors.shape[0]}, 4], with '
                f"{targets.anchors_per_cell()} anchors per cell by level. Received: {codes.shape}"
            )
        boxes = anchor_ops.decode(codes / targets.code_scales, targets._to_code_order(anchors))
        return {"boxes": targets._to_code_order(boxes), "scores": tf.sigmoid(logits)}
