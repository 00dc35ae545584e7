"""What the first bytes of the input files tell, without TensorFlow."""

import concurrent.futures
import dataclasses
import itertools
import os
from collections.abc import Sequence

from detection_ops import files
from detection_ops.records import framing

_SAMPLED_RECORDS = 32


@dataclasses.dataclass(frozen=True)
class Shard:
    """One input file.

    Attributes:
        path: As it was given.
        size: Its stored bytes.
        compression: "", "GZIP" or "ZLIB".
        least_bytes: The bytes that its records must add up to at least, framing included.
        lengths: Those of its first records.
        damage: Why not even its first record can be read, if so.
    """

    path: str
    size: int
    compression: str
    least_bytes: int
    lengths: tuple[int, ...]
    damage: framing.Damage | None

    @property
    def name(self) -> str:
        """The path as valid text."""
        return os.fsencode(self.path).decode(errors="replace")

    @property
    def can_seek(self) -> bool:
        return not self.compression and not files.is_url(self.path)

    def count(self) -> int | None:
        """Its records; None if it is damaged."""
        try:
            return framing.count(self.path)
        except framing.DamagedFileError:
            return None

    @property
    def location(self) -> bytes:
        """The path for TensorFlow, whose service workers have another working directory."""
        return os.fsencode(self.path if files.is_url(self.path) else os.path.abspath(self.path))


def survey(paths: Sequence[str], max_record_bytes: int) -> list[Shard]:
    """Looks at each file."""
    depth = -(-_SAMPLED_RECORDS // len(paths))
    if not any(map(files.is_url, paths)):
        return [_look(path, depth, max_record_bytes) for path in paths]
    with concurrent.futures.ThreadPoolExecutor(32) as pool:  # Each look waits on the network.
        return list(pool.map(lambda path: _look(path, min(depth, 4), max_record_bytes), paths))


def _look(path: str, depth: int, max_record_bytes: int) -> Shard:
    size, compression = files.size(path), framing.compression(path)
    lengths: list[int] = []
    damage = None
    try:
        # A record over the limit that is really there is the reader's to refuse, and to pass over.
        found = framing.lengths(path, max_record_bytes=max(max_record_bytes, size))
        for length in itertools.islice(found, depth):
            lengths.append(length)
    except framing.DamagedFileError as error:
        damage = None if lengths else error.damage
    least = 0 if compression else size
    if compression == "GZIP" and not damage:
        with files.open_binary(path) as stream:  # GZIP ends in the size of its last part.
            stream.seek(size - 4)
            least = int.from_bytes(stream.read(4), "little")
    return Shard(path, size, compression, least, tuple(lengths), damage)
