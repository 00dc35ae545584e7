import numpy as np
import pytest

from detection_ops import audit, errors, layers
from detection_ops.audit import inputs, stored
from tests.audit.support import CAT, NAMES, extent, record, scrambled, write
from tests.decoding.records import encode

PAINT = (200, 0, 0)


def painted(**changes):
    """A red cat at x 20 to 80 and y 40 to 80, on 200 x 100 pixels."""
    pixels = np.zeros((100, 200, 3), np.uint8)
    pixels[40:80, 20:80] = PAINT
    return record({"encoded": encode(pixels), **changes}, [[0.4, 0.1, 0.8, 0.4]])


def cells(sheet, count):
    """The first row's pictures of 200 x 100 pixels."""
    return [sheet.crop((10 + 210 * i, 10, 210 + 210 * i, 110)) for i in range(count)]


@pytest.fixture(scope="module")
def decoder():
    return layers.DecodeExample(NAMES)


@pytest.fixture(scope="module")
def cat(tmp_path_factory):
    return write(tmp_path_factory.mktemp("preview") / "cat.tfrecord", [painted()])


@pytest.mark.parametrize(("training", "left"), [(True, 120), (False, 20)])
def test_before_and_after_stand_side_by_side(decoder, cat, training, left):
    steps = [layers.RandomFlip(1.0), layers.Normalize(50, 3), layers.ToKerasTargets("xyxy")]
    pipeline = layers.Pipeline([decoder, *steps])
    sheet = audit.preview(cat, config=pipeline, training=training, size=200, draws=1)
    for cell, x in zip(cells(sheet, 2), (20, left), strict=True):
        assert extent(cell, PAINT) == (x + 2, 42, x + 58, 78)  # Inside the box's line.
        assert extent(cell, CAT)[::2] == (x, x + 60)
    assert sheet._repr_png_().startswith(b"\x89PNG")


def test_draws_differ_and_a_seed_repeats_them(decoder, cat):
    steps = [decoder, layers.RandomCrop(), layers.Resize(100, 200)]
    one, again, other = (audit.preview(cat, config=steps, size=200, seed=s) for s in (1, 1, 2))
    assert one == again != other
    assert len({cell.tobytes() for cell in cells(one, 4)}) == 4


def test_mixing_takes_records_that_are_not_shown(decoder, tmp_path):
    white = record({"encoded": encode(np.full((100, 200, 3), 255, np.uint8))}, [])
    path = write(tmp_path / "two.tfrecord", [painted(), white])
    sheet = audit.preview(path, config=[decoder, layers.MixUp(1e4)], size=200, count=1, draws=1)
    assert sheet.height < 200
    np.testing.assert_allclose(cells(sheet, 2)[1].getpixel((190, 90)), 128, atol=10)


def test_masks_keypoints_and_names_are_found_from_the_records(tmp_path):
    mask = np.zeros((100, 200), np.uint8)
    mask[10:30, 100:140] = 1
    extras = {"mask": encode(mask), "keypoint/y": 0.8, "keypoint/x": 0.9, "class/label": None}
    stored = painted(**{f"object/{key}": value for key, value in extras.items()})
    [cell] = cells(audit.preview(write(tmp_path / "a.tfrecord", [stored]), size=200), 1)
    assert extent(cell.crop((90, 0, 200, 50)), CAT) == (10, 10, 50, 30)
    assert cell.getpixel((180, 80)) == CAT


def test_an_invalid_record_is_named(decoder, tmp_path):
    broken = scrambled(encode(np.zeros((9, 9), np.uint8)))
    path = write(tmp_path / "a.tfrecord", [painted(), painted(encoded=broken)])
    with pytest.raises(errors.DataError, match=r"a.tfrecord, record 1 \(pets.png\).*undecodable"):
        audit.preview(path, config=decoder)
    with pytest.raises(errors.UsageError, match="No file has a record 2"):
        audit.preview(path, config=decoder, start=2)


def test_records_come_from_the_files_in_turn(tmp_path):
    paths = [write(tmp_path / name, [record()] * n) for name, n in (("a", 9), ("b", 1), ("c", 3))]
    found = inputs.take_records(paths, 5, start=1)
    assert [f"{each.path[-1]}{each.index}" for each in found] == ["a1", "c1", "a2", "c2", "a3"]


def test_no_records_call_for_no_options():
    assert stored.detect_options([]) == {}
