import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from detection_ops.errors import DataError, UsageError
from tests.datasets.support import SIZE, extent, noted, records, turned, voc

STORED = [20, 10, 120, 60]


def upright(orientation):
    """The corners of the white box as a viewer shows it."""
    view = ImageOps.exif_transpose(Image.open(io.BytesIO(turned(orientation))))
    return (extent(np.asarray(view)[..., 0] > 127) * (view.size * 2)).tolist()


def dataset(*images, kind="JPEG", **more):
    """A COCO set of (orientation, corners, stated size)."""
    document = {"images": [], "annotations": [], "categories": [{"id": 1, "name": "a"}], **more}
    for i, (_, (x0, y0, x1, y1), (width, height)) in enumerate(images):
        document["images"].append(
            {"id": i, "file_name": f"{i}.jpg", "width": width, "height": height}
        )
        box = [x0, y0, x1 - x0, y1 - y0]
        document["annotations"].append({"image_id": i, "category_id": 1, "bbox": box})
    return {"a.json": document} | {f"{i}.jpg": turned(row[0], kind) for i, row in enumerate(images)}


def assert_on_the_white(written):
    for record in records(written):
        np.testing.assert_allclose(record.boxes, [extent(record.pixels()[..., 0] > 127)], atol=1e-6)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_one_telling_image_decides_for_its_file(convert, kind):
    written = convert(dataset((6, STORED, SIZE), (3, STORED, SIZE), kind=kind))
    assert_on_the_white(written)
    assert noted(written, "on the stored pixels") == 2


def test_one_telling_file_decides_for_its_folder(convert):
    assert_on_the_white(
        convert({"a.xml": voc(), "a.jpg": turned(8), "b.xml": voc(), "b.jpg": turned(3)})
    )


def test_boxes_that_fit_one_frame_outweigh_the_stated_sizes(convert):
    tree = dataset((6, upright(6), SIZE), (8, [10, 80, 60, 100], SIZE))
    written = convert(tree)
    assert noted(written, "on the upright photo") == 2
    np.testing.assert_allclose(records(written)[1].boxes, [[0.1, 0.4, 0.6, 0.5]])


@pytest.mark.parametrize(
    ("tool", "box"), [("Label Studio", [0.1, 0.1, 0.5, 0.2]), ("", [0.6, 0.05, 0.8, 0.25])]
)
def test_the_tool_outweighs_the_stated_sizes(convert, tool, box):
    written = convert(dataset((6, [10, 20, 50, 40], SIZE), info={"contributor": tool}))
    np.testing.assert_allclose(records(written)[0].boxes, [box])


def test_a_resized_image_needs_a_choice_of_size(convert):
    doubled = dataset((1, [2 * x for x in STORED], [2 * x for x in SIZE]), (6, STORED, SIZE))
    with pytest.raises(DataError, match=r"0\.jpg is 200x100, a\.json says 400x200.*boxes_on"):
        convert(doubled)
    assert_on_the_white(convert(doubled, boxes_on="stated"))
    assert_on_the_white(convert(dataset((1, STORED, (400, 200))), boxes_on="upright"))


@pytest.mark.parametrize("size", [(0, 0), (201, 99), (10**9, 10**9)])
def test_an_impossible_or_nearly_right_size_is_only_reported(convert, size):
    written = convert(dataset((1, STORED, size)))
    assert_on_the_white(written)
    assert noted(written, "the image's size was used") == 1


def test_a_file_merged_from_two_tools_keeps_both_frames(convert):
    assert_on_the_white(convert(dataset((6, STORED, SIZE), (6, upright(6), SIZE[::-1]))))


def test_without_evidence_the_guess_is_reported_and_can_be_overridden(convert):
    assert noted(convert(dataset((3, upright(3), SIZE))), "nothing says otherwise") == 1
    assert_on_the_white(convert(dataset((3, upright(3), SIZE))))
    yolo = {"a.txt": "0 .35 .35 .5 .5", "a.jpg": turned(6)}
    assert_on_the_white(convert(yolo, boxes_on="stored"))
    assert_on_the_white(convert(dataset((6, STORED, SIZE), (3, STORED, SIZE)), boxes_on="stored"))
    written = convert(dataset((6, [10, 20, 50, 40], SIZE)), boxes_on="upright")
    np.testing.assert_allclose(records(written)[0].boxes, [[0.1, 0.1, 0.5, 0.2]])
    with pytest.raises(UsageError, match="boxes_on must be"):
        convert(yolo, boxes_on="sideways")


def test_an_exif_chunk_after_the_pixels_of_a_png_counts(convert):
    png = turned(6, "PNG")
    start = png.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(png[start : start + 4], "big")
    late = png[:start] + png[end:-12] + png[start:end] + png[-12:]
    for corners, size in ((STORED, SIZE), (upright(6), SIZE[::-1])):
        written = convert(dataset((6, corners, size)) | {"0.jpg": late})
        assert records(written)[0].pixels().shape == (200, 100, 3)
        assert_on_the_white(written)
