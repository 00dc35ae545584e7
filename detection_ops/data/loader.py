"""Reads, plans and draws batches on threads, and deals with each bad record where it turns up."""

import dataclasses
import functools
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, machine
from detection_ops.data import batching, diagnosis, seeds, skipped, threads
from detection_ops.data.orders import IndexOrder
from detection_ops.data.planner import Planner, Request
from detection_ops.data.sampler import Sampler, Slot
from detection_ops.data.sources.base import BadRecordError, RecordKey
from detection_ops.decoding.reader import PARSER_ERRORS
from detection_ops.engine.render import UndecodableError

_PREFETCH_BYTES = 2**30
_SAMPLES_PER_CALL = 16
_SAMPLE_ERRORS = (BadRecordError, UndecodableError, *PARSER_ERRORS)


class Position(NamedTuple):
    """Where an iterator is: in which pass, before which of its batches, after how many in all."""

    pass_number: int
    batch: int
    step: int


class Batch(NamedTuple):
    """Flat arrays, or None if every record was bad; how many were read, and their errors."""

    arrays: list[np.ndarray] | None
    records: int
    errors: list[str]
    is_last: bool


@dataclasses.dataclass(kw_only=True, eq=False)
class Loader:
    """Makes the batches that `sampler` names. Batch `k` depends on `k` alone.

    Attributes:
        start_step: A number or a variable.
        max_bad_fraction: Above which to stop skipping bad records. None stops at the first.
    """

    sampler: Sampler
    planner: Planner
    seed: int
    start_step: Any
    max_bad_fraction: float | None
    skipped: skipped.Skipped

    def __post_init__(self) -> None:
        self._workers = threads.ThreadPool(machine.cores())
        self._next_pass: Position | None = None
        self._last_value = self._uncounted = 0
        is_float16 = keras.config.dtype_policy().name == "mixed_float16"
        self._scales_loss = is_float16 and isinstance(self.start_step, keras.Variable)
        size = self.sampler.batch_size
        fitting = _PREFETCH_BYTES // (size * max(self.planner.batcher.sample_bytes, 1))
        self._depth = max(min(-(-3 * machine.cores() // size), fitting), 1)

    def length(self) -> tuple[int | None, bool]:
        """The batches in a whole pass, as a cardinality, and whether every pass has that many."""
        sampler, start = self.sampler, self.start_step
        if not sampler.has_length:
            return (tf.data.INFINITE_CARDINALITY, True) if sampler.epochs is None else (None, False)
        if not isinstance(start, int) or (start and sampler.training and sampler.epochs == 1):
            return sampler.length, False
        may_lose = not sampler.training and self.max_bad_fraction is not None
        is_indexed = all(isinstance(order, IndexOrder) for order in sampler.orders)
        return max(sampler.length - start * sampler.replicas, 0), is_indexed and not may_lose

    def first_position(self) -> Position:
        """Where a new iterator starts."""
        if self._next_pass is not None and isinstance(self.start_step, int):
            return self._next_pass
        sampler = self.sampler
        step = self._read_start_step() * sampler.replicas
        if step < 0:
            raise BadRecordError(f"`start_step` must be 0 or more. Received: start_step={step}")
        if step and sampler.training and sampler.epochs == 1 and sampler.length:
            return Position(*divmod(step, sampler.length), step)
        if step and not sampler.training and self.max_bad_fraction is not None:
            # A batch of only bad records is left out, so only the batches can tell.
            position = Position(0, 0, 0)
            for position, _ in itertools.islice(self.batches(position), step):  # noqa: B007, B020
                pass
            return position
        return Position(0, step, step)

    def _read_start_step(self) -> int:
        """Returns `start_step`, plus the steps that loss scaling has skipped without counting."""
        value = _tf_compat.read_integer(self.start_step)
        if value < self._last_value:  # It was restored.
            self._uncounted = 0
        elif value > self._last_value and self._next_pass and self._scales_loss:
            ended = self._next_pass.step // self.sampler.replicas
            self._uncounted = max(self._uncounted, ended - value)
        if value != self._last_value:
            self._last_value, self._next_pass = value, None
        return value + self._uncounted

    def batches(self, position: Position) -> Iterator[tuple[Position, list[np.ndarray]]]:
        """Yields the rest of a pass: each batch as flat arrays, with the position after it."""
        for order in self.sampler.orders:
            order.source.check_unchanged()
            if order.source.damages and self.max_bad_fraction is None:
                raise BadRecordError(order.source.damages[0])
        # Records before the start count as good, so a resumed run never stops where it did not.
        seen, bad, latest = position.batch * self.sampler.batch_size, 0, ""
        for future in threads.prefetch(self._submit_all(position), self._depth):
            arrays, records, errors, is_last = future.result()
            for latest in errors:
                self.skipped.add(latest)
            seen, bad = seen + records, bad + len(errors)
            if bad and (errors or is_last):
                skipped.check_limit(bad, seen, is_last, self.max_bad_fraction or 0, latest)
            number, batch, step = position
            position = Position(number, batch + 1, step + (arrays is not None))
            if is_last:  # Keras asks for no batch after the last.
                self._end_pass(position)
            if arrays is not None:
                yield position, arrays
            del future, arrays  # The batch that is started next can then use their memory.
        self._end_pass(position)

    def _end_pass(self, position: Position) -> None:
        if self.sampler.training and self.sampler.epochs == 1:
            self._next_pass = Position(position.pass_number + 1, 0, position.step)

    def _submit_all(self, start: Position) -> Iterator[Any]:
        makers = threads.ThreadPool(self._depth + 1)  # They mostly wait for the workers.
        batches = itertools.chain(self.sampler.batches(start.pass_number, start.batch), [None])
        for ahead, (slots, following) in enumerate(itertools.pairwise(batches)):
            assert slots is not None
            epoch = self.sampler.epoch(start.pass_number, start.batch + ahead, slots[0].record)
            yield makers.submit(self._make_batch, slots, epoch, start.step + ahead, not following)

    def _make_batch(self, slots: list[Slot], epoch: int, step: int, is_last: bool) -> Batch:
        shared = seeds.for_purpose(self.seed, "step", step // self.sampler.replicas).tolist()
        requests = [self._request(slot, epoch, shared) for slot in slots]
        errors: list[str] = []
        try:
            columns, pixels = self._render(requests)
        except _SAMPLE_ERRORS:
            requests, errors = self._repair_batch(slots, requests)
            if not requests:
                return Batch(None, len(slots), errors, is_last)
            columns, pixels = self._render(requests)
        seed = seeds.for_purpose(self.seed, "batch", step, self.sampler.orders[0].reader)
        arrays = self.planner.batcher.collate(columns, pixels, seed)
        return Batch(arrays, len(slots), errors, is_last)

    def _request(self, slot: Slot, epoch: int, batch_seed: Any) -> Request:
        own, count = slot.record, self.planner.inputs - 1
        seed = seeds.for_record(self.seed, "sample", own.epoch, own.file, own.index, own.repeat)
        if not count:
            return Request([own], seed, epoch, batch_seed)
        others, draws = slot.neighbours or [own], random.Random(str(seed))
        partners = (draws.sample if len(others) >= count else draws.choices)(others, k=count)
        return Request([own, *partners], seed, epoch, batch_seed)

    def _render(self, requests: Sequence[Request]) -> tuple[list[tf.Tensor], list[np.ndarray]]:
        """The planned samples, stacked, and their pixels. A bad record raises any error."""
        planned = [request.records[0].planned for request in requests]
        waiting = [request for request in requests if request.records[0].planned is None]
        size = 1 if len(waiting) < len(requests) else _SAMPLES_PER_CALL
        if self.planner.batcher.has_pixels:  # Each sample is then long work, for all cores.
            size = min(size, -(-len(requests) // machine.cores()))
        chunks = [waiting[start : start + size] for start in range(0, len(waiting), size)]
        parts = self._workers.map(self.planner.plan, chunks)
        if len(waiting) < len(requests):
            parts = [part or parts.pop(0) for part in planned]
        columns = batching.concatenate(parts)
        return columns, self.planner.batcher.draw(columns, self._workers)

    def _repair_batch(
        self, slots: Sequence[Slot], requests: Sequence[Request]
    ) -> tuple[list[Request], list[str]]:
        """The requests that work, and the errors of the others. No later batch shifts.

        A bad record's slot is left out, unless the batch size is static or nothing would be left
        of a step of training. A stand-in then fills it.
        """
        sampler, results = self.sampler, [self._repair(request) for request in requests]
        errors = [result for result in results if isinstance(result, str)]
        needed = len(slots) if sampler.drop_remainder else int(sampler.training)
        missing = needed - (len(slots) - len(errors))
        mates = [slot.record for slot in slots]
        for at in [at for at, x in enumerate(results) if isinstance(x, str)][: max(missing, 0)]:
            if not (stand_in := self._stand_in(slots[at], requests[at], mates)):
                break  # The batch cannot be filled, and each search tries every neighbour.
            results[at] = stand_in
        good = [result for result in results if isinstance(result, Request)]
        if len(good) < needed and sampler.training:
            lead = "There is no usable record to stand in for a bad one: all around it are bad too."
            raise skipped.too_many(lead, errors[-1])
        return good if len(good) >= needed else [], errors

    def _repair(self, request: Request) -> Request | str:
        """The request with its own record in the place of bad partners, or its record's error."""
        if (failure := self._try(request)) is None:
            return request
        error_of = functools.cache(lambda key: self._find_error(key, request))
        own = request.records[0]
        if self.max_bad_fraction is None:
            first = next(filter(None, map(error_of, request.records)), None)
            raise BadRecordError(first or diagnosis.explain(self.planner, request, failure))
        if error := error_of(own):
            return error
        request = request._replace(records=[own if error_of(x) else x for x in request.records])
        failure = self._try(request)
        return request if failure is None else diagnosis.explain(self.planner, request, failure)

    def _stand_in(self, slot: Slot, request: Request, mates: list[RecordKey]) -> Request | None:
        others = list(slot.neighbours)
        random.Random(f"stand-in {request.seed}").shuffle(others)
        if group_of := self.sampler.group_of:
            others = [key for key in others if group_of(key) == group_of(slot.record)]
        tried = {(slot.record.file, slot.record.index)}
        for key in (*(key for key in others if key not in mates), *mates):
            if (key.file, key.index) not in tried:
                tried.add((key.file, key.index))
                result = self._repair(request._replace(records=[key, *request.records[1:]]))
                if isinstance(result, Request):
                    return result
        return None

    def _find_error(self, key: RecordKey, request: Request) -> str | None:
        if error := diagnosis.find_error(self.planner, key):
            return error
        alone = request._replace(records=[key] * self.planner.inputs)
        failure = self._try(alone)
        return None if failure is None else diagnosis.explain(self.planner, alone, failure)

    def _try(self, request: Request) -> Exception | None:
        try:
            self._render([request])
        except _SAMPLE_ERRORS as error:
            return error.with_traceback(None)
        return None
