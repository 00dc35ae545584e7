"""The framing of TFRecord files in plain Python: writes it, reads it and says what is wrong."""

import dataclasses
import itertools
import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO

import google_crc32c

from detection_ops import files
from detection_ops.errors import DataError

HEADER = 12
OVERHEAD = 16
MAX_RECORD_BYTES = 2**30
EMPTY = "empty-file"

_CHUNK = 2**20
_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}
_AGAIN = "Copy or write the file again."
_FOREIGN = (
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"\x89PNG", "a PNG image"),
    (b"PK\x03\x04", "a ZIP archive"),
    (b"PAR1", "a Parquet file"),
    (b"BZh", "a bzip2 archive"),
    (b"\xfd7zXZ", "an xz archive"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard archive"),
    (b"{", "JSON"),
    (b"[", "JSON"),
    (b"<", "XML or a web page"),
    (b"item", "a label map"),
)


@dataclasses.dataclass(frozen=True)
class Damage:
    """What ends the reading of a file.

    Attributes:
        path: The file.
        index: The first record that cannot be read; those before it are whole.
        code: "truncated-file", "corrupt-file", "empty-file", "lfs-pointer", "not-a-tfrecord" or
            "record-too-large".
        bytes_lost: The bytes from that record to the end. Of a compressed file, the stored bytes
            in proportion to what unpacks.
        message: The cause and how to fix it.
    """

    path: str
    index: int
    code: str
    bytes_lost: int
    message: str

    def __str__(self) -> str:
        return f"{self.path}, record {self.index}: {self.message} [{self.code}]"


class DamagedFileError(DataError):
    """Raised by `read` after the last whole record. `damage` has the details."""

    def __init__(self, damage: Damage) -> None:
        super().__init__(damage)
        self.damage = damage


def compression(path: files.Path) -> str:
    """Returns "", "GZIP" or "ZLIB", from the file's first bytes."""
    with files.open_binary(path) as stream:
        return _compression(stream.read(HEADER))


