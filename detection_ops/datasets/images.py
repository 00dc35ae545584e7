"""Prepares images for records: as upright JPEG or PNG, with their bytes unchanged if possible."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from detection_ops.datasets.annotations import FIXED, WARNING, Entry
from detection_ops.errors import DataError, UsageError
from detection_ops.images.orientation import TAG, TURNS, UPRIGHT, Turn

_ENDINGS = {"jpeg": b"\xff\xd9", "png": b"IEND\xaeB`\x82"}
_FORMATS = {"JPEG": "jpeg", "MPO": "jpeg", "PNG": "png"}
# Naming the codecs keeps Pillow from handing a disguised PostScript file to Ghostscript.
_CODECS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")
UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
MAX_PIXELS = 179_000_000  # Pillow refuses larger images.
_BITS = 258  # TIFF's tag for the bits of each channel.
_PNG_TAIL = 1 << 18  # An eXIf chunk after the pixels is sought in this many last bytes.
_LOW_RANGE = 2**14  # Sensors give 10, 12 or 14 bits.


class BitDepthError(DataError):
    """An image's bit depth is unknown. This stops the conversion, as other images share it."""


class PreparedImage(NamedTuple):
    encoded: bytes
    format: str  # "jpeg" or "png"
    size: tuple[int, int]  # (width, height) of `encoded`
    upright_size: tuple[int, int]  # of the source, as a viewer shows it
    turn: Turn
    notes: list[tuple[str, str]]  # (action, reason)


@contextlib.contextmanager
def ignore_warnings() -> Iterator[None]:
    """Hides Pillow's warnings about EXIF data and large images. It is not thread-safe."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def prepare(
    content: bytes,
    max_side: int | None = None,
    bit_depth: int | None = None,
    *,
    exif: bool = True,
    pixels: bool = True,
) -> PreparedImage:
    """Returns an image as a record stores it. Raises DataError if it is no image or truncated.

    `exif` applies its EXIF rotation. Without `pixels` it is only measured, and `encoded` is empty.
    """
    with _explain_errors(content):
        return _prepare(content, max_side, bit_depth, exif, pixels)


@contextlib.contextmanager
def _explain_errors(content: bytes) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError:
        if content.startswith(b"version https://git-lfs"):
            raise DataError('it is a Git LFS pointer; run "git lfs pull"') from None
        raise DataError("it is in no known image format" if content else "it is empty") from None
    except BitDepthError:
        raise
    except UNREADABLE as error:
        raise DataError(str(error)) from None


def read_header(entry: Entry) -> tuple[tuple[int, int], Turn] | None:
    """Returns the stored (width, height) of an entry's image, and its EXIF rotation."""
    try:
        with (
            io.BytesIO(entry.content()) if entry.content else open(str(entry.path), "rb") as stream
        ):
            turn, stored = _read_orientation(open_image(stream))
    except UNREADABLE:
        return None  # `prepare` reports it.
    return stored, turn


def check_options(max_side: int | None, bit_depth: int | None) -> None:
    if max_side is not None and (not isinstance(max_side, int | np.integer) or max_side < 1):
        raise UsageError(f"max_side must be a whole number of 1 or more. Received: {max_side!r}")
    if bit_depth is not None and not (isinstance(bit_depth, int) and 8 <= bit_depth <= 16):
        raise UsageError(f"bit_depth must be a whole number from 8 to 16. Received: {bit_depth!r}")


def to_upright_pixels(image: Image.Image) -> np.ndarray:
    """Returns the uint8 pixels as a viewer shows them."""
    return read_exif_rotation(image).pixels(np.asarray(to_eight_bit(image)))


def decode_rgb(content: bytes, exif: bool = True, bit_depth: int | None = None) -> np.ndarray:
    """Decodes a file to uint8 `[H, W, 3]`, upright if `exif`. Raises as `prepare` does."""
    with _explain_errors(content), ignore_warnings():
        image = open_image(content)
        deep = _decode_high_depth(image, content) if bit_depth else None
        shown = _scale_depth(deep, bit_depth) if bit_depth and deep is not None else image
        pixels = np.asarray(to_eight_bit(shown).convert("RGB"))
        return read_exif_rotation(image).pixels(pixels) if exif else pixels


def open_image(content: bytes | IO[bytes]) -> Image.Image:
    stream = io.BytesIO(content) if isinstance(content, bytes) else content
    try:
        return Image.open(stream, formats=_CODECS[:2])
    except Image.UnidentifiedImageError:
        Image.init()
        return Image.open(stream, formats=[c for c in _CODECS if c in Image.OPEN])


def _read_orientation(image: Any) -> tuple[Turn, tuple[int, int]]:
    """Returns the EXIF rotation and the stored size of an image that is not yet loaded."""
    if image.format != "TIFF":
        return read_exif_rotation(image), image.size
    return TURNS.get(image.tag_v2.get(TAG), UPRIGHT), (image.tag_v2[256], image.tag_v2[257])


