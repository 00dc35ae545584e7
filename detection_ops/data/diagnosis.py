"""Finds out which items of a chunk failed, and why. None of it runs while all is well."""

from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import EPOCH, PART, frames, is_damage
from detection_ops.data.stages import Stages
from detection_ops.decoding import wire
from detection_ops.decoding.reader import record_name
from detection_ops.decoding.validation import rules
from detection_ops.layers import SampleLayer
from detection_ops.records import schema

_PIXELS = (fields.IMAGE, fields.MASKS)
_STEP_FAILED = (
    'a step of the pipeline failed on this record. With on_error="raise" its own error is shown. '
    "[step-failed]"
)
_PARSER_FAILED = (
    "the steps that make a sample of this element failed. TensorFlow's log has their error. "
    "[step-failed]"
)
_UNDECODABLE = (
    "the compressed pixels of the image or a mask are damaged, or a mask is not of the image's "
    f"size. Replace that file. [{rules.UNDECODABLE.code}]"
)
_INVALID = (
    'its fields do not fit together. With on_error="raise" its own error is shown. '
    "[invalid-element]"
)
PASSING = (
    "a step of the pipeline failed on this record or one read shortly after it, but not when "
    "tried again. Was memory short, or does a step of your own draw random numbers? [step-failed]"
)


def explainer(stages: Stages) -> Any:
    """A traced function from a chunk to a dataset with an element for each item that failed.

    That raises the item's error. With `stages.skip` it is an error or, if only partners were bad,
    the sample with its own record in their place.
    """
    spec = stages.spec

    def error(place: tf.Tensor, text: tf.Tensor) -> Dataset:
        if not stages.skip:
            return graphs.raising(Dataset.from_tensors(text), spec)
        blanks = [graphs.blank(leaf) for leaf in spec[2:]]
        return Dataset.from_tensors((text, place[EPOCH], *blanks))

    def failures(*item: tf.Tensor) -> Dataset:
        passed = stages.each(Dataset.from_tensors(item)).map(traced(lambda *_: 0))
        return graphs.first_of(passed, 1).flat_map(
            traced(lambda failed: Dataset.from_tensors(item).take(tf.cast(failed, tf.int64)))
        )

    def named(*item: tf.Tensor) -> Dataset:
        places, stored = tf.reshape(item[0], [-1, 5]), tf.reshape(item[1], [-1])
        each = Dataset.from_tensor_slices((places, stored))
        texts = graphs.flat_map(each, lambda *one: _cause(stages, *one)).batch(stages.inputs)
        return Dataset.zip(Dataset.from_tensors((places, stored)), texts)

    def outcome(item: Any, texts: Any) -> Dataset:
        (places, stored), (names, causes) = item, texts
        bad = tf.not_equal(causes, "")
        blamed = 0 if stages.skip else tf.argmax(bad)
        cause = tf.where(bad[blamed], causes[blamed], _STEP_FAILED)
        text = asserts.join(names[blamed], ": ", cause)
        # Where no cause was found, a step may have failed on any of the partners.
        suspect = bad | ~tf.reduce_any(bad) if stages.skip else bad
        rows = tf.where(suspect, 0, tf.range(stages.inputs)) if stages.inputs > 1 else 0
        repaired = Dataset.from_tensors((tf.gather(places, rows), tf.gather(stored, rows)))
        again = stages.each(repaired)
        if stages.skip:
            again = again.ignore_errors()
        else:  # The step's own error says most, but may not name the record. So that is logged.
            note = graphs.raising(
                Dataset.from_tensors(asserts.join("A step failed on ", names[0])), spec
            )
            again = note.ignore_errors(log_warning=True).concatenate(again)
        return graphs.when(~bad[blamed], again).concatenate(error(places[0], text)).take(1)

    def explain(places: tf.Tensor, stored: tf.Tensor) -> Dataset:
        failed = graphs.flat_map(Dataset.from_tensor_slices((places, stored)), failures)
        first = tf.reshape(places, [-1, 5])[0]
        rest = error(first, asserts.join(stages.origin(first), ": ", PASSING))
        explained = graphs.flat_map(graphs.flat_map(failed, named), outcome)
        return explained.concatenate(rest.repeat(tf.shape(places, tf.int64)[0]))

    return graphs.trace_nested(explain, stages.chunk_spec)


