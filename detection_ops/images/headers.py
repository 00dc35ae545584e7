"""The format, size and validity of an encoded image, from its header alone.

TensorFlow's decoders cannot say which image they failed on, and they allocate whatever a header
claims. So headers are read here first, with ops that cannot fail.
"""

import functools
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import asserts, tensorflow_io
from detection_ops.images import binary, bmp
from detection_ops.images.binary import bytes_at, text_at, to_integer

MAX_PIXELS = 178_000_000
"""TensorFlow's JPEG decoder stops at 2**29 bytes, which is just above this."""

JPEG, PNG, BMP, GIF, WEBP, TIFF, UNKNOWN = range(7)
_NAMES = ("JPEG", "PNG", "BMP", "GIF", "WebP", "TIFF", "")
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\r"
_PNG_SIZE = [[20, 21, 22, 23], [16, 17, 18, 19]]
_PNG_END = b"IEND\xaeB`\x82"
_JPEG_START, _JPEG_END = b"\xff\xd8\xff", b"\xff\xd9"

VALID, _MISSING, _UNRECOGNIZED, _NO_CODEC, _TRUNCATED, _DAMAGED, _UNSUPPORTED, _TOO_LARGE = range(8)
ERRORS = {
    "image-missing": "the image is missing or empty. Store the bytes of its file in the record.",
    "image-unknown-format": "the image is not a JPEG, PNG, BMP, GIF, WebP or TIFF file. Store the "
    "bytes of the file, not its path, base64 or raw pixels, and convert other formats to JPEG or "
    "PNG.",
    "image-needs-codec": f"the image is a {{format}} file, which TensorFlow {tf.__version__} "
    f"cannot decode alone. Convert it to JPEG or PNG. Or: {tensorflow_io.HOW_TO_INSTALL}; exported "
    "models and tf.data service workers cannot use it.",
    "image-truncated": "the {format} image is truncated. Copy or download it again.",
    "image-damaged": "the header of the {format} image is damaged. Replace the image.",
    "image-unsupported": "the image is a kind of {format} that TensorFlow cannot decode, such as a "
    "12-bit JPEG or a compressed BMP. Convert it to an ordinary JPEG or PNG.",
    "image-too-large": "the {format} image claims {width} x {height} pixels, over the limit of "
    "{limit}. Shrink or replace it, or raise max_pixels.",
}
"""The stable code and the message of each value of `Header.error` from 1 on."""


class Header(NamedTuple):
    """`format` and `error` are int32 scalars; `size` is int64 `(height, width)`."""

    format: tf.Tensor
    size: tf.Tensor
    error: tf.Tensor


def describe(header: Header, max_pixels: int) -> tf.Tensor:
    """Returns the cause of a header's error and how to fix it, a scalar string."""
    height, width = tf.unstack(header.size, 2)
    values = {"format": tf.gather(_NAMES, header.format), "height": height, "width": width}
    texts = [asserts.fill(text, **values, limit=int(max_pixels)) for text in ERRORS.values()]
    return tf.gather(["", *texts], header.error)


def read_header(data: tf.Tensor, *, max_pixels: int, use_tensorflow_io: bool) -> Header:
    """Reads the header of a scalar string. Whatever the bytes are, no op fails."""
    return _trace_reader(max_pixels, load_tfio_if(use_tensorflow_io) is not None)(data)


def read_header_fast(data: tf.Tensor, *, max_pixels: int, use_tensorflow_io: bool) -> Header:
    """Works like `read_header`, but lets libjpeg read a JPEG file that has its end marker.

    That takes a few ops instead of 150, but damage is then an error without a name.
    """
    last = tf.maximum(tf.strings.length(data) - 2, 0)
    ends = tf.raw_ops.Substr(input=data, pos=tf.stack([0, last]), len=[3, 2])

    def read_with_libjpeg() -> Header:
        size = tf.io.extract_jpeg_shape(data, tf.int64)[:2]
        error = tf.where(tf.reduce_prod(size, 0) > max_pixels, _TOO_LARGE, VALID)
        return Header(tf.constant(JPEG), size, error)

    return tf.cond(
        tf.reduce_all(tf.equal(ends, [_JPEG_START, _JPEG_END]), 0),
        read_with_libjpeg,
        asserts.wrap_rare_branch(
            lambda: read_header(data, max_pixels=max_pixels, use_tensorflow_io=use_tensorflow_io)
        ),
    )


@functools.lru_cache(16)
def _trace_reader(max_pixels: int, use_tensorflow_io: bool) -> Callable[[tf.Tensor], Header]:
    def read(data: tf.Tensor) -> Header:
        kind, size, error = tf.cond(
            tf.equal(tf.strings.substr(data, 0, 3), _JPEG_START),
            lambda: (tf.constant(JPEG), *_read_jpeg(data)),
            asserts.wrap_rare_branch(lambda: _read_other(data, use_tensorflow_io)),
        )
        size.set_shape([2])
        # Two claimed sides can overflow even an int64.
        too_large = tf.reduce_prod(tf.cast(size, tf.float64), 0) > max_pixels
        return Header(kind, size, tf.where(too_large, _TOO_LARGE, error))

    return tf.function(read, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))


