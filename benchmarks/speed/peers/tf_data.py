"""The tf.data around the peers that run on TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ..workloads import BATCH, Photos, Workload


def batched(
    parse: Callable[..., Any], workload: Workload, photos: Photos, cores: int
) -> Iterator[Any]:
    """Buffers have fixed sizes: tuned ones grow during a round, and would inflate peak memory."""
    records = tf.data.TFRecordDataset(photos.records).repeat()
    if workload.random:
        records = records.shuffle(len(photos.items), seed=0)
    samples = records.map(parse, num_parallel_calls=2 * cores, deterministic=not workload.random)
    if workload.masks:
        padding = {"image": 0.0, "boxes": 0.0, "labels": tf.cast(-1, tf.int64)}
        padding["masks"] = tf.cast(0, tf.uint8)
        batches = samples.padded_batch(BATCH, padding_values=padding, drop_remainder=True)
    else:
        batches = samples.batch(BATCH, drop_remainder=True)
    options = tf.data.Options()
    options.autotune.enabled = False
    return iter(batches.prefetch(1).with_options(options))