def _cause(stages: Stages, place: tf.Tensor, record: tf.Tensor) -> Dataset:
    """One element: the record's name, and its error or ""."""
    origin, broken = stages.origin(place), is_damage(place)
    item = Dataset.from_tensors((place, record))
    names = item.map(traced(lambda *one: _name(stages, *one)))
    causes = graphs.when(broken, Dataset.from_tensors(stages.damage(place, record)))
    if stages.decoder is not None:
        causes = causes.concatenate(_record_errors(stages, place, record))
    elif stages.head.layers:
        causes = causes.concatenate(_element_error(stages, item))
    return Dataset.zip(graphs.first_of(names, origin), graphs.first_of(causes, ""))


def _record_errors(stages: Stages, place: tf.Tensor, record: tf.Tensor) -> Dataset:
    """The first error that the reader finds, if any, in each frame that may have been read."""
    assert stages.decoder is not None
    reader, chosen = stages.decoder.reader, stages.decoder.frame
    is_random = chosen == -1 and not stages.takes_all_frames

    def frame_of(place: tf.Tensor) -> Any:
        return place[PART] if is_random or stages.takes_all_frames else chosen

    @traced
    def decodes(place: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        size = reader.read(record, frame=frame_of(place)).decode_all()
        # The result must depend on the pixels, or they would not be decoded.
        return tf.strings.substr(tf.strings.as_string(size), 0, 0)

    @traced
    def first_error(place: tf.Tensor, record: tf.Tensor) -> tf.Tensor:
        found = reader.faults(record, frame=frame_of(place))
        return tf.concat([found, [rules.UNDECODABLE.text]], 0)[0]

    def one_frame(*item: tf.Tensor) -> Dataset:
        one = Dataset.from_tensors(item)
        attempts = one.map(decodes).concatenate(one.map(first_error))
        return graphs.first_of(attempts, rules.NOT_AN_EXAMPLE.text)

    if not is_random:
        return one_frame(place, record)
    texts = graphs.flat_map(frames(reader, place, record), one_frame)
    return texts.filter(traced(lambda text: tf.not_equal(text, "")))


def _element_error(stages: Stages, item: Dataset) -> Dataset:
    """Why the first steps of a pipeline without `DecodeExample` fail, or "" if they do not."""

    @traced
    def first_error(*one: tf.Tensor) -> tf.Tensor:
        with asserts.collected() as texts:
            plan = stages.first_steps(*one)
        listed = tf.stack(["", *texts])
        failed = tf.boolean_mask(listed, tf.not_equal(listed, ""))
        text, name = tf.concat([failed, [""]], 0)[0], plan.name() + ": "
        length = tf.strings.length(name)
        start = tf.where(tf.equal(tf.strings.substr(text, 0, length), name), length, 0)
        cause = tf.strings.substr(text, start, 2**31 - 1) + " [invalid-element]"
        has_code = tf.strings.regex_full_match(text, r"(?s)|.*\[[a-z-]+\]")
        return tf.where(has_code, text, cause)

    @traced
    def decodes(*one: tf.Tensor) -> tf.Tensor:
        sample = stages.first_steps(*one).render()
        with tf.control_dependencies([sample[key] for key in _PIXELS if key in sample]):
            return tf.identity("")

    # TensorFlow logs what a parser of the user's own raised, which a graph cannot read.
    has_parser = not isinstance(stages.head.layers[0], SampleLayer)
    found = item.map(first_error).ignore_errors(log_warning=has_parser)
    pixels = graphs.first_of(item.map(decodes), _UNDECODABLE)
    either = traced(lambda text, of_pixels: tf.where(tf.equal(text, ""), of_pixels, text))
    unknown = _PARSER_FAILED if has_parser else _INVALID if stages.skip else ""
    return graphs.first_of(Dataset.zip(found, pixels).map(either), unknown)


def _name(stages: Stages, place: tf.Tensor, element: tf.Tensor) -> tf.Tensor:
    """The element's name. Damage to a record's other features does not keep it from being read."""
    if stages.feeds[0].spec is None:
        names = tf.unstack(wire.texts(element, [schema.FILENAME, schema.SOURCE_ID]), 2)
    else:
        with asserts.collected():
            sample = stages.first_steps(place, element).fields
        names = [asserts.join(sample.get(key, "")) for key in (fields.FILENAME, fields.SOURCE_ID)]
    return record_name(lambda: stages.origin(place), *names)
