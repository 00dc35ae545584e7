"""Finding, reading and writing files, local or remote.

URLs go through `tf.io.gfile`. Local paths do not, so that they need no import of TensorFlow.
"""

import codecs
import contextlib
import glob
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from typing import IO, Any

import chardet

from detection_ops import tensorflow_io
from detection_ops.errors import DataError, MissingFileError, UsageError

Path = str | os.PathLike[str]

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")
_SHARDED = re.compile(r"(.+)@(\d+)")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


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


def exists(path: Path) -> bool:
    return gfile(path).exists(os.fspath(path)) if is_url(path) else os.path.exists(path)


def is_folder(path: Path) -> bool:
    return gfile(path).isdir(os.fspath(path)) if is_url(path) else os.path.isdir(path)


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
            f'such as "{os.path.join(pattern, "train-*.tfrecord")}".'
        )
    if exists(pattern):  # A real name may hold brackets or stars.
        return [pattern]
    sharded = _SHARDED.fullmatch(pattern)
    wanted = f"{sharded[1]}-?????-of-{int(sharded[2]):05d}" if sharded else pattern
    if is_url(pattern):
        found = gfile(pattern).glob(wanted)
    else:
        # The second try is for folders such as "photos [2024]", whose brackets are no pattern.
        found = glob.glob(wanted, recursive=True) or glob.glob(wanted.replace("[", "[[]"))
    found = sorted(path for path in found if not is_folder(path))
    if not found:
        base = "" if is_url(pattern) or os.path.isabs(pattern) else f" in {os.getcwd()}"
        raise MissingFileError(
            f'No file matches "{pattern}"{base}. Check the path and the pattern.'
        )
    return found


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
    # No library tells GBK or cp1251 from cp1252 in a short file, so those need `encoding`.
    # DOS's end mark would pass for binary data, and a file of a few bytes is too small a sample.
    sample = raw.replace(b"\x1a", b" ") * (8 if len(raw) < 32 else 1)
    used = (
        encoding
        or chardet.detect(
            sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
        )["encoding"]
        or "utf-8"
    )
    try:
        text = raw.decode(used)
    except LookupError:
        raise UsageError(f'"{used}" is not an encoding. Try "gbk" or "cp1251".') from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DataError(
            f"{os.fspath(path)} is not a text file{f' in {encoding}' if encoding else ''}. "
            "Check the path, or save it as UTF-8."
        )
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    name = codecs.lookup(used).name.removesuffix("-sig")
    return text, "utf-8" if name == "cp1252" and raw.isascii() else name


def read_text(path: Path, encoding: str | None = None) -> str:
    """Reads a text file. See `decode_text`."""
    return decode_text(read_bytes(path), path, encoding)[0]


@contextlib.contextmanager
def staged(target: Path) -> Iterator[str]:
    """Yields a local path to write a file or a folder at, which replaces `target` on success.

    On failure `target` stays as it was. Callers decide beforehand whether it may be replaced.
    """
    remote = is_url(target)
    name = os.fspath(target) if remote else os.path.realpath(os.path.expanduser(target))
    parent = None if remote else os.path.dirname(name)
    try:
        if parent is None:
            gfile(name)
        else:
            os.makedirs(parent, exist_ok=True)
        scratch = tempfile.mkdtemp(prefix=".partial-", dir=parent)
    except OSError as error:
        raise UsageError(f"Cannot write {name}: {error.strerror}. Choose another path.") from None
    try:
        draft = os.path.join(scratch, os.path.basename(name.rstrip("/")))
        yield draft
        if os.path.isfile(draft) and is_folder(name):
            raise UsageError(f"{name} is a folder. Give the path of a file to write.")
        (_upload if remote else _swap)(draft, name.rstrip("/"))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _swap(draft: str, target: str) -> None:
    if os.path.isfile(draft) or not os.path.exists(target):
        os.replace(draft, target)
        return
    previous = f"{draft}.{uuid.uuid4().hex}"
    os.rename(target, previous)
    try:
        os.rename(draft, target)
    except BaseException:
        os.rename(previous, target)
        raise


def _upload(draft: str, target: str) -> None:
    remote = gfile(target)
    if os.path.isfile(draft):
        remote.copy(draft, target, overwrite=True)
        return
    # Object stores cannot swap a folder, so the slow part goes to a side folder first.
    side = f"{target}.partial-{uuid.uuid4().hex[:8]}"
    names = [
        os.path.relpath(os.path.join(folder, name), draft).replace(os.sep, "/")
        for folder, _, found in os.walk(draft)
        for name in found
    ]
    try:
        for name in names:
            remote.makedirs(os.path.dirname(f"{side}/{name}"))
            remote.copy(os.path.join(draft, name), f"{side}/{name}")
        if remote.exists(target):
            remote.rmtree(target)
        for name in names:
            remote.makedirs(os.path.dirname(f"{target}/{name}"))
            remote.rename(f"{side}/{name}", f"{target}/{name}")
    finally:
        if remote.exists(side):
            remote.rmtree(side)


def write_bytes(path: Path, content: bytes) -> None:
    """Writes a file whole or not at all."""
    with staged(path) as draft, open(draft, "wb") as stream:
        stream.write(content)
