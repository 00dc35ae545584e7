"""What the sampler and the loader see of any input."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any


class BadRecordError(Exception):
    """An element cannot be used. Its text names it, and ends in a code in square brackets."""


class BaseSource:
    """Elements as bytes, in one or more files.

    Attributes:
        files: Their numbers, which go into the seeds. Streamed TFRecord files count from 0 up.
            Any other source counts as one file, numbered from -1 down.
        spec: The structure that `elements.pack` made the bytes of, or None for records.
        lengths: The sizes of the first few elements, by which buffers are sized.
        damages: Errors that were found beforehand, and that no element stands for.
        is_countable: Whether its elements are quick to count.
        is_endless: Whether it is known never to end.
    """

    files: Sequence[int]
    spec: Any = None
    lengths: Sequence[int] = ()
    damages: Sequence[str] = ()
    is_countable, is_endless = True, False

    @property
    def typical_bytes(self) -> int:
        return sum(self.lengths) // max(len(self.lengths), 1) + 16  # With a TFRecord's framing.

    def name(self, file: int, index: int) -> str:
        """What an error calls an element, such as "train.tfrecord, record 412"."""
        raise NotImplementedError

    def size(self, file: int) -> int:
        """A file's size in any unit, by which readers share out the files."""
        return 1

    def check_unchanged(self) -> None:
        """Raises `BadRecordError` if the source is no longer what `load` saw."""


class IndexedSource(BaseSource):
    """A source that can read any element at once. A bad one raises `BadRecordError`."""

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, index: int) -> bytes:
        raise NotImplementedError


class Stream(BaseSource):
    """A source whose files can only be read from their start.

    Attributes:
        counts: The number of elements in each file that was counted.
    """

    counts: dict[int, int]

    def read(self, file: int) -> Iterator[bytes | BadRecordError]:
        raise NotImplementedError

    def count(self, file: int) -> int:
        if self.is_endless:
            raise ValueError("These arguments need a dataset that ends. Take out its `repeat`.")
        if file not in self.counts:
            self.counts[file] = sum(1 for _ in self.read(file))
        return self.counts[file]


@dataclasses.dataclass(slots=True, eq=False)
class RecordKey:
    """One turn of an element in an epoch.

    Attributes:
        repeat: Which of its turns in that epoch this is. In evaluation, the frame of a sequence.
        element: What a stream read. An indexed source is read only when the batch is made.
        planned: What a worker of the service made of it.
    """

    source: Any
    file: int
    index: int
    epoch: int
    repeat: int = 0
    element: bytes | BadRecordError | None = None
    planned: Any = None
    _prepared: Any = dataclasses.field(default=None, init=False)
    _lock: Any = dataclasses.field(default_factory=threading.Lock, init=False)

    @property
    def name(self) -> str:
        return self.source.name(self.file, self.index)

    def read(self) -> bytes:
        if isinstance(self.element, BadRecordError):
            raise BadRecordError(*self.element.args)
        return self.source[self.index] if self.element is None else self.element

    def prepare(self, function: Callable[[bytes], Any]) -> Any:
        """Returns `function` of the element, which is read once for all samples that mix it in."""
        with self._lock:  # Those are planned on several threads.
            if self._prepared is None:
                self._prepared = function(self.read())
        return self._prepared
