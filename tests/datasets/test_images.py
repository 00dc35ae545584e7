import io
import math

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from detection_ops import datasets
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError, UsageError
from tests.datasets.support import (
    BOX,
    SIZE,
    coco,
    extent,
    make,
    names,
    noted,
    picture,
    records,
    turned,
    voc,
)


@pytest.mark.parametrize(
    "content", [picture(), picture(kind="PNG"), picture() + b"extra", turned(0)], ids=range(4)
)
def test_jpeg_and_png_bytes_are_untouched(convert, content):
    (record,) = records(convert({"a.xml": voc(), "a.jpg": content}, max_side=200))
    assert record["encoded"] == [content]
    assert record["format"] == [b"png" if content.startswith(b"\x89PNG") else b"jpeg"]


@pytest.mark.parametrize("kind", ["BMP", "GIF", "TIFF", "WEBP"])
def test_other_formats_become_readable(convert, kind):
    written = convert({"a.xml": voc(), f"a.{kind}": picture(kind=kind)})
    (record,) = records(written)
    assert record["format"][0] in (b"jpeg", b"png")
    np.testing.assert_allclose(extent(record.pixels()[..., 0] > 127), BOX)
    assert noted(written, kind) == 1


def test_sixteen_bits_keep_their_brightness_when_scaled(convert):
    Image.fromarray(np.full((100, 200), 40000, np.uint16)).save(stream := io.BytesIO(), "PNG")
    (record,) = records(convert({"a.xml": voc(), "a.png": stream.getvalue()}, max_side=50))
    np.testing.assert_array_equal(record.pixels(), np.full((25, 50, 3), 40000 >> 8))
    np.testing.assert_allclose(record.boxes, [BOX])


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_an_exif_rotation_is_applied(convert, orientation, kind):
    view = ImageOps.exif_transpose(Image.open(io.BytesIO(turned(orientation))))
    white = np.asarray(view)[..., 0] > 127
    annotation = voc(corners=extent(white) * (view.size * 2), size=view.size)
    (record,) = records(convert({"a.xml": annotation, "a.jpg": turned(orientation, kind)}))
    np.testing.assert_array_equal(record.pixels()[..., 0] > 127, white)
    np.testing.assert_allclose(record.boxes, [extent(white)])
    assert not Image.open(io.BytesIO(record["encoded"][0])).getexif()


@pytest.mark.parametrize("orientation", range(5, 9))
def test_annotations_made_on_the_stored_pixels_turn_with_them(convert, orientation):
    item = {"segmentation": [[20, 10, 120, 10, 120, 60, 20, 60]], "keypoints": [24, 14, 2]}
    (record,) = records(convert({"a.json": coco(item), "a.jpg": turned(orientation)}, max_side=100))
    white = record.pixels()[..., 0] > 127
    assert white.shape == (100, 50)
    np.testing.assert_allclose([record.boxes[0], extent(record.masks()[0])], [extent(white)] * 2)
    assert white[int(record["keypoint/y"][0] * 100), int(record["keypoint/x"][0] * 50)]


def test_the_size_comes_from_the_image(convert):
    written = convert({"a.xml": voc(size=(640, 480)), "a.jpg": None}, boxes_on="upright")
    (record,) = records(written)
    assert (*record["width"], *record["height"]) == SIZE
    np.testing.assert_allclose(record.boxes, [BOX])
    assert "a.jpg is 200x100, a.xml says 640x480" in str(written)


def test_unreadable_images_are_left_out_with_the_cause(convert):
    contents = [None, picture()[:-200], picture(kind="PNG")[:-60], b"", b"version https://git-lfs"]
    tree = {f"{i}.jpg": content for i, content in enumerate(contents)}
    written = convert(tree | {f"{i}.xml": voc() for i in range(5)})
    assert names(written) == {"train": ["0.jpg"]}
    assert noted(written, "cannot be read") == 4
    assert "git lfs pull" in str(written)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_the_size_of_every_kind_of_jpeg_is_found(convert, mode, progressive):
    options = {"progressive": progressive, "comment": picture((8, 8))}
    Image.new(mode, (301, 77)).save(stream := io.BytesIO(), "JPEG", **options)
    (record,) = records(convert({"a.xml": voc(size=(0, 0)), "a.jpg": stream.getvalue()}))
    assert (record["width"], record["height"]) == ([301], [77])
    assert record["encoded"] == [stream.getvalue()]


