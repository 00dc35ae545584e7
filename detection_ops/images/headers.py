"""The format, size and soundness of an encoded image, from its header alone.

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

MAX_PIXELS = 178_000_000
"""TensorFlow's JPEG decoder stops at 2**29 bytes, which is just above this."""

JPEG, PNG, BMP, GIF, WEBP, TIFF, UNKNOWN = range(7)
_NAMES = ("JPEG", "PNG", "BMP", "GIF", "WebP", "TIFF", "")
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\r"
_PNG_SIZE = [[20, 21, 22, 23], [16, 17, 18, 19]]
_PNG_END = b"IEND\xaeB`\x82"

VALID, _MISSING, _FOREIGN, _NO_CODEC, _TRUNCATED, _DAMAGED, _VARIANT, _OVERSIZED = range(8)
ERRORS = (
    ("", ""),
    ("image-missing", "the image is missing or empty. Store the bytes of its file in the record."),
    (
        "image-unknown-format",
        "the image is not a JPEG, PNG, BMP, GIF, WebP or TIFF file. Store the bytes of the file, "
        "not its path, base64 or raw pixels, and convert other formats to JPEG or PNG.",
    ),
    (
        "image-needs-codec",
        "the image is a <format> file, which TensorFlow <version> cannot decode alone. "
        f"Convert it to JPEG or PNG. Or: {tensorflow_io.HOW_TO_INSTALL}; exported models and "
        "tf.data service workers cannot use it.",
    ),
    ("image-truncated", "the <format> image is truncated. Copy or download it again."),
    ("image-damaged", "the header of the <format> image is damaged. Replace the image."),
    (
        "image-unsupported",
        "the image is a kind of <format> that TensorFlow cannot decode. "
        "Convert it to an ordinary JPEG or PNG.",
    ),
    (
        "image-too-large",
        "the <format> image claims <width> x <height> pixels, over the limit of <limit>. "
        "Shrink or replace it, or raise max_pixels.",
    ),
)
"""The stable code and the message of each value of `Header.error`."""


class Header(NamedTuple):
    """`format` and `fault` are int32 scalars; `size` is int64 `(height, width)`."""

    format: tf.Tensor
    size: tf.Tensor
    error: tf.Tensor


def describe(header: Header, max_pixels: int) -> tf.Tensor:
    """Returns the cause and the cure of a header's fault, a scalar string."""
    texts = [
        text.replace("<version>", tf.__version__).replace("<limit>", f"{max_pixels:,}")
        for _, text in ERRORS
    ]
    height, width = tf.unstack(tf.strings.as_string(header.size), 2)
    text = tf.gather(texts, header.error)
    kind = tf.gather(_NAMES, header.format)
    for slot, value in (("<format>", kind), ("<height>", height), ("<width>", width)):
        text = tf.raw_ops.RegexReplace(input=text, pattern=slot, rewrite=value)
    return text


def read_header(data: tf.Tensor, *, max_pixels: int, use_tensorflow_io: bool) -> Header:
    """Reads the header of a scalar string. Whatever the bytes are, no op fails."""
    return _traced_reader(max_pixels, tfio_if(use_tensorflow_io) is not None)(data)


def read_header_tersely(data: tf.Tensor, *, max_pixels: int, use_tensorflow_io: bool) -> Header:
    """`read_header`, except that libjpeg reads a JPEG that ends as it should.

    That takes a few ops instead of 150, but damage is then an error without a name.
    """
    ends = _substr(data, tf.stack([0, tf.maximum(tf.strings.length(data) - 2, 0)]), [3, 2])

    def by_libjpeg() -> Header:
        size = tf.io.extract_jpeg_shape(data, tf.int64)[:2]
        fault = tf.where(tf.reduce_prod(size, 0) > max_pixels, _OVERSIZED, VALID)
        return Header(tf.constant(JPEG), size, fault)

    return tf.cond(
        tf.reduce_all(tf.equal(ends, [b"\xff\xd8\xff", b"\xff\xd9"]), 0),
        by_libjpeg,
        asserts.rarely(
            lambda: read_header(data, max_pixels=max_pixels, use_tensorflow_io=use_tensorflow_io)
        ),
    )


