"""Errors that the user can fix, and wording for them. Commands show them without a traceback."""

import difflib
import re
from collections.abc import Iterable

_ASSERTION = re.compile(r"assertion failed: \[(.*?)\]\s*(?:\n\s*\[\[|\[Op:|$)", re.DOTALL)
_ESCAPED = re.compile(r"""\\(["'\\])""")  # An assertion prints its text as a C string.
_NODE = re.compile(r"\{\{[^}]*\}\}|\n\s*\[\[.*|\[Op:.*", re.DOTALL)


class DataError(ValueError):
    """A file holds something that cannot be used. Exit status 1.

    Example:
        >>> data.count("nothing-*.tfrecord")
        Traceback (most recent call last):
        detection_ops.errors.MissingFileError: No file matches "nothing-*.tfrecord"...
    """


class MissingFileError(DataError, FileNotFoundError):
    """A path or a pattern leads to no file."""


class UsageError(ValueError):
    """The arguments do not fit together. Exit status 2.

    Example:
        >>> audit.preview("train-*.tfrecord", count=0)
        Traceback (most recent call last):
        detection_ops.errors.UsageError: count must be 1 or more. Received: 0
    """


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns ' Did you mean "x"?' for the nearest known name, or '' if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""


def counted(count: int, noun: str) -> str:
    """Formats a count with its noun, as in "1 image" and "1,200 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def strip_op_names(message: str) -> str:
    """Returns the message of a TensorFlow error without the names of ops and iterators."""
    assertion = _ASSERTION.search(message)
    return _ESCAPED.sub(r"\1", assertion[1]) if assertion else _NODE.sub("", message).strip()
