"""Errors that are the user's to mend. The command line shows them without a traceback."""

import difflib
from collections.abc import Iterable


class DataError(ValueError):
    """A file holds something that cannot be used. Exit status 1."""


class MissingFileError(DataError, FileNotFoundError):
    """A path or a pattern leads to no file."""


class UsageError(ValueError):
    """The arguments do not fit together. Exit status 2."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns ' Did you mean "x"?' for the nearest known name, or '' if none is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    return f' Did you mean "{by_folded[nearest[0]]}"?' if nearest else ""
