"""Reads the bytes of a plain or a compressed file in order."""

import copy
import zlib
from collections.abc import Iterator
from typing import IO

TRUNCATED, CORRUPT = "truncated-file", "corrupt-file"

_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}
_STORED_STEP, _UNPACKED_STEP = 2**14, 2**20


class FileBytes:
    """Reads an open file of `size` bytes.

    Attributes:
        position: How many have been read or skipped.
        error: Why they ended early, if they did.
    """

    error: str | None = None

    def __init__(self, raw: IO[bytes], size: int) -> None:
        self.raw, self.size, self.position = raw, size, 0

    def read(self, length: int) -> bytes:
        data = self.raw.read(min(length, self.size))
        self.position += len(data)
        return data

    def skip(self, length: int) -> None:
        if length:
            self.position = min(self.position + length, self.size)
            self.raw.seek(self.position)

    def stored_after(self, position: int) -> int:
        """Returns how many bytes of the file hold the data after `position`."""
        return self.size - position


class Inflater(FileBytes):
    """Unpacks a GZIP or ZLIB file. Unlike `gzip`, it returns all the bytes before an error.

    A `copy` is a seek point. zlib's own copy of its state serves here because indexed_gzip cannot
    read ZLIB files, and takes a file that was cut short for a whole one.
    """

    def __init__(self, raw: IO[bytes], size: int, compression: str) -> None:
        super().__init__(raw, size)
        self._bits = _WINDOW_BITS[compression]
        self._state, self._pending, self._stored = zlib.decompressobj(self._bits), b"", 0

    def read(self, length: int) -> bytes:
        return b"".join(self._inflate(length))

    def skip(self, length: int) -> None:
        for _ in self._inflate(length):
            pass

    def stored_after(self, position: int) -> int:
        return self.size - (self._stored - len(self._pending)) * position // max(self.position, 1)

    def copy(self) -> "Inflater":
        """Returns a copy at this position, of up to 56 kB. Call `attach` before it reads."""
        twin = copy.copy(self)
        twin._state = self._state.copy()
        return twin

    def attach(self, raw: IO[bytes]) -> None:
        """Continues reading from another handle of the same file."""
        self.raw = raw
        raw.seek(self._stored)

    def _inflate(self, length: int) -> Iterator[bytes]:
        while length and not self.error:
            if not self._pending:
                self._pending = self.raw.read(_STORED_STEP)
                self._stored += len(self._pending)
            if self._state.eof:
                if not self._pending:
                    return
                self._state = zlib.decompressobj(self._bits)  # Joined with `cat`.
            try:
                piece = self._state.decompress(self._pending, min(length, _UNPACKED_STEP))
            except zlib.error:
                self.error = CORRUPT
                return
            if not (piece or self._pending or self._state.eof):
                self.error = TRUNCATED
            done = self._state.eof
            self._pending = self._state.unused_data if done else self._state.unconsumed_tail
            length -= len(piece)
            self.position += len(piece)
            yield piece
