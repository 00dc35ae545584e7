"""Image bytes as a record needs them: JPEG or PNG, upright, and untouched where possible."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from detection_ops.datasets.annotations import FIXED, WARNING
from detection_ops.errors import DataError, UsageError
from detection_ops.images.orientation import TAG, TURNS, UPRIGHT, Turn

_ENDINGS = {"jpeg": b"\xff\xd9", "png": b"IEND\xaeB`\x82"}
_FORMATS = {"JPEG": "jpeg", "MPO": "jpeg", "PNG": "png"}
# Naming the codecs keeps Pillow from handing a disguised PostScript file to Ghostscript.
_CODECS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
_PNG_TAIL = 1 << 18  # An eXIf chunk after the pixels is sought in this many last bytes.


class Prepared(NamedTuple):
    encoded: bytes
    format: str  # "jpeg" or "png"
    size: tuple[int, int]  # (width, height) of `encoded`
    upright_size: tuple[int, int]  # of the source, as a viewer shows it
    turn: Turn
    notes: list[tuple[str, str]]  # (action, reason)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Hides Pillow's warnings of odd EXIF data and of large images. It is not safe in threads."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def prepare(content: bytes, max_side: int | None = None, *, exif: bool = True) -> Prepared:
    """Raises DataError if `content` is no image or is cut short. `exif` applies its rotation."""
    with _explained(content):
        return _prepare(content, max_side, exif)


@contextlib.contextmanager
def _explained(content: bytes) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError:
        if content.startswith(b"version https://git-lfs"):
            raise DataError('it is a Git LFS pointer; run "git lfs pull"') from None
        raise DataError("it is in no known image format" if content else "it is empty") from None
    except UNREADABLE as error:
        raise DataError(str(error)) from None


def turned_sizes(path: str) -> tuple[tuple[int, int], tuple[int, int]] | None:
    """The stored and the upright (width, height) of an image file, if it has an EXIF rotation."""
    try:
        with open(path, "rb") as stream, quietly():
            turn, stored = _orientation(open_image(stream))
    except UNREADABLE:
        return None  # `prepare` reports it.
    return None if turn == UPRIGHT else (stored, turn.size(stored))


def upright_size(content: bytes | IO[bytes]) -> tuple[int, int]:
    with quietly():
        turn, stored = _orientation(open_image(content))
    return turn.size(stored)


def check_max_side(max_side: int | None) -> int | None:
    if max_side is not None and (not isinstance(max_side, int | np.integer) or max_side < 1):
        raise UsageError(f"max_side must be a whole number of 1 or more. Received: {max_side!r}")
    return max_side


def upright(image: Image.Image) -> np.ndarray:
    """The uint8 pixels as a viewer shows them."""
    return exif_turn(image).pixels(np.asarray(as_eight_bit(image)))


def rgb(content: bytes, exif: bool = True) -> np.ndarray:
    """A file's uint8 `[H, W, 3]` pixels, upright if `exif`. Raises DataError as `prepare` does."""
    with _explained(content), quietly():
        image = open_image(content)
        pixels = np.asarray(as_eight_bit(image).convert("RGB"))
        return exif_turn(image).pixels(pixels) if exif else pixels


def open_image(content: bytes | IO[bytes]) -> Image.Image:
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        return Image.open(stream, formats=_CODECS[:2])
    except Image.UnidentifiedImageError:
        Image.init()
        return Image.open(stream, formats=[c for c in _CODECS if c in Image.OPEN])


def _orientation(image: Any) -> tuple[Turn, tuple[int, int]]:
    """The EXIF rotation and the stored size of an image that is not yet loaded."""
    if image.format != "TIFF":
        return exif_turn(image), image.size
    return TURNS.get(image.tag_v2.get(TAG), UPRIGHT), (image.tag_v2[256], image.tag_v2[257])


def _prepare(content: bytes, max_side: int | None, exif: bool) -> Prepared:
    image = open_image(content)
    kind = _FORMATS.get(image.format or "")
    turn, original = _orientation(image) if exif or not kind else (UPRIGHT, image.size)
    shown = size = turn.size(original)
    changes = []
    if kind is None:
        changes.append(f"{image.format} images, stored as JPEG or PNG for TensorFlow to read")
    if turn != UPRIGHT:
        changes.append("images with an EXIF rotation, turned upright")
    if max_side and max(shown) > max_side:
        width, height = (max(1, round(side * max_side / max(shown))) for side in shown)
        size = (width, height)
        changes.append(f"images scaled down to a longer side of {max_side}")
    notes = [(FIXED, change) for change in changes]
    if _is_dim(image, content):
        reason = "16-bit images of low range, nearly blank in 8 bits; scale their values to 65535"
        notes.append((WARNING, reason))
    if kind and not changes:
        if not content.endswith(_ENDINGS[kind]):
            # Either cut short, which raises, or followed by extra bytes.
            open_image(content).load()
        return Prepared(content, kind, size, shown, turn, notes)

    lossy = kind == "jpeg" or (image.format in ("WEBP", "AVIF") and b"VP8L" not in content[:64])
    left = UPRIGHT if image.format == "TIFF" else turn  # Pillow turns a TIFF as it loads it.
    stored = left.size(size)
    image.draft(None, (2 * stored[0], 2 * stored[1]))
    image = as_eight_bit(image).resize(stored, Image.Resampling.BICUBIC)
    kind = "jpeg" if lossy else "png"
    return Prepared(encode(left.pixels(np.asarray(image)), kind), kind, size, shown, turn, notes)


def _is_dim(image: Any, content: bytes) -> bool:
    """Whether an image of 16 bits uses under a quarter of their range."""
    bits = max(image.tag_v2.get(258, (8,))) if image.format == "TIFF" else 8
    deep = image.mode.startswith("I") or bits > 8 or (image.format == "PNG" and content[24] > 8)
    return deep and np.ptp(np.asarray(as_eight_bit(image))) < 64


def encode(pixels: np.ndarray, kind: str) -> bytes:
    """Encodes `[H, W]` or `[H, W, 3]` uint8, or `[H, W]` bool, as "jpeg" or "png"."""
    stream = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(stream, kind, quality=95)
    return stream.getvalue()


def exif_turn(image: Image.Image) -> Turn:
    """The rotation that is still to be applied to the pixels that Pillow gives."""
    try:
        if image.format == "PNG" and (stream := getattr(image, "fp", None)):
            stream.seek(max(0, stream.seek(0, io.SEEK_END) - _PNG_TAIL))
            if b"eXIf" in stream.read():
                image.load()  # Pillow reads the chunks after the pixels only with them.
        if "exif" not in image.info or image.format == "TIFF":
            return UPRIGHT
        exif = Image.Exif()
        exif.load(image.info["exif"])
        return TURNS.get(exif.get(TAG, 1), UPRIGHT)
    except Exception:  # Viewers show an image with broken EXIF data as it is stored.
        return UPRIGHT


def as_eight_bit(image: Image.Image) -> Image.Image:
    """Gray or RGB, as TensorFlow would decode it: the high byte of 16, and no alpha."""
    if image.mode == "F":
        raise ValueError("its pixels are floats of an unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
