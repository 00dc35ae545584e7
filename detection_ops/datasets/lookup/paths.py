"""What the names of files and folders say: their kind, their split, and their image."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterator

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
_ANNOTATION_FOLDERS = ("annotations", "annotation", "labels", "label", "anns", "ann", "xml", "xmls")
_FILLER = {*_ANNOTATION_FOLDERS, "images", "image", "imgs", "img", "data", "set", "obj", "dev"}
MASK_FOLDER = re.compile(
    r"mask|(.*[_ -])?(masks|gt|seg|trimaps|pixelmaps)|segmentation(s|class|object)?|panoptic.*",
    re.IGNORECASE,
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio's


@functools.lru_cache(maxsize=4096)
def split_named(name: str, *, loosely: bool = False) -> str | None:
    """The split that "valid" or "train2017" names, or `loosely` "instances_val2017" too."""
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))
    splits = {_SPLITS[word] for word in words if word in _SPLITS}
    if len(splits) == 1 and (loosely or words <= _FILLER | _SPLITS.keys()):
        return splits.pop()
    return None


def ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def parts(name: str) -> list[str]:
    """The components of a path written on any system."""
    return [part for part in name.strip().replace("\\", "/").split("/") if part not in ("", ".")]


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def image_key(name: str) -> str:
    """A file name without case and image ending: what an annotation and its image share."""
    base, dot, last = name.rpartition(".")
    return fold(base if dot and f".{last.lower()}" in IMAGE_ENDINGS else name)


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
