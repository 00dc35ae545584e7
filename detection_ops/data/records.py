"""Files to items: records that know where they are from.

An item is `(place, record)`: int64 `[5]` and a string. Where a file's framing ends early, one last
item stands for all that is lost, so that the fault travels through the dataset like a bad record.
"""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, files
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.shards import Shard
from detection_ops.decoding import SampleReader
from detection_ops.records import framing

EPOCH, FILE, INDEX, PART, BROKEN_AT = range(5)
"""The entries of a place. PART is a frame in evaluation, and a repeat in training. BROKEN_AT is
-1, or for the item that stands for a fault the unpacked bytes before it."""

DAMAGED_FILE = "damaged-file"

_END = b"\xff\xff the end of a file, which no record equals \x93\x1c\xe7"


class Records:
    """The items of some files, which are known by their number in `shards`."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards = shards
        self.are_remote = any(files.is_url(shard.path) for shard in shards)

    def of_file(self, number: tf.Tensor, epoch: tf.Tensor) -> Dataset:
        """The items of one file, in order: at least one."""
        stored = tf.data.TFRecordDataset(
            tf.gather([shard.location for shard in self.shards], number),
            tf.gather([shard.compression for shard in self.shards], number),
            buffer_size=2**22 if self.are_remote else 2**18,
        )
        if any(shard.damage for shard in self.shards):
            stored = graphs.when(tf.gather([not s.damage for s in self.shards], number), stored)
        least = self._numbers([max(shard.least_bytes, 1) for shard in self.shards], number)

        def locate(index: tf.Tensor, offset: tf.Tensor, attempts: tf.Tensor, record: Any) -> Any:
            # A failed read uses up a number. A cut within a header raises nothing, but lacks bytes.
            broken = tf.not_equal(attempts, index) | (offset < least)
            # A comparison copies its strings, so it gets only the start.
            is_record = tf.not_equal(tf.strings.substr(record, 0, len(_END) + 1), _END)
            broken_at = tf.where(is_record, tf.constant(-1, tf.int64), offset)
            place = tf.stack([epoch, number, index, 0, broken_at])
            length = tf.cast(tf.strings.length(record), tf.int64) + framing.OVERHEAD
            return index + 1, offset + length, is_record | broken, place, record

        zero = tf.constant(0, tf.int64)
        ended = graphs.numbered(stored.concatenate(Dataset.from_tensors(_END))).ignore_errors()
        return graphs.while_flagged(graphs.scanned(ended, [zero, zero], locate))

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        """Such as "train.tfrecord, record 412"."""
        names = [os.fsencode(shard.path).decode(errors="replace") for shard in self.shards]
        return asserts.join(tf.gather(names, place[FILE]), ", record ", place[INDEX])

    def damage(self, place: tf.Tensor) -> tf.Tensor:
        """The cause and cure of the fault that an item stands for, with its code."""
        number, offset = place[FILE], place[BROKEN_AT]
        size = self._numbers([shard.size for shard in self.shards], number)
        lost = tf.where(
            tf.gather([bool(shard.compression) for shard in self.shards], number),
            asserts.join("all but the first ", offset, " unpacked bytes"),
            asserts.join(tf.maximum(size - offset, 0), " of its ", size, " bytes"),
        )
        found = asserts.join(
            "the file is truncated, corrupt or unreadable from here on, and ", lost, " are lost, "
            'besides any that were cut off. Copy or write it again; "detection-ops check" tells '
            f"more. [{DAMAGED_FILE}]",
        )  # fmt: skip
        damages = [shard.damage for shard in self.shards]
        known = tf.gather([f"{d.message} [{d.code}]" if d else "" for d in damages], number)
        return tf.where(tf.equal(known, ""), found, known)

    @staticmethod
    def _numbers(values: list[int], number: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.constant(values, tf.int64), number)


def is_damage(place: tf.Tensor) -> tf.Tensor:
    return place[BROKEN_AT] >= 0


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
    packed = tf.reshape(place[:BROKEN_AT] * [2**24, 1, 2**24, 1], [2, 2])
    return tf.bitwise.bitwise_xor(tf.reduce_sum(packed, 1), graphs.seed_for(seed, purpose))