@functools.lru_cache(16)
def _traced_reader(max_pixels: int, use_tensorflow_io: bool) -> Callable[[tf.Tensor], Header]:
    def read(data: tf.Tensor) -> Header:
        return _read_header(data, max_pixels, use_tensorflow_io)

    return tf.function(read, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))


def _read_header(data: tf.Tensor, max_pixels: int, use_tensorflow_io: bool) -> Header:
    length = tf.strings.length(data)
    kind, size, fault = tf.cond(
        tf.equal(_substr(data, 0, 3), b"\xff\xd8\xff"),
        lambda: (tf.constant(JPEG), *_jpeg(data, length)),
        asserts.rarely(lambda: _other(data, length, use_tensorflow_io)),
    )
    size.set_shape([2])
    # Two claimed sides can overflow even an int64.
    oversized = tf.reduce_prod(tf.cast(size, tf.float64), 0) > max_pixels
    return Header(kind, size, tf.where(oversized, _OVERSIZED, fault))


def tfio_if(allowed: bool) -> Any:
    return tensorflow_io.load() if allowed else None


def has_webp() -> bool:
    return hasattr(tf.raw_ops, "DecodeWebP")


def _longs(values: list[Any]) -> np.ndarray:
    return np.array(values, np.int64)


def _substr(data: tf.Tensor, start: Any, count: Any) -> tf.Tensor:
    return tf.raw_ops.Substr(input=data, pos=start, len=count)


def bytes_at(data: tf.Tensor, start: Any, count: int, dtype: tf.DType = tf.int32) -> tf.Tensor:
    """Returns `[count]` bytes from `start` on as integers, with zeros past the end."""
    if tf.is_tensor(start):
        length = tf.cast(tf.strings.length(data), start.dtype)
        data = _substr(data, tf.minimum(start, length), tf.constant(count, start.dtype))
    raw = tf.raw_ops.DecodePaddedRaw(input_bytes=data, fixed_length=count, out_type=tf.uint8)
    return tf.cast(raw, dtype)


def _holds(data: tf.Tensor, marker: bytes, start: Any, length: tf.Tensor) -> tf.Tensor:
    """Whether `marker` occurs from `start` on. It is searched for only if it is not the end."""
    last = tf.maximum(length - len(marker), start)
    start = tf.where(tf.equal(_substr(data, last, len(marker)), marker), last, start)
    rest = _substr(tf.expand_dims(data, 0), start, length)
    return tf.size(tf.raw_ops.StringSplitV2(input=rest, sep=marker, maxsplit=1).values) > 1


def _first_fault(*cases: tuple[tf.Tensor, Any]) -> tf.Tensor:
    fault = VALID
    for broken, code in reversed(cases):
        fault = tf.where(broken, code, fault)
    return fault


# A JPEG header is a chain of segments, each with its length. A loop turn for each would be slow,
# so one turn follows the chain through a whole window of bytes. Most headers need one turn.
_WINDOW, _HOPS, _TURNS = 4096, 11, 4096
_SKIP, _FRAME, _SCAN, _STRAY, _ILLEGAL = range(5)


def _marker_roles() -> np.ndarray:
    roles = np.full(256, _ILLEGAL, np.int32)
    roles[[0xC4, 0xCC, 0xDB, 0xDC, 0xDD, 0xFE, *range(0xE0, 0xF0)]] = _SKIP
    roles[[code for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]] = _FRAME
    roles[0xDA] = _SCAN
    roles[[0x00, 0x01, 0xFF, *range(0xD0, 0xD8)]] = _STRAY  # Decoders pass over these.
    return roles


