"""Detects and parses JSON and XML files, with errors that name the place."""

import contextlib
import encodings
import json
import re
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from detection_ops.datasets.reading.context import ReadContext, TextReader
from detection_ops.errors import DataError

MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError)

_DECLARATION = re.compile(r"\A\s*(<\?xml[^>]*>)?")
_ENCODING = re.compile(rb"\s*<\?xml[^>]*encoding\s*=\s*[\"'](?!(?i:utf))([\w.-]+)")


def read_head(path: str, length: int = 1 << 16) -> bytes:
    """Returns a file's first bytes in a form in which ASCII is found in any encoding."""
    with open(path, "rb") as stream:
        return stream.read(length).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")


def find_matching(
    context: ReadContext, ending: str, sign: bytes, length: int = 1 << 16
) -> list[str]:
    """Returns the files with that `ending` whose start matches the pattern `sign`."""
    return [x for x in context.folder.find_files(ending) if re.search(sign, read_head(x, length))]


def note_other_json(context: ReadContext, paths: list[str], name: str) -> None:
    for path in sorted(set(context.folder.find_files(".json")) - set(paths)):
        context.notes.warn(
            f"JSON files that are not {name}, not read", context.folder.shorten(path)
        )


def parse_json(path: str, text: str, first_line: int = 1, **options: Any) -> Any:
    """Parses JSON text. Returns None if it is nested too deeply to be annotations."""
    try:
        return json.loads(text.rstrip("\x1a"), **options)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{path}, line {error.lineno + first_line - 1}, column {error.colno}: not valid JSON "
            f"({error.msg}). Fix it there, or export it again."
        ) from None
    except ValueError:
        raise DataError(f"{path} has a number over the limit of 4,300 digits. Fix it.") from None
    except RecursionError:
        return None


def parse_xml(texts: TextReader, path: str) -> ElementTree.Element:
    with open(path, "rb") as stream:
        declared = _ENCODING.match(stream.read(256))
    is_known = declared and encodings.search_function(declared[1].decode().lower())
    text = texts.read(path, declared[1].decode() if declared and is_known else None)
    text = _DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text)
    try:
        # Entities can only be declared in a DOCTYPE. Without one the fast parser is safe.
        if "<!DOCTYPE" not in text:
            return ElementTree.fromstring(text)
        from defusedxml import ElementTree as Defused

        return Defused.fromstring(text)
    except ElementTree.ParseError as error:
        raise DataError(f"{path}: not valid XML ({error}). Fix it, or save it again.") from None
    except ValueError:
        raise DataError(
            f"{path} declares XML entities, which are never expanded. Remove its <!DOCTYPE>."
        ) from None


def explain_error(error: Exception, name: str) -> str:
    """Explains what one of the `MALFORMED` errors means in a file of the format `name`."""
    if isinstance(error, DataError):
        return str(error)
    if isinstance(error, KeyError):
        return f'"{error.args[0]}" is missing. Add it.'
    return f"it is not laid out as {name} prescribes ({str(error)[:200]}). Fix or remove it."


class _LocatedError(DataError):
    """An error whose message already names the place."""


@contextlib.contextmanager
def locate_errors(place: str, name: str) -> Iterator[None]:
    """Turns an error in the block into a DataError that names the innermost `place`."""
    try:
        yield
    except _LocatedError:
        raise
    except MALFORMED as error:
        raise _LocatedError(f"{place}: {explain_error(error, name)}") from None


def expect_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TypeError(f"a list is needed in place of {value!r:.60}")
    return value
