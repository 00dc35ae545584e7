"""Matches the image names in annotations to files on disk, or to the names in records.

1. A stated path that exists wins.
2. Otherwise the file's name may differ in letter case, in its ending, or by an upload's prefix, and
   the file may lie in any folder that the stated path and the annotation's place do not contradict.
3. A file goes only to the names that fit it best, so an image that another annotation names exactly
   is never a stand-in.
4. What is not found is missing.
"""

import collections
import functools
import os
import re
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from detection_ops.datasets.lookup.paths import (
    ANNOTATION_FOLDERS,
    GENERIC_FOLDERS,
    MASK_FOLDER,
    count_common_prefix,
    fold_case,
    get_stem,
    parse_folder_split,
    split_path,
    to_image_key,
)

TAKEN, AMBIGUOUS, MISSING = "taken", "ambiguous", "missing"

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio's
_HOST = re.compile(r"^([A-Za-z][\w+.-]+://[^/]*|[A-Za-z]:)")
_FORMAT_FOLDER = re.compile(r"(pascal.?)?voc|pascal|yolo.*|darknet|kitti|dota|labelme|txts?|jsons?")
_MASK_ENDINGS = (".png", ".bmp", ".gif", ".tif", ".tiff")
_FEW = 16  # Up to this many folders with a name are tested one by one.

Names = tuple[str, ...]


class Reference(NamedTuple):
    """An image as an annotation file names it.

    Attributes:
        name: A path from any system, a file name or a stem. An int finds "0001.jpg" too.
        origin: The path of the annotation file that has the name.
        split: The annotation's split, which decides between files that otherwise fit alike.
        is_stem: Whether `name` is known to lack its ending, so that "a.png" means "a.png.jpg".
    """

    name: str | int
    origin: str = ""
    split: str | None = None
    is_stem: bool = False


class Match(NamedTuple):
    """The file that a name stands for, or else the `problem` and some unused `namesakes`."""

    path: str | None
    problem: str | None = None  # TAKEN by a name that fits better, AMBIGUOUS or MISSING
    namesakes: Sequence[str] = ()


class _FolderNames(NamedTuple):
    """The path of a folder below the root, as names in lower case, and its split."""

    names: Names
    specific: Names  # without generic names such as "images" and "train"
    split: str | None


