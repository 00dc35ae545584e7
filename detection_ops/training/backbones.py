"""The backbones that `train` knows by name. Each takes RGB from 0 to 255 and gives feature maps."""

import json
import os
import re
from typing import Any

import keras
import numpy as np

from detection_ops import files
from detection_ops.errors import UsageError
from detection_ops.evaluation.predictions import keras_model
from detection_ops.training.detector import activate

DEFAULT = "timm/resnet18.a1_in1k"
_CHOICES = f'"scratch", a .keras file, or the name or folder of a ResNet of timm, such as {DEFAULT}'
_RESNET = "timm_resnet"
_FIELD_AT_STRIDE_16 = 192  # A little less than the receptive field of ResNet-18's third stage.


def load(backbone: Any) -> keras.Model:
    """Returns the model that the argument `backbone` of `train` stands for."""
    if isinstance(backbone, keras.Model):
        return backbone
    name = os.path.expanduser(backbone)
    if name == "scratch":
        return _scratch()
    if name.endswith(".keras"):
        return keras_model(name)
    if not (os.path.isdir(name) or re.fullmatch(r"[\w.-]+/[\w.-]+", name)):
        raise UsageError(f"The backbone must be {_CHOICES}. Received: {name}")
    try:
        import huggingface_hub
        import safetensors.numpy
    except ImportError:
        raise UsageError(
            f'The backbone {name} needs an extra: pip install "detection-ops[train]". '
            "Or train without pretrained weights, with --backbone scratch."
        ) from None

    def fetch(file: str) -> str:
        if os.path.isdir(name):
            return os.path.join(name, file)
        try:
            return huggingface_hub.hf_hub_download(name, file)
        except (OSError, ValueError) as error:
            raise UsageError(
                f"Cannot get {file} of {name} from Hugging Face. Check the name and the network, "
                f"name a folder that holds the model, or use --backbone scratch. It says: {error}"
            ) from None

    config = json.loads(files.read_text(fetch("config.json")))
    if not re.fullmatch(r"resnet\d+", str(config.get("architecture"))):
        raise UsageError(f"{name} is no plain ResNet of timm. The backbone must be {_CHOICES}.")
    weights = safetensors.numpy.load_file(fetch("model.safetensors"))
    return _resnet(weights, config["pretrained_cfg"]["mean"], config["pretrained_cfg"]["std"])


def fit_depth(backbone: keras.Model, boxes: np.ndarray) -> keras.Model:
    """Drops the last stage of a ResNet from `load` if the stage before it sees whole objects.

    That stage has most of the weights. `boxes` holds `(height, width)` in the input's pixels.
    """
    if backbone.name != _RESNET or np.quantile(boxes.max(1), 0.98) > _FIELD_AT_STRIDE_16:
        return backbone
    return keras.Model(backbone.input, backbone.outputs[:-1])


def _scratch() -> keras.Model:
    def conv(x: Any, channels: int, stride: int = 1) -> Any:
        return activate(keras.layers.Conv2D(channels, 3, stride, "same", use_bias=False)(x))

    images = keras.Input((None, None, 3))
    maps = [conv(keras.layers.Rescaling(1 / 127.5, -1)(images), 16, 2)]
    for channels in (32, 64, 96, 128):
        x = conv(maps[-1], channels, 2)
        maps.append(x + conv(conv(x, channels), channels))
    return keras.Model(images, maps[1:])


def _resnet(weights: dict[str, np.ndarray], mean: list[float], std: list[float]) -> keras.Model:
    """Builds the ResNet that PyTorch's `weights` describe."""

    def conv(x: Any, name: str, norm: str, stride: int = 1) -> Any:
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        side, channels = kernel.shape[0], kernel.shape[3]
        if stride > 1 and side > 1:  # "same" would pad only at the bottom and the right.
            x = keras.layers.ZeroPadding2D(side // 2)(x)
        padding = "valid" if stride > 1 else "same"
        # As is usual in detection, the first stage stays as it is. That saves a third of the time.
        learns = not name.startswith(("conv1", "layer1"))
        linear = keras.layers.Conv2D(
            channels, side, stride, padding, use_bias=False, trainable=learns
        )
        normal = keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, trainable=learns)
        x = normal(linear(x))
        linear.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normal.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    def block(x: Any, name: str, stride: int) -> Any:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        y = conv(x, f"{name}.conv1", f"{name}.bn1", strides[0])
        for number, step in enumerate(strides[1:], 2):
            y = conv(keras.layers.ReLU()(y), f"{name}.conv{number}", f"{name}.bn{number}", step)
        if f"{name}.downsample.0.weight" in weights:
            x = conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return keras.layers.ReLU()(x + y)

    images, maps = keras.Input((None, None, 3)), []
    x = keras.layers.Normalization(
        mean=[255 * each for each in mean], variance=[(255 * each) ** 2 for each in std]
    )(images)
    x = keras.layers.ReLU()(conv(x, "conv1", "bn1", 2))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))
    for stage in (1, 2, 3, 4):
        number = 0
        while f"layer{stage}.{number}.conv1.weight" in weights:
            x = block(x, f"layer{stage}.{number}", 2 if stage > 1 and number == 0 else 1)
            number += 1
        maps.append(x)
    return keras.Model(images, maps, name=_RESNET)
