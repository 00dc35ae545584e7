"""`load`: an input and a pipeline to batches."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.data import graphs, renderers, sources
from detection_ops.data import service as remote
from detection_ops.data.assembly import Run
from detection_ops.data.cache import in_memory
from detection_ops.data.executor import Executor
from detection_ops.data.graphs import traced
from detection_ops.data.inputs import Choices, Inputs
from detection_ops.data.messages import with_plain_errors
from detection_ops.data.stages import Stages
from detection_ops.layers import Pipeline, arguments


@traced
def load(
    files: Any,
    pipeline: Any,
    *,
    batch_size: int,
    training: bool = False,
    seed: int = 0,
    epochs: int | None = None,
    on_error: str = "raise",
    cache: str | int | os.PathLike[str] | None = None,
    max_bad_share: float = 0.25,
    shuffle: bool | int | str | None = None,
    every_nth: int = 1,
    weights: Sequence[float] | None = None,
    repeat_threshold: float | None = None,
    start_step: int = 0,
    drop_remainder: bool = False,
    ragged: bool = False,
    aspect_ratios: Sequence[float] | None = None,
    input_context: tf.distribute.InputContext | None = None,
    service: str | None = None,
    renderer: str = "auto",
) -> tf.data.Dataset:
    """Reads records or dicts through a pipeline, as a `tf.data.Dataset` of batches.

    Evaluation is one pass in order, with the last partial batch. Training is shuffled, and endless
    with a static batch size unless `epochs` is set. The same arguments give the same batches.

    Args:
        files: TFRecord files (a path, a glob or a list; plain, GZIP or ZLIB), a `data.Source`, a
            `tf.data.Dataset`, any object with `__len__` and `__getitem__`, or a list of those.
        pipeline: A `layers.Pipeline`, a layer or a list of layers, starting from an element.
        batch_size: Samples in a batch; with `input_context`, in those of all replicas together.
        training: Whether to shuffle, repeat and augment.
        seed: Decides the order and every random draw.
        epochs: How many passes to make.
        on_error: "raise" stops at a bad record and names it. "skip" logs it and goes on; the
            dataset's attribute `skipped` then has `counts` by cause, `total` and `messages`.
        cache: Keeps images decoded for later epochs: "memory" (up to 4 GiB), a number of bytes of
            memory, or a folder. Augmentation stays fresh.
        max_bad_share: With "skip", the fraction of bad records above which to stop. 1 is no limit.
        shuffle: Whether each epoch is a new permutation (by default, in training). "buffer"
            streams files through a shuffle buffer of 40 MB, and a number through one of so many
            records. Compressed and remote files, and datasets, are always streamed.
        every_nth: Takes only one record in so many.
        weights: One for each entry of `files`. Training draws from them in this proportion.
        repeat_threshold: Training repeats an image `sqrt(threshold / f)` times an epoch, if
            its rarest class is in a fraction `f` of the images. Reads all labels first.
        start_step: Leaves out this many batches, to resume a run.
        drop_remainder: Drops a last partial batch, which makes the batch size static.
        ragged: Gives per-object fields as `[batch, (objects), ...]` ragged tensors, not padded.
        aspect_ratios: Batches only images whose width / height lies between the same two of these
            values. `[1]` parts portrait from landscape.
        input_context: From `strategy.distribute_datasets_from_function`: reads this worker's part.
        service: The address of a tf.data service dispatcher, whose workers then decode and augment.
        renderer: What draws the pixels. "opencv" is faster, and agrees with "tensorflow" to about
            one grey level; all else in a batch is the same. "auto" is "opencv" for training in this
            process, and otherwise "tensorflow", which exports use too.

    Raises:
        errors.DataError: If no file matches, or one does not start with a record. What is wrong
            further in raises `tf.errors.InvalidArgumentError` during iteration.

    Returns:
        Batches: what the pipeline gives for one element, with a leading axis of `batch_size`.

    Example:
        >>> steps = [layers.DecodeExample(), layers.RandomFlip(), layers.Letterbox(64)]
        >>> batches = data.load("train-*.tfrecord", steps, batch_size=4, training=True)
        >>> next(iter(batches))["image"].shape
        TensorShape([4, 64, 64, 3])
    """
    batch_size = arguments.integer(batch_size, "batch_size", 1)
    seed = arguments.integer(seed, "seed", -(2**63))
    start_step = arguments.integer(start_step, "start_step", 0)
    max_bad_share = arguments.fraction(max_bad_share, "max_bad_share")
    skip = arguments.one_of(on_error, "on_error", ("raise", "skip")) == "skip"
    if epochs is not None or not training:
        epochs = arguments.integer(1 if epochs is None else epochs, "epochs", 1)
    context = input_context or tf.distribute.InputContext()
    batch_size = context.get_per_replica_batch_size(batch_size)
    edges = None if aspect_ratios is None else _positive(aspect_ratios, "aspect_ratios")
    if shuffle is None or isinstance(shuffle, str):
        shuffle = (
            bool(training) if shuffle is None else arguments.one_of(shuffle, "shuffle", ["buffer"])
        )
    elif not isinstance(shuffle, bool):
        shuffle = arguments.integer(shuffle, "shuffle", 0)
    if repeat_threshold is not None:
        repeat_threshold = arguments.fraction(repeat_threshold, "repeat_threshold")
    choices = Choices(
        epochs=epochs,
        shuffle=shuffle,
        every_nth=arguments.integer(every_nth, "every_nth", 1),
        repeat_threshold=repeat_threshold,
        context=context,
    )
    entries, weights = _weighted(files, weights, training)

    head, tail = Pipeline(pipeline if isinstance(pipeline, list | tuple) else [pipeline]).split()
    cache = None if cache is False else cache
    if in_memory(cache) and tf.inside_function():
        raise ValueError(
            "A cache in memory cannot be made inside a tf.function. Call `load` outside it, or "
            f"name a folder. Received: {cache=}"
        )
    if service is not None and in_memory(cache):
        raise ValueError(
            f"With `service`, `cache` must be a folder on the workers. Received: {cache=}"
        )
    draws = renderers.chosen(renderer, training, service)
    if service is not None:
        service, head = remote.checked_address(service), remote.for_workers(head)
    inputs = Inputs(entries, head, skip, shuffle)
    if service is not None and any(feed.runs_python for feed in inputs.feeds):
        raise ValueError(
            "`service` cannot read an input that runs Python, since its workers run only "
            'TensorFlow. Write records first, with "detection-ops convert" or a RecordWriter.'
        )
    with graphs.by_name() as functions:
        stages = Stages(
            head, inputs.feeds, training=training, seed=seed, skip=skip, cache=cache, renderer=draws
        )
        run = Run(
            stages, Executor(stages), Pipeline(tail, fields=head.fields), choices, weights,
            batch_size, start_step, drop_remainder or epochs is None, ragged, edges, max_bad_share,
            service,
        )  # fmt: skip
        batches = run.batches(inputs)
    batches.made_of = functions, stages  # A cache in memory is emptied when these go.
    if epochs is None:
        endless = tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        batches = batches.apply(endless)
    batches = graphs.tuned(batches, is_shared=input_context is not None)
    batches.skipped = run.skipped
    return with_plain_errors(batches)


def _positive(values: Any, name: str, or_zero: bool = False) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        numbers = []
    if not any(numbers) or not all(0 < n < math.inf or (or_zero and n == 0) for n in numbers):
        raise ValueError(f"`{name}` must be a list of numbers above 0. Received: {name}={values!r}")
    return numbers


def _weighted(files: Any, weights: Any, training: bool) -> tuple[list[Any], list[float] | None]:
    """The entries that are read, and their weights; None to read one after the other."""
    entries = sources.entries(files)
    if weights is not None:
        weights = _positive(weights, "weights", or_zero=True)
        if len(weights) != len(entries):
            raise ValueError(
                f"`weights` needs one number for each of the {len(entries)} entries of `files`. "
                f"Received: weights={weights}"
            )
    if weights is not None and training:
        return list(itertools.compress(entries, weights)), [each for each in weights if each]
    entries = sources.merged(entries)
    if len(entries) > 1 and training:  # So that all go through their epochs at one pace.
        return entries, [float(sources.count([entry])) for entry in entries]
    return entries, None
