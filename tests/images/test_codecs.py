import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import tensorflow_io
from detection_ops.images import codecs, headers
from tests.decoding.records import encode

PIXELS = np.random.default_rng(1).integers(0, 256, (21, 34, 3), np.uint8)
JPEG, PNG = encode(PIXELS, "JPEG"), encode(PIXELS)
FRAME = JPEG.index(b"\xff\xc0")


def inspect(data, **options):
    return codecs.inspect(data, lambda: tf.constant("photo 7"), **options)


@tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
def decode(data):
    image = inspect(data)
    return image.size, image.is_jpeg, image.decode()


def segment(payload):
    return b"\xff\xe1" + struct.pack(">H", len(payload) + 2) + payload


def with_png_size(height, width):
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def with_jpeg_size(height, width):
    return JPEG[: FRAME + 5] + struct.pack(">HH", height, width) + JPEG[FRAME + 9 :]


def can_decode(kind):
    in_core = kind != "TIFF" and (kind != "WEBP" or hasattr(tf.raw_ops, "DecodeWebP"))
    return in_core or tensorflow_io.load() is not None


THUMBNAIL = segment(b"Exif\0\0" + encode(PIXELS[:4, :4], "JPEG"))


@pytest.mark.filterwarnings("ignore:Palette images")
def test_real_files_match_pillow(shared_data):
    paths = sorted(shared_data.glob("images/formats/*"))
    assert len(paths) > 20
    for path in paths:
        with Image.open(path) as reference:
            if "rle8" in path.name or not can_decode(reference.format):
                with pytest.raises(tf.errors.InvalidArgumentError, match=r"photo 7: .*Convert it"):
                    decode(path.read_bytes())
                continue
            size, is_jpeg, pixels = decode(path.read_bytes())
            assert tuple(size) == pixels.shape[:2] == reference.size[::-1], path
            assert is_jpeg == (reference.format == "JPEG")
            if not reference.mode.startswith("I"):  # Pillow clips 16-bit gray.
                assert np.abs(np.int32(reference.convert("RGB")) - pixels.numpy()).mean() < 1.5


@pytest.mark.parametrize(
    "data",
    [
        JPEG + b"appended by a phone",
        JPEG[:2] + THUMBNAIL + JPEG[2:],
        JPEG[:2] + segment(b"\xff\xc0" * 32000) * 3 + segment(b"") * 40 + JPEG[2:],
        *(JPEG[:2] + segment(bytes(size)) + JPEG[2:] for size in range(856, 866)),
        JPEG[:FRAME] + b"\xff\xff" + JPEG[FRAME:],
        JPEG[:FRAME] + b"\0\0\0" + JPEG[FRAME:],
        JPEG[:2] + (b"\xff" + segment(b"")) * 5000 + JPEG[2:],
        encode(PIXELS, "JPEG", progressive=True),
    ],
    ids=len,
)
def test_unusual_jpegs(data):
    size, _, pixels = decode(data)
    assert tuple(size) == (21, 34)
    np.testing.assert_array_equal(pixels, decode(JPEG)[2])


@pytest.mark.parametrize("kind", ["PNG", "BMP", "GIF", "WEBP", "TIFF"])
@pytest.mark.parametrize("mode", ["RGB", "P", "L"])
def test_lossless_formats_are_exact_and_fail_when_cut(kind, mode):
    image = Image.fromarray(PIXELS).convert(mode)
    data = encode(image, kind, lossless=True)
    if not can_decode(kind):
        with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode alone"):
            decode(data)
        return
    np.testing.assert_array_equal(decode(data)[2], Image.open(io.BytesIO(data)).convert("RGB"))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"photo 7: .* is truncated"):
        decode(data[: len(data) * 2 // 3])


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
def test_an_animation_gives_its_first_frame_or_is_refused(kind):
    frames = [Image.new("RGB", (5, 3), color) for color in ("red", "blue")]
    data = encode(frames[0], kind, save_all=True, append_images=frames[1:], lossless=True)
    if kind == "GIF" or hasattr(tf.raw_ops, "DecodeWebP"):
        np.testing.assert_array_equal(decode(data)[2], frames[0])
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"photo 7: .*Convert it"):
            decode(data)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "missing"),
        (b"images/a.jpg", "not a JPEG"),
        (b"BM is how this text starts, and it goes on", "not a JPEG"),
        (JPEG[:-40], "truncated"),
        (JPEG[:100], "truncated"),
        (JPEG[:2] + THUMBNAIL, "truncated"),
        (JPEG[:2] + THUMBNAIL + JPEG[2:-40], "truncated"),
        (JPEG[:FRAME] + bytes(19) + JPEG[FRAME + 19 :], "damaged"),
        (JPEG[:FRAME] + JPEG[FRAME : FRAME + 19] + JPEG[FRAME:], "damaged"),
        (with_jpeg_size(0, 34), "damaged"),
        (with_jpeg_size(1, 65501), "a kind of JPEG"),
        (with_jpeg_size(65535, 65535), "claims 65535 x 65535"),
        (JPEG[: FRAME + 4] + b"\x0c" + JPEG[FRAME + 5 :], "a kind of JPEG"),
        (encode(PIXELS, "GIF")[:-200] + bytes(100), "truncated"),
        (PNG[:18] + b"\1" + PNG[19:], "damaged"),
        (with_png_size(0, 3), "damaged"),
        (with_png_size(2**32 - 1, 2**32 - 1), "claims 4294967295"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_errors_are_named(data, cause):
    for run in (inspect, decode):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"photo 7: .*{cause}"):
            run(data)


def test_a_gif_has_the_size_of_its_canvas():
    gif = encode(PIXELS, "GIF")
    size, _, pixels = decode(gif[:6] + struct.pack("<HH", 40, 30) + gif[10:])
    assert tuple(size) == pixels.shape[:2] == (30, 40)
    np.testing.assert_array_equal(pixels[:21, :34], Image.open(io.BytesIO(gif)).convert("RGB"))


def test_the_pixel_limit():
    assert tuple(inspect(with_jpeg_size(10000, 10000)).size) == (10000, 10000)
    assert tuple(inspect(PNG, max_pixels=21 * 34).size) == (21, 34)
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 713"):
        inspect(PNG, max_pixels=21 * 34 - 1)


def test_reading_a_damaged_header_never_fails():
    random = np.random.default_rng(2)
    for kind in ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF"):
        errors = set()
        for _ in range(60):
            data = bytearray(encode(PIXELS, kind))
            for at in random.integers(0, 200, 3):
                data[at] = random.choice([0, 255, random.integers(256)])
            cut = tf.constant(bytes(data[: random.choice([len(data), random.integers(60)])]))
            errors.add(
                int(
                    headers.read_header(
                        cut, max_pixels=headers.MAX_PIXELS, use_tensorflow_io=True
                    ).error
                )
            )
        assert len(errors) > 1


def test_tensorflow_io_can_be_kept_out():
    alone = tf.function(lambda data: inspect(data, use_tensorflow_io=False).decode())
    graph = alone.get_concrete_function(tf.TensorSpec([], tf.string)).graph
    assert "IO>" not in str(graph.as_graph_def())
    with pytest.raises(tf.errors.InvalidArgumentError, match="TIFF file"):
        alone(tf.constant(encode(PIXELS, "TIFF")))
