"""Plain, local TFRecord files, read at any record by its offset."""

import concurrent.futures
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
import tqdm

from detection_ops import asserts
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import (
    DAMAGED_FILE,
    INDEX,
    IndexedFeed,
    as_damage,
    typical_bytes,
)
from detection_ops.data.sources.shards import Shard
from detection_ops.records import framing, index

_RECORD = tf.TensorSpec([], tf.string)
_WORTH_A_BUFFER = 2**16  # It saves two reads from the file, and costs a copy.
_UNREADABLE = (
    "the record cannot be read. If the file has gone or changed since `load`, call `load` again. "
    'Else a checksum does not match: copy or write the file again; "detection-ops check" tells '
    f"more. [{DAMAGED_FILE}]"
)


class IndexedFiles(IndexedFeed):
    """The whole records of some files, numbered through all of them.

    Attributes:
        counts: How many each file has.
        damages: The stretches of the files that hold no whole record.
    """

    def __init__(self, shards: Sequence[Shard], number: int, skip: bool) -> None:
        self._shards, self.number, self._skip = shards, number, skip
        self.lengths = [length for shard in shards for length in shard.lengths]
        indices = _indices(shards)
        self.counts = [len(each.starts) for each in indices]
        self.count = sum(self.counts)
        self.damages = [
            damage
            for shard, each in zip(shards, indices, strict=True)
            for damage in (each.damages if len(each.starts) or not shard.damage else [shard.damage])
        ]
        rows = [
            np.stack([np.full_like(each.starts, file), each.starts, each.ends, each.numbers], 1)
            for file, each in enumerate(indices)
        ]
        with tf.init_scope(), tf.device("CPU"):  # Captured, so that no graph holds a copy.
            self._rows = tf.constant(np.concatenate(rows))
            self._paths = tf.constant([shard.location for shard in shards])
            self._firsts = tf.stack([_fingerprint(_first_record(shard)) for shard in shards])

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        file, _, _, number = tf.unstack(tf.gather(self._rows, place[INDEX]))
        return asserts.join(tf.gather([s.name for s in self._shards], file), ", record ", number)

    def read(self, places: Dataset) -> Dataset:
        def item(place: tf.Tensor) -> Dataset:
            file, start, end, _ = tf.unstack(tf.gather(self._rows, place[INDEX]))
            buffer = end - start if typical_bytes(self.lengths) < _WORTH_A_BUFFER else 0
            stored = _records_from(tf.gather(self._paths, file), start, buffer)
            one = Dataset.zip(Dataset.from_tensors(place), stored)  # A failure uses up the place.
            return graphs.first_of(one, (as_damage(place), _UNREADABLE))

        function = graphs.trace_nested(item, [places.element_spec])
        return graphs.flat_mapped(places, function, (places.element_spec, _RECORD))

    def problems(self) -> Dataset:
        """Damage, unless it is skipped, and files that have grown or start with another record."""

        @traced
        def changed(path: tf.Tensor, size: tf.Tensor, first: tf.Tensor, name: tf.Tensor) -> Dataset:
            text = Dataset.from_tensors(
                name + ": the file has changed since `load` indexed it. Call `load` again."
            )
            start, more = (
                Dataset.zip(text, _records_from(path, offset, 0)).ignore_errors()
                for offset in (size * 0, size)
            )
            other = start.filter(traced(lambda _, record: _fingerprint(record) != first))
            return other.concatenate(more).map(traced(lambda text, _: text))

        sizes = tf.constant([shard.size for shard in self._shards], tf.int64)
        names = [shard.name for shard in self._shards]
        files = Dataset.from_tensor_slices((self._paths, sizes, self._firsts, names))
        texts = [str(damage).encode(errors="replace") for damage in self.damages[:1]]
        known = Dataset.from_tensor_slices(tf.constant([] if self._skip else texts, tf.string))
        return known.concatenate(files.flat_map(changed))


def _first_record(shard: Shard) -> bytes:
    with open(shard.location, "rb") as stream:
        stream.seek(framing.HEADER)
        return stream.read(sum(shard.lengths[:1]))


def _fingerprint(record: tf.Tensor | bytes) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(record, 2**62)


def _records_from(path: tf.Tensor, offset: tf.Tensor, buffer: tf.Tensor | int) -> Dataset:
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=path, compression_type="", buffer_size=buffer, byte_offsets=offset
    )
    return tf.data.experimental.from_variant(variant, _RECORD)


def _indices(shards: Sequence[Shard]) -> list[index.Index]:
    total = sum(shard.size for shard in shards)
    bar = tqdm.tqdm(desc="Indexing", total=total, unit="B", unit_scale=True, delay=1, leave=False)
    # Threads pay where each header waits on a disk. Among small records they fight for the GIL.
    is_sparse = all(length > 2**14 for shard in shards for length in shard.lengths)
    with bar, concurrent.futures.ThreadPoolExecutor(8 if is_sparse else 1) as pool:
        return list(pool.map(lambda s: index.read(s.path, s.size, bar.update), shards))
