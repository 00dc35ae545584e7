"""Runs the per-sample steps on the workers of TensorFlow's tf.data service, which run no Python.

A worker reads some files, shuffles their records and plans each sample with the seed that it would
get in this process. The trainer batches the samples, and explains those that failed.
"""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from detection_ops.data import addresses, dataset, seeds
from detection_ops.data.orders import ENDLESS, OPEN_FILES, Order
from detection_ops.data.planner import Planner, decoder_of
from detection_ops.data.skipped import Skipped
from detection_ops.data.sources.base import BadRecordError, RecordKey
from detection_ops.data.sources.objects import DatasetSource, SequenceSource
from detection_ops.data.sources.tfrecords import IndexedFiles
from detection_ops.layers import Pipeline, composer

PATIENCE = 30
"""Seconds to wait for a dispatcher that may be starting."""

_REQUESTS, _PIECES, _RECORDS_PER_PIECE, _BUFFER = 16, 64, 256, 256
_LATE = 4096  # Samples without one of an epoch's missing records, after which those are lost.
_END = b"\xff\xff the end of a file, which no record equals \x93\x1c\xe7"
_DAMAGED = (
    "the file is gone, truncated or corrupt from here on. Copy or write it again; "
    '"detection-ops check" tells more. [damaged-file]'
)

Dataset: TypeAlias = tf.data.Dataset
_traced = tf.autograph.experimental.do_not_convert


def for_workers(head: Pipeline, training: bool) -> Pipeline:
    """The same steps without tensorflow-io's ops, which a worker may not have."""
    for step in composer.flatten(head.layers, composer.Group) if training else ():
        if reason := getattr(step, "not_on_workers", None):
            raise ValueError(
                f"The workers of `service` cannot run {type(step).__name__}. {reason} Take the "
                "step out, or leave out `service`."
            )
    decoder = decoder_of(head)
    if decoder is None or not decoder.reader.options.use_tensorflow_io:
        return head
    plain = type(decoder).from_config(decoder.get_config() | {"use_tensorflow_io": False})
    return Pipeline([plain, *head.layers[1:]], fields=head.fields)


def check_address(text: str) -> str:
    address = addresses.parse(text, "`service`")
    address.wait(PATIENCE)
    return str(address)


