"""Uncompressed BMP files. TensorFlow's decoder ignores palettes and fails on trailing bytes."""

import functools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops.images import binary

_MASKS_16, _MASKS_24 = np.array([[0x7C00, 0x3E0, 0x1F], [0xFF0000, 0xFF00, 0xFF]], np.int64)
_OLD_HEADER = 12  # That of OS/2, with 16-bit sides and 3 bytes per palette entry.
_BITFIELDS = 3


class Layout(NamedTuple):
    """How a file stores pixels. `masks` are R, G and B. TensorFlow can decode it if `is_plain`."""

    header_size: tf.Tensor
    height: tf.Tensor
    width: tf.Tensor
    top_down: tf.Tensor
    bits: tf.Tensor
    masks: tf.Tensor
    start: tf.Tensor
    end: tf.Tensor
    is_supported: tf.Tensor
    is_plain: tf.Tensor


def read_layout(data: tf.Tensor) -> Layout:
    """Reads the header. No op fails, whatever the bytes are."""
    words = [(at, 4) for at in (10, 14, 54, 58, 62)]
    offset, header_size, *masks = binary.read_little_endian(data, *words)
    old = binary.read_little_endian(data, (18, 2), (20, 2), (24, 2), (0, 0), (0, 0))
    new = binary.read_little_endian(data, (18, 4), (22, 4), (28, 2), (30, 4), (46, 4))
    is_old = tf.equal(header_size, _OLD_HEADER)
    width, height, bits, compression, colors = tf.unstack(tf.where(is_old, old, new))
    top_down, height = height >= 2**31, tf.minimum(height, 2**32 - height)
    has_masks = tf.equal(compression, _BITFIELDS) & (bits >= 16)
    usual = tf.where(bits > 16, _MASKS_24, _MASKS_16)
    masks = tf.where(has_masks & (tf.reduce_max(masks) > 0), masks, usual)
    # Some writers leave the palette out of the offset of the pixels.
    colors = tf.where(bits > 8, np.int64(0), tf.where(colors > 0, colors, 2 ** tf.minimum(bits, 8)))
    palette_end = 14 + header_size + colors * (4 - tf.cast(is_old, tf.int64))
    start = tf.where(offset > 14 + header_size, offset, palette_end)
    end = start + (width * bits + 31) // 32 * 4 * height
    is_supported = (
        (is_old | (header_size >= 40))
        & tf.reduce_any(tf.equal(bits, [1, 2, 4, 8, 16, 24, 32]))
        & (has_masks | tf.equal(compression, 0))
        & tf.reduce_all((masks > 0) & (_shift_down(masks)[1] < 2**16))
    )
    is_usual = tf.reduce_all(tf.equal(masks, usual))
    is_plain = ~is_old & tf.equal(start, offset) & (bits > 16) & is_usual
    return Layout(
        header_size, height, width, top_down, bits, masks, start, end, is_supported, is_plain
    )


def decode(data: tf.Tensor) -> tf.Tensor:
    """Returns `[H, W, 3]` uint8 from a file that is supported and complete."""
    return _trace_decoder()(data)


@functools.cache
def _trace_decoder() -> Any:
    """Traces the decoder once, since every pipeline holds it and few run it."""
    return tf.function(_decode, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))


def _decode(data: tf.Tensor) -> tf.Tensor:
    file = read_layout(data)

    def unpack() -> tf.Tensor:
        raw = tf.io.decode_raw(binary.text_at(data, file.start, file.end - file.start), tf.uint8)
        rows = tf.reshape(raw, [file.height, -1])
        rows = tf.reverse(rows, tf.where([~file.top_down])[:, 0])
        return tf.cond(
            file.bits > 8,
            lambda: _decode_bitfields(rows, file),
            lambda: _decode_palette(rows, file, data),
        )

    trimmed = binary.text_at(data, 0, file.end)
    return tf.cond(file.is_plain, lambda: tf.io.decode_bmp(trimmed, 3), unpack)


def _decode_palette(rows: tf.Tensor, file: Layout, data: tf.Tensor) -> tf.Tensor:
    entry = 4 - tf.cast(tf.equal(file.header_size, _OLD_HEADER), tf.int64)
    palette = binary.bytes_at(data, 14 + file.header_size, 1024)[: 256 * entry]
    palette = tf.cast(tf.reshape(palette, [256, -1])[:, 2::-1], tf.uint8)
    # The colors of the pixels in each possible byte, from its high bits down.
    shifts = tf.range(8 - file.bits, -1, -file.bits)
    indices = np.arange(256, dtype=np.int64)[:, None] // 2**shifts
    pixels = tf.gather(tf.gather(palette, indices % 2**file.bits), tf.cast(rows, tf.int32))
    return tf.reshape(pixels, [file.height, -1, 3])[:, : file.width]


def _decode_bitfields(rows: tf.Tensor, file: Layout) -> tf.Tensor:
    size = file.bits // 8
    pixels = tf.reshape(rows[:, : file.width * size], [file.height, file.width, size])
    words = tf.bitcast(tf.pad(pixels, [[0, 0], [0, 0], [0, 4 - size]])[:, :, None], tf.int32)
    shifts, largest = (tf.cast(each, tf.int32) for each in _shift_down(file.masks))
    return tf.cast((tf.bitwise.right_shift(words, shifts) & largest) * 255 // largest, tf.uint8)


def _shift_down(masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the place of each mask's lowest bit, and the mask moved down by that."""
    shifts = tf.cast(tf.raw_ops.PopulationCount(x=(masks & -masks) - 1), tf.int64)
    return shifts, tf.bitwise.right_shift(masks, shifts)
