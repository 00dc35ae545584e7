"""Tells a file's type, its split and its image from its path."""

import functools
import itertools
import operator
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from detection_ops.errors import UsageError

LABEL_MAP = "label_map.pbtxt"
SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}\.tfrecord")
SPLIT_NAME = re.compile(r"\w[\w.-]{0,49}")
IMAGE_ENDINGS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".mpo", ".jp2", ".ppm", ".pgm", ".heic"}
)

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ANNOTATION_FOLDERS = ("annotations", "annotation", "labels", "label", "anns", "ann", "xml", "xmls")
# Folder names that only say what is inside, and so do not distinguish images.
GENERIC_FOLDERS = frozenset(
    {*ANNOTATION_FOLDERS, "images", "image", "imgs", "img", "jpegimages", "photos", "pictures"}
    | {"frames", "data", "dataset", "..", *_SPLITS}
)
# Words beside which a split word still names a split, as in "VisDrone2019-DET-test-dev.zip".
_FILLER = GENERIC_FOLDERS | {"set", "obj", "dev", "challenge", "vis", "drone", "det", "zip"}
_JOINED = re.compile(f"({'|'.join(_SPLITS)})(set|dataset|data|images|imgs|labels)")  # "trainset"
MASK_FOLDER = re.compile(
    r"mask|(.*[_ -])?(masks|gt|seg|trimaps|pixelmaps)|segmentation(s|class|object)?|panoptic.*",
    re.IGNORECASE,
)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()
    return re.findall(r"[^\W\d_]+", _JOINED.sub(r"\1 \2", spaced))


@functools.lru_cache(maxsize=4096)
def parse_split(name: str, *, loosely: bool = False) -> str | None:
    """Returns the split in "valid" or "train2017", and `loosely` in "instances_val2017"."""
    words = set(_words(name))
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    return splits.pop() if len(splits) == 1 and (loosely or words <= _FILLER) else None


def parse_folder_split(names: Sequence[str]) -> str | None:
    """Returns the split of the last folder in `names` that is named after one."""
    return next(filter(None, map(parse_split, reversed(names))), None)


def parse_sibling_splits(names: Iterable[str]) -> dict[str, str]:
    """Returns the split in each name, if the names have at least two different splits.

    So "train_day" and "test_night" are splits, but "test_tube" beside "beaker" is not.
    """
    found = {x: parse_split(re.sub("(?i)train_?val", " train", x), loosely=True) for x in names}
    splits = {name: split for name, split in found.items() if split}
    return splits if len(set(splits.values())) > 1 else {}


def is_record_name(path: str) -> bool:
    return bool(re.search(r"(?i)\.(tf)?records?(-\d+-of-\d+)?(\.gz)?$", path))


def check_split(split: str) -> None:
    if not SPLIT_NAME.fullmatch(split):
        raise UsageError(
            f'"{split}" cannot name a split, since it becomes part of a file name. '
            'Use letters, digits, "_", "-" and ".".'
        )


def get_extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def split_path(name: str) -> list[str]:
    """Returns the components of a path from any operating system."""
    return [part for part in name.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def get_stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def fold_case(text: str) -> str:
    """Removes differences of letter case, and of how accents are encoded."""
    return unicodedata.normalize("NFC", text).casefold()


def to_image_key(name: str) -> str:
    """Returns a file name in lower case and without its image extension."""
    base, dot, last = name.rpartition(".")
    return fold_case(base if dot and f".{last.lower()}" in IMAGE_ENDINGS else name)


def count_common_prefix(first: Iterable[str], second: Iterable[str]) -> int:
    """Returns how many items two sequences have in common at their start."""
    return sum(itertools.takewhile(bool, map(operator.eq, first, second)))


def walk(root: str) -> Iterator[str]:
    """Yields the visible files under `root` in name order, following links but not loops."""

    def visit(folder: str, above: tuple[str, ...]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if any(os.path.join(path, "").startswith(os.path.join(real, "")) for path in above):
            return
        with os.scandir(folder) as scan:
            found = sorted((item.name, item.is_dir()) for item in scan)
        for name, is_folder in found:
            if name.startswith((".", "~$")) or name in ("__MACOSX", "lost+found"):
                continue
            if not is_folder:
                yield os.path.join(folder, name)
            elif os.access(os.path.join(folder, name), os.R_OK | os.X_OK):
                yield from visit(os.path.join(folder, name), (*above, real))

    return visit(root, ())