def ramp(brightest, channels=()):
    count = 100 * 200 * math.prod(channels)
    return np.linspace(0, brightest, count).astype(np.uint16).reshape(100, 200, *channels)


def deep(pixels, ending=".png"):
    """A 16-bit file of grey or RGB `pixels`."""
    return cv2.imencode(ending, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_a_stated_bit_depth_is_one_scale_for_all_images(convert, ending, channels):
    bright, dark = ramp(4095, channels), ramp(300, channels)
    tree = {"a.xml": voc(), "a.png": deep(bright, ending), "b.png": deep(dark, ending)}
    written = convert(tree | {"b.xml": voc(), "c.xml": voc(), "c.png": picture()}, bit_depth=12)
    *scaled, plain = records(written)
    for record, pixels in zip(scaled, (bright, dark), strict=True):
        assert (record.pixels() == np.atleast_3d(pixels) // 16).all()
    assert plain["encoded"] == [picture()]
    assert LabelMap.load(written.label_map).bit_depth == 12
    again = convert(tree | {"b.xml": voc()}, label_map=written.label_map)
    assert records(again)[1]["encoded"] == scaled[1]["encoded"]


@pytest.mark.parametrize("source", ["folder", "records", "raw"])
def test_the_bit_depth_comes_back_from_yolo(tmp_path, source):
    folder = make(tmp_path / "folder", {"a.xml": voc(), "a.png": deep(ramp(4095))})
    written = datasets.convert(folder, tmp_path / "records", bit_depth=12)
    datasets.convert(folder, tmp_path / "raw", bit_depth=16)  # The file stays as it is.
    options = {} if source == "records" else {"label_map": written.label_map}
    datasets.to_yolo(tmp_path / source, tmp_path / "yolo", **options)
    assert (cv2.imread(str(tmp_path / "yolo/images/train/a.png"))[..., 0] == ramp(4095) // 16).all()
    back = datasets.convert(tmp_path / "yolo", tmp_path / "back")
    assert (records(back)[0].pixels()[..., 0] == ramp(4095) // 16).all()
    assert LabelMap.load(back.label_map).bit_depth == 12


def test_an_unknown_or_wrong_bit_depth_is_refused(convert, tmp_path):
    tree = {"a.xml": voc(), "a.png": deep(ramp(1023))}
    for source in (tree, tree | {"0.xml": voc(), "0.jpg": None}):
        with pytest.raises(DataError, match=r"a\.png: .* end at 1,023.*--bit_depth"):
            convert(source)
    with pytest.raises(DataError, match="--bit_depth"):
        datasets.read(make(tmp_path / "in", tree))
    with pytest.raises(DataError, match="1,023, which 9 bits cannot hold"):
        convert(tree, bit_depth=9)
    with pytest.raises(UsageError, match="from 8 to 16"):
        convert(tree, bit_depth=24)


def test_all_sixteen_bits_stay_as_they_are(convert):
    for brightest, options in ((60000, {}), (1023, {"bit_depth": 16})):
        written = convert({"a.xml": voc(), "a.png": (png := deep(ramp(brightest)))}, **options)
        assert records(written)[0]["encoded"] == [png]
        assert noted(written, "little contrast") == len(options)


def test_the_record_writer_takes_a_bit_depth(tmp_path):
    with datasets.RecordWriter(tmp_path, ["cat"], box_format="xyxy", bit_depth=10) as writer:
        writer.add(deep(ramp(1023)))
    assert (records(writer.result)[0].pixels()[..., 0] == ramp(1023) // 4).all()
    assert LabelMap.load(writer.result.label_map).bit_depth == 10
