"""TFRecord files as a source: indexed where they are local, and otherwise streamed."""

import bisect
import concurrent.futures
import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterator, Sequence

from detection_ops import files, machine
from detection_ops.data import threads
from detection_ops.data.sources.base import BadRecordError, IndexedSource, Stream
from detection_ops.errors import DataError
from detection_ops.progress import show_progress
from detection_ops.records import framing
from detection_ops.records.index import IndexedFile

SEEK_POINTS = 4096
"""The most that the compressed files of a source keep together, which take up to 230 MB."""

_SAMPLED_RECORDS = 32
_READ_AHEAD = 8


@dataclasses.dataclass(frozen=True)
class Shard:
    """What the start of one input file tells.

    Attributes:
        compression: "", "GZIP" or "ZLIB".
        lengths: Those of its first records.
        damage: Why it holds no record at all, if so.
    """

    path: str
    size: int
    compression: str
    lengths: tuple[int, ...]
    damage: framing.Damage | None

    @property
    def location(self) -> str:
        """The path, whatever the working directory is later."""
        return self.path if files.is_url(self.path) else os.path.abspath(self.path)


def inspect(groups: list[list[str]], max_record_bytes: int, skip: bool) -> list[list[Shard]]:
    """Looks at all files. Without `skip`, empty ones are left out and unusable ones raise."""
    paths = [path for group in groups for path in group]
    is_remote = any(map(files.is_url, paths))
    depth = min(-(-_SAMPLED_RECORDS // max(len(paths), 1)), 4 if is_remote else _SAMPLED_RECORDS)

    def look(path: str) -> Shard:
        size = files.size(path)
        # A record over the limit that is really there is the reader's to refuse, and to pass over.
        scan = framing.scan(path, max(max_record_bytes, size), verify=False)
        records = (each.length for each in scan if isinstance(each, framing.FramedRecord))
        lengths = tuple(itertools.islice(records, depth))
        first = None if lengths else next(framing.scan(path, max(max_record_bytes, size)))
        damage = first if isinstance(first, framing.Damage) else None
        return Shard(path, size, framing.detect_compression(path), lengths, damage)

    with concurrent.futures.ThreadPoolExecutor(32 if is_remote else 1) as pool:
        looked = pool.map(look, paths)
        found = [list(itertools.islice(looked, len(group))) for group in groups]
    for group in found:
        damages = [shard.damage for shard in group if shard.damage]
        if skip and len(damages) == len(group):
            raise DataError(f"The input has no usable record. {damages[0]}")
        if damages and not skip:
            group[:] = [shard for shard in group if not shard.damage]
            for damage in damages:
                if damage.code != framing.EMPTY or not group:
                    raise framing.DamagedFileError(damage)
            more = f", nor do {len(damages) - 1} more files" * (len(damages) > 1)
            text = f"{damages[0].path} holds no record{more}. Reading the others."
            warnings.warn(text, stacklevel=5)
    return found


class IndexedFiles(IndexedSource):
    """The whole records of some local files, numbered through all of them."""

    def __init__(self, shards: Sequence[Shard], number: int) -> None:
        self.files, self.shards = [number], [shard for shard in shards if not shard.damage]
        self.lengths = [length for shard in shards for length in shard.lengths]
        self.indices = _index(self.shards)
        self._starts = [0, *itertools.accumulate(map(len, self.indices))]
        damages = [shard.damage for shard in shards if shard.damage]
        self.damages = [*map(str, damages + [x for each in self.indices for x in each.damages])]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> bytes:
        at = bisect.bisect_right(self._starts, index) - 1
        try:
            return self.indices[at][index - self._starts[at]]
        except OSError as error:
            raise _unreadable(self.name(self.files[0], index), error) from None

    def name(self, file: int, index: int) -> str:
        at = bisect.bisect_right(self._starts, index) - 1
        return f"{self.shards[at].path}, record {self.indices[at].number(index - self._starts[at])}"

    def check_unchanged(self) -> None:
        for shard, index in zip(self.shards, self.indices, strict=True):
            if index.has_changed():
                raise BadRecordError(
                    f"{shard.path}: the file has changed since `load` indexed it. "
                    "Call `load` again."
                )


class StreamedFiles(Stream):
    """Files that are read from their start. They are numbered from `first` on."""

    def __init__(self, shards: Sequence[Shard], first: int, max_record_bytes: int) -> None:
        self.shards = {n: shard for n, shard in enumerate(shards, first) if not shard.damage}
        self.files, self.counts, self._limit = list(self.shards), {}, max_record_bytes
        self.lengths = [length for shard in shards for length in shard.lengths]
        self.damages = [str(shard.damage) for shard in shards if shard.damage]
        self.is_countable = not any(files.is_url(shard.path) for shard in shards)

    def name(self, file: int, index: int) -> str:
        return f"{self.shards[file].path}, record {index}"

    def size(self, file: int) -> int:
        return self.shards[file].size

    def count(self, file: int) -> int:
        if file not in self.counts and self.is_countable:  # Headers are enough.
            self.counts[file] = sum(1 for _ in self._read(file, verify=False))
        return super().count(file)

    def read(self, file: int) -> Iterator[bytes | BadRecordError]:
        elements = self._read(file, verify=True)
        if self.is_countable and not self.shards[file].compression:
            return elements
        # Waiting and unpacking are slow, so all open files do them side by side.
        parts = iter(lambda: list(itertools.islice(elements, _READ_AHEAD)), [])
        return itertools.chain.from_iterable(threads.prefetch(parts, 1))

    def _read(self, file: int, verify: bool) -> Iterator[bytes | BadRecordError]:
        shard, index = self.shards[file], 0
        try:
            for found in framing.scan(shard.location, max(self._limit, shard.size), verify):
                if isinstance(found, framing.Damage):
                    yield BadRecordError(str(dataclasses.replace(found, path=shard.path)))
                else:
                    yield found.data
                index += 1
        except Exception as error:  # Each file system has errors of its own.
            yield _unreadable(self.name(file, index), error)


def _unreadable(name: str, error: Exception) -> BadRecordError:
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    return BadRecordError(
        f"{name}: the record cannot be read ({cause}). If the file has gone or changed since "
        "`load`, call `load` again. Otherwise copy or write the file again. [damaged-file]"
    )


def _index(shards: Sequence[Shard]) -> list[IndexedFile]:
    total = sum(shard.size for shard in shards)
    packed = sum(shard.size for shard in shards if shard.compression)
    bar = show_progress("Indexing", total=total, unit="B", unit_scale=True, leave=False)

    def index(shard: Shard) -> IndexedFile:
        return IndexedFile(shard.path, SEEK_POINTS * shard.size // max(packed, 1), bar.update)

    # Threads pay where each header waits on a disk. Among small records they fight for the GIL.
    is_sparse = all(length > 2**14 for shard in shards for length in shard.lengths)
    with bar:
        return threads.ThreadPool(max(machine.cores(), 8) if is_sparse else 1).map(index, shards)
