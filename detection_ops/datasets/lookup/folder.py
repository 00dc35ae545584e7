"""The files of a dataset: which there are, and which split each belongs to."""

import functools
import os
from collections.abc import Iterable

from detection_ops.datasets.lookup import outputs
from detection_ops.datasets.lookup.index import ImageIndex
from detection_ops.datasets.lookup.paths import (
    ANNOTATION_FOLDERS,
    IMAGE_ENDINGS,
    ending,
    parts,
    sibling_splits,
    split_named,
    split_of_folders,
    stem,
    walk,
)
from detection_ops.errors import MissingFileError, UsageError
from detection_ops.files import Path, is_url


class Folder:
    """A source: a folder, or one annotation file and the folder around it. Paths are absolute.

    Attributes:
        outputs: What we wrote into it earlier.
    """

    def __init__(self, source: Path, images: Path | None = None) -> None:
        self.source = _local(source)
        self.is_file = not os.path.isdir(self.source)
        self.root = os.path.dirname(self.source) if self.is_file else self.source
        if os.path.basename(self.root).lower() in ANNOTATION_FOLDERS:
            self.root = os.path.dirname(self.root)
        self.images_given = images is not None
        self.image_root = self.root if images is None else _local(images)
        if not os.path.isdir(self.image_root):
            raise UsageError(f"{self.image_root} is a file. Name the folder that holds the images.")
        # One file with its images elsewhere may lie in a folder far too large to search.
        self.outputs = [] if self.is_file and self.images_given else outputs.find(self._all)
        self._split_of_folder = functools.cache(self._find_split)
        self._siblings = functools.cache(_sibling_splits)
        self.hide(())

    def hide(self, paths: Iterable[str]) -> None:
        """From now on `paths`, and no others, count as absent."""
        self.hidden = set(paths)
        for name in ("files", "around", "images", "index"):
            vars(self).pop(name, None)

    @functools.cached_property
    def _all(self) -> list[str]:
        return list(walk(self.root))

    @functools.cached_property
    def around(self) -> list[str]:
        """All files under the root, which for a single annotation file is more than `files`."""
        return [path for path in self._all if path not in self.hidden]

    @functools.cached_property
    def files(self) -> list[str]:
        if self.is_file:
            return [self.source] * (self.source not in self.hidden)
        return [path for path in self.around if path.startswith(os.path.join(self.source, ""))]

    @functools.cached_property
    def images(self) -> list[str]:
        """Hidden ones count only if there are no others: someone has annotated our output anew."""
        found = walk(self.image_root) if self.images_given else self._all
        every = [path for path in found if ending(path) in IMAGE_ENDINGS]
        return [path for path in every if path not in self.hidden] or every

    @functools.cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images, self.image_root, self._split_of_folder)

    def stated_path(self, name: str, origin: str) -> str | None:
        """The image at exactly the path that the file `origin` states, if there is one."""
        home = self.image_root if self.images_given else os.path.dirname(origin)
        stated = name.strip().replace("\\", "/")
        path = os.path.normpath(
            os.path.join(home, stated.lstrip("/") if self.images_given else stated)
        )
        is_usable = ending(path) in IMAGE_ENDINGS or path.startswith(os.path.join(home, ""))
        return path if is_usable and os.path.isfile(path) else None

    def with_ending(self, *endings: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(endings)]

    def short(self, path: str) -> str:
        """`path` as messages and records show it."""
        return path.removeprefix(self.root + os.sep)

    def split_of(self, path: str) -> str | None:
        """The split of the nearest folder above `path` that has one, or else of its own name."""
        folder, name = os.path.split(path)
        return self._split_of_folder(folder) or self._siblings(folder, ending(name)).get(name)

    def split_of_table(self, path: str) -> str | None:
        """The split of a file that describes many images, whose own name counts first."""
        return split_named(stem(path), loosely=True) or self.split_of(path)

    def _find_split(self, folder: str) -> str | None:
        parent, name = os.path.split(folder)
        if folder == self.root:
            return split_named(name)
        if not folder.startswith(os.path.join(self.root, "")):
            return split_of_folders(parts(folder)[-2:])
        own = split_named(name) or self._siblings(parent, None).get(name)
        return own or self._split_of_folder(parent)


def _sibling_splits(parent: str, last: str | None) -> dict[str, str]:
    """Of the folders in `parent`, or of its files with the ending `last` if all name a split."""
    with os.scandir(parent) as scan:
        names = [x.name for x in scan if (x.is_dir() if last is None else ending(x.name) == last)]
    if last is None or all(split_named(name, loosely=True) for name in names):
        return sibling_splits(names)
    return {}


def _local(path: Path) -> str:
    if is_url(path):
        raise UsageError(f"{path}: annotations and images must be local. Copy them here first.")
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise MissingFileError(f"{name}: no such file or folder. Check the path.")
    return os.path.abspath(name)
