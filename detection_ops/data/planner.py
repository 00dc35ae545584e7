"""Runs the per-sample steps of a pipeline as a graph, on many samples in one call."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, asserts
from detection_ops.data.batching import Batcher
from detection_ops.data.sources import elements
from detection_ops.data.sources.base import RecordKey
from detection_ops.decoding import bulk
from detection_ops.decoding.reader import PARSER_ERRORS
from detection_ops.engine.render import Renderer
from detection_ops.images import detached, headers
from detection_ops.layers import Context, DecodeExample, Pipeline, Plan, composer
from detection_ops.layers.context import Input

ORIGIN = "<this record>"
"""What the graph's errors call a record. Python knows its file and number, and puts them in."""

_FACTS = 6  # The numbers of a request that come before the rows of its records.
_TEXTS, _HEADERS = tf.TensorSpec([None], tf.string), tf.TensorSpec([None, 3], tf.int32)
_DECODERS = {"DecodeAndCropJpeg", "DecodeImage", "DecodeJpeg"}


class Request(NamedTuple):
    """One sample to make: its own record and then its partners, and what its draws depend on."""

    records: Sequence[RecordKey]
    seed: tuple[int, int]
    epoch: int
    batch_seed: tuple[int, int]


class Planner:
    """Checks elements and applies `head` to them. Pixels are left to `batcher` where they can be.

    Args:
        spec: The structure of the elements, or None for records.
        cache: What keeps decoded images.

    Attributes:
        inputs: How many elements one sample takes.
        decoder: The first step, if it is `DecodeExample` and the elements are records.
        batcher: Knows the layout of a planned sample, and makes batches of those.
    """

    batcher: Batcher

    def __init__(
        self, head: Pipeline, spec: Any, training: bool, renderer: Renderer, cache: Any
    ) -> None:
        self.head, self.spec, self.training = head, spec, training
        self._renderer, self._cache = renderer, cache
        self.decoder = decoder_of(head) if spec is None else None
        self.frame = None if self.decoder is None else self.decoder.frame
        self.takes_all_frames = not training and self.frame is not None
        self.inputs = composer.count_inputs([head]) if training else 1
        self._bulk, columns = None, [_TEXTS]
        # A subclass of the decoder may look at the record itself.
        is_plain = type(self.decoder) is DecodeExample and self.frame is None
        with asserts.terse():
            if self.decoder and is_plain and bulk.can_read(self.decoder.reader.options):
                self._bulk = bulk.BulkReader(self.decoder.reader)
                self._read_all = _tf_compat.CpuFunction(self._bulk.read_all, _TEXTS)
                self._types = [each.dtype for each in self._read_all.concrete.outputs]
                columns = [*(tf.TensorSpec([None], dtype) for dtype in self._types), _HEADERS]
            table = tf.TensorSpec([None, _FACTS + self.inputs], tf.int64)
            self._plan_all = _tf_compat.CpuFunction(self._plan_each, table, *columns)
        self._detaches = bool(self._bulk) and not self._plan_all.op_types & _DECODERS

    def plan(self, requests: Sequence[Request]) -> list[tf.Tensor]:
        """The planned samples, stacked. A bad record raises an error that need not name it."""
        keys = list(dict.fromkeys(key for request in requests for key in request.records))
        rows = {key: row for row, key in enumerate(keys)}
        table = [
            [*seed, *batch_seed, epoch, records[0].repeat, *map(rows.__getitem__, records)]
            for records, seed, epoch, batch_seed in requests
        ]
        with tf.device("CPU"):
            return self._plan_all(tf.constant(np.array(table, np.int64)), *self._read(keys))

    def plan_in_graph(
        self, seed: Any, epoch: Any, frame: Any, stored: tf.Tensor
    ) -> list[tf.Tensor]:
        """`plan` for the `[inputs]` elements of one sample."""
        columns = [stored]
        if (reader := self._bulk) is not None:
            rows = [reader.read_one(one) for one in tf.unstack(stored, self.inputs)]
            rows = [[*row, reader.read_header(row[0])] for row in rows]
            columns = list(map(tf.stack, zip(*rows, strict=True)))
        table = tf.stack([*seed, 0, 0, epoch, frame, *range(self.inputs)])[None]
        return self._plan_all.concrete(table, *columns)

    def run_eagerly(self, request: Request) -> None:
        """Makes a sample op by op, which is slow, but raises errors with their full message."""
        seed, batch_seed, epoch, frame = (
            tf.constant(each, tf.int64)
            for each in (request.seed, request.batch_seed, request.epoch, request.records[0].repeat)
        )
        frame = frame if self.takes_all_frames else None
        given = [self._input(tf.constant(key.read()), frame) for key in request.records]
        given = [each._replace(terse=False, epoch=epoch, batch_seed=batch_seed) for each in given]
        composer.process(
            self.head, given.__getitem__, self.training, seed if self.training else None
        )

    def first_steps(self, element: Any, frame: int | None = None) -> Plan:
        """The plan after only those steps that make a sample of an element."""
        given = self._input(tf.convert_to_tensor(element), frame)
        context = Context(False, None, self.head.field_table(), lambda _: given)
        return composer.start_plan(composer.reading_steps(self.head.layers, raw=True), context)

    def _read(self, keys: Sequence[RecordKey]) -> list[tf.Tensor]:
        """Parses and checks elements. The result has a row for each."""
        stored, images = zip(*(key.prepare(self._prepare) for key in keys), strict=True)
        records = tf.constant(stored, tf.string)
        if self._bulk is None:
            return [records]
        try:
            columns = self._read_all(records)
        except PARSER_ERRORS:  # They store different lists, or one is bad.
            columns = self._read_each(tf.constant([key.read() for key in keys], tf.string))
        known = np.array([(*x.size, headers.JPEG) if x else (0, 0, 0) for x in images], np.int32)
        given = tf.constant(known)
        return [*columns, given if all(images) else self._read_headers(columns[0], given)]

    def _prepare(self, element: bytes) -> tuple[bytes, detached.DetachedImage | None]:
        options = self.decoder.reader.options if self.decoder and self._detaches else None
        if options is None or len(element) > options.max_record_bytes:
            return element, None
        return detached.detach(element, options.max_pixels)

    @functools.cached_property
    def _read_each(self) -> Any:
        def read(records: tf.Tensor) -> Any:
            assert self._bulk is not None
            return _map(self._bulk.read_one, records, self._types)

        return _tf_compat.CpuFunction(read, _TEXTS)

    @functools.cached_property
    def _read_headers(self) -> Any:
        def read(pair: Any) -> tf.Tensor:
            (data, known), reader = pair, self._bulk
            assert reader is not None
            return tf.cond(known[0] > 0, lambda: known, lambda: reader.read_header(data))

        return _tf_compat.CpuFunction(lambda *pairs: _map(read, pairs, tf.int32), _TEXTS, _HEADERS)

    def _plan_each(self, table: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
        """What a sample consists of is known only once it is traced, so it first goes in a box."""
        specs: list[tf.TensorSpec] = []

        def boxed(request: tf.Tensor) -> tf.Tensor:
            planned = self._plan_one(request, columns)
            specs[:] = [tf.TensorSpec(each.shape, each.dtype) for each in planned]
            return tf.raw_ops.OptionalFromValue(components=planned)

        def unboxed(box: tf.Tensor) -> list[tf.Tensor]:
            types, shapes = [spec.dtype for spec in specs], [spec.shape for spec in specs]
            return tf.raw_ops.OptionalGetValue(
                optional=box, output_types=types, output_shapes=shapes
            )

        boxes = _map(boxed, table, tf.variant)
        return _map(unboxed, boxes, specs)

    def _plan_one(self, request: tf.Tensor, columns: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        seed, batch_seed, rest = tf.split(request, [2, 2, -1])
        (epoch, frame, *indices), given = tf.unstack(rest, 2 + self.inputs), []
        for index in indices:
            *row, last = (tf.raw_ops.Gather(params=column, indices=index) for column in columns)
            one = self._input(last, frame if self.takes_all_frames else None)
            if self._bulk is not None:
                one = one._replace(value=row[0], parsed=self._bulk.finish(row, last, one.origin))
            given.append(one._replace(cache=self._cache, epoch=epoch, batch_seed=batch_seed))
        result, plan, later = given[0].value, None, self._renderer.defer()
        if self.head.layers or self.spec is not None:
            seed = seed if self.training else None
            result, plan = composer.process(
                self.head, given.__getitem__, self.training, seed, False, self._renderer, later
            )
        self.batcher = Batcher(result, plan, self.head.field_table(), later.jobs if later else {})
        return self.batcher.planned()

    def _input(self, element: tf.Tensor, frame: Any) -> Input:
        value = element if self.spec is None else elements.unpack(element, self.spec)
        return Input(value, lambda: tf.constant(ORIGIN), frame, terse=True, raw=True)


def _map(function: Callable[[Any], Any], values: Any, signature: Any) -> Any:
    scope = tf.compat.v1.get_variable_scope()
    device = scope.caching_device
    try:
        return tf.map_fn(function, values, parallel_iterations=1, fn_output_signature=signature)
    finally:  # After an error `tf.map_fn` leaves its own device there, which breaks tf.distribute.
        scope.set_caching_device(device)


def decoder_of(head: Pipeline) -> DecodeExample | None:
    first = next(iter(head.layers), None)
    return first if isinstance(first, DecodeExample) else None
