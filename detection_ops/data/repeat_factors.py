"""Repeat-factor sampling, as in LVIS: images of rare classes come more than once an epoch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.data import graphs, records
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.records import FILE, INDEX, Records
from detection_ops.layers import DecodeExample


def repeater(
    source: Records, files: Sequence[int], decoder: DecodeExample, threshold: float, seed: int
) -> Callable[[tf.Tensor, tf.Tensor], Dataset]:
    """Reads the labels in `files` once. Returns a function from an item to its repeats."""
    keys, factors = _factors(source, files, decoder, threshold)
    # Only repeated records are listed, and a last row stands for all others.
    listed = factors > 1
    keys, factors = np.append(keys[listed], 2**63 - 1), np.append(factors[listed], 1.0)

    def repeats(place: tf.Tensor, record: tf.Tensor) -> Dataset:
        key, known = _key(place), tf.constant(keys)
        row = tf.searchsorted(known, key[None])[0]
        factor = tf.where(tf.equal(known[row], key), tf.constant(factors, tf.float32)[row], 1.0)
        chance = tf.random.stateless_uniform([], records.seed_of(place, seed, "repeats"))
        whole = tf.floor(factor)
        return records.parts(place, record, whole + tf.cast(chance < factor - whole, tf.float32))

    return repeats


def _key(place: tf.Tensor) -> tf.Tensor:
    return place[FILE] * 2**40 + place[INDEX]


def _factors(
    source: Records, files: Sequence[int], decoder: DecodeExample, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """The key of each sound record, ascending, and the factor of its rarest class."""
    frame = None if decoder.frame is None else max(decoder.frame, 0)

    @traced
    def labels(place: tf.Tensor, record: tf.Tensor) -> Any:
        classes = decoder.reader.read(record, frame=frame).fields[fields.CLASSES]
        return _key(place), tf.unique(tf.cast(classes, tf.int64)).y

    with tf.init_scope():
        numbers = Dataset.from_tensor_slices(tf.constant(sorted(files), tf.int64))
        items = numbers.flat_map(traced(lambda n: source.of_file(n, tf.constant(0, tf.int64))))
        # Bad records are reported when their turn comes in training.
        read = items.map(labels, num_parallel_calls=graphs.cores()).ignore_errors()
        blocks = [
            (key.numpy(), classes.values.numpy(), classes.row_lengths().numpy())
            for key, classes in read.ragged_batch(1024)
        ]
    if not blocks:
        return np.zeros(0, np.int64), np.zeros(0)
    keys, classes, lengths = map(np.concatenate, zip(*blocks, strict=True))
    _, inverse, images = np.unique(classes, return_inverse=True, return_counts=True)
    factors = np.ones(len(keys))
    of_class = np.sqrt(threshold * len(keys) / images)
    np.maximum.at(factors, np.repeat(np.arange(len(keys)), lengths), of_class[inverse])
    return keys, factors
