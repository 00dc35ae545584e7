"""`load`: checks its arguments, and puts a sampler, a planner and a loader together."""

import itertools
import math
import os
import zlib
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops import files as file_access
from detection_ops.data import dataset, renderers, sources
from detection_ops.data import service as remote
from detection_ops.data.cache import ImageCache, largest_scale, open_store
from detection_ops.data.loader import Loader
from detection_ops.data.orders import IndexOrder, Order, StreamOrder
from detection_ops.data.planner import Planner, decoder_of
from detection_ops.data.sampler import Sampler
from detection_ops.data.skipped import Skipped
from detection_ops.data.sources import elements, tfrecords
from detection_ops.data.sources.base import BaseSource, IndexedSource
from detection_ops.data.sources.objects import DatasetSource, SequenceSource
from detection_ops.data.survey import Survey
from detection_ops.data.worker_cache import WorkerCache
from detection_ops.layers import (
    MapFn,
    Pipeline,
    RandomResize,
    Schedule,
    ToSample,
    arguments,
    composer,
)
from detection_ops.records import framing

SHUFFLE_BYTES, SHUFFLE_RECORDS = 40 * 2**20, 4096
_WINDOW_BYTES = 128 * 2**20


@tf.autograph.experimental.do_not_convert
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
    start_step: Any = 0,
    drop_remainder: bool = False,
    ragged: bool = False,
    aspect_ratios: Sequence[float] | None = None,
    input_context: tf.distribute.InputContext | None = None,
    service: str | None = None,
    renderer: str = "auto",
) -> tf.data.Dataset:
    """Reads records or dicts through a pipeline, as a `tf.data.Dataset` of batches.

    Evaluation is one pass in order, with the last partial batch. Training is shuffled, and endless
    with a static batch size unless `epochs` is set. The same arguments give the same batches, and
    a checkpoint of an iterator holds only its position.

    Args:
        files: TFRecord files (a path, a glob or a list; plain, GZIP or ZLIB), a `data.Source`, a
            `tf.data.Dataset`, any object with `__len__` and `__getitem__`, or a list of those.
        pipeline: A `layers.Pipeline`, a layer or a list of layers, starting from an element.
        batch_size: Samples in a batch; with `input_context`, in those of all replicas together.
        training: Whether to shuffle, repeat and augment.
        seed: Decides the order and every random draw.
        epochs: How many an iterator gives. With 1 in training, each whole pass over the dataset is
            the next epoch, which is what `fit` expects.
        on_error: "raise" stops at a bad record and names it. "skip" logs it and goes on; the
            dataset's attribute `skipped` then has `counts` by cause, `total` and `messages`.
        cache: Keeps images decoded for later epochs: "memory" (up to 4 GiB), a number of bytes of
            memory, or a folder. Augmentation stays fresh.
        max_bad_share: With "skip", the fraction of bad records above which to stop. 1 is no limit.
        shuffle: Whether each epoch is a new permutation (by default, in training). "buffer"
            streams files through a shuffle buffer of 40 MB, and a number through one of so many
            records. Remote files and datasets are always streamed.
        every_nth: Takes only one record in so many.
        weights: One for each entry of `files`. Training draws from them in this proportion.
        repeat_threshold: Training repeats an image `sqrt(threshold / f)` times an epoch, if
            its rarest class is in a fraction `f` of the images. Reads all labels first.
        start_step: Leaves out this many steps, to resume a run. A variable, such as
            `model.optimizer.iterations`, is read when a pass starts. With `epochs=1`, the pass
            runs from that step to the end of its epoch.
        drop_remainder: Drops a last partial batch, which makes the batch size static.
        ragged: Gives per-object fields as `[batch, (objects), ...]` ragged tensors, not padded.
        aspect_ratios: Batches only images whose width / height lies between the same two of these
            values, as they are stored. `[1]` parts portrait from landscape. Reads all labels first.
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
    if hasattr(start_step, "assign"):
        _tf_compat.keep_readable(start_step)
    elif tf.is_tensor(start_step) or keras.ops.is_tensor(start_step):
        raise ValueError(
            "`start_step` must be a number or a variable, and a tensor would keep today's value. "
            "With gradient accumulation, `optimizer.iterations` is such a tensor: pass "
            "`optimizer.variables[0]`, which counts the batches."
        )
    else:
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
    every_nth = arguments.integer(every_nth, "every_nth", 1)
    drawing = renderers.choose(renderer, training, service)
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()

    with tf.init_scope():  # In a tf.function too, Python reads the input.
        entries, weights = _weigh(files, weights, training)
        steps = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
        head, last_steps = Pipeline(steps).split()
        _refuse_late_steps(last_steps)
        if service is not None:
            head, service = remote.for_workers(head, training), remote.check_address(service)
        seeks = shuffle is True or (not training and not shuffle)
        inputs = _open(entries, head, skip, seeks)
        mixes = training and composer.count_inputs([head]) > 1
        window = _window(inputs, batch_size) if mixes or (skip and training) else 0
        bound = largest_scale(head, training)
        cached: Any = None
        if service is not None:
            window, cached = 0, WorkerCache(cache, bound) if cache else None
        elif (store := open_store(cache)) or mixes:
            cached = ImageCache(store, bound, (window + 3 * batch_size) * mixes)
        planner = Planner(head, _common_spec(inputs), training, drawing, cached)
        skipped = Skipped()
        for damage in (damage for source in inputs for damage in source.damages if skip):
            skipped.add(damage)

        threshold = repeat_threshold if training else None
        orders: list[Order] = []
        groups: dict[int, Any] = {}
        for source in inputs:
            repeats = None
            if threshold or edges or planner.takes_all_frames:
                survey = Survey(source, planner)
                repeats = survey.frames() if planner.takes_all_frames else None
                repeats = survey.repeat_factors(threshold) if threshold else repeats
                groups |= survey.groups(edges or [])
            is_indexed = isinstance(source, IndexedSource)
            size = int(shuffle != 0)
            if size and not is_indexed:
                fitting = SHUFFLE_BYTES // (len(inputs) * min(planner.inputs, 2))
                size = min(max(fitting // source.typical_bytes, 2), SHUFFLE_RECORDS)
            order = (IndexOrder if is_indexed else StreamOrder)(
                source=source,
                seed=seed,
                shuffle=size if isinstance(shuffle, bool | str) else shuffle,
                every_nth=every_nth,
                reader=context.input_pipeline_id,
                readers=context.num_input_pipelines,
                repeats=repeats,
            )
            orders.append(remote.distribute(order, planner, service, skipped) if service else order)

        is_static = drop_remainder or epochs is None
        sampler = Sampler(
            orders=orders,
            weights=weights,
            training=bool(training),
            epochs=epochs,
            batch_size=batch_size,
            drop_remainder=is_static,
            replicas=max(context.num_replicas_in_sync // context.num_input_pipelines, 1),
            window=window,
            group_of=(lambda key: groups[key.file][key.index]) if edges else None,
            groups=len(edges or []) + 1,
        )
        tail = Pipeline(last_steps, fields=head.fields)
        spec = planner.batcher.trace(
            batch_size if is_static else None,
            ragged,
            lambda batch, seed: tail.call(batch, training, seed if training else None),
        )
        loader = Loader(
            sampler=sampler,
            planner=planner,
            seed=seed,
            start_step=start_step,
            max_bad_fraction=max_bad_share if skip else None,
            skipped=skipped,
        )
        sizes = [len(x) if isinstance(x, IndexedSource) else list(x.files) for x in inputs]
        run = sizes, weights, seed, batch_size, every_nth, threshold, edges, orders[0].shuffle
        fingerprint = zlib.crc32(repr([run, orders[0].reader, orders[0].readers]).encode())
        batches = dataset.as_dataset(loader, spec, fingerprint, input_context is not None)
    if graph is not None:  # It lasts as long as the function that uses it.
        graph.add_to_collection("detection_ops_datasets", batches)
    return batches


def _refuse_late_steps(steps: Sequence[Any]) -> None:
    """The steps on whole batches are told neither the epoch nor what other replicas draw."""
    for step in steps:
        if isinstance(step, RandomResize | Schedule):
            raise ValueError(
                f"{type(step).__name__} must come before MapFn and every other layer that takes "
                "whole batches. Move it there."
            )
        _refuse_late_steps([step.layer] if isinstance(step, MapFn) else getattr(step, "layers", ()))


def _open(entries: list[Any], head: Pipeline, skip: bool, seeks: bool) -> list[BaseSource]:
    """A source for each of `sources.entries`. Local files are indexed if the order `seeks`."""
    decoder, first = decoder_of(head), next(iter(head.layers), None)
    limit = decoder.reader.options.max_record_bytes if decoder else framing.MAX_RECORD_BYTES
    layout = (fields.IMAGE, elements.SAMPLE, False)
    if isinstance(first, ToSample):
        layout = first.image, first.specs(), True
    groups = iter(tfrecords.inspect(list(filter(sources.is_paths, entries)), limit, skip))
    opened: list[BaseSource] = []
    earlier_files = 0
    for number, entry in zip(itertools.count(-1, -1), entries, strict=False):
        if sources.is_paths(entry):
            shards = next(groups)
            if seeks and not any(map(file_access.is_url, entry)):
                opened.append(tfrecords.IndexedFiles(shards, number))
            else:
                opened.append(tfrecords.StreamedFiles(shards, earlier_files, limit))
            earlier_files += len(shards)
        elif sources.is_dataset(entry):
            opened.append(DatasetSource(entry, number))
        else:
            if isinstance(entry, sources.Source) and decoder and not decoder.masks:
                entry = entry._without_masks()
            opened.append(SequenceSource(entry, number, *layout))
    return opened


def _window(inputs: Sequence[BaseSource], batch_size: int) -> int:
    """How many neighbours partners are taken from: eight batches, if their records fit."""
    fitting = _WINDOW_BYTES // sum(source.typical_bytes for source in inputs)
    return min(max(8 * batch_size, 128), 512, max(fitting, 32))


def _common_spec(inputs: Sequence[BaseSource]) -> Any:
    """The structure that fits the elements of all sources."""

    def common(first: Any, *others: Any) -> Any:
        if (shared := first.most_specific_common_supertype(others)) is None:
            raise TypeError
        return shared

    specs = [source.spec for source in inputs]
    try:
        return tf.nest.map_structure(common, *specs) if any(specs) else None
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            "All inputs must give records, or all dicts with the same keys and types. Received: "
            + " and ".join(dict.fromkeys(str(spec or "records") for spec in specs))
        ) from None


def _positive(values: Any, name: str, or_zero: bool = False) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        numbers = []
    if not any(numbers) or not all(0 < n < math.inf or (or_zero and n == 0) for n in numbers):
        raise ValueError(f"`{name}` must be a list of numbers above 0. Received: {name}={values!r}")
    return numbers


def _weigh(files: Any, weights: Any, training: bool) -> tuple[list[Any], list[float] | None]:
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