def read(
    path: files.Path, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[tuple[int, bytes]]:
    """Yields `(index, record)` from a plain, GZIP or ZLIB file, with checksums verified.

    Raises:
        DamagedFileError: Where the framing ends early. TensorFlow reads no further either.
    """
    walk = _walk(os.fspath(path), max_record_bytes, verify=True)
    return ((index, record) for index, _, record in walk)


def lengths(path: files.Path, *, max_record_bytes: int = 2**63) -> Iterator[int]:
    """Yields each record's length. Raises like `read`, but checks only the headers."""
    return (length for _, length, _ in _walk(os.fspath(path), max_record_bytes, verify=False))


def count(path: files.Path) -> int:
    return sum(1 for _ in lengths(path))


def frame(record: bytes) -> bytes:
    """A record with its length and checksums, ready to be appended to a file."""
    length = struct.pack("<Q", len(record))
    return b"".join((length, checksum(length), record, checksum(record)))


def checksum(data: bytes) -> bytes:
    """The four bytes that follow a record, or its length, in a file."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def is_header(head: bytes) -> bool:
    return len(head) == HEADER and checksum(head[:8]) == head[8:]


def _compression(head: bytes) -> str:
    if is_header(head) or len(head) < 2:  # A length can look like either signature.
        return ""
    if head.startswith(b"\x1f\x8b"):
        return "GZIP"
    deflates = head[0] & 0x8F == 0x08 and int.from_bytes(head[:2], "big") % 31 == 0
    return "ZLIB" if deflates and head[4:8] != bytes(4) else ""


class _Plain:
    """A file's bytes. `error` says why they ended early, if they did."""

    error: str | None = None

    def __init__(self, raw: IO[bytes], size: int) -> None:
        self.raw, self.size = raw, size

    def read(self, length: int) -> bytes:
        return self.raw.read(min(length, self.size))

    def skip(self, length: int) -> int:
        length = min(length, self.size - self.raw.tell())
        self.raw.seek(self.raw.tell() + length)
        return length

    def stored_after(self, offset: int) -> int:
        return self.size - offset


class _Unpacked(_Plain):
    """The same for a compressed file. Unlike `gzip`, it gives all that precedes an error."""

    def __init__(self, raw: IO[bytes], size: int, kind: str) -> None:
        super().__init__(raw, size)
        self.bits = _WINDOW_BITS[kind]
        self.inflater = zlib.decompressobj(self.bits)
        self.pending = b""
        self.given = 0

    def read(self, length: int) -> bytes:
        return b"".join(self._pieces(length))

    def skip(self, length: int) -> int:
        return sum(map(len, self._pieces(length)))

    def stored_after(self, offset: int) -> int:
        used = self.raw.tell() - len(self.pending)
        return self.size - used * offset // max(self.given, 1)

    def _pieces(self, length: int) -> Iterator[bytes]:
        while length and not self.error:
            self.pending = self.pending or self.raw.read(2**16)
            if self.inflater.eof:
                if not self.pending:
                    return
                self.inflater = zlib.decompressobj(self.bits)  # Joined with `cat`.
            try:
                piece = self.inflater.decompress(self.pending, min(length, _CHUNK))
            except zlib.error:
                self.error = "corrupt-file"
                return
            if not (piece or self.pending or self.inflater.eof):
                self.error = "truncated-file"
            done = self.inflater.eof
            self.pending = self.inflater.unused_data if done else self.inflater.unconsumed_tail
            length -= len(piece)
            self.given += len(piece)
            yield piece


def _walk(path: str, limit: int, verify: bool) -> Iterator[tuple[int, int, bytes]]:
    with files.open_binary(path) as raw:
        size = files.size(os.path.expanduser(path))
        kind = _compression(raw.read(HEADER))
        raw.seek(0)
        stream = _Unpacked(raw, size, kind) if kind else _Plain(raw, size)
        offset = length = 0
        for index in itertools.count():
            head = stream.read(HEADER)
            if not head and index and not stream.error:
                return
            if not is_header(head):
                code = "truncated-file" if len(head) < HEADER else "corrupt-file"
                if index == 0 and not stream.error:
                    raise DamagedFileError(_no_records(path, head + stream.read(200), size))
                break
            (length,) = struct.unpack("<Q", head[:8])
            if length > limit:
                code = "record-too-large"
                break
            record = stream.read(length) if verify else b""
            passed = len(record) if verify else stream.skip(length)
            tail = stream.read(4)
            if passed + len(tail) < length + 4:
                code = "truncated-file"
                break
            if verify and checksum(record) != tail:
                code = "corrupt-file"
                break
            yield index, length, record
            offset += length + OVERHEAD
        code, lost = stream.error or code, stream.stored_after(offset)
    cause, fix = {
        "truncated-file": ("the file is truncated here", _AGAIN),
        "corrupt-file": ("the file is corrupt here (a checksum does not match)", _AGAIN),
        "record-too-large": (
            f"the record claims {length:,} bytes, over the limit of {limit:,}",
            "Shrink it, or raise max_record_bytes.",
        ),
    }[code]
    amount = f"{'about ' if kind else ''}{lost:,} of its {size:,} bytes"
    more = ", besides those that were cut off" if code == "truncated-file" else ""
    message = f"{cause}, and {amount} are lost{more}. {fix}"
    raise DamagedFileError(Damage(path, index, code, lost, message))


def _no_records(path: str, start: bytes, size: int) -> Damage:
    """Says what a file is that does not start with a record."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    kind = next((name for magic, name in _FOREIGN if text.startswith(magic)), None)
    if not start:
        code, message = EMPTY, f"the file holds no record. {_AGAIN} Or leave it out."
    elif text.startswith(b"version https://git-lfs"):
        code = "lfs-pointer"
        message = 'this is a Git LFS pointer, not the file. Run "git lfs pull".'
    elif len(start) < HEADER:
        code = "truncated-file"
        message = f"the file is too short to hold a record, and its {size} bytes are lost. {_AGAIN}"
    elif start[4:8] == bytes(4) and kind is None:  # The high half of a length.
        code = "corrupt-file"
        message = f"the file's start is damaged, and all its {size:,} bytes are lost. {_AGAIN}"
    else:
        code = "not-a-tfrecord"
        looks = f" It looks like {kind}." if kind else ""
        message = (
            f"these {size:,} bytes are not a TFRecord file.{looks} Check the path or the pattern; "
            '"detection-ops convert" makes records from annotations.'
        )
    return Damage(path, 0, code, size, message)