class ImageIndex:
    """Finds images by name, in linear time.

    Args:
        paths: The images' paths or names.
        root: The folder that they lie in. Its own name tells nothing about them.
        split_of: Gives the split of a folder. By default its path names it.

    Example:
        >>> index = ImageIndex(["images/val/0001.png", "images/val/garden.jpg"])
        >>> [match.path for match in index.match(["Garden", 1, "train/0001.png"])]
        ['images/val/garden.jpg', 'images/val/0001.png', None]
    """

    def __init__(
        self,
        paths: Iterable[str],
        root: str = "",
        split_of: Callable[[str], str | None] = lambda folder: parse_folder_split(
            split_path(folder)
        ),
    ) -> None:
        self._root, self._split_of = root, split_of
        self._mirrored = functools.cache(self._find_mirrored)
        self._in_folder: dict[str, list[str]] = collections.defaultdict(list)
        # A name's files by their folder: under its own key, and under those of other spellings.
        self._by_key: dict[str, dict[str, list[str]]] = {}
        self._by_other_key: dict[str | int, dict[str, list[str]]] = {}
        self._paths = dict.fromkeys(paths)
        for path in self._paths:
            folder, name = _split_folder(path)
            self._in_folder[folder].append(path)
            self._by_key.setdefault(key := _name_key(name), {}).setdefault(folder, []).append(path)
            other = int(key) if re.fullmatch("[0-9]{1,18}", key) else _UPLOAD_PREFIX.sub("", key)
            if other != key:
                self._by_other_key.setdefault(other, {}).setdefault(folder, []).append(path)
        self._places = {folder: self._describe_folder(folder) for folder in self._in_folder}
        self._containing: dict[Names, set[str]] = collections.defaultdict(set)
        self._equal_to: dict[Names, set[str]] = collections.defaultdict(set)
        for folder, place in self._places.items():
            self._equal_to[place.specific].add(folder)
            for run in (*_sublists(place.names), *_sublists(place.specific)):
                self._containing[run].add(folder)

    def _describe_folder(self, folder: str) -> _FolderNames:
        own = split_path(folder)
        names = tuple(map(fold_case, own[count_common_prefix(own, split_path(self._root)) :]))
        return _FolderNames(names, _drop_generic(names), self._split_of(folder))

    def namesakes(self, name: str | int) -> dict[str, list[str]]:
        """Returns the files that are called `name` in any spelling, grouped by folder."""
        key = _name_key(_split_folder(str(name))[1])
        found = self._by_key.get(key) or self._by_key.get(_UPLOAD_PREFIX.sub("", key))
        return found or self._by_other_key.get(name if isinstance(name, int) else key, {})

    def is_told_by(self, folder: str, name: str, origin: str) -> bool:
        """Returns whether the name of a `folder` is what tells `name` from files elsewhere.

        Labelling tools store an image's folder, which goes stale when files are moved. So it counts
        only if it exists, and no such image lies beside the annotation or in a generic folder.
        """
        home = self._describe_folder(os.path.dirname(origin)).specific
        stated, found = _drop_generic((fold_case(folder),)), self.namesakes(name)
        if stated not in self._containing or stated[0] in home:
            return False
        near = (x for end in range(len(home) + 1) for x in self._equal_to.get(home[:end], ()))
        return not any(x in found for x in near) and not self._containing[stated] >= found.keys()

    def list_images(self, origin: str, folder: str) -> list[str]:
        """Returns all images that the file `origin` could mean by a name in `folder`."""
        scope = _SearchScope(self, origin, tuple(split_path(fold_case(folder))), None, set(), ())
        return [path for each in sorted(scope.folders) for path in self._in_folder[each]]

    def match(
        self,
        references: Iterable[Reference | str | int],
        *,
        per_image: bool = False,
        stated_path: Callable[[str, str], str | None] | None = None,
    ) -> list[Match]:
        """Finds the file of each name. Pass them all at once, since they compete for the files.

        Args:
            references: The names. Equal ones that fit a file alike share it.
            per_image: Whether each annotation file describes one image, and so mirrors its path.
            stated_path: Given a name and its origin, returns the file at exactly that path, if
                any. By default that is the one among the index's own.
        """
        given = [self._unquote(x if isinstance(x, Reference) else Reference(x)) for x in references]
        groups = collections.defaultdict(list)
        for at, (name, origin, split, _) in enumerate(given):
            stated = tuple(split_path(fold_case(_split_folder(_HOST.sub("", str(name)))[0])))
            if per_image:  # All files of a folder are one group.
                origin = os.path.join(os.path.dirname(origin), "")
                stated = stated if _drop_generic(stated) else self._mirrored(origin) or stated
            groups[origin, stated, split].append(at)
        homes = {os.path.dirname(origin) for origin, _, _ in groups}
        annotated = {name for home in homes for name in self._describe_folder(home).specific}
        stated_path = stated_path or self._find_exact
        matches = [Match(None, MISSING)] * len(given)
        claims = collections.defaultdict(list)
        for (origin, stated, split), members in groups.items():
            names = [given[at] for at in members]
            scope = _SearchScope(self, origin, stated, split, annotated, names)
            exact = [None if x.is_stem else stated_path(str(x.name), x.origin) for x in names]
            for at, path, match in zip(members, exact, scope.choose(names, exact), strict=True):
                matches[at] = match
                claims[match.path].append((at, None if path else scope))
        for path, rivals in claims.items():
            for at in _find_losing_claims(given, path, rivals) if path and rivals[1:] else ():
                matches[at] = Match(None, TAKEN, [str(path)])
        return matches

    def _find_exact(self, name: str, origin: str) -> str | None:
        path = os.path.join(os.path.dirname(origin), name)
        return next((x for x in (path, os.path.normpath(path)) if x in self._paths), None)

    def _unquote(self, reference: Reference) -> Reference:
        """Decodes a name like "a%20b.jpg" as a URL, unless a file has exactly that name."""
        if "%" not in (name := str(reference.name)) or self.namesakes(name):
            return reference
        return reference._replace(name=urllib.parse.unquote(name))

    def _find_mirrored(self, folder: str) -> Names:
        """Returns the image folder that mirrors a label folder, as "images/a" does "labels/a"."""
        names = self._describe_folder(folder).names
        for at, name in reversed([*enumerate(names)]):
            if camera := re.fullmatch(r"label(_\d)", name):  # KITTI's
                return (f"image{camera[1]}",)
            if name in ANNOTATION_FOLDERS:
                has_twin = name == "labels" and (*names[:at], "images") in self._containing
                below = tuple(x for x in names[at + 1 :] if not _FORMAT_FOLDER.fullmatch(x))
                return ("images", *below) if has_twin else below
        return ()


