"""Image bytes as a record needs them: JPEG or PNG, upright, and untouched where possible."""

import io
import struct
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image

from detection_ops.errors import DataError, UsageError
from detection_ops.images.orientation import TAG, TURNS, UPRIGHT, Turn

_ENDINGS = {"jpeg": b"\xff\xd9", "png": b"IEND\xaeB`\x82"}
_FORMATS = {"JPEG": "jpeg", "MPO": "jpeg", "PNG": "png"}
_PLAIN_SEGMENTS = frozenset({0xC4, 0xDB, 0xDD, 0xFE, *range(0xE0, 0xF0)})  # tables and metadata
# Naming the codecs keeps Pillow from handing a disguised PostScript file to Ghostscript.
_CODECS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")


class Prepared(NamedTuple):
    encoded: bytes
    format: str  # "jpeg" or "png"
    size: tuple[int, int]  # (width, height) of `encoded`
    upright_size: tuple[int, int]  # of the source, as a viewer shows it
    turn: Turn
    changes: list[str]


def prepare(content: bytes, max_side: int | None = None) -> Prepared:
    """Raises DataError if `content` is no image or is cut short."""
    size = _plain_jpeg_size(content)
    if size and not (max_side and max(size) > max_side):
        return Prepared(content, "jpeg", size, size, UPRIGHT, [])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns of odd EXIF data and of large images.
            return _prepare(content, max_side)
    except Image.UnidentifiedImageError:
        if content.startswith(b"version https://git-lfs"):
            raise DataError('it is a Git LFS pointer; run "git lfs pull"') from None
        raise DataError("it is in no known image format" if content else "it is empty") from None
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise DataError(str(error)) from None


def _plain_jpeg_size(content: bytes) -> tuple[int, int] | None:
    """The size of a whole, ordinary JPEG with no EXIF data, at a tenth of Pillow's cost."""
    if not (content.startswith(b"\xff\xd8") and content.endswith(_ENDINGS["jpeg"])):
        return None
    at, size = 2, None
    while at + 10 <= len(content) and content[at] == 0xFF:
        marker = content[at + 1]
        if marker == 0xDA:  # The pixels start.
            return size
        if marker in (0xC0, 0xC1, 0xC2):
            bits, height, width, channels = struct.unpack_from(">BHHB", content, at + 4)
            size = (
                (width, height) if bits == 8 and width and height and channels in (1, 3) else None
            )
        elif marker not in _PLAIN_SEGMENTS or content.startswith(b"Exif", at + 4):
            return None
        at += 2 + (content[at + 2] << 8 | content[at + 3])
    return None


def check_max_side(max_side: int | None) -> int | None:
    if max_side is not None and (not isinstance(max_side, int | np.integer) or max_side < 1):
        raise UsageError(f"max_side must be a whole number of 1 or more. Received: {max_side!r}")
    return max_side


def upright(image: Image.Image) -> np.ndarray:
    """The uint8 pixels as a viewer shows them."""
    return exif_turn(image).pixels(np.asarray(as_eight_bit(image)))


def open_image(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=_CODECS[:2])
    except Image.UnidentifiedImageError:
        Image.init()
        return Image.open(io.BytesIO(content), formats=[c for c in _CODECS if c in Image.OPEN])


def _prepare(content: bytes, max_side: int | None) -> Prepared:
    image = open_image(content)
    kind = _FORMATS.get(image.format or "")
    if kind is None:
        image.load()  # This also turns a TIFF upright.
    turn = exif_turn(image)
    shown = size = turn.size(image.size)
    changes = []
    if kind is None:
        changes.append(f"{image.format} images, stored as JPEG or PNG for TensorFlow to read")
    if turn != UPRIGHT:
        changes.append("images with an EXIF rotation, turned upright")
    if max_side and max(shown) > max_side:
        width, height = (max(1, round(side * max_side / max(shown))) for side in shown)
        size = (width, height)
        changes.append(f"images scaled down to a longer side of {max_side}")
    if kind and not changes:
        if not content.endswith(_ENDINGS[kind]):
            image.load()  # Either cut short, which raises, or followed by harmless extra bytes.
        return Prepared(content, kind, size, shown, turn, changes)

    lossy = kind == "jpeg" or (image.format in ("WEBP", "AVIF") and b"VP8L" not in content[:64])
    stored = turn.size(size)
    image.draft(None, (2 * stored[0], 2 * stored[1]))
    image = as_eight_bit(image).resize(stored, Image.Resampling.BICUBIC)
    kind = "jpeg" if lossy else "png"
    return Prepared(encode(turn.pixels(np.asarray(image)), kind), kind, size, shown, turn, changes)


def encode(pixels: np.ndarray, kind: str) -> bytes:
    """Encodes `[H, W]` or `[H, W, 3]` uint8, or `[H, W]` bool, as "jpeg" or "png"."""
    stream = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(stream, kind, quality=95)
    return stream.getvalue()


def exif_turn(image: Image.Image) -> Turn:
    if "exif" not in image.info or image.format == "TIFF":
        return UPRIGHT
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return TURNS.get(exif.get(TAG, 1), UPRIGHT)
    except Exception:  # Viewers show an image with broken EXIF data as it is stored.
        return UPRIGHT


def as_eight_bit(image: Image.Image) -> Image.Image:
    """Grey or RGB, as TensorFlow would decode it: the high byte of 16, and no alpha."""
    if image.mode == "F":
        raise ValueError("its pixels are floats of an unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
