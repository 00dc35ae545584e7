"""Files to pixels. OpenCV reads the usual ones, and TensorFlow has the last word on the rest."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.render.opencv.slots import Values
from detection_ops.images import headers
from detection_ops.images.codecs import EncodedImage
from detection_ops.images.masks import PLAIN_GRAY, StoredMasks

# These flags only scale. The color is another bit.
_REDUCED = (
    0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8
)  # fmt: skip
_AS_STORED = cv2.IMREAD_IGNORE_ORIENTATION


class Undecodable(Exception):
    """A file's compressed pixels are damaged."""


def image(encoded: Any, values: Values, level: int) -> tuple[np.ndarray, int]:
    """The RGB pixels of an `EncodedImage` of slots, and how often they are halved: 0 or `level`."""
    data, kind, (height, width) = values[encoded.data], values[encoded.format], values[encoded.size]
    if kind == headers.JPEG:
        flags = cv2.IMREAD_COLOR_RGB | _AS_STORED | _REDUCED[level]
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is not None and pixels.shape[:2] == (-(-height >> level), -(-width >> level)):
            return pixels, level

    def decode() -> tf.Tensor:
        if kind == headers.PNG:  # Common enough to be spared the choice among all decoders.
            return tf.raw_ops.DecodeImage(contents=data, channels=3, expand_animations=False)
        parts = (tf.constant(part) for part in (data, (height, width), kind))
        return EncodedImage(*parts, encoded.use_tensorflow_io).decode()  # type: ignore[call-arg]

    return _by_tensorflow(decode, (height, width)), 0


def mask(stored: Any, values: Values, row: int) -> np.ndarray:
    """`StoredMasks.levels`, for `StoredMasks` of slots."""
    pngs, size, index = values[stored.pngs], tuple(values[stored.size]), values[stored.rows][row]
    numbers, data = values[stored.numbers], pngs[index] if len(pngs) else b""
    levels: Any = None
    if not data:
        levels = (np.asarray(numbers[index]) > 0).view(np.uint8)
    elif data[24:26] in PLAIN_GRAY:
        levels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE | _AS_STORED)
    if levels is not None and levels.shape == size:
        return levels

    def decode() -> tf.Tensor:
        files = tf.constant([data] if data else [], tf.string)
        own = tf.zeros([1, 0, 0]) if data else tf.constant(numbers[index])[None]
        return StoredMasks(files, own, tf.constant([0]), tf.constant(size), stored.resize).levels(0)

    return _by_tensorflow(decode, size)


def _by_tensorflow(decode: Callable[[], tf.Tensor], size: tuple[int, ...]) -> np.ndarray:
    try:
        with _tf_compat.eager_mode(), tf.device("CPU"):
            pixels = np.asarray(memoryview(decode()))  # type: ignore[arg-type]
    except (tf.errors.OpError, UnicodeDecodeError):  # Its error may quote the bad bytes.
        raise Undecodable from None
    if pixels.shape[:2] != size:
        raise Undecodable
    return pixels
