"""Says which records make each batch. It reads no pixels, and keeps no state between batches."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detection_ops.data import seeds
from detection_ops.data.orders import ENDLESS, IndexOrder, Order
from detection_ops.data.sources.base import RecordKey
from detection_ops.errors import DataError

_BLOCK = 256


class Slot(NamedTuple):
    """A place in a batch: its record, and those that partners and a stand-in are taken from."""

    record: RecordKey
    neighbours: Sequence[RecordKey] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sampler:
    """The batches of one reader, pass after pass. A pass is what one iterator gives.

    Attributes:
        orders: One for each source.
        weights: Their proportions, or None to read one after the other.
        epochs: How many make a pass, or None for no end.
        replicas: How many this reader feeds. A step takes one batch for each.
        window: How many neighbours a slot has. They are the records that came just before it.
        group_of: Gives a record's group, if a batch must be of one group.
        groups: How many groups there are.
    """

    orders: Sequence[Order]
    weights: Sequence[float] | None
    training: bool
    epochs: int | None
    batch_size: int
    drop_remainder: bool
    replicas: int = 1
    window: int = 0
    group_of: Callable[[RecordKey], int] | None = None
    groups: int = 1

    def batches(self, number: int, start: int) -> Iterator[list[Slot]]:
        """The batches of the pass `number`, from the `start`-th on."""
        if self.epochs is None or not (self.training and self.has_length):
            return self._batches(number, start)
        if self.group_of:
            return _repeat(functools.partial(self._batches, number), start, self.length)
        sizes = self._sizes(self._count(number))
        slots = _repeat(functools.partial(self._slots, number), sum(sizes[:start]), sum(sizes))
        return (list(itertools.islice(slots, size)) for size in sizes[start:])

    def epoch(self, number: int, batch: int, first: RecordKey) -> int:
        """The epoch in which a batch's step begins. Of a stream, that of its `first` record."""
        if self.epochs == 1 or not all(isinstance(order, IndexOrder) for order in self.orders):
            return first.epoch
        earlier = batch // self.replicas * self.replicas * self.batch_size * self.orders[0].readers
        return number + earlier // self._epoch_length

    @functools.cached_property
    def _epoch_length(self) -> int:
        whole = (dataclasses.replace(order, reader=0, readers=1) for order in self.orders)
        return sum(order.count(range(1)) for order in whole)

    @property
    def has_length(self) -> bool:
        """Whether `length` is quick to know, or is needed to make all steps alike."""
        is_shared = self.training and self.replicas * self.orders[0].readers > 1
        return self.epochs is not None and all(
            is_shared or self.group_of or order.repeats or order.source.is_countable
            for order in self.orders
        )

    @functools.cached_property
    def length(self) -> int:
        """The batches in a pass. In training, it is the same for all passes and readers."""
        readers = range(self.orders[0].readers) if self.training else [self.orders[0].reader]
        counts = []
        for reader in readers:
            orders = [dataclasses.replace(order, reader=reader) for order in self.orders]
            counts.append(dataclasses.replace(self, orders=orders, window=0)._count_batches())
        if not self.training:
            return counts[0]
        if self.drop_remainder:
            return min(counts) // self.replicas * self.replicas
        varies = self.epochs == 1 and (len(readers) > 1 or any(x.repeats for x in self.orders))
        most = max(counts) + (self.groups - 1) * varies  # Each group may end in a partial batch.
        return -(-most // self.replicas) * self.replicas

    def _epochs(self, number: int) -> range:
        return range(number, number + (self.epochs or ENDLESS))

    def _count(self, number: int) -> int:
        return sum(order.count(self._epochs(number)) for order in self.orders)

    def _count_batches(self) -> int:
        if self.group_of:
            return sum(1 for _ in self._batches(0, 0))
        return (
            self._count(0) + (self.batch_size - 1) * (not self.drop_remainder)
        ) // self.batch_size

    def _sizes(self, records: int) -> list[int]:
        """The size of each batch in a pass. The last ones share their records, so none is empty."""
        size, length = self.batch_size, self.length
        if self.drop_remainder:
            return [size] * length
        records, last = min(max(records, length), length * size), self.replicas
        if records - (length - last) * size < last:
            while last < length and records - (length - last) * size < last * max(size // 2, 1):
                last += self.replicas
        each, more = divmod(records - (length - last) * size, last)
        return [size] * (length - last) + [each + 1] * more + [each] * (last - more)

    def _batches(self, number: int, start: int) -> Iterator[list[Slot]]:
        """Fills batches as the records come. Groups are replayed up to `start`, without pixels."""
        waiting: dict[int, list[Slot]] = collections.defaultdict(list)
        first, passed = (0, start) if self.group_of else (start * self.batch_size, 0)

        def fill() -> Iterator[list[Slot]]:
            for slot in self._slots(number, first):
                group = self.group_of(slot.record) if self.group_of else 0
                waiting[group].append(slot)
                if len(waiting[group]) == self.batch_size:
                    yield waiting.pop(group)
            if not self.drop_remainder:
                yield from (waiting[group] for group in sorted(waiting))

        return itertools.islice(fill(), passed, None)

    def _slots(self, number: int, start: int) -> Iterator[Slot]:
        """The records of all sources as one sequence, from the `start`-th on."""
        epochs, starts = self._epochs(number), [0] * len(self.orders)
        if self.weights is None or len(self.orders) == 1:
            for order in self.orders:
                yield from self._slots_of(order, epochs, start)
                if start and order is not self.orders[-1]:
                    start = max(start - order.count(epochs), 0)
            return
        turns = self._turns()
        if start:
            counts = [order.count(epochs) if self.epochs else ENDLESS for order in self.orders]
            start = min(start, sum(counts))
            while start:
                if starts[turn := next(turns)] < counts[turn]:
                    starts[turn], start = starts[turn] + 1, start - 1
        running = dict(enumerate(map(self._slots_of, self.orders, [epochs] * len(starts), starts)))
        while running:  # A source that has ended gives nothing in its turns.
            if (turn := next(turns)) in running:
                if slot := next(running[turn], None):
                    yield slot
                else:
                    del running[turn]

    def _turns(self) -> Iterator[int]:
        """Whose turn each place is: evenly spread among indexed sources, and otherwise drawn."""
        assert self.weights is not None
        weights, first = self.weights, self.orders[0]
        edges = np.cumsum(weights)[:-1] / np.sum(weights)
        for block in itertools.count():
            if not all(isinstance(order, IndexOrder) for order in self.orders):
                seed = seeds.for_purpose(first.seed, "sources", block, first.reader)
                yield from np.searchsorted(edges, seeds.uniform(seed, [_BLOCK]), "right").tolist()
                continue
            # Each source takes its fraction of the turns that those before it leave.
            left, taken = np.arange(_BLOCK + 1) + block * _BLOCK, []
            for index, weight in enumerate(weights):
                taken.append((left * (weight / math.fsum(weights[index:])) + 0.5).astype(np.int64))
                left = left - taken[-1]
            yield from np.diff(taken).argmax(0).tolist()

    def _slots_of(self, order: Order, epochs: range, start: int) -> Iterator[Slot]:
        if not self.window:
            return map(Slot, order.records(epochs, start))
        if order.shuffle:
            return _with_neighbours(order, epochs, start, self.window)
        # Neighbours in the stored order would be alike, so they come from a shuffled one.
        shuffled = dataclasses.replace(order, shuffle=self.window)
        others = _with_neighbours(shuffled, range(epochs.start, ENDLESS), start, self.window)
        pairs = zip(order.records(epochs, start), others, strict=False)
        return (Slot(record, other.neighbours) for record, other in pairs)


def _with_neighbours(order: Order, epochs: range, start: int, size: int) -> Iterator[Slot]:
    """Each record with the `size` before it. The first of a pass have each other."""
    first = max(start - size, 0)
    records = order.records(epochs, first)
    window = collections.deque(itertools.islice(records, size), size)
    for record in list(window)[start - first :]:
        yield Slot(record, [other for other in window if other is not record])
    for record in records:
        yield Slot(record, tuple(window))
        window.append(record)


def _repeat(values_from: Callable[[int], Iterator], start: int, stop: int) -> Iterator:
    """The values from `start` to `stop` of a sequence that starts again if it is too short."""
    position = start
    for value in itertools.islice(values_from(start), max(stop - start, 0)):
        position += 1
        yield value
    if position < stop:
        count = position if position > start else sum(1 for _ in values_from(0))
        if not count:
            raise DataError("The input has fewer records than there are workers to read it.")
        yield from _repeat(values_from, position % count, position % count + stop - position)
