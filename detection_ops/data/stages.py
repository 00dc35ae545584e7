"""The per-sample steps of a pipeline as traced functions of an item."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import graphs
from detection_ops.data.batching import Batcher
from detection_ops.data.cache import image_cache
from detection_ops.data.graphs import Dataset
from detection_ops.data.late import Late
from detection_ops.data.sources import elements
from detection_ops.data.sources.feed import EPOCH, PART, Feed, ask, is_damage, seed_of
from detection_ops.decoding import bulk
from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference
from detection_ops.layers import Context, DecodeExample, Pipeline, Plan, composer
from detection_ops.layers.context import Input


class Stages:
    """Traces the steps once, for the items of any of `feeds`.

    Attributes:
        inputs: How many elements a sample takes.
        functions: From an item to its sample. With `bulk`, the first only reads the records.
        batcher: How samples are laid out as flat tensors.
        spec: That of a result: those tensors. With `skip`, an error's text ("" if there is none)
            and the item's epoch come before them.
        late: How a sample travels before it is drawn, if a batch can be drawn at once.
        planner: With `late`, the last of `functions` without the drawing.
    """

    batcher: Batcher
    late: Late | None = None

    def __init__(
        self,
        head: Pipeline,
        feeds: Sequence[Feed],
        *,
        training: bool,
        seed: int,
        skip: bool,
        cache: Any,
        renderer: Renderer = reference,
    ) -> None:
        self.head, self.feeds, self.renderer = head, feeds, renderer
        self.training, self.seed, self.skip = training, seed, skip
        self._element_spec = _common_spec(feeds)
        self.decoder = decoder_of(head) if self._element_spec is None else None
        self.cached = None if cache is None else image_cache(cache, head, training, renderer)
        self.inputs = composer.inputs_needed([head]) if training else 1
        self.takes_all_frames = not training and getattr(self.decoder, "frame", None) is not None
        leading = [self.inputs] if self.inputs > 1 else []
        self.item_spec = tf.TensorSpec([*leading, 5], tf.int64), tf.TensorSpec(leading, tf.string)
        self.chunk_spec = [tf.TensorSpec([None, *x.shape], x.dtype) for x in self.item_spec]
        self.bulk = _bulk_reader(self.decoder)
        if self.bulk:
            read = graphs.trace(self._read_item, self.item_spec)
            self.functions = [read, graphs.trace(self._from_rows, graphs.output_spec(read))]
        else:
            self.functions = [graphs.trace(self._from_item, self.item_spec)]
        if (late := self.late) is not None:
            self.planner = planner = self.functions.pop()
            drawn = lambda *row: late.sample(planner(*row))  # noqa: E731
            self.functions.append(graphs.trace(drawn, planner.structured_input_signature[0]))
            self.late = late if self.batcher.stacks else None
        self.spec = graphs.output_spec(self.functions[-1])

    def each(self, items: Dataset) -> Dataset:
        """The samples, one record at a time. A bad item raises an error that need not name it."""
        return functools.reduce(graphs.mapped, self.functions, items)

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        return ask(self.feeds, place, lambda feed: feed.origin(place))

    def damage(self, place: tf.Tensor, element: tf.Tensor) -> tf.Tensor:
        return ask(self.feeds, place, lambda feed: feed.damage(place, element))

    def input_of(self, place: tf.Tensor, element: tf.Tensor) -> Input:
        """What the pipeline gets for one element."""
        frame, value = place[PART] if self.takes_all_frames else None, element
        if self.decoder is None:  # A parser of the user's own might accept anything.
            value = asserts.require(~is_damage(place), lambda: self.damage(place, element), element)
        if self._element_spec is not None:
            value = elements.unpack(value, self._element_spec)
        return Input(value, lambda: self.origin(place), frame, self.cached, terse=True, raw=True)

    def first_steps(self, place: tf.Tensor, element: tf.Tensor) -> Plan:
        """The plan after only those steps that make a sample of an element."""
        given = self.input_of(place, element)._replace(cached=None)
        context = Context(False, None, self.head.field_table(), lambda _: given)
        return composer.begin(composer.reading_steps(self.head.layers, raw=True), context)

    def _parts(self, value: tf.Tensor) -> list[tf.Tensor]:
        """One for each record of an item."""
        return tf.unstack(value, self.inputs) if self.inputs > 1 else [value]

    def read_chunk(self, places: tf.Tensor, stored: tf.Tensor) -> list[tf.Tensor]:
        assert self.bulk is not None
        columns = self.bulk.read_all(tf.reshape(stored, [-1]))
        return [places, *(tf.reshape(each, [-1, *stored.shape[1:]]) for each in columns)]

    def _read_item(self, place: tf.Tensor, record: tf.Tensor) -> list[tf.Tensor]:
        assert self.bulk is not None
        rows = [self.bulk.read_one(each) for each in self._parts(record)]
        return [place, *(map(tf.stack, zip(*rows, strict=True)) if len(rows) > 1 else rows[0])]

    def _from_rows(self, place: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
        assert self.bulk is not None
        places, given = self._parts(place), []
        for each, *row in zip(places, *map(self._parts, columns), strict=True):
            one = self.input_of(each, tf.constant(""))
            given.append(one._replace(parsed=self.bulk.finish(row, one.origin)))
        return self._sample(places[0], given)

    def _from_item(self, place: tf.Tensor, record: tf.Tensor) -> list[tf.Tensor]:
        places = self._parts(place)
        return self._sample(places[0], list(map(self.input_of, places, self._parts(record))))

    def _sample(self, place: tf.Tensor, given: list[Input]) -> list[tf.Tensor]:
        result: Any = given[0].value
        plan = None
        later = None if self.skip else self.renderer.later()  # In a batch, it is too late to skip.
        if self.head.layers or self._element_spec is not None:
            seed = seed_of(place, self.seed, "sample") if self.training else None
            result, plan = composer.process(
                self.head, given.__getitem__, self.training, seed, False, self.renderer, later
            )
        self.batcher = Batcher(result, plan, self.head.field_table())
        if later is not None and later.jobs:
            refs = [each.ref() for each in self.batcher.results]
            jobs = {index: later.jobs[ref] for index, ref in enumerate(refs) if ref in later.jobs}
            assert len(jobs) == len(later.jobs), "A stand-in for pixels is not among the results."
            self.late = Late(self.batcher, jobs)
            return self.late.flat
        return [*([tf.constant(""), place[EPOCH]] if self.skip else []), *self.batcher.flat]


def _common_spec(feeds: Sequence[Feed]) -> Any:
    """The structure that fits the elements of all feeds."""

    def common(first: Any, *others: Any) -> Any:
        if (shared := first.most_specific_common_supertype(others)) is None:
            raise TypeError
        return shared

    specs = [feed.spec for feed in feeds]
    try:
        return tf.nest.map_structure(common, *specs) if any(specs) else None
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            "All inputs must give records, or all dicts with the same keys and types. Received: "
            + " and ".join(dict.fromkeys(str(spec or "records") for spec in specs))
        ) from None


def _bulk_reader(decoder: DecodeExample | None) -> bulk.BulkReader | None:
    if decoder is None or decoder.frame is not None or not bulk.can_read(decoder.reader.options):
        return None
    # A subclass may look at the record itself.
    return bulk.BulkReader(decoder.reader) if type(decoder) is DecodeExample else None


def decoder_of(head: Pipeline) -> DecodeExample | None:
    first = next(iter(head.layers), None)
    return first if isinstance(first, DecodeExample) else None