class _SearchScope:
    """The folders to search for the names that one annotation file gives with one path."""

    def __init__(
        self,
        index: ImageIndex,
        origin: str,
        stated: Names,
        split: str | None,
        annotated: set[str],
        references: Sequence[Reference],
    ) -> None:
        """Takes in `annotated` the non-generic folder names of all annotation files."""
        self._index, self.stated, self._split, self._annotated = index, stated, split, annotated
        self._home = index._describe_folder(os.path.dirname(origin))
        self._origin = split_path(os.path.dirname(origin))
        # The search keeps to the stated folder and the annotation's own, if they hold images.
        own = (x for x in self._home.specific if not MASK_FOLDER.fullmatch(x))
        limits = [self._stated_folders(), *(index._containing.get((name,)) for name in own)]
        self._within = None
        for limit in sorted((x for x in limits if x is not None), key=len):
            self._within = limit if self._within is None else self._within & limit
        if _drop_generic(stated) and not self._within:  # The path may start at the root.
            self._within = index._equal_to.get(_drop_generic(stated), set())
        # "day1.csv" keeps to the folder "day1", if any of its images is there.
        named = (
            set() if _drop_generic(stated) else self._folders_named_in(fold_case(get_stem(origin)))
        )
        found = (named & index.namesakes(each.name).keys() for each in references)
        self._is_named = bool(named) and (not references or any(found))
        self._within = named if self._is_named else self._within
        self._allows = functools.cache(self._agrees_with)

    def _stated_folders(self) -> set[str] | None:
        """Returns the folders that contain the stated path, or else the longest end of it."""
        index, specific, home = self._index, _drop_generic(self.stated), self._home.specific
        whole = index._containing.get(self.stated) or index._containing.get(specific)
        if whole or not specific:
            return whole
        # Drops leading folders, which may be from another machine, and tries the annotation's.
        for start in range(1, len(specific) + 1):
            ends = [(*home[:length], *specific[start:]) for length in range(len(home) + 1)]
            if found := set().union(*(index._equal_to.get(end, ()) for end in ends)):
                return found
            if specific[start:] in index._containing:
                break
        return set()

    def _folders_named_in(self, name: str) -> set[str]:
        """Returns the folders whose name is one or more consecutive words of `name`."""
        gaps = [found.start() for found in re.finditer(r"[\W_]", name)]
        words = {name[start + 1 : end] for start in (-1, *gaps) for end in (*gaps, len(name))}
        runs = ((word,) for word in words - GENERIC_FOLDERS if not MASK_FOLDER.fullmatch(word))
        return {
            x for run in runs for x in self._index._containing.get(run, ()) if self._agrees_with(x)
        }

    def _agrees_with(self, folder: str) -> bool:
        place, home = self._index._places[folder], self._home
        if self._within is not None and folder not in self._within:
            return False
        # Only the end of the stated path counts, since its start may be from another machine.
        telling = [x for x in self.stated if x not in GENERIC_FOLDERS or parse_folder_split([x])]
        split = parse_folder_split(telling[-len(place.specific) - 1 :]) or home.split
        if split and place.split not in (None, split):
            return False
        # An annotation in "day2" does not take an image in "day1" if that has its own annotations.
        others = self._annotated.intersection(place.specific) - {*home.specific, *self.stated}
        return not others or set(home.specific) <= set(place.specific)

    @functools.cached_property
    def folders(self) -> list[str]:
        among = self._index._places if self._within is None else self._within
        return [*filter(self._allows, among)]

    def _candidates(self, reference: Reference) -> list[str]:
        found = self._index.namesakes(reference.name)
        folders = filter(self._allows, found) if len(found) <= _FEW else self.folders
        listed = (path for folder in folders for path in found.get(folder, ()))
        return sorted(x for x in listed if _score_spelling(reference, x) and not self._is_mask(x))

    def _is_mask(self, path: str) -> bool:
        """Returns whether `path` lies in a folder of masks that the annotation does not name."""
        if not path.lower().endswith(_MASK_ENDINGS):
            return False
        names = set(self._index._places[_split_folder(path)[0]].names)
        return any(map(MASK_FOLDER.fullmatch, names.difference(self.stated, self._home.names)))

    def choose(self, references: Sequence[Reference], exact: Sequence[str | None]) -> list[Match]:
        """Returns the best file for each name, ignoring other names. `exact` paths win."""
        found = [self._candidates(reference) for reference in references]
        chosen = [
            [path] if path else self._best(x, own)
            for x, path, own in zip(references, exact, found, strict=True)
        ]
        used = {best[0] for best in chosen if len(best) == 1}
        has_unused = not all(map(used.issuperset, found))
        # A folder holds masks or thumbnails if at least half of its matching files are unused,
        # because a better file has the same name.
        taken: collections.Counter[tuple[str, int]] = collections.Counter()
        passed = taken.copy()
        for reference, own, best in zip(references, found, chosen, strict=True):
            for path in own if has_unused and len(best) == 1 else ():
                place = _split_folder(path)[0], _score_spelling(reference, path)
                taken[place] += path in best
                passed[place] += path not in used
        matches = []
        for reference, stated, best in zip(references, exact, chosen, strict=True):
            places = ((_split_folder(x)[0], _score_spelling(reference, x)) for x in best)
            is_doubtful = has_unused and all(passed[x] >= max(taken[x], 1) for x in places)
            if not best or (is_doubtful and not stated):
                others = next(iter(self._index.namesakes(reference.name).values()), [])
                matches.append(Match(None, MISSING, best[:1] or others[:1]))
            else:
                matches.append(Match(None, AMBIGUOUS, best) if best[1:] else Match(best[0]))
        return matches

    def _best(self, reference: Reference, paths: list[str]) -> list[str]:
        ranks = [self.rank(reference, path) if paths[1:] else () for path in paths]
        top = max(ranks, default=())
        return [path for path, rank in zip(paths, ranks, strict=True) if rank == top]

    def rank(self, reference: Reference, path: str) -> tuple:
        """Scores how well a file fits a name that is not its exact path. Higher is better."""
        folder, name = _split_folder(path)
        place, last = self._index._places[folder], fold_case(os.path.basename(folder))
        return (
            count_common_prefix(reversed(place.names), reversed(self.stated)),
            bool(self.stated) and place.names == self.stated,
            not MASK_FOLDER.fullmatch(last),
            _score_spelling(reference, path),
            self._split is not None and place.split == self._split,
            self._is_named,
            count_common_prefix(split_path(folder), self._origin),
            _split_folder(str(reference.name))[1] in (name, get_stem(name)),
            place.specific == self._home.specific,
            last in ("images", "jpegimages"),
        )