def _jpeg(data: tf.Tensor, length: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    gather = lambda values, at: tf.raw_ops.Gather(params=values, indices=at)  # noqa: E731

    def turn(start: tf.Tensor, _: tf.Tensor, frame: tf.Tensor) -> tuple[tf.Tensor, ...]:
        window = bytes_at(data, start, _WINDOW + 10)
        # Were a segment to start at a byte, the next would start here.
        jumps = window[2:-7] * 256 + window[3:-6] + tf.range(2, _WINDOW + 3)
        inside = tf.minimum(jumps, _WINDOW)
        hops = [tf.constant(0)]
        for _hop in range(_HOPS):
            hops.append(gather(inside, hops[-1]))
        at = tf.stack(hops)
        rows = gather(window, tf.expand_dims(at, 1) + np.arange(10, dtype=np.int32))
        roles = tf.where(tf.equal(rows[:, 0], 0xFF), gather(_marker_roles(), rows[:, 1]), _STRAY)
        leaves = gather(jumps, at)
        stops = (roles >= _SCAN) | (leaves >= [_WINDOW] * _HOPS + [0])
        last = tf.argmax(tf.cast(stops, tf.int32), output_type=tf.int32)
        is_frame = tf.equal(roles, _FRAME) & (np.arange(_HOPS + 1, dtype=np.int32) <= last)
        frame += tf.reduce_sum(tf.where(tf.expand_dims(is_frame, 1), rows, 0), 0)
        role = gather(roles, last)
        step = tf.where(tf.equal(role, _STRAY), gather(at, last) + 1, gather(leaves, last))
        return start + step, role, frame

    start, role, frame = tf.while_loop(
        lambda start, role, _: gather([True, True, False, True, False], role) & (start < length),
        turn,
        (tf.constant(2), tf.constant(_SKIP), tf.zeros(10, tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([]), tf.TensorShape([10])),
        maximum_iterations=_TURNS,
        parallel_iterations=1,
    )
    # The frame segment: FF, its kind, length (2), bits, height (2), width (2), components.
    size = frame[5:9:2] * 256 + frame[6:9:2]
    lead, kind, _, span, bits, *_, components = tf.unstack(frame)
    in_scan = tf.equal(role, _SCAN)
    # The search starts after the header, which may hold a thumbnail with an end of its own.
    ends = _holds(data, b"\xff\xd9", tf.minimum(start, length), length)
    sound = in_scan & tf.equal(lead, 0xFF) & tf.equal(span, 8 + 3 * components)
    usual = tf.equal(bits, 8) & ((kind <= 0xC2) | tf.equal(kind, 0xC9) | tf.equal(kind, 0xCA))
    fault = _first_fault(
        (~ends & (in_scan | (start >= length)), _TRUNCATED),
        (~sound | (tf.reduce_min(size, 0) < 1), _DAMAGED),
        (~usual | (tf.reduce_max(size, 0) > 65500), _VARIANT),
    )
    return tf.cast(size, tf.int64), fault


def _other(data: tf.Tensor, length: tf.Tensor, use_tensorflow_io: bool) -> tuple[tf.Tensor, ...]:
    starts = (b"\x89PNG", b"BM", b"GIF8", b"RIFF", b"II*\0", b"MM\0*", b"")
    matches = tf.equal(tf.strings.substr(data, [0] * 7, [len(start) for start in starts]), starts)
    first = tf.argmax(tf.cast(matches, tf.int32))
    kind = tf.gather([PNG, BMP, GIF, WEBP, TIFF, TIFF, UNKNOWN], first)
    head = bytes_at(data, 0, 36, tf.int64)
    # Few ops each: running them all costs less than tracing a branch for each.
    readers: dict[int, Any] = {PNG: _png, BMP: _bmp, GIF: _gif}
    if has_webp() or tfio_if(use_tensorflow_io):
        readers[WEBP] = _webp
    if tfio_if(use_tensorflow_io):
        readers[TIFF] = _tiff
    words = _words(head)
    nothing = tf.zeros(2, tf.int64)
    found = [
        readers[each](data, length, words) if each in readers else (nothing, _NO_CODEC)
        for each in range(PNG, UNKNOWN)
    ]
    found.append((nothing, tf.where(length > 0, _FOREIGN, _MISSING)))
    size, fault = (tf.gather(tf.stack(each), kind - PNG) for each in zip(*found, strict=True))
    fault = tf.where(tf.equal(fault, VALID) & (tf.reduce_min(size, 0) < 1), _DAMAGED, fault)
    return kind, tf.where(tf.equal(fault, VALID), size, nothing), fault


# Where the little-endian numbers of each header lie: (first byte, bytes).
_WORDS = {
    "bmp_offset": (10, 4), "bmp_version": (14, 4), "bmp_width": (18, 4), "bmp_height": (22, 4),
    "bmp_bits": (28, 2), "bmp_compression": (30, 4),
    "gif_width": (6, 2), "gif_height": (8, 2),
    "riff_length": (4, 4), "webp_kind": (15, 1), "lossless": (21, 4),
    "lossy_width": (26, 2), "lossy_height": (28, 2), "canvas_width": (24, 3),
    "canvas_height": (27, 3),
}  # fmt: skip
_Words = dict[str, tf.Tensor]


def _words(head: tf.Tensor) -> _Words:
    weights = np.zeros((len(_WORDS), head.shape[0]), np.int64)
    for row, (start, count) in zip(weights, _WORDS.values(), strict=True):
        row[start : start + count] = 256 ** np.arange(count)
    values = tf.unstack(tf.reduce_sum(head * weights, 1))
    return {"head": head, **dict(zip(_WORDS, values, strict=True))}


def png_sizes(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For `[M]` strings, returns `[M, 2]` int64 sizes and which are whole PNG files."""
    raw = tf.raw_ops.DecodePaddedRaw(input_bytes=files, fixed_length=33, out_type=tf.uint8)
    sizes, sound = _png_header(tf.cast(tf.reshape(raw, [-1, 33]), tf.int64))
    last = tf.maximum(tf.strings.length(files) - 64, 0)
    tails = _substr(files, last, tf.fill(tf.shape(files), 64))
    return sizes, sound & tf.strings.regex_full_match(tails, r"\C*IEND\C{4,}")


def _png_header(heads: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For `[M, 33]` int64 bytes, returns `[M, 2]` sizes and which match their checksum."""
    # A CRC is linear: each set bit of the header flips a fixed set of the checksum's bits. With
    # the stored checksum's own bits added, every sound header gives the same parities.
    blank = zlib.crc32(bytes(17))
    flips = [zlib.crc32((1 << bit).to_bytes(17, "little")) ^ blank for bit in range(17 * 8)]
    flips += [1 << (8 * byte + bit) for byte in (3, 2, 1, 0) for bit in range(8)]
    places = np.arange(32, dtype=np.int64)
    start, checked = tf.split(heads, [12, 21], axis=1)
    bits = tf.cast(tf.expand_dims(checked, 2) // 2 ** places[:8] % 2, tf.float32)
    sums = tf.matmul(tf.reshape(bits, [-1, 168]), np.float32(_longs(flips)[:, None] >> places & 1))
    sound = tf.reduce_all(tf.equal(sums % 2, np.float32(blank >> places & 1)), 1)
    sizes = tf.reduce_sum(tf.gather(heads, _PNG_SIZE, axis=1) * 256 ** places[3::-1], 2)
    signed = tf.reduce_all(tf.equal(start, _longs(list(_PNG_START))), 1)
    return sizes, sound & signed & (tf.reduce_min(sizes, 1) > 0)


def _png(data: tf.Tensor, length: tf.Tensor, words: _Words) -> tuple[tf.Tensor, tf.Tensor]:
    sizes, sound = _png_header(words["head"][None, :33])
    return tf.squeeze(sizes, 0), _first_fault(
        (~_holds(data, _PNG_END, 0, length), _TRUNCATED), (~tf.squeeze(sound, 0), _DAMAGED)
    )


def _bmp(data: tf.Tensor, length: tf.Tensor, words: _Words) -> tuple[tf.Tensor, tf.Tensor]:
    width, bits, compression = words["bmp_width"], words["bmp_bits"], words["bmp_compression"]
    height = tf.minimum(words["bmp_height"], 2**32 - words["bmp_height"])  # Negative is top-down.
    needed = words["bmp_offset"] + (width * bits + 31) // 32 * 4 * height
    plain = tf.reduce_any(tf.equal(compression * 256 + bits, [8, 24, 32, 3 * 256 + 32]), 0)
    return tf.stack([height, width]), _first_fault(
        (words["bmp_version"] > 124, _FOREIGN),
        (~plain | (words["bmp_version"] < 40), _VARIANT),
        (needed > tf.cast(length, tf.int64), _TRUNCATED),
    )


def _gif(data: tf.Tensor, length: tf.Tensor, words: _Words) -> tuple[tf.Tensor, tf.Tensor]:
    # The end marker is short enough to occur by chance, so only the last bytes count.
    ends = _holds(data, b"\0;", tf.maximum(length - 64, 0), length)
    return tf.stack([words["gif_height"], words["gif_width"]]), _first_fault((~ends, _TRUNCATED))


def _webp(data: tf.Tensor, length: tf.Tensor, words: _Words) -> tuple[tf.Tensor, tf.Tensor]:
    lossy = tf.stack([words["lossy_height"], words["lossy_width"]]) % 2**14
    lossless = words["lossless"] // _longs([2**14, 1]) % 2**14 + 1
    canvas = tf.stack([words["canvas_height"], words["canvas_width"]]) + 1
    size = tf.where(tf.equal(words["webp_kind"], ord("L")), lossless, lossy)
    extended = tf.equal(words["webp_kind"], ord("X"))
    animated = extended & (words["head"][20] % 4 >= 2)
    return tf.where(extended, canvas, size), _first_fault(
        (tf.not_equal(_substr(data, tf.minimum(length, 8), 7), b"WEBPVP8"), _FOREIGN),
        (words["riff_length"] + 8 > tf.cast(length, tf.int64), _TRUNCATED),
        (animated & (not has_webp()), _VARIANT),  # tensorflow-io reads only still images.
    )


def _tiff(data: tf.Tensor, length: tf.Tensor, words: _Words) -> tuple[tf.Tensor, tf.Tensor]:
    little = tf.equal(words["head"][0], ord("I"))
    short = tf.where(little, _longs([1, 256, 0, 0]), _longs([256, 1, 0, 0]))
    long = tf.where(little, 256 ** _longs([0, 1, 2, 3]), 256 ** _longs([3, 2, 1, 0]))
    number = lambda raw, weights: tf.reduce_sum(raw * weights, -1)  # noqa: E731
    start = number(words["head"][4:8], long)
    directory = bytes_at(data, start, 2 + 64 * 12, tf.int64)
    count = number(directory[:4], short)
    # An entry: tag (2), type (2), count (4), and the value or where the values lie (4).
    entries = tf.reshape(directory[2:], [64, 3, 4])
    wanted = _longs([[257, 257], [256, 256], [273, 324], [279, 325]])[:, :, None]
    found = tf.reduce_any(tf.equal(number(entries[:, 0], short), wanted), 1)
    heads, counts, values = tf.unstack(
        tf.gather(entries, tf.argmax(tf.cast(found, tf.int32), 1)), axis=1
    )
    is_short = tf.equal(tf.reduce_sum(heads[:, 2:], 1), 3)
    weights = tf.where(is_short[:, None], short, long)
    spans = number(counts, long) * tf.where(is_short, np.int64(2), np.int64(4))
    # Of a list of strips or tiles only the last one matters here.
    ends = number(values, long) + spans
    total = tf.cast(length, tf.int64)
    at = tf.clip_by_value(ends - tf.where(is_short, np.int64(2), np.int64(4)), 0, total)
    listed = bytes_at(tf.strings.substr(data, at, tf.fill([4], np.int64(4))), 0, 4, tf.int64)
    last = number(tf.where((spans > 4)[:, None], listed, values), weights)
    needed = [start + 2 + 12 * count, last[2] + last[3], tf.reduce_max(ends * tf.sign(spans // 5))]
    return last[:2], _first_fault(
        (tf.reduce_max(tf.stack(needed)) > total, _TRUNCATED),
        (~tf.reduce_all(tf.reduce_any(found, 1)), _DAMAGED),
    )
