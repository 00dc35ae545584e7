"""The order in which one reader goes through one source."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.data import seeds
from detection_ops.data.sources.base import RecordKey

ENDLESS = 2**62
OPEN_FILES = 16
_UNEVEN = 1.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class Order:
    """The records of one source, epoch after epoch.

    Attributes:
        shuffle: 0 keeps the stored order. For a stream, it is the size of the shuffle buffer.
        every_nth: Takes one record in so many.
        reader: Which of `readers` this is. They share out the records.
        repeats: For each file, how often each of its records comes in an epoch, on average.
    """

    source: Any
    seed: int
    shuffle: int
    every_nth: int = 1
    reader: int = 0
    readers: int = 1
    repeats: dict[int, np.ndarray] | None = None

    def count(self, epochs: range) -> int:
        """How many records this reader takes in `epochs`."""
        raise NotImplementedError

    def records(self, epochs: range, start: int = 0) -> Iterator[RecordKey]:
        """Those records, from the `start`-th on."""
        raise NotImplementedError

    def share(self) -> tuple[Sequence[int], int, int]:
        """This reader's files, and which of how many readers of those it is.

        Readers take whole files if that comes out even, and otherwise every n-th record of all.
        """
        files = self.source.files
        loads = [sum(map(self.source.size, files[n :: self.readers])) for n in range(self.readers)]
        if self.every_nth == 1 and 0 < max(loads) <= _UNEVEN * min(loads):
            return files[self.reader :: self.readers], 0, 1
        return files, self.reader, self.readers


class IndexOrder(Order):
    """Each epoch is a permutation. Epochs lie end to end, and readers take the records in turn."""

    def count(self, epochs: range) -> int:
        return -(-(len(epochs) * self._epoch_length() - self.reader) // self.readers)

    def records(self, epochs: range, start: int = 0) -> Iterator[RecordKey]:
        length, [file] = self._epoch_length(), self.source.files
        position = start * self.readers + self.reader
        while (passed := position // length) < len(epochs):
            own = np.s_[position % length :: self.readers]
            indices, repeats = (column[own] for column in self._epoch(epochs[passed]))
            position += len(indices) * self.readers
            for index, repeat in zip(indices, repeats, strict=True):
                yield RecordKey(self.source, file, int(index), epochs[passed], int(repeat))

    def _factors(self) -> np.ndarray | None:
        return None if self.repeats is None else self.repeats[self.source.files[0]]

    def _epoch_length(self) -> int:
        if (factors := self._factors()) is None:
            return -(-len(self.source) // self.every_nth)
        return round(float(factors[:: self.every_nth].sum()))

    def _epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """For each place in an epoch: the record's index, and which of its repeats it is."""

        def uniform(purpose: str, *shape: int) -> np.ndarray:
            seed = seeds.for_purpose(self.seed, f"{purpose}/{self.source.files[0]}", epoch)
            return seeds.uniform(seed, list(shape))

        length = self._epoch_length()
        indices = np.arange(length)
        if self.shuffle:
            indices = np.argsort(uniform("permutation", length), kind="stable")
        if (factors := self._factors()) is None:
            return indices * self.every_nth, np.zeros_like(indices)
        # Evenly spaced points at a random offset meet each record its factor, rounded up or down,
        # and keep all epochs the same length.
        edges = np.cumsum([0, *factors[:: self.every_nth]])
        edges, points = edges * (length / edges[-1]), indices + uniform("repeats")
        indices = np.searchsorted(edges[1:-1], points, "right")
        return indices * self.every_nth, (points - edges[indices]).astype(np.int64)


