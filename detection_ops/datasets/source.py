"""Reads an annotated folder as a source of records, which are built on demand."""

import contextlib
import copy
import dataclasses
import operator
import os
import warnings
from collections.abc import Callable, Generator
from typing import Any

from detection_ops import files
from detection_ops.data.sources import Source
from detection_ops.datasets import parallel
from detection_ops.datasets.annotations import LEFT_OUT, Entry, Note, Notes, Schema, make_printable
from detection_ops.datasets.images import BitDepthError, PreparedImage, ignore_warnings
from detection_ops.datasets.lookup.archives import Archives
from detection_ops.datasets.lookup.folder import DatasetFolder
from detection_ops.datasets.lookup.paths import parse_split
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.reading.dataset import Dataset, read_dataset
from detection_ops.datasets.writing import example
from detection_ops.errors import DataError, UsageError
from detection_ops.records import tf_example


class FolderSource(Source):
    """Builds the record of each image on demand. `notes` grows as records are built."""

    def __init__(
        self, name: str, dataset: Dataset, notes: Notes, strict: bool, archives: Archives
    ) -> None:
        self.entries, self.schema, self.label_map, self.image_root = dataset
        self._name, self._notes, self._strict, self._archives = name, notes, strict, archives
        self._noted: set[int] = set()
        self._warned: set[str] | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def notes(self) -> list[Note]:
        shown = self._archives.restore_paths
        return [
            Note(note.action, shown(note.reason), note.count, [*map(shown, note.examples)])
            for note in self._notes.sorted()
        ]

    def get_path(self, index: int) -> str:
        """Returns an image's path as messages show it."""
        return self._archives.restore_paths(str(self.entries[index].path))

    def close(self) -> None:
        """Removes what was unpacked from a .zip file."""
        self._archives.close()

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<{len(self):,} images of {self.name}>"

    def __getitem__(self, index: int) -> bytes:
        return tf_example.serialize(self.features(index)[0])

    def features(self, index: int, pixels: bool = True) -> tuple[tf_example.Features, list[Note]]:
        """Returns a record's features and notes. Without `pixels` the image is only measured."""
        entry, notes = self.entries[operator.index(index)], Notes()
        try:
            image = example.load_image(entry, self.schema, pixels)
        except BitDepthError:
            raise
        except (DataError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            said = (
                f"{self.get_path(index)} cannot be read: {cause}. Replace the file, or remove it."
            )
            raise DataError(make_printable(said)) from None
        features, _ = example.build(entry, image, self.schema, notes)
        found = notes.sorted()
        self._refuse_if_strict(found)
        if found and id(entry) not in self._noted:
            self._noted.add(id(entry))
            self._notes.extend(found)
            self._warn(found, ' (the first case; "detection-ops check" lists all)')
        return features, found

    def convert_all(
        self,
        function: Callable[[Entry, PreparedImage, Schema, Notes], Any],
        workers: int | None,
        progress: bool,
    ) -> Generator[Any, None, None]:
        """Yields `function` of each image, using all cores. Unreadable images are noted."""
        schema = self.schema

        def convert(entry: Entry, notes: Notes) -> Any:
            image = _load_or_note(entry, schema, notes)
            return image and function(entry, image, schema, notes)

        title = "Writing" if progress else None
        results = parallel.map_items(convert, self.entries, self._notes, workers, title)
        with contextlib.closing(results):
            yield from filter(None, results)

    def _without_masks(self) -> "FolderSource":
        same = copy.copy(self)
        same.schema = dataclasses.replace(self.schema, stores_masks=False)
        return same

    def _refuse_if_strict(self, notes: list[Note]) -> None:
        if self._strict and (lost := [str(note) for note in notes if note.action == LEFT_OUT]):
            raise DataError("\n".join(["Fix these, or go without `strict`.", *lost]))

    def _warn(self, notes: list[Note], more: str = "") -> None:
        for note in notes:
            if self._warned is not None and note.reason not in self._warned:
                self._warned.add(note.reason)
                warnings.warn(f"{self.name}: {note}{more}", stacklevel=4)

    def warn_of_notes(self) -> "FolderSource":
        """Warns once of each kind of note, both those so far and those that come later."""
        self._warned = set()
        self._warn(self.notes)
        return self

    def only(self, split: str, or_sole: bool = False) -> "FolderSource":
        """Returns the images of one split. With `or_sole`, a dataset's only split also serves."""
        known = list(dict.fromkeys(str(entry.split) for entry in self.entries))
        wanted = split if split in known else parse_split(split)
        if wanted not in known and not (or_sole and len(known) == 1):
            raise UsageError(
                f'{self.name} has no split "{split}". Choose one of: {", ".join(known)}.'
            )
        part = copy.copy(self)
        part.entries = [entry for entry in self.entries if entry.split == wanted] or self.entries
        part._name = f"{self.name} ({part.entries[0].split})"
        return part


def _load_or_note(entry: Entry, schema: Schema, notes: Notes) -> PreparedImage | None:
    try:
        return example.load_image(entry, schema)
    except BitDepthError:
        raise
    except (DataError, OSError) as error:
        notes.left_out("images that cannot be read", f"{entry.path}: {error}")
        return None


def read_all(
    source: files.Path,
    *,
    images: files.Path | None = None,
    encoding: str | None = None,
    strict: bool = False,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> FolderSource:
    """Reads all splits of a dataset as `read` does, but gives no warnings."""
    archives = Archives()
    try:
        folder = DatasetFolder(archives.unpack(source), images and archives.unpack(images))
        context = ReadContext(folder, encoding, workers, progress)
        dataset = read_dataset(context, **options)
        found = FolderSource(
            make_printable(os.fspath(source)), dataset, context.notes, strict, archives
        )
        found._refuse_if_strict(found.notes)
        # An unknown bit depth is refused now, and not in the middle of training.
        with ignore_warnings():
            _load_or_note(dataset.entries[0], dataset.schema, Notes())
    except BaseException as error:
        archives.close()
        if isinstance(error, DataError | UsageError):
            error.args = (archives.restore_paths(str(error)),)
        raise
    return found


def read(folder: files.Path, split: str | None = "train", **options: Any) -> FolderSource:
    """Returns an annotated dataset as a `data.Source` of records, without converting it first.

    The records are those that `convert` writes, in the same order. Its notes come as
    warnings. An unreadable image, which it would leave out, is an error when it is read.

    Args:
        folder: A dataset's folder, its .zip file, or one annotation file of it.
        split: "train", "val", "test" or another that the dataset has; None for all images. An
            annotation file that holds one split needs none.
        **options: As for `convert`: `format`, `images`, `label_map`, `max_side`, `bit_depth`,
            `masks`, `keep_unannotated`, `boxes_on`, `box_format`, `val_fraction`, `seed`,
            `encoding`, `strict`, `workers` and `progress`.

    Returns:
        The source. It has a `len()`, the `label_map` of all splits, and `notes` as in `Written`.

    Example:
        >>> source = datasets.read("annotated")
        >>> len(source), source.label_map.names[1]
        (16, 'circle')
        >>> steps = [layers.DecodeExample(source.label_map), layers.Letterbox(64)]
        >>> next(iter(data.load(source, steps, batch_size=4, training=True)))["image"].shape
        TensorShape([4, 64, 64, 3])
    """
    found = read_all(folder, **options)
    is_file = os.path.isfile(os.path.expanduser(folder))
    found = found if split is None else found.only(split, or_sole=is_file and split == "train")
    return found.warn_of_notes()
