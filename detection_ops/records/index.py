"""Reads any record of a local TFRecord file, plain or compressed, by its number."""

import array
import bisect
import os
import threading
from collections.abc import Callable

from detection_ops.records import framing
from detection_ops.records.streams import FileBytes, Inflater

_LEAST_SPACING = 2**16  # Unpacked bytes between two seek points.
_latest = threading.local()  # Where each thread's last read ended, for one that reads in order.


class IndexedFile:
    """Gives random access to a file's intact records. Creating it scans the file once.

    Args:
        path: The file.
        seek_points: The most to keep for a compressed file. A read unpacks from the one before it.
        progress: Is called with the stored bytes of each stretch that was indexed.

    Attributes:
        damages: The stretches that hold no whole record.
    """

    def __init__(
        self, path: str, seek_points: int = 64, progress: Callable[[int], object] = int
    ) -> None:
        self._path, self._size = os.path.abspath(path), os.path.getsize(path)
        self._compression = framing.detect_compression(path)
        self._points: list[Inflater] = []
        self._token = object()
        spacing, reported = _LEAST_SPACING, 0

        def visit(stream: FileBytes) -> None:
            nonlocal spacing, reported
            if isinstance(stream, Inflater) and stream.position >= self._last_point() + spacing:
                self._points.append(stream.copy())
                if len(self._points) > seek_points:
                    self._points, spacing = self._points[1::2], 2 * spacing
            if (done := self._size - stream.stored_after(stream.position)) > reported + 2**24:
                progress(done - reported)
                reported = done

        self.damages: list[framing.Damage] = []
        self._numbers, self._offsets, self._lengths = (array.array("q") for _ in range(3))
        for found in framing.scan(path, verify=False, visit=visit):
            if isinstance(found, framing.Damage):
                self.damages.append(found)
            else:
                self._numbers.append(found.number)
                self._offsets.append(found.offset)
                self._lengths.append(found.length)
        progress(self._size - reported)
        self._signature = self._read_signature()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> bytes:
        """Returns a record. Raises `OSError` if the file is gone or the checksum is wrong."""
        start, length = self._offsets[index] + framing.HEADER, self._lengths[index]
        with open(self._path, "rb", buffering=0) as raw:
            stream = FileBytes(raw, self._size)
            if self._compression:
                stream = self._inflater_before(start, stream)
            stream.skip(start - stream.position)
            data, tail = stream.read(length), stream.read(4)
        if framing.compute_checksum(data) != tail:
            raise OSError("its checksum does not match")
        return data

    def number(self, index: int) -> int:
        """Returns the record's number in the file. Each damaged part counts as one record."""
        return self._numbers[index]

    def offsets(self) -> array.array:
        """Returns the offset of each record's header, in unpacked bytes."""
        return self._offsets

    def has_changed(self) -> bool:
        """Returns whether the file's size or first record differs from when it was indexed."""
        return os.path.exists(self._path) and self._read_signature() != self._signature

    def _read_signature(self) -> tuple[int, bytes]:
        with open(self._path, "rb") as raw:
            first = raw.read(min(framing.OVERHEAD + sum(self._lengths[:1]), 2**20))
        return os.path.getsize(self._path), framing.compute_checksum(first[:-4]) + first[-4:]

    def _last_point(self) -> int:
        return self._points[-1].position if self._points else 0

    def _inflater_before(self, start: int, plain: FileBytes) -> Inflater:
        found = bisect.bisect_right(self._points, start, key=lambda point: point.position)
        nearest = self._points[found - 1].position if found else 0
        inflater = _latest.inflater if getattr(_latest, "token", None) is self._token else None
        if not inflater or inflater.error or not nearest <= inflater.position <= start:
            point = self._points[found - 1].copy() if found else None
            inflater = point or Inflater(plain.raw, self._size, self._compression)
        inflater.attach(plain.raw)
        _latest.token, _latest.inflater = self._token, inflater
        return inflater
