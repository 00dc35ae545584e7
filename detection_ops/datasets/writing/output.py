"""The output folder: shards, the label map, and putting them in place all at once."""

import contextlib
import dataclasses
import os
from typing import IO

from detection_ops import files, staging
from detection_ops.datasets.annotations import FIXED, LEFT_OUT, Note, Notes
from detection_ops.datasets.lookup.paths import LABEL_MAP, SHARD, SPLIT_NAME
from detection_ops.errors import DataError, UsageError, counted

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
        notes: What was fixed, left out or looks suspect. Each has an `action` ("Mended",
            "Left out" or "Warning"), a `reason`, a `count` and up to ten `examples`.

    Example:
        >>> datasets.draw_shapes("shapes", count=2).images
        {'train': 2}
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
        fixed, left_out = (
            sum(note.count for note in self.notes if note.action == action)
            for action in (FIXED, LEFT_OUT)
        )
        total = _counts(sum(self.images.values()), sum(self.objects.values()))
        lines.append(f"Label map: {self.label_map}")
        lines.append(f"Wrote {total}; fixed {fixed:,}, left out {left_out:,}.")
        return "\n".join(lines).encode(errors="backslashreplace").decode()


def _counts(images: int, objects: int) -> str:
    return f"{counted(images, 'image')}, {counted(objects, 'object')}"


def check_split(split: str) -> str:
    if not SPLIT_NAME.fullmatch(split):
        raise UsageError(
            f'"{split}" cannot name a split, since it becomes part of a file name. '
            'Use letters, digits, "_", "-" and ".".'
        )
    return split


def final_path(output: files.Path, name: str) -> str:
    return files.join(os.path.expanduser(output), name)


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
        staging.write_bytes(os.path.join(self._draft, LABEL_MAP), label_map.encode())
        return Written(
            paths, final_path(output, LABEL_MAP), self.images, self.objects, notes.sorted()
        )


def drafted(
    output: files.Path, *, overwrite: bool, records: bool = True
) -> contextlib.AbstractContextManager[str]:
    """Yields a local folder whose files appear in `output` on success.

    Other files in `output` stay, except that new `records` replace the shards of an earlier run,
    whose ids might not fit the new label map.
    """
    target = os.path.expanduser(output)

    def replaced(names: list[str]) -> list[str]:
        old = {name for name in names if files.exists(files.join(target, name))}
        if records:
            splits = {*_OUR_SPLITS, *(shard[1] for shard in map(SHARD.fullmatch, names) if shard)}
            shards = map(SHARD.fullmatch, files.list_folder(target))
            old |= {shard[0] for shard in shards if shard and shard[1] in splits}
        refuse_to_replace(target, old, overwrite)
        return sorted(old)

    return staging.staged_folder(target, LABEL_MAP, replaced)


def refuse_to_replace(target: str, old: set[str], overwrite: bool) -> None:
    if old and not overwrite:
        shown = ", ".join(sorted(old)[:4]) + (", ..." if len(old) > 4 else "")
        raise UsageError(
            f"{target} already holds {shown}. Choose another folder, or replace these files "
            "with --overwrite (in Python, overwrite=True)."
        )


def refuse_left_out(source: object, notes: Notes, *, is_empty: bool, strict: bool) -> None:
    left_out = "\n".join(str(note) for note in notes.sorted() if note.action == LEFT_OUT)
    if is_empty:
        raise DataError(f"{source}: no image could be read.\n{left_out}")
    if strict and left_out:
        raise DataError(f"Nothing was written. Fix these, or go without --strict.\n{left_out}")
