"""The output folder: shards, the label map, and putting them in place all at once."""

import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from typing import IO

from detection_ops import files
from detection_ops.datasets.annotations import LEFT_OUT, MENDED, Note, Notes
from detection_ops.errors import UsageError

LABEL_MAP = "label_map.pbtxt"
SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}\.tfrecord")
SPLIT_NAME = re.compile(r"\w[\w.-]{0,49}")

_SHARD_BYTES = 128 << 20
_OUR_SPLITS = ("train", "val", "test", "unlisted")


@dataclasses.dataclass(frozen=True)
class Written:
    """What was written. Printing it gives the summary that the command shows.

    Attributes:
        files: The paths of each split's files.
        label_map: The path of the label map.
        images: The number of images in each split.
        objects: The number of objects in each split.
        notes: What was mended, left out or looks suspect. Each has an `action` ("Mended",
            "Left out" or "Warning"), a `reason`, a `count` and up to ten `examples`.
    """

    files: dict[str, list[str]]
    label_map: str
    images: dict[str, int]
    objects: dict[str, int]
    notes: list[Note]

    def __str__(self) -> str:
        lines = [str(note) for note in self.notes]
        for split, paths in self.files.items():
            where = paths[0] + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
            lines.append(f"{split}: {_counts(self.images[split], self.objects[split])} in {where}")
        mended, left_out = (
            sum(note.count for note in self.notes if note.action == action)
            for action in (MENDED, LEFT_OUT)
        )
        total = _counts(sum(self.images.values()), sum(self.objects.values()))
        lines.append(f"Label map: {self.label_map}")
        lines.append(f"Wrote {total}; mended {mended:,}, left out {left_out:,}.")
        return "\n".join(lines).encode(errors="backslashreplace").decode()


def _counts(images: int, objects: int) -> str:
    return f"{images:,} image{'s' * (images != 1)}, {objects:,} object{'s' * (objects != 1)}"


def check_split(split: str) -> str:
    if not SPLIT_NAME.fullmatch(split):
        raise UsageError(
            f'"{split}" cannot name a split, since it becomes part of a file name. '
            'Use letters, digits, "_", "-" and ".".'
        )
    return split


def final_path(output: files.Path, name: str) -> str:
    return os.path.join(os.path.expanduser(output), name)


class Shards:
    """Appends records to the shards of each split, starting a new one every 128 MB."""

    def __init__(self, draft: str) -> None:
        self._draft = draft
        self._streams: dict[str, list[IO[bytes]]] = {}
        self.images: dict[str, int] = {}
        self.objects: dict[str, int] = {}

    def add(self, split: str, record: bytes, objects: int) -> None:
        streams = self._streams.setdefault(split, [])
        if not streams or streams[-1].tell() >= _SHARD_BYTES:
            if streams:
                streams[-1].close()
            path = os.path.join(self._draft, f"{split}-{len(streams)}")
            streams.append(open(path, "wb"))  # noqa: SIM115
        streams[-1].write(record)
        self.images[split] = self.images.get(split, 0) + 1
        self.objects[split] = self.objects.get(split, 0) + objects

    def close(self) -> None:
        for streams in self._streams.values():
            streams[-1].close()

    def finish(self, output: files.Path, label_map: str, notes: Notes) -> Written:
        """Numbers the shards, and writes the text `label_map` beside them."""
        self.close()
        paths: dict[str, list[str]] = {}
        for split, streams in self._streams.items():
            for index, stream in enumerate(streams):
                name = f"{split}-{index:05d}-of-{len(streams):05d}.tfrecord"
                os.rename(stream.name, os.path.join(self._draft, name))
                paths.setdefault(split, []).append(final_path(output, name))
        files.write_bytes(os.path.join(self._draft, LABEL_MAP), label_map.encode())
        return Written(
            paths, final_path(output, LABEL_MAP), self.images, self.objects, notes.sorted()
        )


@contextlib.contextmanager
def drafted(output: files.Path, *, overwrite: bool, records: bool = True) -> Iterator[str]:
    """Yields a local folder whose files appear in `output` on success.

    Other files in `output` stay, except that new `records` displace the shards of an earlier run,
    whose ids might not fit the new label map.
    """
    target = os.path.expanduser(output)
    if not target:
        raise UsageError("The output path is empty. Name a folder to write to.")
    if not files.exists(target):
        with files.staged(target) as draft:
            os.mkdir(draft)
            yield draft
            if files.exists(target):
                raise UsageError(f"{target} was created by something else meanwhile. Run again.")
        return
    if not files.is_folder(target):
        raise UsageError(f"{target} is a file. Name a folder to write to.")
    _displaced(target, [LABEL_MAP], overwrite, records)  # Refuse before the work, not after it.
    try:
        scratch = tempfile.TemporaryDirectory(
            prefix=".partial-", dir=None if files.is_url(target) else target
        )
    except OSError as error:
        raise UsageError(f"Cannot write {target}: {error.strerror}. Choose another path.") from None
    with scratch as draft:
        yield draft
        names = [
            os.path.relpath(os.path.join(folder, name), draft)
            for folder, _, found in os.walk(draft)
            for name in found
        ]
        _move_in(draft, target, names, _displaced(target, names, overwrite, records))


def _displaced(target: str, names: list[str], overwrite: bool, records: bool) -> list[str]:
    """The files of `target` that have to go."""
    old = {name for name in names if files.exists(os.path.join(target, name))}
    if records:
        splits = {*_OUR_SPLITS, *(shard[1] for shard in map(SHARD.fullmatch, names) if shard)}
        listed = (files.gfile(target) if files.is_url(target) else os).listdir(target)
        old |= {s[0] for s in map(SHARD.fullmatch, listed) if s and s[1] in splits}
    for name in old:
        if files.is_folder(os.path.join(target, name)):
            raise UsageError(f"{os.path.join(target, name)} is a folder. Choose another output.")
    if old and not overwrite:
        shown = ", ".join(sorted(old)[:4]) + (", ..." if len(old) > 4 else "")
        raise UsageError(
            f"{target} already holds {shown}. Choose another folder, or replace these files "
            "with --overwrite (in Python, overwrite=True)."
        )
    return sorted(old)


def _move_in(draft: str, target: str, names: list[str], old: list[str]) -> None:
    """Swaps `old` for `names` by renames alone, and takes them all back if one fails."""
    remote = files.gfile(target) if files.is_url(target) else None
    side = os.path.join(target, f".partial-{uuid.uuid4().hex[:8]}")

    def transfer(source: str, destination: str, upload: bool = False) -> None:
        if remote:
            remote.makedirs(os.path.dirname(destination))
            (remote.copy if upload else remote.rename)(source, destination)
        else:
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.rename(source, destination)

    moves = [(os.path.join(target, name), os.path.join(side, "old", name)) for name in old]
    moves += [(os.path.join(side, "new", name), os.path.join(target, name)) for name in names]
    done = []
    try:
        for name in names:
            transfer(os.path.join(draft, name), os.path.join(side, "new", name), upload=True)
        for move in moves:
            transfer(*move)
            done.append(move)
    except BaseException:
        while done:
            transfer(done[-1][1], done[-1][0])
            done.pop()
        raise
    finally:
        # After a failed undo the side folder holds the only copy of the old files.
        if len(done) in (0, len(moves)) and files.exists(side):
            (remote or shutil).rmtree(side)
