"""Where each record of a plain TFRecord file lies, from the records' headers alone."""

import array
import mmap
import re
from collections.abc import Callable
from typing import IO, NamedTuple

import numpy as np

from detection_ops.records.framing import HEADER, OVERHEAD, Damage, is_header

SEARCHED_BYTES = 2**28
"""How far past a damaged header the next record is looked for."""

_HIGH_HALF = re.compile(rb"\0\0\0(?=\0(?!\0\0\0\0))")  # Of a length, with a checksum after it.


class Index(NamedTuple):
    """The whole records of a file, and what lies between them.

    Attributes:
        starts: The offset of each record's header.
        ends: The offset after its checksum.
        numbers: Its number in the file, where each damaged stretch counts as one record.
        damages: One for each damaged stretch.
    """

    starts: np.ndarray
    ends: np.ndarray
    numbers: np.ndarray
    damages: list[Damage]


def read(path: str, size: int, progress: Callable[[int], object] = int) -> Index:
    """Indexes the first `size` bytes of a local file. `progress` is told each further stretch."""
    edges, gaps, offset, told = array.array("q"), [], 0, 0
    damages: list[Damage] = []
    with open(path, "rb", buffering=4096) as stream:
        while offset < size:
            stream.seek(offset)
            head = stream.read(HEADER)
            end = offset + int.from_bytes(head[:8], "little") + OVERHEAD
            if (is_whole := is_header(head)) and end <= size:
                edges.extend((offset, end))
            else:
                is_cut = is_whole or len(head) < HEADER
                end = size if is_cut else _next_header(stream, offset, size)
                gaps.append(len(edges) // 2)
                damages.append(_damage(path, gaps[-1] + len(damages), is_cut, end - offset, size))
            offset = end
            if offset - told > 2**24 or offset >= size:
                progress(offset - told)
                told = offset
    starts, ends = np.array(edges, np.int64).reshape(-1, 2).T
    numbers = np.arange(len(starts))
    return Index(starts, ends, numbers + np.searchsorted(gaps, numbers, "right"), damages)


def _next_header(stream: IO[bytes], offset: int, size: int) -> int:
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at, last = offset + HEADER + 4, min(offset + SEARCHED_BYTES, size)
        while at := ((found := _HIGH_HALF.search(data, at, last)) and found.start() + 1) or 0:
            del found  # A match keeps the map from closing.
            if is_header(data[at - 5 : at - 5 + HEADER]):
                return at - 5
    return size


def _damage(path: str, number: int, is_cut: bool, lost: int, size: int) -> Damage:
    cause = "truncated here" if is_cut else "corrupt here (a checksum does not match)"
    message = (
        f"the file is {cause}, and {lost:,} of its {size:,} bytes are lost. "
        "Copy or write the file again."
    )
    return Damage(path, number, "truncated-file" if is_cut else "corrupt-file", lost, message)
