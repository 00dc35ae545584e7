"""Translates the image resizer and the normalisation of an Object Detection API model."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from detection_ops.config.augmentations import (
    OptionError,
    Step,
    make_resize_step,
    make_sampling,
    round_off,
)

_IMAGENET = (123.68, 116.779, 103.939)
_KNOWN = re.compile(r"resnet|efficientnet|mobilenet|mobiledet|inception|nas|spaghettinet")
_KNOWN_TO_CENTERNET = re.compile(r"hourglass|resnet_v2|mobilenet_v2|resnet_v1_\d+_fpn")


@dataclasses.dataclass(frozen=True)
class Normalisation:
    """Reverses the channels if `bgr`, then takes `(x - mean) / std`, with a value per channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False

    def then(self, mean: Sequence[float], std: Sequence[float]) -> "Normalisation":
        """Returns this normalisation followed by another, of one value or one per channel."""
        count = len(self.mean)
        mean, std = ([*values] * count if len(values) == 1 else values for values in (mean, std))
        if len(mean) != count or len(std) != count:
            raise OptionError(
                f"The image has {count} channels. Give as many means and as many stds."
            )
        return Normalisation(
            tuple(round_off(a + b * s) for a, b, s in zip(self.mean, mean, self.std, strict=True)),
            tuple(round_off(a * b) for a, b in zip(self.std, std, strict=True)),
            self.bgr,
        )

    def reversed(self) -> "Normalisation":
        if len(self.mean) != 3:
            raise OptionError(f"BGR order needs 3 channels, and the image has {len(self.mean)}.")
        return Normalisation(self.mean[::-1], self.std[::-1], not self.bgr)

    def arguments(self, channels: int | None = None) -> dict[str, list[float]]:
        """Returns `mean` and `std` of the first channels, as one value where all are equal."""
        both = {"mean": list(self.mean[:channels]), "std": list(self.std[:channels])}
        return {name: row[:1] if len(set(row)) == 1 else row for name, row in both.items()}

    def steps(self, channels: int) -> list[Step]:
        reorder: list[Step] = [{"reorder_channels": {}}] if self.bgr else []
        return [*reorder, {"normalize": self.arguments(channels)}]


def is_known(architecture: str, extractor: Any) -> bool:
    known = _KNOWN_TO_CENTERNET if architecture == "center_net" else _KNOWN
    return known.search(extractor.type) is not None


def get_normalisation(architecture: str, extractor: Any, channels: int) -> Normalisation:
    """Returns a feature extractor's normalisation. `channels` includes additional ones."""
    kind, unchanged = extractor.type, Normalisation((0.0,) * channels, (1.0,) * channels)
    if architecture == "center_net":
        first = unchanged.reversed() if extractor.bgr_ordering else unchanged
        first = first.then(extractor.channel_means or [0], extractor.channel_stds or [1])
        if kind.startswith(("resnet_v2", "mobilenet_v2")):
            return first.then([127.5], [127.5])
        if kind.startswith("resnet_v1"):
            return first.reversed().then(_IMAGENET[::-1], [1])
        return first
    if kind.startswith(("ssd_resnet", "faster_rcnn_resnet")):
        return unchanged.then(_IMAGENET, [1]) if channels == 3 else unchanged
    if kind.startswith("ssd_efficientnet"):
        if channels != 3:
            return unchanged
        return unchanged.then([0], [255]).then((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return unchanged.then([127.5], [127.5])


def translate_resizer(name: str, resizer: Any, channels: int) -> list[Step]:
    """Returns the steps of the `image_resizer` option `name`, including its grayscale."""
    if name == "identity_resizer":
        return []
    if name == "fixed_shape_resizer":
        step = make_resize_step(resizer.height, resizer.width, resizer.resize_method)
    elif name == "pad_to_multiple_resizer":
        step = {"pad_to_multiple": {"multiple": resizer.multiple}}
    elif name == "conditional_shape_resizer":
        side = "max_side" if resizer.condition == resizer.GREATER else "min_side"
        sampling = make_sampling(resizer.resize_method, "tf1_corners")
        step = {"limit_size": {side: resizer.size_threshold, **sampling}}
    else:
        step = {"resize_shortest_side": _translate_keep_aspect(resizer, channels)}
    return [step, {"grayscale": {}}] if resizer.convert_to_grayscale else [step]


def _translate_keep_aspect(resizer: Any, channels: int) -> dict[str, Any]:
    arguments = {"min_size": [resizer.min_dimension], "max_size": resizer.max_dimension}
    if resizer.pad_to_max_dimension:
        fill = list(resizer.per_channel_pad_value)
        if 0 < len(fill) < channels:
            raise OptionError(
                f"per_channel_pad_value needs {channels} values, one for each channel."
            )
        arguments |= {"pad": True, "fill": fill[:channels]}
    return arguments | make_sampling(resizer.resize_method)
