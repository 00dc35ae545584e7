"""Finds out which items of a chunk failed, and why. None of it runs while all is well."""

from typing import TYPE_CHECKING, Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import graphs, records
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.records import EPOCH, PART
from detection_ops.decoding import wire
from detection_ops.decoding.reader import record_name
from detection_ops.decoding.validation import rules
from detection_ops.records import schema

if TYPE_CHECKING:
    from detection_ops.data.samples import Sampler

_STEP_FAILED = (
    'a step of the pipeline failed on this record. With on_error="raise" its own error is shown. '
    "[step-failed]"
)
_PASSING = (
    "a step of the pipeline failed on this record or one read shortly after it, but not when "
    "tried again. Was memory short, or does a step of your own draw random numbers? [step-failed]"
)


def explainer(sampler: "Sampler") -> Any:
    """A traced function from a chunk to a dataset with an element for each item that failed.

    That raises the item's error. With `sampler.skip` it is a fault or, if only partners were bad,
    the sample with its own record in their place.
    """
    spec = sampler.spec

    def fault(place: tf.Tensor, text: tf.Tensor) -> Dataset:
        if not sampler.skip:
            return _raising(text, spec)
        blanks = [graphs.blank(leaf) for leaf in spec[2:]]
        return Dataset.from_tensors((text, place[EPOCH], *blanks))

    @traced
    def failures(*item: tf.Tensor) -> Dataset:
        passed = sampler.each(Dataset.from_tensors(item)).map(traced(lambda *_: 0))
        return graphs.first_of(passed, 1).flat_map(
            traced(lambda failed: Dataset.from_tensors(item).take(tf.cast(failed, tf.int64)))
        )

    @traced
    def judged(*item: tf.Tensor) -> Dataset:
        places, stored = tf.reshape(item[0], [-1, 5]), tf.reshape(item[1], [-1])
        each = Dataset.from_tensor_slices((places, stored))
        texts = each.flat_map(traced(lambda *one: _judge(sampler, *one))).batch(sampler.inputs)
        return Dataset.zip(Dataset.from_tensors((places, stored)), texts)

    @traced
    def outcome(item: Any, texts: Any) -> Dataset:
        (places, stored), (names, causes) = item, texts
        bad = tf.not_equal(causes, "")
        blamed = 0 if sampler.skip else tf.argmax(bad)
        cause = tf.where(bad[blamed], causes[blamed], _STEP_FAILED)
        text = asserts.join(names[blamed], ": ", cause)
        rows = tf.where(bad, 0, tf.range(sampler.inputs)) if sampler.inputs > 1 else 0
        mended = Dataset.from_tensors((tf.gather(places, rows), tf.gather(stored, rows)))
        again = sampler.each(mended)
        if sampler.skip:
            again = again.ignore_errors()
        else:  # The step's own error says most, but may not name the record. So that is logged.
            note = _raising(asserts.join("A step failed on ", names[0]), spec)
            again = note.ignore_errors(log_warning=True).concatenate(again)
        return graphs.when(~bad[blamed], again).concatenate(fault(places[0], text)).take(1)

    def explain(places: tf.Tensor, stored: tf.Tensor) -> Dataset:
        failed = Dataset.from_tensor_slices((places, stored)).flat_map(failures)
        first = tf.reshape(places, [-1, 5])[0]
        rest = fault(first, asserts.join(sampler.source.origin(first), ": ", _PASSING))
        explained = failed.flat_map(judged).flat_map(outcome)
        return explained.concatenate(rest.repeat(tf.shape(places, tf.int64)[0]))

    return graphs.trace_nested(explain, sampler.chunk_spec)


def _judge(sampler: "Sampler", place: tf.Tensor, record: tf.Tensor) -> Dataset:
    """One element: the record's name, and its fault or ""."""
    origin, broken = sampler.source.origin(place), records.is_damage(place)
    item = Dataset.from_tensors((place, record))
    named = item.map(traced(lambda _, one: _name(origin, one)))
    causes = graphs.when(broken, Dataset.from_tensors(sampler.source.damage(place)))
    if sampler.decoder is not None:
        causes = causes.concatenate(_record_faults(sampler, place, record))
    return Dataset.zip(graphs.first_of(named, origin), graphs.first_of(causes, ""))


def _record_faults(sampler: "Sampler", place: tf.Tensor, record: tf.Tensor) -> Dataset:
    """The first fault that the reader finds, if any, in each frame that may have been read."""
    assert sampler.decoder is not None
    reader, chosen = sampler.decoder.reader, sampler.decoder.frame
    is_random = chosen == -1 and not sampler.takes_all_frames

    def frame_of(place: tf.Tensor) -> Any:
        return place[PART] if is_random or sampler.takes_all_frames else chosen

    @traced
    def decodes(place: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        size = reader.read(record, frame=frame_of(place)).decode_all()
        # The result must depend on the pixels, or they would not be decoded.
        return tf.strings.substr(tf.strings.as_string(size), 0, 0)

    @traced
    def first_fault(place: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        found = reader.faults(record, frame=frame_of(place))
        return tf.concat([found, [rules.UNDECODABLE.text]], 0)[0]

    def one_frame(*item: tf.Tensor) -> Dataset:
        one = Dataset.from_tensors(item)
        attempts = one.map(decodes).concatenate(one.map(first_fault))
        return graphs.first_of(attempts, rules.NOT_AN_EXAMPLE.text)

    if not is_random:
        return one_frame(place, record)
    texts = records.frames(reader, place, record).flat_map(traced(one_frame))
    return texts.filter(traced(lambda text: tf.not_equal(text, "")))


def _name(origin: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
    """The record's name. Damage to other features does not keep it from being read."""
    filename, source_id = tf.unstack(wire.texts(record, [schema.FILENAME, schema.SOURCE_ID]), 2)
    return record_name(lambda: origin, filename, source_id)


def _raising(text: tf.Tensor, spec: Any) -> Dataset:
    """A dataset that could have elements of `spec`, but raises `text`."""

    @traced
    def fail(text: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(text)

    return graphs.flat_mapped(Dataset.from_tensors(text).map(fail), _nothing(), spec)


def _nothing() -> Any:
    return graphs.trace_nested(lambda _: Dataset.range(0), [tf.TensorSpec([], tf.string)])
