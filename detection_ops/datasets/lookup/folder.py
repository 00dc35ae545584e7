"""Lists the files of a dataset, and finds the split that each belongs to."""

import functools
import os
from collections.abc import Iterable

from detection_ops.datasets.lookup import outputs
from detection_ops.datasets.lookup.index import ImageIndex
from detection_ops.datasets.lookup.paths import (
    ANNOTATION_FOLDERS,
    IMAGE_ENDINGS,
    get_extension,
    get_stem,
    parse_folder_split,
    parse_sibling_splits,
    parse_split,
    split_path,
    walk,
)
from detection_ops.errors import MissingFileError, UsageError
from detection_ops.files import Path, is_url


class DatasetFolder:
    """A dataset's folder, or one annotation file and the folder around it.

    All paths are absolute. `outputs` lists what this package wrote into the folder earlier.
    """

    def __init__(self, source: Path, images: Path | None = None) -> None:
        self.source = _resolve_local_path(source)
        self.is_file = not os.path.isdir(self.source)
        self.root = os.path.dirname(self.source) if self.is_file else self.source
        if os.path.basename(self.root).lower() in ANNOTATION_FOLDERS:
            self.root = os.path.dirname(self.root)
        self.images_given = images is not None
        self.image_root = self.root if images is None else _resolve_local_path(images)
        if not os.path.isdir(self.image_root):
            raise UsageError(f"{self.image_root} is a file. Name the folder that holds the images.")
        # One file with its images elsewhere may lie in a folder far too large to search.
        self.outputs = [] if self.is_file and self.images_given else outputs.find(self._all)
        self._split_of_folder = functools.cache(self._find_split)
        self._siblings = functools.cache(_scan_sibling_splits)
        self.hide(())

    def hide(self, paths: Iterable[str]) -> None:
        """Treats `paths` as absent from now on, in place of any that were hidden before."""
        self.hidden = set(paths)
        for name in ("files", "all_files", "images", "index"):
            vars(self).pop(name, None)

    @functools.cached_property
    def _all(self) -> list[str]:
        return list(walk(self.root))

    @functools.cached_property
    def all_files(self) -> list[str]:
        """All files under the root. For a single annotation file, `files` has only that file."""
        return [path for path in self._all if path not in self.hidden]

    @functools.cached_property
    def files(self) -> list[str]:
        if self.is_file:
            return [] if self.source in self.hidden else [self.source]
        return [path for path in self.all_files if path.startswith(os.path.join(self.source, ""))]

    @functools.cached_property
    def images(self) -> list[str]:
        """The image files. Hidden ones count only if there are no others."""
        found = walk(self.image_root) if self.images_given else self._all
        every = [path for path in found if get_extension(path) in IMAGE_ENDINGS]
        return [path for path in every if path not in self.hidden] or every

    @functools.cached_property
    def index(self) -> ImageIndex:
        return ImageIndex(self.images, self.image_root, self._split_of_folder)

    def find_exact(self, name: str, origin: str) -> str | None:
        """Returns the image at exactly the path that the file `origin` states, or None."""
        home = self.image_root if self.images_given else os.path.dirname(origin)
        stated = name.strip().replace("\\", "/")
        path = os.path.normpath(
            os.path.join(home, stated.lstrip("/") if self.images_given else stated)
        )
        is_usable = get_extension(path) in IMAGE_ENDINGS or path.startswith(os.path.join(home, ""))
        return path if is_usable and os.path.isfile(path) else None

    def find_files(self, *endings: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(endings)]

    def shorten(self, path: str) -> str:
        """Returns `path` relative to the root, as messages and records show it."""
        return path.removeprefix(self.root + os.sep)

    def get_split(self, path: str) -> str | None:
        """Returns the split of the nearest folder that has one, or else of the file's name."""
        folder, name = os.path.split(path)
        return self._split_of_folder(folder) or self._siblings(folder, get_extension(name)).get(
            name
        )

    def get_table_split(self, path: str) -> str | None:
        """Returns the split of a file that describes many images. Its own name counts first."""
        return parse_split(get_stem(path), loosely=True) or self.get_split(path)

    def _find_split(self, folder: str) -> str | None:
        parent, name = os.path.split(folder)
        if folder == self.root:
            return parse_split(name)
        if not folder.startswith(os.path.join(self.root, "")):
            return parse_folder_split(split_path(folder)[-2:])
        own, outer = self._siblings(parent, None).get(name), self._split_of_folder(parent)
        if own == "train" and outer and parent != self.root:
            own = outer  # "val/train_station" stays held out.
        return parse_split(name) or own or outer


def _scan_sibling_splits(parent: str, last: str | None) -> dict[str, str]:
    """Returns the splits of the folders in `parent`, or of its files that end in `last`."""
    with os.scandir(parent) as scan:
        names = [
            x.name for x in scan if (x.is_dir() if last is None else get_extension(x.name) == last)
        ]
    if last is None or all(parse_split(name, loosely=True) for name in names):
        return parse_sibling_splits(names)
    return {}


def _resolve_local_path(path: Path) -> str:
    if is_url(path):
        raise UsageError(f"{path}: annotations and images must be local. Copy them here first.")
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise MissingFileError(f"{name}: no such file or folder. Check the path.")
    return os.path.abspath(name)
