import io
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from detection_ops.engine.plan import Plan
from detection_ops.images import codecs, exif, headers
from tests.decoding.records import PIXELS, encode

FORMATS = {"JPEG": headers.JPEG, "PNG": headers.PNG, "WEBP": headers.WEBP, "BMP": headers.BMP}


@tf.function(
    input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.int32)], autograph=False
)
def read(data, kind):
    return exif.orientation(codecs.EncodedImage(data, None, kind))


def tags(orientation, order="<"):
    made = Image.Exif()
    made.endian = order
    made.update({0x010F: "maker", 0x0112: orientation, 0x0131: "program"})
    return made.tobytes()


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2, "big") + content


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("order", "<>")
def test_every_orientation(kind, order):
    files = [encode(PIXELS, kind, exif=tags(value, order)) for value in [*range(10), 260]]
    assert [read(file, FORMATS[kind]) for file in files] == [1, *range(1, 9), 1, 1]


@pytest.mark.parametrize("kind", FORMATS)
def test_no_tag(kind):
    assert read(encode(PIXELS, kind), FORMATS[kind]) == 1


def test_the_tag_is_found_behind_other_segments_and_not_inside_them():
    plain = encode(PIXELS, "JPEG")
    others = segment(0xE2, bytes(60000)) + segment(0xE1, b"XMP") + b"\xff\xff"
    others += segment(0xFE, segment(0xE1, tags(3)))
    assert read(plain[:2] + others + segment(0xE1, tags(6)) + plain[2:], headers.JPEG) == 6
    assert read(plain[:2] + others + plain[2:] + segment(0xE1, tags(6)), headers.JPEG) == 1


def chunk(name, content):
    body = name + content
    return len(content).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")


def test_late_tags_fill_bytes_and_trailing_bytes_give_pillows_orientation():
    png, jpeg = encode(PIXELS), encode(PIXELS, "JPEG")
    late, app1, fill = chunk(b"eXIf", tags(6)[6:]), segment(0xE1, tags(8)), b"\xff" * 5000
    scan = jpeg.index(b"\xff\xda")
    files = [
        png[:-12] + late + png[-12:],
        png[:-12] + chunk(b"IDAT", b"") * 5000 + late + png[-12:] + b"more",
        png + late,
        jpeg[:2] + fill + app1 + jpeg[2:],
        jpeg[:scan] + fill + app1 + jpeg[scan:] + b"more",
        encode(PIXELS, "WEBP", exif=tags(3)) + b"more",
    ]
    images = [Image.open(io.BytesIO(file)) for file in files]
    wanted = [image.getexif().get(0x0112, 1) for image in images]
    found = [read(file, FORMATS[image.format]) for file, image in zip(files, images, strict=True)]
    assert found == wanted == [6, 6, 1, 8, 8, 3]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_damage_never_fails(kind):
    random = np.random.default_rng(0)
    valid = np.frombuffer(encode(PIXELS, kind, exif=tags(6)), np.uint8)
    seen = set()
    for _ in range(150):
        file = valid[: random.integers(1, 2 * len(valid))].copy()
        file[random.integers(0, min(len(file), 120), 4)] = random.choice([0, 7, 128, 255], 4)
        seen.add(int(read(file.tobytes(), FORMATS[kind])))
    assert {1, 6} <= seen <= set(range(1, 9))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_is_the_new_source(orientation):
    wanted = ImageOps.exif_transpose(Image.open(io.BytesIO(encode(PIXELS, exif=tags(orientation)))))
    plan = Plan.from_sample({"image": tf.constant(PIXELS)}).apply_orientation(orientation)
    np.testing.assert_array_equal(plan.render()["image"], wanted)
    np.testing.assert_array_equal(plan.matrix(), np.eye(3))
