"""What order, seeds, sharding, errors and mixing need of a source.

A feed gives items, `(place, element)`: int64 `[5]` and a string. What cannot be read becomes an
item too, so that the error travels through the dataset like a bad record.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.decoding import SampleReader

EPOCH, FILE, INDEX, PART, BROKEN_AT = range(5)
"""The entries of a place. FILE numbers the streamed files from 0 up, and other feeds from -1 down.
PART is a frame in evaluation, and a repeat in training. BROKEN_AT is -1 unless reading failed."""

DAMAGED_FILE = "damaged-file"


class Feed:
    """One source as `tf.data` reads it.

    Attributes:
        number: Its places' FILE.
        spec: The structure that `elements.pack` made its strings of, or None for records.
        lengths: The bytes of its first few elements, by which buffers are sized.
        runs_python: Whether reading calls Python, which the tf.data service cannot.
    """

    number: int
    spec: Any = None
    lengths: Sequence[int] = ()
    runs_python = False

    def owns(self, place: tf.Tensor) -> tf.Tensor:
        return tf.equal(place[FILE], self.number)

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        """What an element is called in an error, such as "train.tfrecord, record 412"."""
        raise NotImplementedError

    def damage(self, place: tf.Tensor, element: tf.Tensor) -> tf.Tensor:
        """For an item that could not be read: the cause, the fix and the code."""
        return element


class IndexedFeed(Feed):
    """A feed that can read any of its `count` elements at once."""

    count: int

    def read(self, places: Dataset) -> Dataset:
        """An item for each place."""
        raise NotImplementedError

    def problems(self) -> Dataset | None:
        """Errors of the whole source, as texts, to be looked for when an iterator starts."""
        return None


class StreamedFeed(Feed):
    """A feed whose parts, such as files, can only be read from their start.

    Attributes:
        is_slow: Whether reading waits or unpacks, so that parts are read side by side.
    """

    is_slow = False

    def read(self, number: tf.Tensor, epoch: tf.Tensor) -> Dataset:
        """The items of one part, in order: at least one."""
        raise NotImplementedError

    def size(self, number: int) -> int:
        """A part's size in any unit, by which readers share out the parts."""
        return 1

    def length(self, number: int) -> int | None:
        """How many elements a part has, if that can be found out."""
        return None

    def lengths_of(self, numbers: Sequence[int]) -> Sequence[int]:
        """`lengths` for some of the parts."""
        return self.lengths


def ask(feeds: Sequence[Feed], place: tf.Tensor, text: Callable[[Feed], tf.Tensor]) -> tf.Tensor:
    """The `text` of the feed that `place` is from."""
    first, *others = feeds
    if not others:
        return text(first)
    return tf.cond(first.owns(place), lambda: text(first), lambda: ask(others, place, text))


def typical_bytes(lengths: Sequence[int]) -> int:
    return sum(lengths) // max(len(lengths), 1) + 16  # With a TFRecord's framing.


def is_damage(place: tf.Tensor) -> tf.Tensor:
    return place[BROKEN_AT] >= 0


def as_damage(place: tf.Tensor, failed: Any = True) -> tf.Tensor:
    return place + tf.one_hot(BROKEN_AT, 5, dtype=tf.int64) * tf.cast(failed, tf.int64)


def parts(place: tf.Tensor, record: tf.Tensor, count: tf.Tensor) -> Dataset:
    """An item `count` times, numbered in PART."""
    step = tf.one_hot(PART, 5, dtype=tf.int64)
    places = place * (1 - step) + tf.range(tf.cast(count, tf.int64))[:, None] * step
    return Dataset.zip(Dataset.from_tensor_slices(places), Dataset.from_tensors(record).repeat())


def frames(reader: SampleReader, place: tf.Tensor, record: tf.Tensor) -> Dataset:
    """An item for each frame of a sequence. A bad record stays one item, to fail in its turn."""
    counted = Dataset.from_tensors(record).map(traced(lambda one: reader.count_frames(one)))
    return graphs.first_of(counted, 1).flat_map(traced(lambda count: parts(place, record, count)))


def seed_of(place: tf.Tensor, seed: int, purpose: str) -> tf.Tensor:
    """A seed that depends on the epoch and the record, and so not on who reads it, or when."""
    # Feed -1 draws as file 0 does, so a folder and its records give the same batches.
    known = tf.maximum(place[:BROKEN_AT], -1 - place[:BROKEN_AT])
    packed = tf.reshape(known * [2**24, 1, 2**24, 1], [2, 2])
    return tf.bitwise.bitwise_xor(tf.reduce_sum(packed, 1), graphs.seed_for(seed, purpose))
