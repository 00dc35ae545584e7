"""Finding and reading files, local or remote.

URLs go through `tf.io.gfile`. Local paths do not, so that they need no import of TensorFlow.
"""

import codecs
import fnmatch
import functools
import glob
import os
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import IO, Any

import chardet

from detection_ops import tensorflow_io
from detection_ops.errors import DataError, MissingFileError, UsageError

Path = str | os.PathLike[str]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_SHARDED = re.compile(r"(.+)@(\d+)")
# Among all code pages, a short file fits several: "piña" in cp1252 would be read as "pińa".
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_detect = functools.partial(chardet.detect, include_encodings=_ENCODINGS, compat_names=False)


def is_url(path: Path) -> bool:
    return _URL.match(os.fspath(path)) is not None


def gfile(path: Path) -> Any:
    """Returns `tf.io.gfile`, with the file system that `path` needs loaded."""
    import tensorflow as tf

    url = _URL.match(os.fspath(path))
    if url and url[1] not in tf.io.gfile.get_registered_schemes():
        tensorflow_io.load()
        if url[1] not in tf.io.gfile.get_registered_schemes():
            raise DataError(
                f"{os.fspath(path)}: this TensorFlow has no {url[0]} file system. "
                f"{tensorflow_io.HOW_TO_INSTALL}, or copy the files to a local folder."
            )
    if url and url[1] == "s3":
        tensorflow_io.keep_exit_status()
    return tf.io.gfile


def join(folder: Path, name: str) -> str:
    """Joins as `os.path.join` does, but a URL gets "/" on Windows too."""
    return (posixpath if is_url(folder) else os.path).join(folder, name)


def exists(path: Path) -> bool:
    return gfile(path).exists(os.fspath(path)) if is_url(path) else os.path.exists(path)


def is_folder(path: Path) -> bool:
    return gfile(path).isdir(os.fspath(path)) if is_url(path) else os.path.isdir(path)


def list_folder(path: Path) -> list[str]:
    """Lists the names in a folder. A folder that does not exist has none."""
    if not is_folder(path):
        return []
    listed = (gfile(path) if is_url(path) else os).listdir(os.fspath(path))
    return sorted(name.rstrip("/") for name in listed)  # Object stores end a folder's with "/".


def size(path: Path) -> int:
    return gfile(path).stat(os.fspath(path)).length if is_url(path) else os.path.getsize(path)


def match(patterns: Path | Iterable[Path]) -> list[str]:
    """Expands paths, globs and `name@N` shard sets, each in name order. No match is an error."""
    listed = [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
    if not listed:
        raise MissingFileError("No input files were given. Pass a path, a glob or a list of them.")
    return list(dict.fromkeys(path for item in listed for path in _match(os.fspath(item))))


def _match(pattern: str) -> list[str]:
    pattern = os.path.expanduser(pattern)
    if is_folder(pattern):
        raise MissingFileError(
            f"{pattern} is a folder. Name the files in it, "
            f'such as "{join(pattern, "train-*.tfrecord")}". For annotated images, pass '
            "datasets.read(folder)."
        )
    if exists(pattern):  # A real name may hold brackets or stars.
        return [pattern]
    sharded = _SHARDED.fullmatch(pattern)
    wanted = f"{sharded[1]}-?????-of-{int(sharded[2]):05d}" if sharded else pattern
    expand = _glob_url if is_url(pattern) else lambda x: glob.glob(x, recursive=True)
    # The second try is for folders such as "photos [2024]", whose brackets are no pattern.
    found = expand(wanted) or expand(wanted.replace("[", "[[]"))
    found = sorted(path for path in found if not is_folder(path))
    if not found:
        base = "" if is_url(pattern) or os.path.isabs(pattern) else f" in {os.getcwd()}"
        raise MissingFileError(
            f'No file matches "{pattern}"{base}. Check the path and the pattern.'
        )
    return found


def _glob_url(pattern: str) -> list[str]:
    """Matches as `glob.glob` does. TensorFlow's own glob takes `**` for `*`, and hidden files."""
    wildcard = re.search(r"[^/]*[*?[].*", pattern)
    if wildcard is None:
        return []

    def inside(path: str, parts: list[str]) -> Iterator[str]:
        part, *rest = parts
        if part == "**":
            yield from inside(path, rest or ["*"])
        for name in list_folder(path):
            if fnmatch.fnmatchcase(name, part) and (name[0] != "." or part[0] == "."):
                below = parts if part == "**" else rest
                yield from inside(join(path, name), below) if below else [join(path, name)]

    return list(inside(pattern[: wildcard.start()], re.findall("[^/]+", wildcard[0])))


def open_binary(path: Path) -> IO[bytes]:
    """Opens a file for reading."""
    name = os.path.expanduser(path)
    if is_folder(name):
        raise MissingFileError(f"{name} is a folder. Name a file in it.")
    if not exists(name):
        raise MissingFileError(f"{name}: no such file. Check the path.")
    return gfile(name).GFile(name, "rb") if is_url(name) else open(name, "rb")


def read_bytes(path: Path) -> bytes:
    with open_binary(path) as stream:
        return stream.read()


def decode_text(raw: bytes, path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Returns the text in `raw`, with lines that end in "\\n", and the name of its encoding.

    Without `encoding` it is "utf-8" (with a byte-order mark too), UTF-16, UTF-32 or "cp1252".
    `path` is for the error message.
    """
    # chardet would take a short file with the end mark of DOS for binary data.
    used = encoding or _detect(raw.replace(b"\x1a", b" "), max_bytes=len(raw) + 1)["encoding"]
    try:
        text = raw.decode(used) if used else None
    except LookupError:
        raise UsageError(f'"{used}" is not an encoding. Try "gbk" or "cp1251".') from None
    except UnicodeError:
        text = None
    if text is None or "\0" in text:
        raise DataError(
            f"{os.fspath(path)} is not a text file{f' in {encoding}' if encoding else ''}. "
            "Check the path, save it as UTF-8, or name its encoding with --encoding."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    return text, codecs.lookup(str(used)).name.removesuffix("-sig")


def read_text(path: Path, encoding: str | None = None) -> str:
    """Reads a text file. See `decode_text`."""
    return decode_text(read_bytes(path), path, encoding)[0]


def read_text_with_warning(path: Path, encoding: str | None = None) -> str:
    """Reads a text file, and warns if it is not UTF-8 and its encoding had to be detected."""
    text, used = decode_text(read_bytes(path), path, encoding)
    if encoding is None and used not in ("ascii", "utf-8"):
        warnings.warn(
            f"{os.fspath(path)} is not UTF-8, and was read as {used}. If names look garbled, save "
            "it as UTF-8, or name its encoding: --encoding gbk (in Python, `encoding=`).",
            UnicodeWarning,
            stacklevel=3,
        )
    return text
