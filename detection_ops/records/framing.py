"""Writes and reads the framing of TFRecord files, and reports any damage in them."""

import dataclasses
import itertools
import os
import re
import struct
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import google_crc32c

from detection_ops import files
from detection_ops.errors import DataError
from detection_ops.records.streams import CORRUPT, TRUNCATED, FileBytes, Inflater

HEADER = 12
OVERHEAD = 16
MAX_RECORD_BYTES = 2**30
EMPTY = "empty-file"

SEARCHED_BYTES = 2**28
"""How far past a damaged header the next record is looked for."""

_SEARCH_STEP = 2**20
# The high half of a length is zero, and the checksum after it is not.
_HIGH_HALF = re.compile(rb"(?=\0\0\0\0(?!\0\0\0\0))")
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


class FramedRecord(NamedTuple):
    """An intact record, with its number in the file and the unpacked offset of its header."""

    number: int
    offset: int
    length: int
    data: bytes


@dataclasses.dataclass(frozen=True)
class Damage:
    """A part of a file that holds no intact record.

    Attributes:
        path: The file.
        index: Its number in the file, where it counts as one record.
        code: "truncated-file", "corrupt-file", "empty-file", "lfs-pointer", "not-a-tfrecord" or
            "record-too-large".
        bytes_lost: Its size. Of a compressed file, the stored bytes in proportion to what unpacks.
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


def detect_compression(path: files.Path) -> str:
    """Returns "", "GZIP" or "ZLIB", from the file's first bytes."""
    with files.open_binary(path) as stream:
        return _compression_from_head(stream.read(HEADER))


def read(
    path: files.Path, *, max_record_bytes: int = MAX_RECORD_BYTES
) -> Iterator[tuple[int, bytes]]:
    """Yields `(index, record)` from a plain, GZIP or ZLIB file, with checksums verified.

    Raises:
        DamagedFileError: At the first damage.
    """
    return ((each.number, each.data) for each in _raise_on_damage(scan(path, max_record_bytes)))


def count(path: files.Path) -> int:
    """Returns the number of records. It raises as `read` does, but checks only the headers."""
    return sum(1 for _ in _raise_on_damage(scan(path, verify=False)))


def scan(
    path: files.Path,
    max_record_bytes: int = 2**63,
    verify: bool = True,
    visit: Callable[[FileBytes], object] | None = None,
) -> Iterator[FramedRecord | Damage]:
    """Yields each record of a file, or the damage in its place, and continues where it can.

    A wrong checksum costs one record. After a damaged header, a plain file is searched for the next
    one. Without `verify`, only headers are read and checked. `visit` is called between records.
    """
    path = os.fspath(path)
    with files.open_binary(path) as raw:
        size = files.size(os.path.expanduser(path))
        kind = _compression_from_head(raw.read(HEADER))
        raw.seek(0)
        stream = Inflater(raw, size, kind) if kind else FileBytes(raw, size)
        for number in itertools.count():
            start, head = stream.position, stream.read(HEADER)
            if not head and number and not stream.error:
                return
            end, length = None, int.from_bytes(head[:8], "little")
            if not is_header(head):
                code = TRUNCATED if len(head) < HEADER else CORRUPT
                lead = b"" if number else head + stream.read(200)
                # An archive may hold a whole TFRecord file, which is no reason to read it as one.
                if not kind and code == CORRUPT and not _detect_other_format(lead):
                    end = _find_next_header(raw, start, size)
                if not number and not stream.error and end is None:
                    yield _describe_unreadable_file(path, lead, size)
                    return
            elif length > max_record_bytes:
                code = "record-too-large"
            else:
                data = stream.read(length) if verify else b""
                stream.skip(length - len(data))
                tail = stream.read(4)
                if stream.position < start + length + OVERHEAD:
                    code = TRUNCATED
                elif verify and compute_checksum(data) != tail:
                    code, end = CORRUPT, stream.position
                else:
                    yield FramedRecord(number, start, length, data)
                    if visit:
                        visit(stream)
                    continue
            code = stream.error or code
            lost = stream.stored_after(start) - (0 if end is None else stream.stored_after(end))
            yield _describe_damage(path, number, code, lost, stream, (length, max_record_bytes))
            if end is None:
                return
            if not kind:
                raw.seek(end)
                stream.position = end


