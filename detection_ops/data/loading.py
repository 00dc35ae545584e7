"""`load`: files and a pipeline to batches."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops.data import graphs, order, records, repeat_factors, shards, skipping
from detection_ops.data import service as remote
from detection_ops.data.cache import in_memory
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.samples import Sampler, decoder_of
from detection_ops.errors import DataError
from detection_ops.files import Path, match
from detection_ops.layers import Pipeline, arguments
from detection_ops.records import framing

Files = Path | Iterable[Path]


@traced
def load(
    files: Files | Sequence[Files],
    pipeline: Any,
    *,
    batch_size: int,
    training: bool = False,
    seed: int = 0,
    epochs: int | None = None,
    on_error: str = "raise",
    cache: str | int | os.PathLike[str] | None = None,
    max_bad_share: float = 0.25,
    shuffle: bool | int | None = None,
    every_nth: int = 1,
    weights: Sequence[float] | None = None,
    repeat_threshold: float | None = None,
    start_step: int = 0,
    drop_remainder: bool = False,
    ragged: bool = False,
    aspect_ratios: Sequence[float] | None = None,
    input_context: tf.distribute.InputContext | None = None,
    service: str | None = None,
) -> tf.data.Dataset:
    """Reads TFRecord files through a pipeline, as a `tf.data.Dataset` of batches.

    Evaluation is one pass in order, with the last partial batch. Training is shuffled, and endless
    with a static batch size unless `epochs` is set. The same arguments give the same batches.

    Args:
        files: A path, a glob or a list of them; plain, GZIP or ZLIB.
        pipeline: A `layers.Pipeline`, a layer or a list of layers, starting from a record.
        batch_size: Samples in a batch; with `input_context`, in those of all replicas together.
        training: Whether to shuffle, repeat and augment.
        seed: Decides the order and every random draw.
        epochs: How many passes to make.
        on_error: "raise" stops at a bad record and names it. "skip" logs it and goes on; the
            dataset's attribute `skipped` then has `counts` by cause, `total` and `messages`.
        cache: Keeps images decoded for later epochs: "memory" (up to 4 GiB), a number of bytes of
            memory, or a folder. Augmentation stays fresh.
        max_bad_share: With "skip", the share of bad records above which to stop. 1 is no limit.
        shuffle: Whether to shuffle (by default, in training), or how many records to shuffle
            among (by default 4,096, or fewer if they would not fit in 40 MB).
        every_nth: Takes only one record in so many.
        weights: One for each entry of `files`. Training draws from them in this proportion.
        repeat_threshold: Training repeats an image `sqrt(threshold / share)` times an epoch, if
            its rarest class is in a share of the images below this. Reads all labels first.
        start_step: Leaves out this many batches, without decoding them, to resume a run.
        drop_remainder: Drops a last partial batch, which makes the batch size static.
        ragged: Gives per-object fields as `[batch, (objects), ...]` ragged tensors, not padded.
        aspect_ratios: Batches only images whose width / height lies between the same two of these
            values. `[1]` parts portrait from landscape.
        input_context: From `strategy.distribute_datasets_from_function`: reads this worker's share.
        service: The address of a tf.data service dispatcher, whose workers then decode and augment.

    Raises:
        errors.DataError: If no file matches, or one does not start with a record. What is wrong
            further in raises `tf.errors.InvalidArgumentError` during iteration.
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
    groups, weights = _sources(files, weights, training)

    head, tail = Pipeline(pipeline if isinstance(pipeline, list | tuple) else [pipeline]).split()
    cache = None if cache is False else cache
    if cache is not None and decoder_of(head) is None:
        raise ValueError("`cache` needs a pipeline that starts with DecodeExample.")
    if in_memory(cache) and tf.inside_function():
        raise ValueError(
            "A cache in memory cannot be made inside a tf.function. Call `load` outside it, or "
            f"name a folder. Received: {cache=}"
        )
    if service is not None and in_memory(cache):
        raise ValueError(
            f"With `service`, `cache` must be a folder on the workers. Received: {cache=}"
        )
    if service is not None:
        service, head = remote.checked_address(service), remote.for_workers(head)
    source = _records([path for group in groups for path in group], head, skip)
    sampler = Sampler(head, source, training=training, seed=seed, skip=skip, cache=cache)
    orders = _orders(groups, sampler, epochs, shuffle, every_nth, repeat_threshold, context)

    mixed = functools.partial(
        order.mixed, weights=weights, seed=seed, reader=context.input_pipeline_id
    )
    # Each step takes a batch for every replica that this reader feeds.
    replicas = max(context.num_replicas_in_sync // context.num_input_pipelines, 1)
    position = start_step * replicas * batch_size
    first_epoch, position = orders[0].seek(position) if len(orders) == 1 else (0, position)
    if service is None:
        samples = sampler(mixed([each.items(first_epoch) for each in orders]).skip(position))
    else:
        made = (sampler(each.items(first_epoch, in_pieces=True)) for each in orders)
        samples = mixed(
            [
                remote.from_workers(_tuned(each, has_state=cache is not None), service)
                for each in made
            ]
        )
    skipped = skipping.Skipped()
    if skip:
        last_try = first_epoch + context.num_input_pipelines + 1
        samples = skipping.without_faults(samples, skipped, max_bad_share, last_try)

    packing, whole = sampler.packing, drop_remainder or epochs is None
    packing.plan_memory(batch_size, ragged)
    if edges is None:
        batches = packing.batch(samples, batch_size, whole)
    else:
        batches = packing.batch_by_aspect(samples, batch_size, whole, edges)
    rest = Pipeline(tail, fields=head.fields)

    @traced
    def finish(step: tf.Tensor, flat: Any) -> Any:
        pair = graphs.seed_for(seed, "batch", step, context.input_pipeline_id)
        return rest.call(packing.unpack(flat, ragged), training, pair if training else None)

    batches = batches.enumerate(start_step * replicas)
    is_ready = packing.stacks and edges is None
    if packing.pads_masks and not ragged:  # They are too large to keep a batch of them waiting.
        batches = (batches if is_ready else batches.prefetch(1)).map(finish)
    elif is_ready and not (tail or packing.has_masks):  # Finishing takes no time.
        batches = batches.map(finish)
    else:
        batches = batches.map(finish).prefetch(1)
    batches = graphs.sealed(batches)
    if epochs is None:
        batches = batches.apply(
            tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        )
    batches = _tuned(
        batches, has_state=skip or cache is not None, is_shared=input_context is not None
    )
    batches.skipped = skipped
    return batches


def _positive(values: Any, name: str, or_zero: bool = False) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        numbers = []
    if not any(numbers) or not all(0 < n < math.inf or (or_zero and n == 0) for n in numbers):
        raise ValueError(f"`{name}` must be a list of numbers above 0. Received: {name}={values!r}")
    return numbers


def _sources(files: Any, weights: Any, training: bool) -> tuple[list[list[str]], list[float]]:
    """The paths of each source that is drawn from, and its weight."""
    entries = [files] if isinstance(files, str | os.PathLike) else list(files)
    groups = [match(entry) for entry in entries or [[]]]
    if weights is not None:
        weights = _positive(weights, "weights", or_zero=True)
        if len(weights) != len(groups):
            raise ValueError(
                f"`weights` needs one number for each of the {len(groups)} entries of `files`. "
                f"Received: weights={weights}"
            )
    if weights is None or not training:
        return [list(dict.fromkeys(itertools.chain(*groups)))], [1.0]
    return list(itertools.compress(groups, weights)), [weight for weight in weights if weight]


def _records(paths: list[str], head: Pipeline, skip: bool) -> records.Records:
    decoder = decoder_of(head)
    limit = decoder.reader.options.max_record_bytes if decoder else framing.MAX_RECORD_BYTES
    found = shards.survey(paths, limit)
    damages = [shard.damage for shard in found if shard.damage]
    if damages and not skip:
        raise framing.DamagedFileError(damages[0])
    if len(damages) == len(found):
        raise DataError(f"The input has no usable record. {damages[0]}")
    return records.Records(found)


def _orders(
    groups: list[list[str]],
    sampler: Sampler,
    epochs: int | None,
    shuffle: bool | int | None,
    every_nth: int,
    repeat_threshold: float | None,
    context: tf.distribute.InputContext,
) -> list[order.Order]:
    """How this reader goes through each source."""
    source, decoder, seed = sampler.source, sampler.decoder, sampler.seed
    shuffle = sampler.training if shuffle is None else shuffle
    if repeat_threshold is not None:
        repeat_threshold = arguments.fraction(repeat_threshold, "repeat_threshold")
        if decoder is None:
            raise ValueError("`repeat_threshold` needs a pipeline that starts with DecodeExample.")
    orders, start = [], 0
    for group in groups:
        numbers = range(start, start := start + len(group))
        buffers = len(groups) * min(sampler.inputs, 2)
        fitting = order.buffer_size(source.shards[numbers.start : numbers.stop], buffers)
        size = fitting * shuffle if isinstance(shuffle, bool) else shuffle
        one = order.Order(
            records=source,
            files=numbers,
            seed=seed,
            epochs=epochs,
            buffer=arguments.integer(size, "shuffle", 0),
            every_nth=arguments.integer(every_nth, "every_nth", 1),
            partners=sampler.inputs - 1,
        )
        if decoder and sampler.takes_all_frames:
            one = dataclasses.replace(one, expand=functools.partial(records.frames, decoder.reader))
        elif decoder and sampler.training and repeat_threshold:
            repeats = repeat_factors.repeater(source, numbers, decoder, repeat_threshold, seed)
            one = dataclasses.replace(one, expand=repeats)
        orders.append(one.shared(context.input_pipeline_id, context.num_input_pipelines))
    return orders


def _tuned(dataset: Dataset, *, has_state: bool = False, is_shared: bool = False) -> Dataset:
    options = tf.data.Options()
    # Every buffer is sized already. Tuning and rewriting would only add memory and start-up time.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    # Without any rewrite, a strategy's iterator reads freed memory when it is dropped.
    options.experimental_optimization.noop_elimination = True
    # Sharing out by file, a strategy's first choice, would share out the epochs instead.
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if is_shared else policy.DATA
    if has_state:  # Counts and caches lie outside the iterator, and must not keep it unsaved.
        options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    return dataset.with_options(options)
