"""Keeps a record's JPEG file out of the graph, which would copy it half a dozen times.

A short token takes its place in the record, and whatever decodes in Python looks the file up.
"""

import itertools
import weakref

import simplejpeg

from detection_ops.records import schema

_KEY = b"\n" + bytes([len(schema.ENCODED)]) + schema.ENCODED.encode()
_MARK, _TOKEN_BYTES = b"\0detached image\0", 24
_numbers = itertools.count()
_alive: "weakref.WeakValueDictionary[bytes, DetachedImage]" = weakref.WeakValueDictionary()


class DetachedImage:
    """A JPEG file of `size`. Its token resolves to it for as long as this object is alive."""

    def __init__(self, data: memoryview, size: tuple[int, int]) -> None:
        self.data, self.size = data, size
        self.token = _MARK + next(_numbers).to_bytes(_TOKEN_BYTES - len(_MARK), "little")
        _alive[self.token] = self


def is_token(data: bytes) -> bool:
    return len(data) == _TOKEN_BYTES and data in _alive


def resolve(data: bytes) -> bytes | memoryview:
    """Returns the file that the token `data` stands for, or `data` if it is no token."""
    return _alive[data].data if is_token(data) else data


def detach(record: bytes, max_pixels: int) -> tuple[bytes, DetachedImage | None]:
    """Replaces a record's image by a token, if it is one complete JPEG file with a valid header.

    Any other record comes back as it is, for the graph to check.
    """
    try:
        first, end = _find_field(record, 0, 0x0A)
        after = first
        while True:  # Each feature is a key and a value.
            while record[after] == 0x0A and record[after + 1] < 0x80:  # It is too short for a file.
                after += 2 + record[after + 1]
            start, (at, after) = after, _find_field(record, after, 0x0A)
            if record.startswith(_KEY, at):
                break
        at += len(_KEY)
        for tag in (0x12, 0x0A, 0x0A):  # The value, its list of bytes, and the only one of those.
            at, stop = _find_field(record, at, tag)
            if stop != after:
                return record, None
        data = memoryview(record)[at:after]
        if end != len(record) or data[:3] != b"\xff\xd8\xff" or data[-2:] != b"\xff\xd9":
            return record, None
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
    except (IndexError, KeyError, ValueError):
        return record, None
    if not 0 < height * width <= max_pixels:
        return record, None
    image = DetachedImage(data, (height, width))
    features = record[first:start] + _BEFORE_TOKEN + image.token + record[after:]
    return _encode_field(0x0A, features), image


def _find_field(record: bytes, at: int, tag: int) -> tuple[int, int]:
    """Returns the start and the end of the contents of the protobuf field at `at`."""
    if record[at] != tag:
        raise ValueError
    length = 0
    for shift in range(0, 35, 7):
        at += 1
        length |= (record[at] & 0x7F) << shift
        if record[at] < 0x80:
            return at + 1, at + 1 + length
    raise ValueError


def _encode_field(tag: int, contents: bytes) -> bytes:
    head, length = [tag], len(contents)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*head, length)) + contents


_VALUE = _encode_field(0x12, _encode_field(0x0A, _encode_field(0x0A, bytes(_TOKEN_BYTES))))
_BEFORE_TOKEN = _encode_field(0x0A, _KEY + _VALUE)[:-_TOKEN_BYTES]