def frame(record: bytes) -> bytes:
    """Adds the length and the checksums to a record, so that it can be appended to a file."""
    length = struct.pack("<Q", len(record))
    return b"".join((length, compute_checksum(length), record, compute_checksum(record)))


def compute_checksum(data: bytes) -> bytes:
    """Returns the four bytes that follow a record, or its length, in a file."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def is_header(head: bytes) -> bool:
    return len(head) == HEADER and compute_checksum(head[:8]) == head[8:]


def _compression_from_head(head: bytes) -> str:
    if is_header(head) or len(head) < 2:  # A length can look like either signature.
        return ""
    if head.startswith(b"\x1f\x8b"):
        return "GZIP"
    deflates = head[0] & 0x8F == 0x08 and int.from_bytes(head[:2], "big") % 31 == 0
    return "ZLIB" if deflates and head[4:8] != bytes(4) else ""


def _raise_on_damage(found: Iterator[FramedRecord | Damage]) -> Iterator[FramedRecord]:
    for each in found:
        if isinstance(each, Damage):
            raise DamagedFileError(each)
        yield each


def _find_next_header(raw: IO[bytes], offset: int, size: int) -> int | None:
    """Returns the offset of the first intact header after the damaged one at `offset`."""
    for start in range(offset + OVERHEAD, min(offset + SEARCHED_BYTES, size), _SEARCH_STEP):
        raw.seek(start)
        data = raw.read(_SEARCH_STEP + HEADER + 4)
        for match in _HIGH_HALF.finditer(data, 4):
            if is_header(data[match.start() - 4 : match.start() - 4 + HEADER]):
                return start + match.start() - 4
    return None


def _describe_damage(
    path: str, number: int, code: str, lost: int, stream: FileBytes, claim: tuple[int, int]
) -> Damage:
    cause, fix = {
        TRUNCATED: ("the file is truncated here", _AGAIN),
        CORRUPT: ("the file is corrupt here (a checksum does not match)", _AGAIN),
        "record-too-large": (
            f"the record claims {claim[0]:,} bytes, over the limit of {claim[1]:,}",
            "Shrink it, or raise max_record_bytes.",
        ),
    }[code]
    about = "about " if isinstance(stream, Inflater) else ""
    amount = f"{about}{lost:,} of its {stream.size:,} bytes"
    more = ", besides those that were cut off" if code == TRUNCATED else ""
    return Damage(path, number, code, lost, f"{cause}, and {amount} are lost{more}. {fix}")


def _detect_other_format(start: bytes) -> str | None:
    if start[4:8] == bytes(4):  # It is a length.
        return None
    return next((name for magic, name in _FOREIGN if start.startswith(magic)), None)


def _describe_unreadable_file(path: str, start: bytes, size: int) -> Damage:
    """Describes a file that does not start with a record."""
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    kind = _detect_other_format(text)
    if not start:
        code, message = EMPTY, f"the file holds no record. {_AGAIN} Or leave it out."
    elif text.startswith(b"version https://git-lfs"):
        code = "lfs-pointer"
        message = 'this is a Git LFS pointer, not the file. Run "git lfs pull".'
    elif len(start) < HEADER:
        code = TRUNCATED
        message = f"the file is too short to hold a record, and its {size} bytes are lost. {_AGAIN}"
    elif start[4:8] == bytes(4):  # The high half of a length.
        code = CORRUPT
        message = f"the file's start is damaged, and all its {size:,} bytes are lost. {_AGAIN}"
    else:
        code = "not-a-tfrecord"
        looks = f" It looks like {kind}." if kind else ""
        message = (
            f"these {size:,} bytes are not a TFRecord file.{looks} Check the path or the pattern; "
            '"detection-ops convert" makes records from annotations.'
        )
    return Damage(path, 0, code, size, message)
