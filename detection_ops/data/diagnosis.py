"""Says what is wrong with an element whose sample failed, in the words that `check` uses."""

import contextlib

import tensorflow as tf

from detection_ops.data.planner import ORIGIN, Planner, Request
from detection_ops.data.sources.base import BadRecordError, RecordKey
from detection_ops.decoding import wire
from detection_ops.decoding.reader import PARSER_ERRORS, format_record_name
from detection_ops.decoding.validation import rules
from detection_ops.errors import strip_op_names
from detection_ops.layers import SampleLayer
from detection_ops.records import schema


def find_error(planner: Planner, key: RecordKey) -> str | None:
    """Why an element does not make a sample whose pixels decode, or None if it does."""
    try:
        element = key.read()
    except BadRecordError as error:
        return str(error)
    if planner.decoder is not None:
        reader = planner.decoder.reader
        frames = [key.repeat if planner.takes_all_frames else planner.frame]
        if frames == [-1]:  # Any of them may have been drawn.
            frames = [0]
            with contextlib.suppress(*PARSER_ERRORS):
                frames = list(range(reader.count_frames(element)))
        for frame in frames:
            for found in reader.findings(element, frame=frame, decode=True):
                return f"{_name(planner, key)}: {found.message} [{found.code}]"
        return None
    try:
        plan = planner.first_steps(element)
    except Exception as error:
        is_ours = all(isinstance(step, SampleLayer) for step in planner.head.layers[:1])
        return _describe(planner, key, error, "invalid-element" if is_ours else "step-failed")
    try:
        plan.render()
    except PARSER_ERRORS as error:
        if ORIGIN in str(error):
            return _describe(planner, key, error, rules.UNDECODABLE.code)
        return f"{_name(planner, key)}: {rules.UNDECODABLE.text}"
    return None


def explain(planner: Planner, request: Request, failure: Exception) -> str:
    """The error of a sample whose elements are sound, and on which a later step failed."""
    try:
        planner.run_eagerly(request)
    except Exception as error:
        failure = error if isinstance(error, tf.errors.OpError) else failure
    return _describe(planner, request.records[0], failure, "step-failed")


def _describe(planner: Planner, key: RecordKey, error: Exception, code: str) -> str:
    """A step's own error, after the name of the element and before a code."""
    text = strip_op_names(getattr(error, "message", None) or str(error)).replace("\n", " ")
    if ORIGIN in text:
        text = text.replace(ORIGIN, key.name)
    else:
        text = f"{_name(planner, key)}: a step of the pipeline failed on this record: {text}"
    has_code = text.endswith("]") and text.rpartition(" [")[2][:-1] in rules.CODES
    return text if has_code else f"{text} [{code}]"


def _name(planner: Planner, key: RecordKey) -> str:
    """The element's place and, if it can be read, its image's name."""
    try:
        if planner.spec is None:  # Damage to a record's other features does no harm here.
            names = wire.read_strings(tf.constant(key.read()), [schema.FILENAME, schema.SOURCE_ID])
            name = format_record_name(lambda: tf.constant(ORIGIN), *tf.unstack(names))
        else:
            name = planner.first_steps(key.read()).name()
    except Exception:
        return key.name
    return name.numpy().decode(errors="replace").replace(ORIGIN, key.name, 1)
