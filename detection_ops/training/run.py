"""`train`: a dataset or a config to a SavedModel, its scores and its evaluation page."""

import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from detection_ops import callbacks, evaluation, export, files, layers, staging
from detection_ops import config as configs
from detection_ops import data as loading
from detection_ops.config import model_file
from detection_ops.errors import UsageError
from detection_ops.export.tiling import choose_tiles
from detection_ops.layers import arguments
from detection_ops.training import backbones, importing, inputs, loop, recipe
from detection_ops.training.detector import build_detector

_PIPELINE = "pipeline.pbtxt"
_MARK = "# The pipeline of model.keras, written by detection-ops train.\n"
_WRITTEN = (_PIPELINE, loop.BEST, loop.CHECKPOINT, "saved_model", "scores.json", "report.html")


def train(
    data: Any = None,
    output: files.Path | None = None,
    *,
    config: files.Path | None = None,
    backbone: Any = backbones.DEFAULT,
    size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    val: Any = None,
    split: str | None = None,
    label_map: Any = None,
    encoding: str | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> evaluation.Result:
    """Checks the data, trains a detector, exports its best weights and scores the export.

    Called again with the same arguments, it goes on from its last checkpoint.

    Args:
        data: Anything that `audit.check` takes. By default the records of `config`. Without a
            validation split, a fifth is held out. A test split is never read for training.
        output: The folder for `saved_model`, `scores.json`, `report.html`, `model.keras` with its
            `pipeline.pbtxt`, the checkpoint, and TensorBoard's `logs`.
        config: A `pipeline.config` of the SSD, RetinaNet, EfficientDet or CenterNet family. Or a
            config of ours, which gives only the input, the augmentations and the batch size.
        backbone: A ResNet of timm, by its name on Hugging Face or its folder; "scratch"; or a Keras
            model or its file, which takes RGB from 0 to 255.
        size: The longer side of the model's input, rounded up to a multiple of 32. By default the
            config's, or from 320 to 640 as the objects need.
        epochs: By default the config's steps, or from 12 to 100 as the dataset gets smaller.
        batch_size: By default the config's, or 4, or 16 from 2,000 images.
        val: Validation data, of any kind that `data` may be, in place of its own.
        split: The split of `data` to train on, if that is not "train".
        label_map, encoding: As in `audit.check`.
        seed: Decides the first weights, the order and the augmentations.
        verbose: Whether to print progress.

    Returns:
        The evaluation of `saved_model` on the validation split.

    Raises:
        errors.DataError: If the data has errors, or the loss turns NaN.

    Example:
        >>> options = {"backbone": "scratch", "size": 64, "epochs": 1, "verbose": False}
        >>> sorted(training.train("annotated", "trained", **options).names.values())
        ['circle', 'square', 'star', 'triangle']
    """
    if output is None or (data is None and config is None):
        raise UsageError("`train` needs `data` or a `config`, and a folder as `output`.")
    if keras.backend.backend() != "tensorflow":
        raise UsageError("`train` writes a SavedModel, so it needs KERAS_BACKEND=tensorflow.")
    size, epochs, batch_size = (
        None if value is None else arguments.integer(value, name)
        for name, value in (("size", size), ("epochs", epochs), ("batch_size", batch_size))
    )
    say = functools.partial(print, flush=True) if verbose else lambda _: None
    output = _usable_folder(output)
    root = None if config is None else model_file.read(config, encoding)
    if root:  # Its mistakes are named now, and not after the data has been read.
        importing.recipe(root, 1)
    keras.utils.set_random_seed(seed)
    features = backbones.load(backbone)

    given = inputs.find(data, val, config, label_map, split, encoding, say, verbose)
    count, classes = loading.count(given.train), given.count_classes()
    found = recipe.measure(given.train, given.steps(True)[0])
    steps, shape = _steps_to_one_size(given, found, size, say)
    stated = given.configs[0].batch_size if given.configs else recipe.default_batch_size(count)
    batch_size = min(batch_size or stated, count)

    if root:
        plan, replaced = importing.recipe(root, classes)
        say("\n  ".join([f"Of {config}, training replaces:", *replaced]))
    else:
        plan = recipe.fit(found, shape, classes)
        features = backbones.fit_depth(features, found.boxes_at(shape))
        fitted = (f"{x} {getattr(plan.targets, x)}" for x in ("levels", "ratios", "anchor_scale"))
        say(f"The anchors that fit the boxes have {', '.join(fitted)}.")
    training, serving = (layers.Pipeline([*each, plan.targets]) for each in steps)
    tiles = choose_tiles(training, None)
    try:
        model, detector = build_detector(
            features, plan.targets, shape, max_detections=plan.max_detections
        )
    except ValueError as error:
        raise UsageError(f"The backbone does not fit images of {shape}. {error}") from error
    model.compile(
        plan.optimizer,
        {name: loss for name, (loss, _) in plan.losses.items()},
        {name: weight for name, (_, weight) in plan.losses.items()},
        auto_scale_loss=False,
    )

    step = model.optimizer.iterations
    batches = given.load(training, batch_size=batch_size, seed=seed, start_step=step)
    total = len(batches) * (epochs or recipe.default_epochs(count))
    total = plan.steps if plan.steps and not epochs else total
    if plan.steps not in (0, total):
        say(f"  num_steps: {plan.steps}, by {total:,}, to which the schedule is scaled")

    settings = {
        "data": _digest(count, loading.count(given.val), *(each.tobytes() for each in found)),
        "size": list(shape),
        "batch size": batch_size,
        "steps per epoch": len(batches),
        "number of steps": total,
        "seed": seed,
        "backbone": _digest(
            None if isinstance(backbone, keras.Model) else os.fspath(backbone),
            [tuple(each.shape) for each in model.weights],
        ),
        "config": _digest(configs.to_text(training), root and root.contents()),
    }
    run = loop.Loop(model, detector, output, settings)
    tf.io.gfile.makedirs(output)
    staging.write_bytes(files.join(output, _PIPELINE), (_MARK + configs.to_text(serving)).encode())
    say(
        f"Training on {count:,} images at {shape[0]} x {shape[1]}: {total:,} steps of {batch_size} "
        f"images in all{f', from step {run.step:,} on' if run.step else ''}."
    )
    metrics = callbacks.CocoMetrics(given.val, serving, suppression=plan.suppression)
    run.run(batches, total, plan.schedule(total), lambda: metrics.evaluate(detector), say, verbose)

    say(f"Exporting the weights of epoch {run.state['best_epoch']}.")
    run.load_best()
    saved = files.join(output, "saved_model")
    export.saved_model(
        serving, saved, model=detector, suppression=plan.suppression, tiles=tiles, verbose=False
    )
    result = evaluation.evaluate(saved, given.val, pipeline=serving, progress=verbose)
    staging.write_bytes(files.join(output, "scores.json"), result.to_json().encode())
    staging.write_bytes(files.join(output, "report.html"), result.to_html().encode())
    say(f"\nOn the validation split: {result}\n\nWrote {saved}, scores.json and report.html.")
    return result


def _usable_folder(path: files.Path) -> str:
    """Refuses a folder where the run would replace what it did not write."""
    output = os.path.expanduser(path)
    if files.exists(output) and not files.is_folder(output):
        raise UsageError(f"{output} is a file. Name a folder with --output.")
    taken = [name for name in _WRITTEN if files.exists(files.join(output, name))]
    if taken and not (
        taken[0] == _PIPELINE
        and files.read_bytes(files.join(output, _PIPELINE)).startswith(_MARK.strip().encode())
    ):
        raise UsageError(
            f"{output} holds a {taken[0]} that train did not write. Name another --output."
        )
    return output


def _steps_to_one_size(
    given: inputs.Inputs, found: recipe.Measurements, side: int | None, say: Callable[[str], None]
) -> tuple[list[list[Any]], tuple[int, int]]:
    """Returns the steps of training and of evaluation, and the size at which both end."""
    steps = [given.steps(training) for training in (True, False)]
    size = recipe.fit_size(found, side)
    if side and side != max(size):
        say(f"The size {side} is rounded to {max(size)}, which the strides divide.")
    if not given.configs:
        return [[*each, *recipe.augmentations(size)] for each in steps], size
    shapes = [
        loading.load(given.train, each, batch_size=1, training=training).element_spec["image"].shape
        for each, training in zip(steps, (True, False), strict=True)
    ]
    if shapes[0][-1] != 3:
        raise UsageError(f"The config gives images of {shapes[0][-1]} channels, and train needs 3.")
    if not side and shapes[0][1:].is_fully_defined() and shapes[0][1:] == shapes[1][1:]:
        return steps, (shapes[0][1], shapes[0][2])
    if shapes[1][1:].is_fully_defined():
        size = recipe.scaled(shapes[1][1:3], side or max(shapes[1][1:3]))
    say(f"The config's images are letterboxed to {size[0]} x {size[1]}.")
    return [[*each, layers.Letterbox(size)] for each in steps], size


def _digest(*values: Any) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()
