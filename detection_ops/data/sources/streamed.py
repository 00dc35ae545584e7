"""TFRecord files, each read from its start: compressed and remote ones, and all in evaluation."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, files
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset
from detection_ops.data.sources.feed import BROKEN_AT, DAMAGED_FILE, FILE, INDEX, StreamedFeed
from detection_ops.data.sources.shards import Shard
from detection_ops.records import framing

_END = b"\xff\xff the end of a file, which no record equals \x93\x1c\xe7"


class StreamedFiles(StreamedFeed):
    """Files that are known by their number in `shards`.

    Where a file's framing ends early, one last item stands for all that is lost. Its BROKEN_AT is
    the unpacked bytes before that.
    """

    def __init__(self, shards: Sequence[Shard]) -> None:
        self.shards, self.lengths = shards, [n for shard in shards for n in shard.lengths]
        self._are_remote = any(files.is_url(shard.path) for shard in shards)
        self.is_slow = self._are_remote or any(shard.compression for shard in shards)

    def owns(self, place: tf.Tensor) -> tf.Tensor:
        return place[FILE] >= 0

    def size(self, number: int) -> int:
        return self.shards[number].size

    def length(self, number: int) -> int | None:
        return self.shards[number].count()

    def lengths_of(self, numbers: Sequence[int]) -> Sequence[int]:
        return [length for number in numbers for length in self.shards[number].lengths]

    def read(self, number: tf.Tensor, epoch: tf.Tensor) -> Dataset:
        path = tf.gather([shard.location for shard in self.shards], number)
        compression = tf.gather([shard.compression for shard in self.shards], number)
        # TensorFlow would try for ever to open a file that has vanished, if errors are ignored.
        probe = tf.data.TFRecordDataset(path, compression, buffer_size=2**16)
        opens = (
            graphs.attempt(Dataset.zip(Dataset.range(1), probe), (tf.constant(-1, tf.int64), ""))[0]
            + 1
        )
        buffer = 2**22 if self._are_remote else 2**18
        stored = tf.data.TFRecordDataset(path[None][:opens], compression, buffer_size=buffer)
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
        names = [shard.name for shard in self.shards]
        return asserts.join(tf.gather(names, place[FILE]), ", record ", place[INDEX])

    def damage(self, place: tf.Tensor, element: tf.Tensor) -> tf.Tensor:
        number, offset = place[FILE], place[BROKEN_AT]
        size = self._numbers([shard.size for shard in self.shards], number)
        lost = tf.where(
            tf.gather([bool(shard.compression) for shard in self.shards], number),
            asserts.join("all but the first ", offset, " unpacked bytes"),
            asserts.join(tf.maximum(size - offset, 0), " of its ", size, " bytes"),
        )
        found = asserts.join(
            "the file is gone, truncated, corrupt or unreadable from here on, and ", lost,
            ' are lost, besides any that were cut off. Copy or write it again; "detection-ops '
            f'check" tells more. [{DAMAGED_FILE}]',
        )  # fmt: skip
        damages = [shard.damage for shard in self.shards]
        known = tf.gather([f"{d.message} [{d.code}]" if d else "" for d in damages], number)
        return tf.where(tf.equal(known, ""), found, known)

    @staticmethod
    def _numbers(values: list[int], number: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.constant(values, tf.int64), number)
