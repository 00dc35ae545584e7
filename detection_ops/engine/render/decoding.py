"""Decodes image files in Python, to exactly the pixels that TensorFlow's ops give."""

import contextlib
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import simplejpeg
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.render import UndecodableError, buffers
from detection_ops.engine.render.tensorflow import decode_shrunk
from detection_ops.images import detached, headers
from detection_ops.images.codecs import EncodedImage

# TensorFlow can decode just a window, but is a third slower. Entropy decoding, 60% of the work, is
# needed for all rows down to the window's last. The rest is needed only inside the window.
_ENTROPY_WORK, _WORTH_A_WINDOW = 0.6, 0.65
_MARGIN = 16  # Colors at a window's edge depend on the pixels beyond it.
_BASELINE, _RESTARTS, _SCAN = b"\xff\xc0\x00\x11\x08", b"\xff\xdd\x00\x04", b"\xff\xda"
# libjpeg's warning after the last row, if it met no other marker on its way to the end of the file.
_UNREAD = "extraneous bytes before marker 0xd9"


class ImageFile(NamedTuple):
    """An `EncodedImage` as Python values. `data` may be the token of a detached file."""

    data: bytes
    size: tuple[int, int]
    format: int
    use_tensorflow_io: bool = True

    def size_at(self, level: int) -> tuple[int, int]:
        """Returns the size after `level` halvings."""
        return -(-self.size[0] >> level), -(-self.size[1] >> level)

    def decode(self, level: int = 0) -> np.ndarray:
        """Decodes RGB pixels, halved `level` times. Damage raises `UndecodableError`."""
        data, (height, width) = detached.resolve(self.data), self.size_at(level)
        if self.format == headers.JPEG and min(self.size) >= 8 * (level > 0):
            with contextlib.suppress(KeyError, ValueError):  # TensorFlow takes unusual files.
                if simplejpeg.decode_jpeg_header(data)[2] in ("YCbCr", "Gray"):
                    out = np.empty((height, width, 3), np.uint8)
                    if _decode_jpeg(data, level, out).shape == out.shape:
                        return out

        def decode_with_tensorflow() -> tf.Tensor:
            if self.format == headers.PNG and not level:  # This skips the choice of a decoder.
                return tf.raw_ops.DecodeImage(contents=data, channels=3, expand_animations=False)
            file, size, kind = map(tf.constant, (bytes(data), self.size, self.format))
            image = EncodedImage(file, size, kind, self.use_tensorflow_io)
            return decode_shrunk(image, tf.constant(level))

        return run_decoder(decode_with_tensorflow, (height, width))

    def decode_window(self, level: int, ys: slice, xs: slice) -> np.ndarray:
        """Returns `decode(level)[ys, xs]`, and decodes less if the window is small."""
        height, width = self.size_at(level)
        top, left = max(ys.start - _MARGIN, 0), max(xs.start - _MARGIN, 0)
        bottom = min(ys.stop + _MARGIN, height)
        size = bottom - top, min(xs.stop + _MARGIN, width) - left
        work = _ENTROPY_WORK * bottom + (1 - _ENTROPY_WORK) * size[0] * size[1] / width
        is_worth_stopping = bottom < height and work > _WORTH_A_WINDOW * bottom
        if is_worth_stopping and (pixels := self._decode_top(level, bottom)) is not None:
            return pixels[ys, xs]
        if self.format != headers.JPEG or work > _WORTH_A_WINDOW * height:
            return self.decode(level)[ys, xs]
        data, window = bytes(detached.resolve(self.data)), (top, left, *size)
        pixels = run_decoder(lambda: tf.io.decode_and_crop_jpeg(data, window, 3, 1 << level), size)
        return pixels[ys.start - top : ys.stop - top, xs.start - left : xs.stop - left]

    def _decode_top(self, level: int, rows: int) -> np.ndarray | None:
        """Decodes only the first `rows` of a JPEG file, by stating a smaller height in its header.

        Returns None unless it is an intact baseline file in color without restart markers.
        """
        if self.format != headers.JPEG:
            return None
        data, width = bytearray(detached.resolve(self.data)), self.size_at(level)[1]
        at = data.find(_BASELINE + struct.pack(">HH", *self.size))
        if at < 0 or data.find(_RESTARTS, 0, data.find(_SCAN, at)) >= 0:
            return None
        struct.pack_into(">H", data, at + len(_BASELINE), rows << level)
        try:
            stated, _, space, _ = simplejpeg.decode_jpeg_header(data)
        except (KeyError, ValueError):
            return None
        # The header that was changed may be a thumbnail's.
        if stated != rows << level or space != "YCbCr":
            return None
        out = np.empty((rows, width, 3), np.uint8)
        try:
            _decode_jpeg(data, level, out)
        except ValueError as error:
            return out if str(error).endswith(_UNREAD) else None
        return out


def _decode_jpeg(data: bytes | bytearray | memoryview, level: int, out: np.ndarray) -> np.ndarray:
    """Decodes into `out`, with the fast inverse DCT that TensorFlow uses too."""
    sizes = {"min_height": out.shape[0], "min_width": out.shape[1]} if level else {}
    return simplejpeg.decode_jpeg(data, fastdct=True, buffer=out, **sizes)


def run_decoder(decode: Callable[[], tf.Tensor], size: tuple[int, ...]) -> np.ndarray:
    """Runs a TensorFlow decoder eagerly, and checks that its result has `size`."""
    try:
        with _tf_compat.eager_mode(), tf.device("CPU"):
            pixels = buffers.to_array(decode())
    except (tf.errors.OpError, UnicodeDecodeError):  # Its error may quote the bad bytes.
        raise UndecodableError from None
    if pixels.shape[:2] != size:
        raise UndecodableError
    return pixels
