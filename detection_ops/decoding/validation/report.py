"""How rules are applied: one cheap test on every record, and messages only when it fails."""

import dataclasses
import re
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import asserts


@dataclasses.dataclass(frozen=True)
class Rule:
    """A reason to refuse a record.

    Attributes:
        code: Its stable name.
        message: The cause and the cure, with `{slots}`. One about an object starts with it.
        final: Whether it leaves nothing else to be said of the record.
    """

    code: str
    message: str
    final: bool = False

    @property
    def text(self) -> str:
        """The message and code of a rule without slots, as `Finding.from_text` reads them."""
        return f"{self.message} [{self.code}]"

    def finding(self) -> "Finding":
        """Returns the finding of a rule whose message has no slots."""
        return Finding(self.code, None, self.message)


class Check(NamedTuple):
    """A rule applied to a record.

    `broken` is a bool: a scalar, or a vector with one entry for each object or list. `values`
    gives the message's slots, each a scalar or as long as `broken`, and runs only on failure.
    `{object}` is the entry's index unless it is given.
    """

    rule: Rule
    broken: tf.Tensor
    values: Callable[[], dict[str, Any]] = dict


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault of a record: its code, the object's index (or None), and the cause and cure."""

    code: str
    object: int | None
    message: str

    @classmethod
    def from_text(cls, text: bytes) -> "Finding":
        """Reads one of the strings of `SampleReader.faults`."""
        message, _, code = text.decode().rpartition(" [")
        index = re.match(r"object (\d+) ", message)
        return cls(code[:-1], int(index[1]) if index else None, message)


class Outcome(NamedTuple):
    """`sound` is a scalar bool, `faults` `[F]` strings, and `headline` the error to raise."""

    sound: tf.Tensor
    faults: tf.Tensor
    headline: tf.Tensor

    @classmethod
    def tersely(cls, sound: tf.Tensor) -> "Outcome":
        """A report that does not say what is wrong."""
        return cls(sound, tf.constant([], tf.string), tf.constant("The record is faulty."))

    def enforce(self, value: Any) -> Any:
        """Returns `value`, a nest of tensors, after raising the headline unless all is sound."""
        if tf.executing_eagerly():
            return asserts.require(self.sound, lambda: self.headline, value)
        # The message is made already, so this needs no branch of its own.
        check = tf.raw_ops.Assert(condition=self.sound, data=[self.headline])
        with tf.control_dependencies([check]):
            return tf.nest.pack_sequence_as(value, tf.identity_n(tf.nest.flatten(value)))


def any_broken(verdicts: Sequence[Check]) -> tf.Tensor:
    scalars = [each.broken for each in verdicts if each.broken.shape.rank == 0]
    vectors = [each.broken for each in verdicts if each.broken.shape.rank != 0]
    return tf.reduce_any(tf.concat([tf.stack(scalars), *vectors], 0), 0)


def summarize(verdicts: Sequence[Check], name: asserts.Text, terse: bool = False) -> Outcome:
    """Sums up verdicts, of which the earlier ones come first. It uses no stateful op.

    `terse` says only whether the record is sound.
    """
    unsound = any_broken(verdicts)
    if terse:
        return Outcome.tersely(~unsound)

    def explain() -> tuple[tf.Tensor, tf.Tensor]:
        flat = tf.constant([-1])
        texts = [_messages(verdict) for verdict in verdicts]
        masks = [verdict.broken for verdict in verdicts]
        every_text, every_mask = (
            tf.concat([tf.raw_ops.Reshape(tensor=each, shape=flat) for each in column], 0)
            for column in (texts, masks)
        )
        faults = tf.gather_nd(every_text, tf.where(every_mask))
        final = tf.reduce_any([each.broken for each in verdicts if each.rule.final], 0)
        faults = valid_text(faults[: tf.where(final, 1, tf.size(faults))])
        return faults, asserts.join(name(), ": ", faults[0])

    faults, headline = tf.cond(
        unsound, asserts.rarely(explain), lambda: (tf.constant([], tf.string), tf.constant(""))
    )
    return Outcome(tf.logical_not(unsound), faults, headline)


def valid_text(text: tf.Tensor) -> tf.Tensor:
    """Replaces bytes that are not UTF-8, on which Python could not even raise the error."""
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", replace_control_characters=True)


def _messages(verdict: Check) -> tf.Tensor:
    """Returns the message for every entry of `verdict.broken`, broken or not."""
    values = {"code": verdict.rule.code, **verdict.values()}
    parts: list[Any] = [""]
    for literal, slot, _, _ in string.Formatter().parse(verdict.rule.message + " [{code}]"):
        parts[-1] += literal
        if slot is None:
            continue
        value = values.get(slot)
        if value is None and slot == "object":
            value = tf.range(tf.size(verdict.broken))
        if isinstance(value, str | int):
            parts[-1] += value if isinstance(value, str) else f"{value:,}"
            continue
        value = tf.convert_to_tensor(value)
        if value.dtype != tf.string:
            value = tf.raw_ops.AsString(input=value, shortest=value.dtype.is_floating)
        parts += [value, ""]
    if len(parts) == 1:
        return tf.constant(parts[0])
    return tf.raw_ops.StringJoin(inputs=[part for part in parts if tf.is_tensor(part) or part])
