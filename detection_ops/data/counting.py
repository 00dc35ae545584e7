"""`count`: how many records some files hold."""

from collections.abc import Iterable

from detection_ops.files import Path, match
from detection_ops.records import framing


def count(files: Path | Iterable[Path]) -> int:
    """Returns the number of records in a path, a glob or a list of them.

    Of plain files it reads only the headers. A file that is cut short raises `errors.DataError`.
    """
    return sum(framing.count(path) for path in match(files))
