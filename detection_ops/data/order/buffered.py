"""The order of a streamed source: epochs, a shuffle buffer, replicas and weights."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import (
    EPOCH,
    FILE,
    INDEX,
    StreamedFeed,
    is_damage,
    typical_bytes,
)

SHUFFLE_BYTES = 40 * 2**20
SHUFFLE_RECORDS = 4096

_OPEN_FILES = 16
_UNEVEN = 1.05


@dataclasses.dataclass(frozen=True, kw_only=True)
class Buffered:
    """The items of one source, epoch after epoch.

    Attributes:
        feed: Where they come from.
        files: The numbers of this source's parts in it.
        seed: Decides the order.
        epochs: How many, or None for no end.
        buffer: The records in a shuffle buffer; 0 keeps the stored order.
        every_nth: Takes one record in so many.
        reader: Which of `readers` this is. They share out the records of `files`.
        partners: How many further records each item brings, for mixing layers.
        expand: Turns an item into several, such as its frames.
    """

    feed: StreamedFeed
    files: Sequence[int]
    seed: int
    epochs: int | None
    buffer: int
    every_nth: int = 1
    reader: int = 0
    readers: int = 1
    partners: int = 0
    expand: Callable[[tf.Tensor, tf.Tensor], Dataset] | None = None

    def shared(self, reader: int, readers: int) -> "Buffered":
        """One reader's part: whole files if that comes out even, else every n-th record."""
        sizes = [self.feed.size(number) for number in self.files]
        loads = [sum(sizes[each::readers]) for each in range(readers)]
        if self.every_nth == 1 and 0 < max(loads) <= _UNEVEN * min(loads):
            return dataclasses.replace(self, files=self.files[reader::readers])
        return dataclasses.replace(self, reader=reader, readers=readers)

    def items(self, first_epoch: int = 0, *, in_pieces: bool = False) -> Dataset:
        """With partners, an item's place and record have a leading axis, its own coming first.

        `in_pieces` makes each epoch of groups of files, which a dispatcher hands to its workers.
        """
        count = len(self.files)
        group = min(max(count // 32, 1), _OPEN_FILES) if in_pieces else count
        pieces = -(-count // group)

        @traced
        def piece(number: tf.Tensor) -> Dataset:
            epoch, start = number // pieces, number % pieces * group
            files = self._file_order(epoch, "files", bool(self.buffer))[start : start + group]
            own = self._selected(self._read(files, epoch, bool(self.buffer)))
            if self.expand is not None:
                expand = self.expand
                own = own.flat_map(traced(lambda *item: expand(*item)))
            if self.buffer:
                own = graphs.shuffled(own, self.buffer, self._seed("records", number))
            if not self.partners:
                return own
            return Dataset.zip(own, self._partners(number)).map(traced(_joined))

        end = graphs.ENDLESS if self.epochs is None else self.epochs * pieces
        return Dataset.range(first_epoch * pieces, end).flat_map(piece)

    def seek(self, position: int) -> tuple[int, int]:
        """An epoch, and how many items lie between its start and the one at `position`."""
        if not position or self.expand is not None or self.every_nth > 1:
            return 0, position
        known = {number: self.feed.length(number) for number in self.files}
        counts = {number: count for number, count in known.items() if count is not None}
        if len(counts) < len(known):
            return 0, position
        lengths = [
            sum(
                len(range((self.reader - number - epoch) % self.readers, count, self.readers))
                for number, count in counts.items()
            )
            for epoch in range(self.readers)
        ]
        rounds, position = divmod(position, sum(lengths))
        starts = [0, *itertools.accumulate(lengths)]
        epoch = max(each for each, start in enumerate(starts) if start <= position)
        return rounds * self.readers + epoch, position - starts[epoch]

    def _seed(self, purpose: str, *counters: Any) -> tf.Tensor:
        return graphs.seed_for(self.seed, f"{purpose}/{self.files[0]}/{self.reader}", *counters)

    def _file_order(self, counter: tf.Tensor, purpose: str, shuffle: bool) -> tf.Tensor:
        files = tf.constant(list(self.files), tf.int64)
        if not shuffle or len(self.files) == 1:
            return files
        seed = graphs.seed_for(self.seed, f"{purpose}/{self.files[0]}", counter)
        return tf.gather(files, tf.argsort(tf.random.stateless_uniform([len(self.files)], seed)))

    def _read(self, files: tf.Tensor, epoch: tf.Tensor, interleave: bool) -> Dataset:
        if len(self.files) == 1:
            return self.feed.read(tf.constant(self.files[0], tf.int64), epoch)
        width = min(len(self.files), _OPEN_FILES) if interleave else 1
        return Dataset.from_tensor_slices(files).interleave(
            traced(lambda number: self.feed.read(number, epoch)),
            cycle_length=width,
            **({"num_parallel_calls": width, "deterministic": True} if self.feed.is_slow else {}),
        )

    def _selected(self, items: Dataset) -> Dataset:
        @traced
        def is_nth(position: tf.Tensor, item: Any) -> tf.Tensor:
            return tf.equal(position % self.every_nth, 0) | is_damage(item[0])

        @traced
        def is_mine(place: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
            # Turns move on with the epoch, so no reader waits for ever if records are few.
            turn = place[INDEX] // self.every_nth + place[FILE] + place[EPOCH]
            return tf.equal(turn % self.readers, self.reader)

        if self.every_nth > 1:
            items = graphs.numbered(items).filter(is_nth).map(traced(lambda _, item: item))
        return items.filter(is_mine) if self.readers > 1 else items

    def _partners(self, number: tf.Tensor) -> Dataset:
        """A second, endless reading of the files, in an order of its own."""
        size = max(self.buffer, buffer_size(self.feed.lengths, 8))

        @traced
        def one_pass(turn: tf.Tensor) -> Dataset:
            files = self._file_order(number * 2**16 + turn, "partner files", True)
            items = self._read(files, turn, True)
            return graphs.shuffled(items, size, self._seed("partners", number, turn))

        return Dataset.range(graphs.ENDLESS).flat_map(one_pass).batch(self.partners, True)


def _joined(own: Any, others: Any) -> Any:
    return tuple(tf.concat([one[None], rest], 0) for one, rest in zip(own, others, strict=True))


def buffer_size(lengths: Sequence[int], buffers: int) -> int:
    """How many records each of some shuffle buffers may hold."""
    fitting = SHUFFLE_BYTES // buffers // typical_bytes(lengths)
    return min(max(fitting, 2), SHUFFLE_RECORDS)


def mixed(sources: Sequence[Dataset], weights: Sequence[float], seed: int, reader: int) -> Dataset:
    """Draws each element from a source chosen by weight, until all have ended."""
    if len(sources) == 1:
        return sources[0]
    edges = np.cumsum(weights)[:-1] / np.sum(weights)

    @traced
    def choices(block: tf.Tensor) -> tf.Tensor:
        pair = graphs.seed_for(seed, "sources", block, reader)
        draws = tf.random.stateless_uniform([256], pair, dtype=tf.float64)
        return tf.searchsorted(edges, draws, side="right", out_type=tf.int64)

    chosen = Dataset.range(graphs.ENDLESS).map(choices).unbatch()
    return Dataset.choose_from_datasets(list(sources), chosen, stop_on_empty_dataset=False)
