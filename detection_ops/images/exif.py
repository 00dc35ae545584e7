"""Reads the EXIF orientation of an encoded image inside the graph."""

import numpy as np
import tensorflow as tf

from detection_ops.images import binary, codecs, headers
from detection_ops.images.binary import Peek, matches, to_integer
from detection_ops.images.orientation import TAG

_SHORT, _LONG = 3, 4
_MAX_TAGS = 256
_PREFIX = b"Exif\0\0"


def orientation(image: codecs.EncodedImage) -> tf.Tensor:
    """Returns the int32 orientation, 1 to 8, of a JPEG, PNG or WebP file. The default is 1."""
    data = image.data

    # A walk may also stop at the image data or the file's end, where no byte order mark follows.
    start = tf.switch_case(
        tf.gather([0, 1, 3, 3, 2, 3, 3], image.format),
        [
            lambda: binary.walk(data, 2, _jpeg_segment_sizes) + 4,
            lambda: binary.walk(data, 8, _png_chunk_sizes) + 8,
            lambda: binary.walk(data, 12, _webp_chunk_sizes) + 8,
            lambda: binary.length(data),
        ],
    )
    start += 6 * tf.cast(tf.equal(binary.text_at(data, start, 6), _PREFIX), tf.int64)
    short, long, _, count, entries = binary.read_tiff_directory(data, start, _MAX_TAGS)
    kinds = to_integer(entries[:, 0, 2:], short[:2])
    values = to_integer(entries[:, 2], tf.where(tf.equal(kinds, _LONG)[:, None], long, short))
    found = (
        tf.equal(to_integer(entries[:, 0], short), TAG)
        & (np.arange(_MAX_TAGS, dtype=np.int64) < count)
        & (tf.equal(kinds, _SHORT) | tf.equal(kinds, _LONG))
        & (values <= 8)
        & tf.reduce_any(tf.equal(binary.text_at(data, start, 2), [b"II", b"MM"]))
    )
    return tf.maximum(tf.reduce_max(tf.where(found, tf.cast(values, tf.int32), 1)), 1)


def _jpeg_segment_sizes(peek: Peek) -> tf.Tensor:
    is_exif = matches(peek, b"\xff\xe1") & matches(peek, _PREFIX, 4)
    return tf.where(is_exif, np.int64(0), headers.jpeg_segment_sizes(peek, stop_at_frame=False))


def _png_chunk_sizes(peek: Peek) -> tf.Tensor:
    size = tf.add_n([peek(at) * 256 ** (3 - at) for at in range(4)])
    return tf.where(matches(peek, b"eXIf", 4) | matches(peek, b"IEND", 4), np.int64(0), 12 + size)


def _webp_chunk_sizes(peek: Peek) -> tf.Tensor:
    size = tf.add_n([peek(4 + at) * 256**at for at in range(4)])
    return tf.where(matches(peek, b"EXIF"), np.int64(0), 8 + size + size % 2)
