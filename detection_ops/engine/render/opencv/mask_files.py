"""Decodes stored masks. OpenCV reads the usual files, and TensorFlow the rest."""

import struct
import zlib
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops.engine.render.decoding import run_decoder
from detection_ops.engine.render.opencv.frames import Pair
from detection_ops.engine.render.slots import Values
from detection_ops.images.masks import PLAIN_GRAY, StoredMasks

Patch = tuple[int, int, np.ndarray] | None
"""The top, the left and the 0 or 1 pixels of a mask's nonzero part. An empty mask is None."""

_GRAY = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION


def decode_mask(stored: Any, values: Values, row: int) -> Patch:
    """Does what `StoredMasks.decode` does, for a `StoredMasks` that holds slots."""
    pngs, size, index = values[stored.pngs], tuple(values[stored.size]), values[stored.rows][row]
    numbers, data = values[stored.numbers], pngs[index] if len(pngs) else b""
    levels: Any = None
    if not data:
        levels = (np.asarray(numbers[index]) > 0).view(np.uint8)
    elif data[16:29] == struct.pack(">IIBI", size[1], size[0], 1, 0):
        if (packed := _decode_packed_bits(data, size)) is not None:
            left, top, width, height = cv2.boundingRect(packed)
            bits = np.unpackbits(packed[top : top + height, left : left + width], 1)
            return (top, 8 * left, bits[:, : size[1] - 8 * left]) if width else None
    elif data[24:26] in PLAIN_GRAY:
        levels = cv2.imdecode(np.frombuffer(data, np.uint8), _GRAY)

    def decode() -> tf.Tensor:
        files = tf.constant([data] if data else [], tf.string)
        own = tf.zeros([1, 0, 0]) if data else tf.constant(numbers[index])[None]
        masks = StoredMasks(files, own, tf.constant([0]), tf.constant(size), stored.resize)
        return masks.decode_raw(0)

    if levels is None or levels.shape != size:
        levels = run_decoder(decode, size)
    left, top, width, height = cv2.boundingRect(levels)
    patch = levels[top : top + height, left : left + width]
    return (top, left, np.minimum(patch, 1)) if width else None


def _decode_packed_bits(data: bytes, size: Pair) -> np.ndarray | None:
    """Decodes a plain 1-bit PNG file to eight pixels per byte, which is four times as fast.

    PNG filters work on bytes, so with another header the file is an 8-bit image of those bytes.
    """
    header = struct.pack(">4sIIBI", b"IHDR", -(-size[1] // 8), size[0], 8, 0)
    narrow = b"".join((data[:12], header, zlib.crc32(header).to_bytes(4, "big"), data[33:]))
    return cv2.imdecode(np.frombuffer(narrow, np.uint8), _GRAY)
