"""Files to pixels. OpenCV reads the usual ones, and TensorFlow has the last word on the rest."""

import functools
import struct
import zlib
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.render.opencv.frames import Pair
from detection_ops.engine.render.slots import Values
from detection_ops.images import headers
from detection_ops.images.codecs import EncodedImage
from detection_ops.images.masks import PLAIN_GRAY, StoredMasks

Patch = tuple[int, int, np.ndarray] | None
"""The top, the left and the 0 or 1 pixels of a part of a mask outside which it is 0, or None."""

# These flags only scale. The color is another bit.
_REDUCED = (0, *(getattr(cv2, f"IMREAD_REDUCED_GRAYSCALE_{ratio}") for ratio in (2, 4, 8)))
_RGB = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
_GRAY = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
_SCAN, _PROGRESSIVE, _END = b"\xff\xda", b"\xff\xc2", b"\xd9"
_WITHIN_A_SCAN = bytes([0x00, 0xFF, *range(0xD0, 0xD8)])  # A stuffed byte, fill, and restarts.

# TensorFlow can decode a window alone, but needs up to a third longer for the same work. Of that
# work, this much is done for every row down to the window's last, and the rest for its pixels.
_ENTROPY_WORK, _WORTH_A_WINDOW = 0.6, 0.75


class Undecodable(Exception):
    """A file's compressed pixels are damaged."""


def jpeg_window(
    data: bytes, size: Pair, ys: slice, xs: slice, level: int
) -> Callable[[], np.ndarray]:
    """What gives those RGB pixels of a JPEG file, which is of `size` after `level` halvings.

    Both decoders use the accurate inverse DCT, and so agree.
    """
    height, width = ys.stop - ys.start, xs.stop - xs.start

    def by_tensorflow() -> Callable[[], np.ndarray]:
        with _tf_compat.eager_mode(), tf.device("CPU"):
            given = tf.constant(data), tf.constant((ys.start, xs.start, height, width))
        options = {"channels": 3, "ratio": 1 << level, "dct_method": "INTEGER_ACCURATE"}
        decode = functools.partial(tf.io.decode_and_crop_jpeg, *given, **options)
        return functools.partial(_by_tensorflow, decode, (height, width))

    work = _ENTROPY_WORK * ys.stop + (1 - _ENTROPY_WORK) * height * width / size[1]
    if work <= _WORTH_A_WINDOW * size[0] or not _is_usual(data):
        return by_tensorflow()
    file, flags = np.frombuffer(data, np.uint8), _RGB | _REDUCED[level]

    def whole() -> np.ndarray:
        if (pixels := cv2.imdecode(file, flags)) is None or pixels.shape[:2] != size:
            return by_tensorflow()()
        return pixels[ys, xs]

    return whole


def _is_usual(jpeg: bytes) -> bool:
    """Whether OpenCV would report any damage.

    It does not where a marker cuts the only scan short, and gives grey for the rest of the image.
    """
    at = 2
    while (code := jpeg[at : at + 2]) != _SCAN:
        if code == _PROGRESSIVE or not b"\xff\xc0" <= code < b"\xff\xff":
            return code == _PROGRESSIVE
        at += 2 + int.from_bytes(jpeg[at + 2 : at + 4], "big")
    scan = np.frombuffer(jpeg, np.uint8, offset=at + 1)
    codes = scan[1:].take((scan[:-1] == 0xFF).nonzero()[0])
    return codes.tobytes().translate(None, _WITHIN_A_SCAN).startswith(_END)


def image(encoded: Any, values: Values) -> np.ndarray:
    """`EncodedImage.decode`, for one of slots."""
    data, kind, size = values[encoded.data], values[encoded.format], values[encoded.size]

    def decode() -> tf.Tensor:
        if kind == headers.PNG:  # Common enough to be spared the choice among all decoders.
            return tf.raw_ops.DecodeImage(contents=data, channels=3, expand_animations=False)
        with tf.device("CPU"):
            parts = tf.constant(data), tf.constant(size), tf.constant(kind)
            return EncodedImage(*parts, encoded.use_tensorflow_io).decode()

    return _by_tensorflow(decode, tuple(size))


def mask(stored: Any, values: Values, row: int) -> Patch:
    """`StoredMasks.decode`, for `StoredMasks` of slots."""
    pngs, size, index = values[stored.pngs], tuple(values[stored.size]), values[stored.rows][row]
    numbers, data = values[stored.numbers], pngs[index] if len(pngs) else b""
    levels: Any = None
    if not data:
        levels = (np.asarray(numbers[index]) > 0).view(np.uint8)
    elif data[16:29] == struct.pack(">IIBI", size[1], size[0], 1, 0):
        if (packed := _packed_bits(data, size)) is not None:
            left, top, width, height = cv2.boundingRect(packed)
            bits = np.unpackbits(packed[top : top + height, left : left + width], 1)
            return (top, 8 * left, bits[:, : size[1] - 8 * left]) if width else None
    elif data[24:26] in PLAIN_GRAY:
        levels = cv2.imdecode(np.frombuffer(data, np.uint8), _GRAY)

    def decode() -> tf.Tensor:
        with tf.device("CPU"):
            files = tf.constant([data] if data else [], tf.string)
            own = tf.zeros([1, 0, 0]) if data else tf.constant(numbers[index])[None]
            one = StoredMasks(files, own, tf.constant([0]), tf.constant(size), stored.resize)
            return one.levels(0)

    if levels is None or levels.shape != size:
        levels = _by_tensorflow(decode, size)
    left, top, width, height = cv2.boundingRect(levels)
    return (
        (top, left, np.minimum(levels[top : top + height, left : left + width], 1))
        if width
        else None
    )


def _packed_bits(data: bytes, size: Pair) -> np.ndarray | None:
    """A plain 1-bit PNG file's rows, eight pixels to a byte, which is four times as quick.

    Its filters work on bytes, so under another header it is an 8-bit file of those bytes.
    """
    header = struct.pack(">4sIIBI", b"IHDR", -(-size[1] // 8), size[0], 8, 0)
    narrow = b"".join((data[:12], header, zlib.crc32(header).to_bytes(4, "big"), data[33:]))
    return cv2.imdecode(np.frombuffer(narrow, np.uint8), _GRAY)


def _by_tensorflow(decode: Callable[[], tf.Tensor], size: tuple[int, ...]) -> np.ndarray:
    try:
        with _tf_compat.eager_mode():
            pixels = np.asarray(memoryview(decode()))
    except (tf.errors.OpError, UnicodeDecodeError):  # Its error may quote the bad bytes.
        raise Undecodable from None
    if pixels.shape[:2] != size:
        raise Undecodable
    return pixels
