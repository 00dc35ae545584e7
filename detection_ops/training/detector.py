"""The reference detector: a feature pyramid and a dense head. Copy this file to change it."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from detection_ops import layers
from detection_ops.errors import UsageError

_PRIOR = -math.log(99)  # Every score starts at 0.01, so that background does not swamp the loss.


def build_detector(
    backbone: keras.Model,
    targets: layers.AnchorTargets | layers.CenterTargets,
    size: Sequence[int],
    *,
    width: int = 64,
    depth: int = 2,
    max_detections: int = 100,
) -> tuple[keras.Model, keras.Model]:
    """Builds a feature pyramid and a head that predict `targets`.

    Args:
        backbone: A Keras model of RGB images. Its outputs are the feature maps to use. If it has
            only one, the last map of each stride is taken from among its layers.
        targets: The `AnchorTargets` or `CenterTargets` that ends the pipeline.
        size: The images' `(height, width)`.
        width: The channels of the pyramid and the head.
        depth: The convolutions of each of the head's two branches.
        max_detections: That of `DecodeCenters`.

    Returns:
        Two models that share their weights. The first is to train, and has an output for each
        target. The second adds the decoder, and is to evaluate and export.

    Example:
        >>> backbone = keras.applications.MobileNetV3Small(weights=None, include_top=False)
        >>> targets = layers.AnchorTargets(4, "garden", levels=(3, 5))
        >>> model, detector = training.build_detector(backbone, targets, (64, 64))
        >>> model.output["class_logits"].shape, detector.output["boxes"].shape
        ((None, 756, 4), (None, 756, 4))
    """
    images, classes = keras.Input((*size, 3)), targets.num_classes
    if isinstance(targets, layers.AnchorTargets):
        counts, decode = targets.anchors_per_cell(), layers.DecodeAnchors(targets)
        branches = [{"class_logits": classes}, {"box_codes": 4}]
    else:
        counts, decode = {int(math.log2(targets.stride)): 1}, layers.DecodeCenters(max_detections)
        branches = [{"center_logits": classes}, {"center_sizes": 2, "center_offsets": 2}]
    maps = _pyramid(_feature_maps(backbone, images), min(counts), max(counts), size, width)

    outputs = {}
    for branch in branches:
        # The levels share their convolutions, and each has a normalisation of its own.
        convs = [_conv(width, 3, use_bias=False) for _ in range(depth)]
        hidden = maps
        for conv in convs:
            hidden = {level: activate(conv(x)) for level, x in hidden.items()}
        for name, channels in branch.items():
            start = {
                "kernel_initializer": keras.initializers.RandomNormal(stddev=0.01),
                "bias_initializer": keras.initializers.Constant(_PRIOR if "logits" in name else 0),
            }
            last = {count: _conv(count * channels, 3, **start) for count in counts.values()}
            found = [last[counts[level]](x) for level, x in hidden.items()]
            if isinstance(targets, layers.AnchorTargets):
                rows = [keras.layers.Reshape((-1, channels))(x) for x in found]
                output = keras.ops.concatenate(rows, 1)
            else:
                output = _crop_or_pad(found[0], *(side // targets.stride for side in size))
            outputs[name] = keras.layers.Identity(name=name)(output)
    return keras.Model(images, outputs), keras.Model(images, decode((images, outputs)))


def _feature_maps(backbone: keras.Model, images: Any) -> dict[int, Any]:
    """The backbone's last map on each level. Level `l` has a cell every `2 ** l` pixels."""
    seen = []

    def call(layer: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls a model of one output layer by layer, to see the maps inside it."""
        if isinstance(layer, keras.Sequential):
            for inner in layer.layers:
                x = call(inner, x)
        elif isinstance(layer, keras.Function) and len(layer.outputs) == 1:
            keras.models.clone_model(layer, x, clone_function=lambda same: same, call_function=call)
        else:
            seen.append((layer, layer(x, *args, **kwargs)))
        return seen[-1][1]

    call(backbone, images)
    maps = keras.tree.flatten(
        [x for by, x in seen if not isinstance(by, keras.layers.ZeroPadding2D)]
    )
    maps = [x for x in maps if len(x.shape) == 4 and 1 < x.shape[1] < 0.7 * images.shape[1]]
    found = {round(math.log2(images.shape[1] / x.shape[1])): x for x in maps}
    if not found:
        raise UsageError(
            "The backbone gives no feature map [B, h, w, channels] of stride 2 or more."
        )
    return found


def _pyramid(
    features: dict[int, Any], first: int, last: int, size: Sequence[int], width: int
) -> dict[int, Any]:
    """Adds coarse maps to finer ones, from the top down, and makes the levels that are missing."""
    maps: dict[int, Any] = {}
    top = max(features)
    for level in range(top, min(first, top) - 1, -1):
        parts = [keras.layers.UpSampling2D()(maps[level + 1])] if maps else []
        if level in features:
            parts.append(_normalize(_conv(width, 1, use_bias=False)(features[level])))
        parts = [_crop_or_pad(x, *(math.ceil(side / 2**level) for side in size)) for x in parts]
        maps[level] = sum(parts[1:], parts[0])
    for level in range(top + 1, last + 1):
        maps[level] = activate(_conv(width, 3, strides=2, use_bias=False)(maps[level - 1]))
    return {x: activate(_conv(width, 3, use_bias=False)(maps[x])) for x in range(first, last + 1)}


def _crop_or_pad(x: Any, rows: int, columns: int) -> Any:
    """An odd size upsamples to a cell too many, and a backbone without padding gives too few."""
    extra = max(x.shape[1] - rows, 0), max(x.shape[2] - columns, 0)
    if any(extra):
        x = keras.layers.Cropping2D(((0, extra[0]), (0, extra[1])))(x)
    if x.shape[1:3] != (rows, columns):
        x = keras.layers.ZeroPadding2D(((0, rows - x.shape[1]), (0, columns - x.shape[2])))(x)
    return x


def _conv(channels: int, side: int, **options: Any) -> Any:
    return keras.layers.Conv2D(channels, side, padding="same", **options)


def _normalize(x: Any) -> Any:
    # At Keras's default of 0.99 the statistics lag far behind the weights in a short run.
    return keras.layers.BatchNormalization(momentum=0.9)(x)


def activate(x: Any) -> Any:
    """Batch normalisation and ReLU."""
    return keras.layers.ReLU()(_normalize(x))
