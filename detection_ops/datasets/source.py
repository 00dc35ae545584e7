"""`read`: an annotated folder as records that are made when they are asked for."""

import copy
import dataclasses
import operator
import os
import warnings
from typing import Any

from detection_ops import files
from detection_ops.data.sources import Source
from detection_ops.datasets.annotations import LEFT_OUT, Note, Notes, printable
from detection_ops.datasets.images import check_max_side
from detection_ops.datasets.lookup.folder import Folder
from detection_ops.datasets.lookup.paths import split_named
from detection_ops.datasets.reading import dataset as reading
from detection_ops.datasets.reading.context import ReadContext
from detection_ops.datasets.writing import example
from detection_ops.decoding.label_map import LabelMap
from detection_ops.errors import DataError, UsageError
from detection_ops.records import tf_example


class FolderSource(Source):
    """The records of some entries. `notes` grows as they are made."""

    def __init__(
        self, name: str, dataset: reading.Dataset, notes: Notes, max_side: int | None, strict: bool
    ) -> None:
        self.entries, self.schema, self.label_map = dataset
        self._name, self._notes, self._max_side, self._strict = name, notes, max_side, strict
        self._noted: set[int] = set()
        self._told: set[str] | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def notes(self) -> list[Note]:
        return self._notes.sorted()

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"<{len(self):,} images of {self.name}>"

    def __getitem__(self, index: int) -> bytes:
        entry, notes = self.entries[operator.index(index)], Notes()
        try:
            image = example.load_image(entry, self._max_side)
        except (DataError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            said = f"{entry.path} cannot be read: {cause}. Replace the file, or remove it."
            raise DataError(printable(said)) from None
        features, _ = example.build(entry, image, self.schema, notes)
        found = notes.sorted()
        self._refuse_if_strict(found)
        if found and id(entry) not in self._noted:
            self._noted.add(id(entry))
            self._notes.extend(found)
            self._tell(found, " (the first case; see its `notes` for more)")
        return tf_example.serialized(features)

    def _without_masks(self) -> "FolderSource":
        same = copy.copy(self)
        same.schema = dataclasses.replace(self.schema, stores_masks=False)
        return same

    def _refuse_if_strict(self, notes: list[Note]) -> None:
        if self._strict and (lost := [str(note) for note in notes if note.action == LEFT_OUT]):
            raise DataError("\n".join(["Fix these, or go without `strict`.", *lost]))

    def _tell(self, notes: list[Note], more: str = "") -> None:
        for note in notes:
            if self._told is not None and note.reason not in self._told:
                self._told.add(note.reason)
                warnings.warn(f"{self.name}: {note}{more}", stacklevel=4)

    def warn_of_notes(self) -> "FolderSource":
        """Gives a warning for each kind of note so far, and from now on for each new kind."""
        self._told = set()
        self._tell(self.notes)
        return self

    def only(self, split: str, or_sole: bool = False) -> "FolderSource":
        """The images of one split. With `or_sole`, a dataset of one split gives that."""
        known = list(dict.fromkeys(str(entry.split) for entry in self.entries))
        wanted = split if split in known else split_named(split)
        if wanted not in known and not (or_sole and len(known) == 1):
            raise UsageError(
                f'{self.name} has no split "{split}". Choose one of: {", ".join(known)}.'
            )
        part = copy.copy(self)
        part.entries = [entry for entry in self.entries if entry.split == wanted] or self.entries
        part._name = f"{self.name} ({part.entries[0].split})"
        return part


def read_all(
    source: files.Path,
    *,
    images: files.Path | None = None,
    label_map: files.Path | LabelMap | None = None,
    max_side: int | None = None,
    encoding: str | None = None,
    strict: bool = False,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> FolderSource:
    """`read` for all splits, and without warnings."""
    check_max_side(max_side)
    context = ReadContext(Folder(source, images), encoding, workers, progress)
    dataset = reading.read(context, label_map=label_map, **options)
    found = FolderSource(printable(os.fspath(source)), dataset, context.notes, max_side, strict)
    found._refuse_if_strict(found.notes)
    return found


def read(folder: files.Path, split: str | None = "train", **options: Any) -> FolderSource:
    """Returns an annotated dataset as a `data.Source` of records, to train on it where it lies.

    The records are those that `convert` writes, in the same order. What it would note comes as a
    warning. An image that it would leave out as unreadable is an error when its turn comes.

    Args:
        folder: A dataset's folder, or one annotation file of it.
        split: "train", "val", "test" or another that the dataset has; None for all images. An
            annotation file that holds one split needs none.
        **options: As for `convert`: `format`, `images`, `label_map`, `max_side`, `masks`,
            `keep_unannotated`, `boxes_on`, `box_format`, `val_fraction`, `seed`, `encoding`,
            `strict`, `workers` and `progress`.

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