def _find_losing_claims(
    given: list[Reference], path: str, rivals: list[tuple[int, Any]]
) -> list[int]:
    """Returns which of several names do not get a file. A name without a scope is exact."""
    if any(scope is None for _, scope in rivals):
        return [at for at, scope in rivals if scope]
    ranks = {at: scope.rank(given[at], path) for at, scope in rivals}
    top = max(ranks.values())
    best = {
        (x.stated, _split_folder(str(given[at].name))[1]) for at, x in rivals if ranks[at] == top
    }
    return [at for at, rank in ranks.items() if rank != top or len(best) > 1]


def _split_folder(path: str) -> tuple[str, str]:
    """Returns the folder and the file name of a path from any operating system."""
    path = path.strip()
    cut = max(path.rfind("/"), path.rfind("\\"))
    return path[: max(cut, 0)], path[cut + 1 :]


@functools.lru_cache(maxsize=4096)
def _name_key(name: str) -> str:
    """Returns "a" for both "A.JPG" and "a.webp.jpg"."""
    return to_image_key(to_image_key(name))


def _drop_generic(names: Names) -> Names:
    return tuple(name for name in names if name not in GENERIC_FOLDERS)


def _sublists(names: Names) -> Iterable[Names]:
    return (names[i:j] for i in range(len(names)) for j in range(i + 1, len(names) + 1))


def _score_spelling(reference: Reference, path: str) -> int:
    """Scores how closely a file's name matches, from 4 for equal to 0 for another image."""
    if isinstance(reference.name, int):
        return 1
    name, file = (
        _UPLOAD_PREFIX.sub("", fold_case(_split_folder(x)[1])) for x in (reference.name, path)
    )
    file_stem = to_image_key(file)
    if reference.is_stem:
        ways = [name == file_stem, name == file, False, name == to_image_key(file_stem)]
    else:
        bare = to_image_key(name)
        ways = [name == file, name == file_stem, bare == file_stem, bare == to_image_key(file_stem)]
    return 4 - [*ways, True].index(True)