def load_tfio_if(allowed: bool) -> Any:
    return tensorflow_io.load() if allowed else None


def has_webp() -> bool:
    return hasattr(tf.raw_ops, "DecodeWebP")


def _first_error(*cases: tuple[tf.Tensor, Any]) -> tf.Tensor:
    error = VALID
    for failed, code in reversed(cases):
        error = tf.where(failed, code, error)
    return error


_FRAME_MARKERS = [code for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]


def jpeg_segment_sizes(peek: binary.Peek, stop_at_frame: bool = True) -> tf.Tensor:
    """Returns the block sizes for `binary.walk`, which stops at a scan or an illegal marker."""
    sizes = np.zeros(256, np.int64)
    sizes[[0x00, 0x01, 0xFF, *range(0xD0, 0xD8)]] = 1  # Decoders pass over fill and stray bytes.
    sizes[[0xC4, 0xCC, 0xDB, 0xDC, 0xDD, 0xFE, *range(0xE0, 0xF0)]] = -1  # A length follows.
    sizes[_FRAME_MARKERS] = 0 if stop_at_frame else -1
    fixed = tf.raw_ops.Gather(params=sizes, indices=tf.where(tf.equal(peek(0), 0xFF), peek(1), 0))
    return tf.where(fixed < 0, peek(2) * 256 + peek(3) + 2, fixed)