def distribute(order: Order, planner: Planner, address: str, skipped: Skipped) -> Order:
    """The same records as `order` gives, planned by the service's workers."""
    runs_python = isinstance(order.source, SequenceSource)
    if isinstance(order.source, DatasetSource):
        variant = tf.data.experimental.to_variant(order.source.dataset)
        graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
        runs_python = b"PyFunc" in graph.numpy()
    if runs_python:
        raise ValueError(
            "`service` cannot read an input that runs Python, since its workers run only "
            'TensorFlow. Write records first, with "detection-ops convert" or a RecordWriter.'
        )
    shared = {field.name: getattr(order, field.name) for field in dataclasses.fields(Order)}
    return ServiceOrder(**shared, planner=planner, address=address, skipped=skipped)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServiceOrder(Order):
    """Records in the order in which workers finish them. It can start only where an epoch does."""

    planner: Planner
    address: str
    skipped: Skipped

    def count(self, epochs: range) -> int:
        return sum(round(self._expected(epoch, self.repeats)) for epoch in epochs)

    def records(self, epochs: range, start: int = 0) -> Iterator[RecordKey]:
        if start and not self.source.is_endless:
            epochs = epochs[start // max(self.count(epochs[:1]), 1) :]
        policy = tf.data.experimental.service.ShardingPolicy.DYNAMIC
        # Photos do not shrink enough to pay for compression.
        options = {"max_outstanding_requests": _REQUESTS, "compression": None}
        send = tf.data.experimental.service.distribute(policy, self.address, **options)
        expected = self._expected if self.source.is_countable else None
        tally = _Tally(epochs.start, expected, self.skipped)
        for key, stored, planned in send(dataset.with_options(self._samples(epochs), True)):
            epoch, file, index, repeat = key.numpy().tolist()
            tally.add(epoch, repeat == 0)
            record = RecordKey(self.source, file, index, epoch, repeat)
            if planned.has_value():
                record.planned = list(planned.get_value())
            elif not isinstance(self.source, IndexedFiles):  # The trainer tries it again.
                record.element = stored.numpy()
                if record.element == _END:
                    record.element = BadRecordError(f"{record.name}: {_DAMAGED}")
            yield record
        tally.close_until(epochs.stop)

    def _is_taken(self, epoch: Any, file: Any, index: Any) -> Any:
        _, reader, readers = self.share()
        turn = index // self.every_nth + file + epoch
        return (index % self.every_nth == 0) & (turn % readers == reader)

    def _expected(self, epoch: int, repeats: dict[int, np.ndarray] | None = None) -> float:
        source, total = self.source, 0.0
        for file in self.share()[0]:
            count = len(source) if isinstance(source, IndexedFiles) else source.count(file)
            taken = self._is_taken(epoch, file, np.arange(count))
            total += (repeats[file][taken] if repeats else taken).sum()
        return total

    def _samples(self, epochs: range) -> Dataset:
        """For each record: its key, and either its planned sample or, if that failed, itself."""
        parts, read = _parts(self.source, self.share()[0])
        is_by_record = bool((parts[:, 2] == 1).all())
        pieces = min(-(-len(parts) // (_RECORDS_PER_PIECE if is_by_record else 1)), _PIECES)
        buffer = _BUFFER if isinstance(self.source, IndexedFiles) else self.shuffle
        table, partners = tf.constant(parts), self.planner.inputs - 1

        @_traced
        def piece(number: tf.Tensor) -> Dataset:
            epoch, order = number // pieces, tf.range(len(parts))
            if self.shuffle:
                seed = seeds.for_record(self.seed, "parts", epoch, 0, 0 * epoch, 0)
                order = tf.argsort(tf.random.stateless_uniform([len(parts)], seed))
            own = Dataset.from_tensor_slices(tf.gather(table, order[number % pieces :: pieces]))
            own = own.interleave(_traced(read), OPEN_FILES if self.shuffle else 1)
            own = own.filter(_traced(lambda file, index, _: self._is_taken(epoch, file, index)))
            own = own.flat_map(_traced(functools.partial(self._turns, epoch)))
            own = own.shuffle(buffer) if self.shuffle and not is_by_record else own
            others = Dataset.from_tensors(tf.zeros([0], tf.string)).repeat()
            if partners:
                others = own.map(_traced(lambda _, x: x)).repeat().shuffle(_BUFFER).batch(partners)
            return Dataset.zip(own, others)

        numbers = Dataset.range(epochs.start * pieces, min(epochs.stop * pieces, ENDLESS))
        return numbers.flat_map(piece).interleave(
            _traced(self._attempt), num_parallel_calls=tf.data.AUTOTUNE, deterministic=False
        )

    def _turns(self, epoch: tf.Tensor, file: tf.Tensor, index: tf.Tensor, stored: Any) -> Dataset:
        """A record's key and bytes, once for each of its turns in the epoch."""
        times = tf.constant(1, tf.int64)
        if self.repeats:
            starts = np.cumsum([0, *map(len, self.repeats.values())])[:-1]
            start = tf.reduce_sum(starts * tf.cast(file == list(self.repeats), tf.int64))
            factor = tf.gather(np.concatenate([*self.repeats.values(), [1]]), start + index)
            seed = seeds.for_record(self.seed, "repeats", epoch, file, index, 0)
            times = tf.cast(
                factor + tf.random.stateless_uniform([], seed, dtype=tf.float64), tf.int64
            )
        return Dataset.range(times).map(
            _traced(lambda n: (tf.stack([epoch, file, index, n]), stored))
        )

    def _attempt(self, own: Any, others: tf.Tensor) -> Dataset:
        """A graph cannot catch an error, but can give something else in a lost element's place."""
        key, stored = own
        specs: list[tf.TensorSpec] = []

        @_traced
        def plan(key: tf.Tensor, inputs: tf.Tensor) -> Any:
            epoch, file, index, repeat = tf.unstack(key)
            seed = seeds.for_record(self.seed, "sample", epoch, file, index, repeat)
            planned = self.planner.plan_in_graph(seed, epoch, repeat, inputs)
            specs.extend(tf.TensorSpec(each.shape, each.dtype) for each in planned)
            return key, "", tf.experimental.Optional.from_value(tuple(planned))

        made = Dataset.from_tensors((key, tf.concat([stored[None], others], 0))).map(plan)
        nothing = tf.experimental.Optional.empty(tuple(specs))
        return (
            made.ignore_errors().concatenate(Dataset.from_tensors((key, stored, nothing))).take(1)
        )


def _parts(source: Any, files: Sequence[int]) -> tuple[np.ndarray, Callable[[tf.Tensor], Dataset]]:
    """What is read in one go, and the function from such a part to `(file, index, record)`.

    A part is a file number, its first record's index, the most records, a shard and an offset. Each
    record of a plain, indexed file is a part of its own, so that they are shuffled fully.
    """
    if isinstance(source, DatasetSource):
        numbered = source.dataset.enumerate()
        keyed = lambda part: numbered.map(_traced(lambda *x: (part[0], *x)))  # noqa: E731
        return np.array([[files[0], 0, ENDLESS]]), keyed
    if isinstance(source, IndexedFiles):
        shards, rows, first = source.shards, [], 0
        for at, (shard, index) in enumerate(zip(shards, source.indices, strict=True)):
            offsets, count = ([0], len(index)) if shard.compression else (index.offsets(), 1)
            rows += [(files[0], first + n, count, at, offset) for n, offset in enumerate(offsets)]
            first += len(index)
    else:
        shards = [source.shards[file] for file in files]
        rows = [(file, 0, ENDLESS, at, 0) for at, file in enumerate(files)]

    def read(part: tf.Tensor) -> Dataset:
        file, first, count, at, offset = tf.unstack(part)
        variant = tf.raw_ops.TFRecordDatasetV2(
            filenames=tf.gather([os.fsencode(shard.location) for shard in shards], at),
            compression_type=tf.gather([shard.compression for shard in shards], at),
            buffer_size=tf.where(count > 1, np.int64(2**22), 0),
            byte_offsets=offset,
        )
        stored = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))
        # A file that cannot be opened would be tried for ever, so it is tried once first.
        opens = (
            Dataset.zip(Dataset.range(1, 2), stored).ignore_errors().map(_traced(lambda n, _: n))
        )
        opens = opens.concatenate(Dataset.range(1)).take(1).get_single_element()
        ended = stored.take(count * opens).concatenate(Dataset.from_tensors(_END))
        tried = Dataset.zip(Dataset.range(first + 1 - opens, ENDLESS), ended).ignore_errors()
        # An error uses up a number. The end then stays, and stands for what was lost.
        numbered = Dataset.zip(Dataset.range(first, ENDLESS), tried)
        kept = numbered.filter(_traced(lambda index, x: (index != x[0]) | (x[1] != _END)))
        return kept.map(_traced(lambda index, x: (file, index, x[1])))

    return np.array(rows, np.int64), read


class _Tally:
    """Counts the records that never come, because the worker that had them died.

    Where the files are not counted, an epoch is expected to hold as many as the fullest so far.
    """

    def __init__(
        self, first: int, expected: Callable[[int], float] | None, skipped: Skipped
    ) -> None:
        self._oldest, self._expected, self._skipped = first, expected, skipped
        self._received: collections.Counter[int] = collections.Counter()
        self._latest: dict[int, int] = {}
        self._most = self._samples = 0

    def add(self, epoch: int, is_first_turn: bool) -> None:
        self._received[epoch] += is_first_turn
        self._most, self._samples = max(self._most, self._received[epoch]), self._samples + 1
        self._latest[epoch] = self._samples
        # An epoch is over when many samples have come since its last one, all of later epochs.
        while self._oldest < epoch and self._samples > _LATE + self._latest.get(self._oldest, 0):
            if self._oldest not in self._latest:  # Nothing of it has come yet.
                self._latest[self._oldest] = self._samples
            else:
                self.close_until(self._oldest + 1)

    def close_until(self, stop: int) -> None:
        for epoch in range(self._oldest, stop):
            expected = self._expected(epoch) if self._expected else self._most
            if (lost := int(expected) - self._received.pop(epoch, 0)) > 0:
                self._skipped.add(
                    f"records of epoch {epoch} that no worker delivered. One may have died, or a "
                    "file is damaged. [lost-by-service]",
                    lost,
                )
            self._latest.pop(epoch, None)
        self._oldest = stop
