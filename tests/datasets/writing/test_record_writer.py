import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops.datasets import RecordWriter
from detection_ops.errors import DataError, UsageError
from tests.datasets.support import BOX, names, picture, records

PIXELS = np.asarray(Image.open(io.BytesIO(picture(kind="PNG"))))


@pytest.mark.parametrize(
    ("box_format", "box", "point"),
    [
        ("xyxy", [20, 10, 120, 60], [40, 30]),
        ("yxyx", [10, 20, 60, 120], [30, 40]),
        ("xywh", [20, 10, 100, 50], [40, 30]),
        ("center_xywh", [70, 35, 100, 50], [40, 30]),
        ("rel_yxyx", BOX, [0.3, 0.2]),
    ],
)
def test_every_box_format_gives_the_same_record(tmp_path, box_format, box, point):
    white = PIXELS[..., 0] > 0
    with RecordWriter(
        tmp_path, ["dog", "cat"], box_format=box_format, keypoint_names=["a", "b"]
    ) as w:
        w.add(PIXELS, [box], [2], masks=[white], keypoints=[[point, [np.nan] * 2]], is_crowd=[1])
    (record,) = records(w.result)
    np.testing.assert_allclose(record.boxes, [BOX])
    np.testing.assert_array_equal(record.pixels(), PIXELS)
    np.testing.assert_array_equal(record.masks(), [white])
    np.testing.assert_allclose([record["keypoint/x"], record["keypoint/y"]], [[0.2, 0], [0.3, 0]])
    assert (record["keypoint/visibility"], record["keypoint/text"]) == ([2, 0], [b"a", b"b"])
    assert (record.classes, record["is_crowd"]) == (["cat"], [1])


def test_images_may_be_paths_bytes_pictures_or_tensors(tmp_path):
    (tmp_path / "a.png").write_bytes(png := picture(kind="PNG"))
    with RecordWriter(tmp_path, ["猫"], box_format="rel_xyxy") as writer:
        for image in (tmp_path / "a.png", png, tf.constant(png), Image.fromarray(PIXELS)):
            writer.add(image, tf.constant([BOX]), tf.constant(["猫"]))
        writer.add(tf.constant(PIXELS), split="val", filename="empty.png")
    assert names(writer.result)["val"] == ["empty.png"]
    assert writer.result.objects == {"train": 4, "val": 0}
    np.testing.assert_array_equal([r.pixels() for r in records(writer.result)], [PIXELS] * 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"classes": ["Cat"]}, 'no class "Cat". Did you mean "cat"'),
        ({"classes": [0]}, "no class with id 0"),
        ({"classes": ["cat", "cat"]}, r"`classes` must have the shape \[1\]"),
        ({"boxes": BOX}, "`boxes` must have the shape"),
        ({"boxes": [[20, 10, 120, 60]]}, "look like pixels"),
        ({"image": PIXELS / 255}, "uint8"),
        ({"image": b"text"}, "no known image format"),
        ({"masks": np.ones((1, 5, 5))}, "as large as the image"),
        ({"masks": np.ones((1, 100, 200))}, "differs from the examples before it"),
    ],
)
def test_a_bad_example_is_named_and_nothing_is_written(tmp_path, change, message):
    good = {"image": PIXELS, "boxes": [BOX], "classes": ["cat"]}
    writer = RecordWriter(tmp_path / "out", ["cat"], box_format="rel_xyxy")
    with pytest.raises(DataError, match=f"example 1: .*{message}"), writer:
        writer.add(**good)
        writer.add(**good | change)
    assert not list(tmp_path.iterdir())


def test_adding_outside_the_block_is_refused(tmp_path):
    with pytest.raises(UsageError, match="inside `with"):
        RecordWriter(tmp_path, ["cat"], box_format="xyxy").add(PIXELS)
