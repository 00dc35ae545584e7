"""Usage: detection-ops train DATA --output DIR [--config C] [--backbone B] [--size N] [--epochs N]

Checks DATA, which is anything that check takes, and trains a detector on it. Writes DIR/saved_model
with its scores and its evaluation page. The same command goes on with a run that was stopped.
"""

import functools

from absl import flags

from detection_ops.cli import options, quiet
from detection_ops.errors import UsageError

_TEXTS = {
    "output": "The folder to write.",
    "config": "A pipeline.config of the SSD, RetinaNet, EfficientDet or CenterNet family, or a "
    "config of ours. Without DATA, its records are read.",
    "backbone": "A ResNet of timm on Hugging Face (timm/resnet18.a1_in1k) or its folder, a .keras "
    "file, or scratch, which is small and needs no download.",
    "val": "Validation data. By default the split val, or else a fifth of the training images.",
    "split": "The split to train on (train).",
    "label_map": "The label map, in place of the data's or the config's.",
    **options.ENCODING,
}
_COUNTS = {
    "size": "The longer side of the model's input. By default the config's, or 320 to 640.",
    "epochs": "By default the config's steps, or from 12 to 100 as the dataset gets smaller.",
    "batch_size": "By default the config's, or 4, or 16 from 2,000 images.",
}


def define(values: flags.FlagValues) -> None:
    add = functools.partial(options.add, values)
    add("string", _TEXTS)
    add("integer", _COUNTS, lower_bound=1)
    seed = {"seed": "Decides the first weights, the order and the augmentations (0)."}
    add("integer", seed, lower_bound=0, upper_bound=2**32 - 1)
    options.add_reading(values)


def run(values: flags.FlagValues, arguments: list[str]) -> int:
    if not values.output or not (arguments or values.config):
        raise UsageError(f"Name the data and an output folder. {__doc__.splitlines()[0]}")
    quiet.import_tensorflow()
    from detection_ops import training

    with options.config_errors(values.config):
        data = options.with_reading(values, arguments)
        training.train(data, **options.given(values, *_TEXTS, *_COUNTS, "seed"))
    return 0
