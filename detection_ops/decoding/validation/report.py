"""Combines a record's checks into one cheap test, and builds messages only if that fails."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import asserts


@dataclasses.dataclass(frozen=True)
class Finding:
    """One error in a record.

    Attributes:
        code: The stable name of its kind.
        object: The index of the object that it is about, or None.
        message: The cause and how to fix it.

    Example:
        >>> decoding.SampleReader().findings(b"no record")[0].code
        'not-an-example'
    """

    code: str
    object: int | None
    message: str

    @property
    def text(self) -> str:
        """The message and the code in square brackets, as `from_text` reads them."""
        return f"{self.message} [{self.code}]"

    @classmethod
    def from_text(cls, text: bytes) -> "Finding":
        """Reads `text`, one of the strings of `SampleReader.faults`."""
        message, _, code = text.decode().rpartition(" [")
        index = re.match(r"object (\d+) ", message)
        return cls(code[:-1], int(index[1]) if index else None, message)


class Check(NamedTuple):
    """A rule applied to a record.

    Attributes:
        failed: A bool scalar, or a vector with an entry for each object or list.
        text: A `Finding.text` with `{slots}`. `{object}` is by default the entry's index.
        values: Its slots, as scalars or as long as `failed`. A function runs only on failure.
        final: Whether a failure leaves nothing else to be said of the record.
    """

    failed: tf.Tensor
    text: str
    values: dict[str, Any]
    final: bool = False

    def messages(self) -> tf.Tensor:
        """Returns the message of every entry, failed or not."""
        index = {"object": lambda: tf.range(tf.size(self.failed))}
        return asserts.fill(self.text, **index | self.values)


class ValidationResult(NamedTuple):
    """Holds a scalar bool `valid`, `[F]` strings `errors`, and the `headline` to raise."""

    valid: tf.Tensor
    errors: tf.Tensor
    headline: tf.Tensor

    def enforce(self, value: Any) -> Any:
        """Raises the headline unless `valid`, and returns `value`, a nest of tensors."""
        if tf.executing_eagerly():
            return asserts.require(self.valid, lambda: self.headline, value)
        # The message is made already, so this needs no branch of its own.
        check = tf.raw_ops.Assert(condition=self.valid, data=[self.headline])
        with tf.control_dependencies([check]):
            return tf.nest.pack_sequence_as(value, tf.identity_n(tf.nest.flatten(value)))


def summarize(checks: Sequence[Check], name: asserts.Text | None = None) -> ValidationResult:
    """Combines checks in order, with no stateful op. Without `name` it builds no messages."""
    scalars = [each.failed for each in checks if each.failed.shape.rank == 0]
    others = [each.failed for each in checks if each.failed.shape.rank != 0]
    failed = tf.reduce_any(_concat_flat([*([tf.stack(scalars)] if scalars else []), *others]), 0)
    nothing = lambda: (tf.constant([], tf.string), tf.constant("The record is invalid."))  # noqa: E731
    if name is None:
        return ValidationResult(~failed, *nothing())

    def explain() -> tuple[tf.Tensor, tf.Tensor]:
        texts = _concat_flat([each.messages() for each in checks])
        errors = tf.gather_nd(texts, tf.where(_concat_flat([each.failed for each in checks])))
        final = tf.reduce_any([each.failed for each in checks if each.final], 0)
        errors = replace_invalid_utf8(errors[: tf.where(final, 1, tf.size(errors))])
        return errors, asserts.join(name(), ": ", errors[0])

    return ValidationResult(~failed, *tf.cond(failed, asserts.wrap_rare_branch(explain), nothing))


def replace_invalid_utf8(text: tf.Tensor) -> tf.Tensor:
    """Replaces bytes that are not UTF-8, since Python cannot raise an error that has them."""
    return tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", replace_control_characters=True)


def _concat_flat(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.concat([x if x.shape.rank == 1 else tf.reshape(x, [-1]) for x in parts], 0)
