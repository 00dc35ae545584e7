"""Writes shards and the label map, and moves them into the output folder all at once."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Callable
from typing import IO

from detection_ops import files, staging
from detection_ops.datasets.annotations import FIXED, LEFT_OUT, Note, Notes
from detection_ops.datasets.lookup.paths import (
    LABEL_MAP,
    SHARD,
    fold_case,
    get_extension,
    get_stem,
    split_path,
    to_image_key,
)
from detection_ops.errors import DataError, UsageError, counted

_SHARD_BYTES = 128 << 20
_PLAIN = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")  # Ultralytics looks for these.


@dataclasses.dataclass(frozen=True)
class Written:
    """The result of a conversion. Printing it gives the summary that the command shows.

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
            lines.append(
                f"{split}: {_format_counts(self.images[split], self.objects[split])} in {where}"
            )
        fixed, left_out = (
            sum(note.count for note in self.notes if note.action == action)
            for action in (FIXED, LEFT_OUT)
        )
        total = _format_counts(sum(self.images.values()), sum(self.objects.values()))
        lines.append(f"Label map: {self.label_map}")
        lines.append(f"Wrote {total}; fixed {fixed:,}, left out {left_out:,}.")
        return "\n".join(lines).encode(errors="backslashreplace").decode()


def _format_counts(images: int, objects: int) -> str:
    return f"{counted(images, 'image')}, {counted(objects, 'object')}"


def get_final_path(output: files.Path, name: str) -> str:
    return files.join(os.path.expanduser(output), name)


class ShardWriter:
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

    def finish(self, output: files.Path, label_map: str, notes: list[Note]) -> Written:
        """Numbers the shards, and writes the text `label_map` beside them."""
        self.close()
        paths: dict[str, list[str]] = {}
        for split, streams in self._streams.items():
            for index, stream in enumerate(streams):
                name = f"{split}-{index:05d}-of-{len(streams):05d}.tfrecord"
                os.rename(stream.name, os.path.join(self._draft, name))
                paths.setdefault(split, []).append(get_final_path(output, name))
        staging.write_bytes(os.path.join(self._draft, LABEL_MAP), label_map.encode())
        return Written(paths, get_final_path(output, LABEL_MAP), self.images, self.objects, notes)


class FileNames:
    """Gives unique names to the images of a folder. `by_stem` ignores their extensions."""

    def __init__(self, notes: Notes, by_stem: bool = False) -> None:
        self._notes, self._key = notes, to_image_key if by_stem else fold_case
        self._taken: set[str] = set()
        self._by_stem = by_stem

    def take(self, written: str, number: int, kind: str | None, where: str) -> str:
        """Returns a file name that is valid on any system, not hidden, and not yet taken."""
        stated = (split_path(written) or [""])[-1]
        name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", stated).lstrip(".~ ") or str(number)
        name = name.encode(errors="replace")[-200:].decode(errors="ignore").replace("?", "_")
        if to_image_key(name) == fold_case(name) or (
            self._by_stem and get_extension(name) not in _PLAIN
        ):
            name += ".jpg" if kind in ("JPEG", "MPO") else f".{str(kind).lower()}"
        while self._key(name) in self._taken:
            name = f"{get_stem(name)}_{number}{os.path.splitext(name)[1]}"
        self._taken.add(self._key(name))
        if stated and not name.startswith(stated):
            reason = "image names that were taken or unfit for a file, changed"
            self._notes.fixed(reason, f"{where}: {stated} is now {name}")
        return name


def stage_output(
    output: files.Path, *earlier: Callable[[str], list[str]], overwrite: bool, last: str = LABEL_MAP
) -> contextlib.AbstractContextManager[str]:
    """Yields a local folder whose files appear in `output` on success.

    Args:
        earlier: Functions of `lookup.outputs`. The files that they list are removed, since an image
            may be in another split now and a class may have another id. Other files stay.
        last: The file that marks the output as complete.
    """
    target = os.path.expanduser(output)

    def list_replaced(new: list[str]) -> list[str]:
        own = {name for list_files in earlier for name in list_files(target)}
        splits = {shard[1] for shard in map(SHARD.fullmatch, new) if shard}
        shards = (
            x[0] for x in map(SHARD.fullmatch, files.list_folder(target)) if x and x[1] in splits
        )
        old = sorted(x for x in {*new, *own, *shards} if files.exists(files.join(target, x)))
        if old and not overwrite:
            shown = ", ".join(old[:4]) + (", ..." if len(old) > 4 else "")
            raise UsageError(
                f"{target} already holds {shown}. Choose another folder, or replace these files "
                "with --overwrite (in Python, overwrite=True)."
            )
        # Annotations and photos that someone else put there cannot be made again.
        if foreign := [
            x for x in old if x not in own and x != LABEL_MAP and not SHARD.fullmatch(x)
        ]:
            raise UsageError(
                f"{target} holds a {foreign[0]} that detection_ops did not write. "
                "Choose another folder, or move it away."
            )
        return old

    return staging.staged_folder(target, last, list_replaced)


def refuse_left_out(source: object, notes: list[Note], *, is_empty: bool, strict: bool) -> None:
    left_out = "\n".join(str(note) for note in notes if note.action == LEFT_OUT)
    if is_empty:
        raise DataError(f"{source}: no image could be read.\n{left_out}")
    if strict and left_out:
        raise DataError(f"Nothing was written. Fix these, or go without --strict.\n{left_out}")