class StreamOrder(Order):
    """Each epoch reads 16 files at a time, in a new order, through a shuffle buffer.

    To start within an epoch, that epoch is read again up to there.
    """

    def count(self, epochs: range) -> int:
        if self.repeats is None and self.every_nth == 1:  # The readers' turns go round.
            rounds, rest = divmod(len(epochs), self.readers)
            counts = [self._count(epoch) for epoch in epochs[: self.readers]]
            return rounds * sum(counts) + sum(counts[:rest])
        return sum(map(self._count, epochs))

    def records(self, epochs: range, start: int = 0) -> Iterator[RecordKey]:
        for epoch in epochs:
            if start and not self.source.is_endless and start >= (count := self._count(epoch)):
                start -= count
                continue
            records = self._select(epoch, read=True)
            if self.shuffle:
                records = _shuffle(records, self.shuffle, self._seed("records", epoch))
            yield from itertools.islice(records, start, None)
            start = 0

    def _count(self, epoch: int) -> int:
        if self.repeats is not None or self.every_nth > 1:
            return sum(1 for _ in self._select(epoch, read=False))
        files, reader, readers = self.share()
        firsts = {file: (reader - file - epoch) % readers for file in files}
        return sum(len(range(at, self.source.count(file), readers)) for file, at in firsts.items())

    def _seed(self, purpose: str, epoch: int) -> np.ndarray:
        files, reader, _ = self.share()
        return seeds.for_purpose(self.seed, f"{purpose}/{files[0]}/{reader}", epoch)

    def _select(self, epoch: int, read: bool) -> Iterator[RecordKey]:
        """This reader's records before the shuffle. Without `read`, they have no elements."""
        files, reader, readers = self.share()
        if self.shuffle and len(files) > 1:
            seed = seeds.for_purpose(self.seed, f"files/{files[0]}", epoch)
            draws = seeds.uniform(seed, [len(files)], tf.float32)
            files = [files[at] for at in np.argsort(draws, kind="stable")]

        def keys(file: int) -> Iterator[RecordKey]:
            source = self.source
            elements = source.read(file) if read else itertools.repeat(None, source.count(file))
            for index, element in enumerate(elements):
                yield RecordKey(source, file, index, epoch, 0, element)

        merged = _interleave(map(keys, files), min(len(files), OPEN_FILES) if self.shuffle else 1)
        for key in itertools.islice(merged, 0, None, self.every_nth):
            # Turns move on with the epoch, so no reader waits for ever if records are few.
            if (key.index // self.every_nth + key.file + epoch) % readers == reader:
                yield key
                for repeat in range(1, self._times(key)):
                    yield dataclasses.replace(key, repeat=repeat)

    def _times(self, key: RecordKey) -> int:
        factors = () if self.repeats is None else self.repeats[key.file]
        whole, chance = divmod(np.float32(factors[key.index] if key.index < len(factors) else 1), 1)
        if not chance:
            return int(whole)
        seed = seeds.for_record(self.seed, "repeats", key.epoch, key.file, key.index, 0)
        return int(whole) + int(seeds.uniform(seed, [], tf.float32) < chance)


def _interleave(files: Iterator[Iterator[RecordKey]], width: int) -> Iterator[RecordKey]:
    """Takes from `width` files in turn, as `Dataset.interleave` does."""
    turns = collections.deque(itertools.islice(files, width))
    while turns:
        if (key := next(turns[0], None)) is not None:
            turns.rotate(-1)
            yield key
        else:
            turns.popleft()
            turns.extend(itertools.islice(files, 1))


def _shuffle(keys: Iterator[RecordKey], size: int, seed: np.ndarray) -> Iterator[RecordKey]:
    """The order of `Dataset.shuffle`, with a buffer that is outside any checkpoint."""
    with tf.device("CPU"):
        scalars = {"output_types": [tf.int64], "output_shapes": [[]]}
        variant = tf.raw_ops.RandomDataset(seed=seed[0], seed2=seed[1], **scalars)
        numbers = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.int64))
        blocks = numbers.batch(4096).as_numpy_iterator()
    buffer = collections.deque(itertools.islice(keys, size))
    for number in itertools.chain.from_iterable(block.tolist() for block in blocks):
        if not buffer:
            return
        chosen = number % len(buffer)
        buffer[0], buffer[chosen] = buffer[chosen], buffer[0]
        yield buffer.popleft()
        buffer.extend(itertools.islice(keys, 1))
