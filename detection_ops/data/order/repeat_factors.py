"""Repeat-factor sampling, as in LVIS: images of rare classes come more than once an epoch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields, machine
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import FILE, INDEX, parts, seed_of
from detection_ops.data.stages import Stages

_LAST = 2**63 - 1


def key_of(file: Any, index: Any) -> Any:
    return file * 2**40 + index


def measure(items: Dataset, stages: Stages, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Reads all labels. Returns the keys of the elements that repeat, ascending, and how often."""

    @traced
    def labels(place: tf.Tensor, element: tf.Tensor) -> Any:
        if (decoder := stages.decoder) is None:
            sample = stages.first_steps(place, element).render()
        else:
            sample = decoder.reader.read(
                element, frame=decoder.frame and max(decoder.frame, 0)
            ).fields
        if fields.CLASSES not in sample:
            raise ValueError(f"`repeat_threshold` needs {fields.CLASSES} from the first step.")
        classes = tf.unique(tf.cast(sample[fields.CLASSES], tf.int64)).y
        return key_of(place[FILE], place[INDEX]), classes

    # Bad records are reported when their turn comes in training.
    read = items.map(labels, num_parallel_calls=machine.cores()).ignore_errors()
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
    return keys[factors > 1], factors[factors > 1]


def repeater(
    keys: np.ndarray, factors: np.ndarray, seed: int
) -> Callable[[tf.Tensor, tf.Tensor], Dataset]:
    """A function from a streamed item to its repeats, for the result of `measure`."""
    keys, factors = np.append(keys, _LAST), np.append(factors, 1.0)  # For all other elements.

    def repeats(place: tf.Tensor, record: tf.Tensor) -> Dataset:
        key, known = key_of(place[FILE], place[INDEX]), tf.constant(keys)
        row = tf.searchsorted(known, key[None])[0]
        factor = tf.where(tf.equal(known[row], key), tf.constant(factors, tf.float32)[row], 1.0)
        chance = tf.random.stateless_uniform([], seed_of(place, seed, "repeats"))
        whole = tf.floor(factor)
        return parts(place, record, whole + tf.cast(chance < factor - whole, tf.float32))

    return repeats