def _prepare(
    content: bytes, max_side: int | None, bit_depth: int | None, exif: bool, pixels: bool
) -> PreparedImage:
    image = open_image(content)
    kind = _FORMATS.get(image.format or "")
    turn, original = _read_orientation(image) if exif or not kind else (UPRIGHT, image.size)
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
    if not pixels:
        return PreparedImage(b"", "", size, shown, turn, [])
    scaled, notes = None, []
    if (deep := _decode_high_depth(image, content)) is not None:
        if (bits := _choose_bit_depth(image, int(deep.max()), bit_depth)) < 16:
            scaled = _scale_depth(deep, bits)
            changes.append(f"images of {bits} bits, scaled to 8")
        elif np.ptp(deep) < _LOW_RANGE:
            notes.append(
                (WARNING, "16-bit images of low range, which have little contrast in 8 bits")
            )
    notes += [(FIXED, change) for change in changes]
    if kind and not changes:
        if not content.endswith(_ENDINGS[kind]):
            # Either cut short, which raises, or followed by extra bytes.
            open_image(content).load()
        return PreparedImage(content, kind, size, shown, turn, notes)

    lossy = kind == "jpeg" or (image.format in ("WEBP", "AVIF") and b"VP8L" not in content[:64])
    left = UPRIGHT if image.format == "TIFF" else turn  # Pillow turns a TIFF as it loads it.
    stored = left.size(size)
    image.draft(None, (2 * stored[0], 2 * stored[1]))
    image = (scaled or to_eight_bit(image)).resize(stored, Image.Resampling.BICUBIC)
    kind = "jpeg" if lossy else "png"
    return PreparedImage(
        encode(left.pixels(np.asarray(image)), kind), kind, size, shown, turn, notes
    )


def _decode_high_depth(image: Any, content: bytes) -> np.ndarray | None:
    """Returns `[H, W]` or `[H, W, 3]` values if the file has more than 8 bits per channel."""
    if image.mode.startswith("I") and image.format != "PPM":  # Pillow scales that one itself.
        return np.asarray(image).clip(0, 65535)
    is_deep_tiff = image.format == "TIFF" and 16 in image.tag_v2.get(_BITS, ())
    if not (is_deep_tiff or (image.format == "PNG" and content[24] == 16)):
        return None
    import cv2  # Pillow keeps only the high byte of a color file.

    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("its pixels are damaged")
    return pixels[..., 2::-1] if pixels.ndim == 3 else pixels


def _choose_bit_depth(image: Any, brightest: int, stated: int | None) -> int:
    """Returns how many bits per channel are in use. Only a TIFF file can state that itself."""
    own = max(image.tag_v2.get(_BITS, [16])) if image.format == "TIFF" else 16
    bits = own if 8 < own < 16 else stated
    if bits is None and brightest < _LOW_RANGE:
        raise BitDepthError(
            f"it is a 16-bit file whose values end at {brightest:,}, which would be nearly black "
            "in 8 bits. State how many bits the camera gives with --bit_depth, such as 10, 12 or 16"
        )
    if bits is not None and brightest >= 2**bits:
        raise BitDepthError(
            f"it has the value {brightest:,}, which {bits} bits cannot hold. Raise --bit_depth"
        )
    return bits or 16


def is_one_color(content: bytes) -> bool:
    """Returns whether an image is blank. A file that cannot be read is not."""
    try:
        pixels = decode_rgb(content, exif=False)
    except DataError:
        return False
    return bool((pixels == pixels[0, 0]).all())


def is_nearly_black(image: Image.Image, content: bytes) -> bool:
    """Returns whether a 16-bit PNG file would be nearly black once it is cut to 8 bits."""
    try:
        pixels = _decode_high_depth(image, content) if image.format == "PNG" else None
    except (OSError, ValueError):  # The reader reports damage.
        return False
    return pixels is not None and 0 < pixels.max() < _LOW_RANGE


def _scale_depth(pixels: np.ndarray, bits: int) -> Image.Image:
    return Image.fromarray((pixels >> (bits - 8)).clip(0, 255).astype(np.uint8))


def encode(pixels: np.ndarray, kind: str) -> bytes:
    """Encodes `[H, W]` or `[H, W, 3]` uint8, or `[H, W]` bool, as "jpeg" or "png"."""
    stream = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(stream, kind, quality=95)
    return stream.getvalue()


def read_exif_rotation(image: Image.Image) -> Turn:
    """Returns the rotation that must still be applied to the pixels that Pillow gives."""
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


def to_eight_bit(image: Image.Image) -> Image.Image:
    """Converts to gray or RGB as TensorFlow does: it keeps the high byte and drops alpha."""
    if image.mode == "F":
        raise ValueError("its pixels are floats of an unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    return image.convert("L" if image.mode in ("1", "L", "LA") else "RGB")