def _read_jpeg(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    start = binary.walk(data, 2, jpeg_segment_sizes)
    # The frame segment: FF, its kind, length (2), bits, height (2), width (2), components.
    frame = bytes_at(data, start, 10)
    frame *= tf.cast(tf.reduce_any(tf.equal(frame[1], _FRAME_MARKERS), 0), tf.int64)
    size = frame[5:9:2] * 256 + frame[6:9:2]
    lead, kind, _, span, bits, *_, components = tf.unstack(frame)
    scan = binary.walk(data, start + tf.sign(lead) * 2 + span, jpeg_segment_sizes)
    has_scan = tf.equal(text_at(data, scan, 2), b"\xff\xda")
    # The search starts after the header, which may hold a thumbnail with an end of its own.
    ends = binary.contains(data, _JPEG_END, scan)
    valid = has_scan & tf.equal(span, 8 + 3 * components) & (tf.reduce_min(size, 0) > 0)
    usual = tf.equal(bits, 8) & ((kind <= 0xC2) | tf.equal(kind, 0xC9) | tf.equal(kind, 0xCA))
    return size, _first_error(
        (~ends & (has_scan | (scan >= binary.length(data))), _TRUNCATED),
        (~valid, _DAMAGED),
        (~usual | (tf.reduce_max(size, 0) > 65500), _UNSUPPORTED),
    )


def _read_other(data: tf.Tensor, use_tensorflow_io: bool) -> tuple[tf.Tensor, ...]:
    starts = (b"\x89PNG", b"BM", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"")
    matches = tf.equal(tf.strings.substr(data, [0] * 7, [len(start) for start in starts]), starts)
    first = tf.argmax(tf.cast(matches, tf.int32))
    kind = tf.gather([PNG, BMP, GIF, WEBP, TIFF, TIFF, UNKNOWN], first)
    nothing = tf.zeros([2], tf.int64)
    no_codec = lambda _: (nothing, tf.constant(_NO_CODEC))  # noqa: E731
    readers: list[Callable[[tf.Tensor], Any]] = [_read_png, _read_bmp, _read_gif]
    readers.append(_read_webp if has_webp() or use_tensorflow_io else no_codec)
    readers.append(_read_tiff if use_tensorflow_io else no_codec)
    readers.append(lambda _: (nothing, tf.where(tf.equal(data, ""), _MISSING, _UNRECOGNIZED)))
    size, error = tf.switch_case(kind - PNG, [functools.partial(read, data) for read in readers])
    error = tf.where(tf.equal(error, VALID) & (tf.reduce_min(size, 0) < 1), _DAMAGED, error)
    return kind, tf.where(tf.equal(error, VALID), size, nothing), error


def png_sizes(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the int64 `[M, 2]` sizes of `[M]` files, and which are complete PNG files."""
    sizes, valid = _read_png_headers(files)
    last, rest = tf.maximum(tf.strings.length(files) - 8, 0), tf.fill(tf.shape(files), 2**31 - 1)
    tails = tf.strings.substr(files, last, rest)
    tails = tf.where(tf.equal(tails, _PNG_END), tails, files)  # More bytes may follow the end.
    return sizes, valid & tf.strings.regex_full_match(tails, r"\C*IEND\C{4,}")


def _read_png_headers(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the `[M, 2]` sizes of `[M]` files, and which headers match their checksum."""
    raw = tf.raw_ops.DecodePaddedRaw(input_bytes=files, fixed_length=33, out_type=tf.uint8)
    heads = tf.cast(tf.reshape(raw, [-1, 33]), tf.int64)
    # A CRC is linear: each set bit of the header flips a fixed set of the checksum's bits. With
    # the stored checksum's own bits added, every valid header gives the same parities.
    blank = zlib.crc32(bytes(17))
    flips = [zlib.crc32((1 << bit).to_bytes(17, "little")) ^ blank for bit in range(17 * 8)]
    flips += [1 << (8 * byte + bit) for byte in (3, 2, 1, 0) for bit in range(8)]
    places = np.arange(32, dtype=np.int64)
    start, checked = tf.split(heads, [12, 21], axis=1)
    bits = tf.cast(tf.expand_dims(checked, 2) // 2 ** places[:8] % 2, tf.float32)
    sums = tf.matmul(tf.reshape(bits, [-1, 168]), np.float32(np.c_[flips] >> places & 1))
    valid = tf.reduce_all(tf.equal(sums % 2, np.float32(blank >> places & 1)), 1)
    sizes = to_integer(tf.gather(heads, _PNG_SIZE, axis=1), binary.BIG_ENDIAN[1])
    signed = tf.reduce_all(tf.equal(start, list(_PNG_START)), 1)
    return sizes, valid & signed & (tf.reduce_min(sizes, 1) > 0)


def _read_png(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    size, valid = (tf.squeeze(each, 0) for each in _read_png_headers(data))
    return size, _first_error((~binary.contains(data, _PNG_END), _TRUNCATED), (~valid, _DAMAGED))


def _read_bmp(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    file = bmp.read_layout(data)
    return tf.stack([file.height, file.width]), _first_error(
        (file.header_size > 124, _UNRECOGNIZED),
        (~file.is_supported, _UNSUPPORTED),
        (file.end > binary.length(data), _TRUNCATED),
    )


def _read_gif(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    def palette_bytes(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 6 * 2 ** (flags % 8)

    # Data comes in runs that start with their length. After an empty run, an extension, an image
    # or the end follows.
    def sizes(peek: binary.Peek) -> tf.Tensor:
        image = tf.where(tf.equal(peek(1), ord(",")), 12 + palette_bytes(peek(10)), 0)
        block = tf.where(tf.equal(peek(1), ord("!")), np.int64(3), image)
        return tf.where(peek(0) > 0, peek(0) + 1, block)

    def walk_to_end() -> tf.Tensor:
        blocks = tf.strings.join([b"\0", text_at(data, 13 + palette_bytes(flags), 2**31)])
        return tf.equal(text_at(blocks, binary.walk(blocks, 0, sizes), 2), b"\0;")

    width, height, flags = binary.read_little_endian(data, (6, 2), (8, 2), (10, 1))
    # The end marker is short enough to occur by chance, so a search counts only in the last bytes.
    ends = binary.contains(data, b"\0;", tf.maximum(binary.length(data) - 64, 0))
    ends = tf.cond(ends, lambda: ends, walk_to_end)
    return tf.stack([height, width]), _first_error((~ends, _TRUNCATED))


def _read_webp(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    riff_length, kind, flags, packed = binary.read_little_endian(
        data, (4, 4), (15, 1), (20, 1), (21, 4)
    )
    lossy = tf.stack(binary.read_little_endian(data, (28, 2), (26, 2))) % 2**14
    lossless = packed // [2**14, 1] % 2**14 + 1
    canvas = tf.stack(binary.read_little_endian(data, (27, 3), (24, 3))) + 1
    size = tf.where(tf.equal(kind, ord("L")), lossless, lossy)
    extended = tf.equal(kind, ord("X"))
    animated = extended & (flags % 4 >= 2)
    return tf.where(extended, canvas, size), _first_error(
        (tf.not_equal(text_at(data, 8, 7), b"WEBPVP8"), _UNRECOGNIZED),
        (riff_length + 8 > binary.length(data), _TRUNCATED),
        (animated & (not has_webp()), _UNSUPPORTED),  # tensorflow-io reads only still images.
    )


def _read_tiff(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    short, long, start, count, entries = binary.read_tiff_directory(data, 0, 64)
    wanted = np.array([[257, 257], [256, 256], [273, 324], [279, 325]], np.int64)[:, :, None]
    found = tf.reduce_any(tf.equal(to_integer(entries[:, 0], short), wanted), 1)
    rows = tf.gather(entries, tf.argmax(tf.cast(found, tf.int32), 1))
    heads, counts, values = tf.unstack(rows, axis=1)
    is_short = tf.equal(tf.reduce_sum(heads[:, 2:], 1), 3)
    each = tf.where(is_short, np.int64(2), np.int64(4))
    spans = to_integer(counts, long) * each
    # Of a list of strips or tiles only the last one matters here.
    ends = to_integer(values, long) + spans
    listed = tf.stack([bytes_at(data, at, 4) for at in tf.unstack(tf.maximum(ends - each, 0))])
    weights = tf.where(is_short[:, None], short, long)
    last = to_integer(tf.where((spans > 4)[:, None], listed, values), weights)
    needed = [start + 2 + 12 * count, last[2] + last[3], tf.reduce_max(ends * tf.sign(spans // 5))]
    return last[:2], _first_error(
        (tf.reduce_max(tf.stack(needed)) > binary.length(data), _TRUNCATED),
        (~tf.reduce_all(tf.reduce_any(found, 1)), _DAMAGED),
    )
