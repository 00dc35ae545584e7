"""The files of a dataset: which there are, which split they belong to, where an image is."""

import functools
import itertools
import operator
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable
from typing import Any

from detection_ops import files
from detection_ops.datasets.lookup.paths import (
    _ANNOTATION_FOLDERS,
    _UPLOAD_PREFIX,
    IMAGE_ENDINGS,
    MASK_FOLDER,
    ending,
    fold,
    image_key,
    parts,
    split_named,
    stem,
    walk,
)
from detection_ops.errors import MissingFileError, UsageError


class Folder:
    """A source: a folder, or one annotation file and the folder around it. Paths are absolute."""

    def __init__(self, source: files.Path, images: files.Path | None = None) -> None:
        self.source = _local(source)
        self.is_file = not os.path.isdir(self.source)
        self.root = os.path.dirname(self.source) if self.is_file else self.source
        if os.path.basename(self.root).lower() in _ANNOTATION_FOLDERS:
            self.root = os.path.dirname(self.root)
        self.images_given = images is not None
        self.image_root = self.root if images is None else _local(images)
        if not os.path.isdir(self.image_root):
            raise UsageError(f"{self.image_root} is a file. Name the folder that holds the images.")
        self.files = [self.source] if self.is_file else list(walk(self.source))
        self._split_of_folder = functools.cache(self._find_split)
        self._index = functools.cache(self._build_index)

    def with_ending(self, *endings: str) -> list[str]:
        return [path for path in self.files if path.lower().endswith(endings)]

    def short(self, path: str) -> str:
        """`path` as messages and records show it."""
        return path.removeprefix(self.root + os.sep)

    def split_of(self, path: str) -> str | None:
        """The split that the nearest folder above `path` is named after."""
        return self._split_of_folder(os.path.dirname(path))

    def split_of_table(self, path: str) -> str | None:
        """The split of a file that describes many images, whose own name counts first."""
        return split_named(stem(path), loosely=True) or self.split_of(path)

    def is_named_after(self, origin: str, image: str) -> bool:
        """Whether the file `origin` has the name of the folder of `image` in its own."""
        home = mirror_key(os.path.dirname(self.short(image))).rpartition("/")[2]
        return bool(
            home and re.search(rf"(?<![^\W_]){re.escape(home)}(?![^\W_])", fold(stem(origin)))
        )

    def _find_split(self, folder: str) -> str | None:
        names = folder.removeprefix(os.path.dirname(self.root)).split(os.sep)
        inside = f"{folder}{os.sep}".startswith(os.path.join(self.root, ""))
        return next(filter(None, map(split_named, reversed(names if inside else names[-2:]))), None)

    @functools.cached_property
    def around(self) -> list[str]:
        """All files under the root, which for a single annotation file is more than `files`."""
        return self.files if self.root == self.source else list(walk(self.root))

    @functools.cached_property
    def images(self) -> list[str]:
        found = walk(self.image_root) if self.images_given else self.around
        return [path for path in found if ending(path) in IMAGE_ENDINGS]

    def _build_index(self, key_of: Callable[[str], Any]) -> dict[Any, list[str]]:
        index: dict[Any, list[str]] = {}
        for path in self.images:
            index.setdefault(key_of(path), []).append(path)
        return index

    def namesakes(self, name: str) -> list[str]:
        """The images called `name`, but for letter case, endings and an upload's prefix."""
        base, key, index = os.path.basename(name), _key(name), self._index(_key)
        found = index.get(key, [])
        if key != fold(base) and fold(base) in index and base not in map(os.path.basename, found):
            return index[fold(base)]  # "a.webp" is "a.webp.jpg" sooner than "a.jpg".
        return found or index.get(_UPLOAD_PREFIX.sub("", key)) or self._index(_bare).get(key, [])

    def find_image(self, name: str, origin: str, split: str | None = None) -> list[str]:
        """The files that best fit an image's `name` in the annotation file `origin`.

        Leading folders may differ too. More than one means a tie.
        """
        wanted = parts(name)
        if not wanted:
            return []
        beside = os.path.dirname(origin)
        direct = os.path.join(self.image_root if self.images_given else beside, *wanted)
        if ".." not in wanted and os.path.isfile(direct):
            return [direct]
        found = self.namesakes(wanted[-1])
        if not found and "%" in name:
            wanted = parts(urllib.parse.unquote(name)) or wanted
            found = self.namesakes(wanted[-1])
        if not found:
            outside = os.path.abspath(os.path.join(beside, name.strip().replace("\\", "/")))
            return [outside] if ending(name) in IMAGE_ENDINGS and os.path.isfile(outside) else []
        own = self.split_of(origin)
        if own and len(wanted) == 1:  # train/labels/1.txt never means val/images/1.jpg.
            found = [path for path in found if self.split_of(path) in (own, None)]
        if len(found) > 1:  # Keeps the search linear when every video has its own "0001.jpg".
            key_of = _in_mirror if len(wanted) == 1 else _in_folder
            near = os.path.join(beside, *wanted[:-1], os.path.basename(found[0]))
            found = self._index(key_of).get(key_of(near)) or found
        found = [path for path in found if not self._is_mask(path, wanted, beside)]
        if len(found) < 2:
            return found
        scores = {path: self._score(path, wanted, origin, split) for path in found}
        best = max(scores.values())
        return [path for path, score in scores.items() if score == best]

    def _is_mask(self, path: str, wanted: list[str], beside: str) -> bool:
        """Whether `path` lies in a folder of masks that the annotation has nothing to do with."""
        if ending(path) not in (".png", ".bmp", ".gif", ".tif", ".tiff"):
            return False
        folders = set(path.removeprefix(self.image_root).split(os.sep)[:-1])
        return any(map(MASK_FOLDER.fullmatch, folders - {*wanted, *beside.split(os.sep)}))

    def _score(self, path: str, wanted: list[str], origin: str, split: str | None) -> tuple:
        *folders, base = path.split(os.sep)
        return (
            shared_length(map(fold, reversed(folders)), map(fold, reversed(wanted[:-1]))),
            not MASK_FOLDER.fullmatch(folders[-1]),
            fold(base) == fold(wanted[-1]),
            split is not None and self.split_of(path) == split,
            self.is_named_after(origin, path),
            shared_length(folders, origin.split(os.sep)),
            base == wanted[-1] or stem(base) == wanted[-1],
            fold(folders[-1]) in ("images", "jpegimages"),
            folders[-1] == os.path.basename(os.path.dirname(origin)),
        )


def _key(path: str) -> str:
    return image_key(os.path.basename(path))


def _bare(path: str) -> str:
    """Gives "a" for "a.jpg.jpg" and for "0a1b2c3d-a.jpg"."""
    return image_key(_UPLOAD_PREFIX.sub("", _key(path)))


def _in_mirror(path: str) -> tuple[str, str]:
    return mirror_key(os.path.dirname(path)), _key(path)


def _in_folder(path: str) -> tuple[str, str]:
    return fold(path.split(os.sep)[-2]), _key(path)


@functools.lru_cache(maxsize=4096)
def mirror_key(folder: str) -> str:
    """What "labels/a" and "images/a" have in common."""
    twins = (*_ANNOTATION_FOLDERS, "images", "jpegimages")
    return "/".join(part for part in fold(folder).split(os.sep) if part not in twins)


def shared_length(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def _local(path: files.Path) -> str:
    if files.is_url(path):
        raise UsageError(f"{path}: annotations and images must be local. Copy them here first.")
    name = os.path.expanduser(path)
    if not os.path.exists(name):
        raise MissingFileError(f"{name}: no such file or folder. Check the path.")
    return os.path.abspath(name)
