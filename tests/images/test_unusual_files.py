"""Files that Pillow reads give its pixels in a layer, the loader and the checker."""

import io
import re
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import audit, data, decoding, layers
from detection_ops.images import headers
from tests.data.support import write
from tests.decoding.records import encode, record
from tests.images.test_codecs import JPEG, PIXELS, PNG, can_decode, decode

HEIGHT, WIDTH = PIXELS.shape[:2]


def bmp(bits, masks=(), *, header=40, top_down=False, colors=0, offset=None, compression=0):
    """A file of random pixels."""
    random = np.random.default_rng(bits)
    if header == 12:
        head = struct.pack("<IHHHH", 12, WIDTH, HEIGHT, 1, bits)
    else:
        sides = (WIDTH, -HEIGHT if top_down else HEIGHT)
        kind = 3 if masks else compression
        head = struct.pack("<IiiHHI12xI4x", header, *sides, 1, bits, kind, colors)
        head = (head + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    head += random.bytes((colors or 2**bits) * (3 if header == 12 else 4) if bits <= 8 else 0)
    size = (WIDTH * bits + 31) // 32 * 4 * HEIGHT
    rows = random.integers(0, colors or 256, size, np.uint8).tobytes()
    start = 14 + len(head)
    return b"BM" + struct.pack("<I4xI", start + size, offset or start) + head + rows


def with_fill(jpeg, count):
    """Puts fill bytes before every marker but the first."""
    return jpeg[:2] + re.sub(b"\xff(?=[\xc0-\xfe])", b"\xff" * (count + 1), jpeg[2:])


FRAMES = [Image.fromarray(each).quantize(9) for each in (PIXELS, PIXELS[::-1] // 2)]
CLEAN = {
    **{f"BMP {bits}": bmp(bits) for bits in (1, 4, 8, 16, 24, 32)},
    **{f"BMP {bits} top-down": bmp(bits, top_down=True) for bits in (4, 16, 24)},
    **{f"BMP {bits} OS/2": bmp(bits, header=12) for bits in (1, 8, 24)},
    "BMP short palette": bmp(8, colors=5, header=124),
    "BMP offset before the palette": bmp(8, offset=54),
    "BMP 565": bmp(16, (0xF800, 0x7E0, 0x1F)),
    "BMP XBGR": bmp(32, (0xFF000000, 0xFF0000, 0xFF00, 0), header=108),
    "BMP RGBA": bmp(32, (0xFF, 0xFF00, 0xFF0000, 0xFF000000), header=56, top_down=True),
    "BMP BGRA": bmp(32, (0xFF0000, 0xFF00, 0xFF, 0xFF000000), header=124),
    "BMP empty masks": bmp(32, (0, 0, 0, 0), header=108),
    "GIF": encode(PIXELS, "GIF"),
    "GIF animated": encode(FRAMES[0], "GIF", save_all=True, append_images=FRAMES[1:], comment="a"),
    "JPEG": JPEG,
    "JPEG filled": with_fill(JPEG, 5000),
    "JPEG progressive filled": with_fill(encode(PIXELS, "JPEG", progressive=True), 1023),
    "PNG": PNG,
    **{kind: encode(PIXELS, kind, lossless=True) for kind in ("WEBP", "TIFF") if can_decode(kind)},
}
TAILS = (b"", b"\0\0", b"more \xff" * 500)
FILES = [file + tail for file in CLEAN.values() for tail in TAILS]


def assert_as_pillow(pixels, file):
    image = Image.open(io.BytesIO(file))
    difference = np.abs(np.int32(image.convert("RGB")) - np.int32(pixels))
    # TensorFlow's default inverse DCT is the fast one.
    assert difference.mean() < 1.5 if image.format == "JPEG" else not difference.any()


@pytest.mark.parametrize("name", CLEAN)
def test_each_gives_pillows_pixels_and_is_refused_when_cut(name):
    for tail in TAILS:
        size, _, pixels = decode(CLEAN[name] + tail)
        assert tuple(size) == (HEIGHT, WIDTH)
        assert_as_pillow(pixels, CLEAN[name] + tail)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"photo 7: .* is truncated"):
        decode(CLEAN[name][:-9])


def test_the_lenient_decoder_reads_them():
    run = tf.function(decoding.TfExampleDecoder().decode, autograph=False)
    for file in FILES:
        if file.startswith((b"BM", b"GIF", b"\xff\xd8", b"\x89PNG")):
            assert_as_pillow(run(tf.constant(record({"encoded": [file]})))["image"], file)
    for file in (bmp(8, compression=1)[:-200], bmp(8)[: -4 * HEIGHT], bmp(24)[:-9]):
        with pytest.raises(tf.errors.InvalidArgumentError):
            run(tf.constant(record({"encoded": [file]})))


@pytest.mark.slow
def test_the_loader_and_the_checker_read_them(tmp_path, load_renderer):
    path = write(tmp_path / "a", [record({"encoded": [file]}) for file in FILES])
    pipeline = layers.Pipeline([layers.DecodeExample(), layers.Resize(HEIGHT, WIDTH)])
    [batch] = data.load(path, pipeline, batch_size=len(FILES))
    for pixels, file in zip(batch["image"].numpy(), FILES, strict=True):
        assert_as_pillow(pixels, file)
    assert audit.check(path).ok


@pytest.mark.parametrize(
    "file", [bmp(8, compression=1), bmp(64), bmp(32, (0xFFFFFF00, 0xF0, 0xF))], ids=len
)
def test_other_bmps_are_refused_by_name(file):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"photo 7: .* a kind of BMP"):
        decode(file)


def test_masks_may_have_trailing_bytes():
    mask = encode(PIXELS[:, :, 0] % 2)
    stored = record({"encoded": [PNG], "object/mask": [mask + TAILS[2], mask]})
    masks = decoding.SampleReader(masks=True).read(stored).masks
    np.testing.assert_array_equal(masks.decode(0), PIXELS[:, :, 0] % 2)


@pytest.mark.parametrize("options", [{}, {"strip_size": 200, "compression": "tiff_lzw"}])
def test_a_tiff_header_is_read_without_the_codec(options):
    file = encode(PIXELS, "TIFF", **options)
    size, error = headers._read_tiff(tf.constant(file + TAILS[2]))
    assert (*size.numpy(), error) == (HEIGHT, WIDTH, headers.VALID)
    assert ["", *headers.ERRORS][
        headers._read_tiff(tf.constant(file[:-300]))[1]
    ] == "image-truncated"
