"""Oriented boxes and semantic masks against painted pixels, and windows of large images."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import audit, data, datasets, layers
from detection_ops.errors import DataError
from tests.layers import painting
from tests.layers.painting import COLORS, extent, grown, paint_of, to_numpy
from tests.layers.references import BOXES, CLASSES
from tests.layers.test_geometry import ALL, chain
from tests.modes import exhaustive

CORNERS, LABELS = "groundtruth_oriented_boxes", "groundtruth_semantic_mask"
SIZE = (96, 150)
TURNED = {1: (30, 28, 44, 20, 30), 2: (80, 60, 54, 22, 115), 3: (124, 30, 32, 24, 75)}
OPTIONS = ALL | {"tile": layers.RandomTile((60, 80), min_visible=0)}


def inside(corners, size, reach=0.0):
    """The pixels whose centres lie in a quadrilateral that is grown by `reach`."""
    points = np.stack(np.indices(size), -1)[:, :, None] + 0.5 - corners
    edges = np.roll(corners, -1, 0) - corners
    depths = (edges[:, 1] * points[..., 0] - edges[:, 0] * points[..., 1]) / np.hypot(*edges.T)
    winding = np.sign(edges[0, 1] * edges[1, 0] - edges[0, 0] * edges[1, 1])
    return (depths * winding >= -reach).all(2)


def scene():
    image, labels, corners = np.full([*SIZE, 3], 128, np.uint8), np.zeros(SIZE, np.int32), []
    for label, (x, y, width, height, degrees) in TURNED.items():
        own = np.array([-1, 1, 1, -1]) * width / 2 + 1j * np.array([-1, -1, 1, 1]) * height / 2
        points = x + 1j * y + own * 1j ** (degrees / 90)
        corners.append(np.stack([points.imag, points.real], 1))
        region = inside(corners[-1], SIZE)
        image[region], labels[region] = COLORS[label], 10 * label
    corners = np.float32(np.array(corners) / SIZE)
    boxes = np.concatenate([corners.min(1), corners.max(1)], 1)
    return {
        "image": image,
        BOXES: boxes,
        CLASSES: np.int64([*TURNED]),
        CORNERS: corners,
        LABELS: labels[..., None],
    }


def assert_on_paint(sample, tolerance):
    paint, labels, reach = (
        paint_of(sample["image"]),
        sample[LABELS][..., 0],
        int(np.ceil(tolerance)),
    )
    assert labels.dtype == np.int32 and set(np.unique(labels)) <= {0, 10, 20, 30, 255}
    is_black = (sample["image"] < 20).all(2)
    assert not (~grown(labels != 255, reach) & ~is_black).any()
    assert not (~grown(~is_black, reach) & (labels != 255)).any()
    for label in TURNED:
        own, marked = paint == label, labels == 10 * label
        assert (
            not (~grown(~marked, reach) & ~own).any() and not (~grown(~own, reach) & ~marked).any()
        )
        rows = np.flatnonzero(sample[CLASSES] == label)
        covered = np.zeros(paint.shape, bool)
        for corners, box in zip(sample[CORNERS][rows], sample[BOXES][rows], strict=True):
            corners, box = corners * paint.shape, box * np.tile(paint.shape, 2)
            covered |= inside(corners, paint.shape, tolerance)
            if len(rows) == 1 and own.sum() > 30:
                assert not (
                    inside(corners, paint.shape, -tolerance) & ~own & ~grown(is_black, reach)
                ).any()
                beyond = (box - extent(own)) * [-1, -1, 1, 1]
                assert beyond.min() >= -tolerance
                if ((corners >= 0) & (corners <= paint.shape)).all() and not is_black.any():
                    assert beyond.max() <= 2 * tolerance  # Paint ends short of a pointed corner.
        assert not (own & ~covered).any() or (not len(rows) and own.sum() < 12)


@pytest.mark.parametrize("seed", range(12))
def test_random_chains(seed, layer_renderer):
    steps = [OPTIONS[name] for name in chain(seed, OPTIONS)]
    sample = scene() | {"groundtruth_keypoints": np.zeros([3, 3, 2], np.float32)}
    result = to_numpy(layers.Pipeline(steps)(sample, True, seed))
    assert_on_paint(result, painting.enlargement(result))
    back = layers.RestoreBoxes()(result)[CORNERS]
    np.testing.assert_allclose(back, sample[CORNERS][result[CLASSES] - 1], atol=1e-4)


def test_upright_boxes_stay_tight_through_a_turn_and_a_crop():
    shapely = pytest.importorskip("shapely")
    steps = layers.Pipeline(
        [layers.RandomAffine((50, 50), size=200), layers.RandomTile(50, min_visible=0)]
    )
    for seed in range(6):
        result = to_numpy(
            steps(scene() | {"groundtruth_visible_share": np.ones(3, "f")}, True, seed)
        )
        whole = shapely.polygons(result[CORNERS])
        seen = shapely.intersection(whole, shapely.box(0, 0, 1, 1))
        np.testing.assert_allclose(result[BOXES], shapely.bounds(seen), atol=1e-4)
        fractions = shapely.area(seen) / shapely.area(whole)
        np.testing.assert_allclose(result["groundtruth_visible_share"], fractions, atol=1e-3)


def test_the_choices_for_a_box_that_sticks_out():
    diamond = np.float32([[[0.5, -0.6], [0.1, -0.2], [0.5, 0.2], [0.9, -0.2]]])
    sample = {
        "image": np.zeros([8, 8, 3], "f"),
        BOXES: np.float32([[0.3, 0, 0.7, 0.2]]),
        CORNERS: diamond,
    }
    keep, soft, clamp = (
        layers.BoxClip(oriented=x)(sample)[CORNERS][0] for x in ("keep", "soft", "clamp")
    )
    np.testing.assert_array_equal(keep, diamond[0])
    np.testing.assert_allclose(soft, [[0.5, -0.2], [0.3, 0], [0.5, 0.2], [0.7, 0]], atol=1e-4)
    np.testing.assert_array_equal(clamp, diamond[0].clip(0, 1))


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    sample = scene()
    with datasets.RecordWriter(
        tmp_path_factory.mktemp("both"), list("abc"), box_format="rel_yxyx"
    ) as writer:
        for _ in range(4):
            corners = (sample[CORNERS] * SIZE)[..., ::-1]
            writer.add(
                sample["image"], classes=[1, 2, 3], oriented_boxes=corners, semantic=sample[LABELS]
            )
    return writer.result.files["train"]


DECODE = layers.DecodeExample(oriented_boxes=True, semantic=True)


def test_records_give_both_back_and_name_what_is_wrong(records):
    record = next(iter(tf.data.TFRecordDataset(records))).numpy()
    found = to_numpy(DECODE(record))
    for key in (BOXES, CORNERS, LABELS):
        np.testing.assert_allclose(found[key], scene()[key], atol=1e-6)

    def codes(**changes):
        example = tf.train.Example.FromString(record)
        for key, values in changes.items():
            feature = example.features.feature[f"image/{key.replace('__', '/')}"]
            getattr(feature, feature.WhichOneof("kind") or "bytes_list").value[:] = values
        return [each.code for each in DECODE.reader.findings(example.SerializeToString())]

    xs, key = scene()[CORNERS][..., 1], "segmentation__class__encoded"
    grey = np.zeros(SIZE, np.uint8)
    assert codes(object__oriented_box__x=[0.5]) == ["oriented-box-count"]
    assert set(codes(object__oriented_box__x=xs.ravel() * 150)) == {"oriented-box-values"}
    assert "oriented-box-order" in codes(
        object__oriented_box__x=[0, 1, 0, 1] * 3, object__oriented_box__y=[0, 0, 1, 1] * 3
    )
    assert codes(**{key: []}) == ["semantic-missing"]
    assert codes(**{key: [], "panoptic__category_mask": [painting.encode(grey)]}) == []
    assert codes(**{key: [painting.encode(scene()["image"])]}) == ["semantic-format"]
    assert codes(**{key: [painting.encode(grey[:9])]}) == ["mask-size"]


def test_the_writer_wants_them_for_all_images(tmp_path):
    image = np.zeros([4, 6, 3], np.uint8)
    with (
        pytest.raises(DataError, match=r"example 1.*`semantic`"),
        datasets.RecordWriter(tmp_path, ["a"], box_format="xyxy") as writer,
    ):
        writer.add(image, semantic=np.full([4, 6], 300))
        writer.add(image)


@pytest.mark.slow
@pytest.mark.parametrize("renderer", ["opencv", exhaustive("tensorflow")])
def test_a_mosaic_of_records_in_padded_batches(records, renderer):
    steps = [DECODE, layers.Mosaic((180, 280)), layers.RandomAffine(20), layers.PadObjects(14)]
    options = {"batch_size": 2, "training": True, "renderer": renderer}
    batch = to_numpy(next(iter(data.load(records, steps, **options))))
    for row, count in enumerate(batch["num_groundtruth_boxes"]):
        assert not batch[CORNERS][row, count:].any()
        objects = {key: batch[key][row, :count] for key in (BOXES, CLASSES, CORNERS)}
        assert_on_paint({key: batch[key][row] for key in ("image", LABELS)} | objects, 1.5)


@pytest.mark.slow
def test_check_and_preview_find_them(records):
    report = audit.check(records, progress=False)
    assert "oriented boxes" in str(report) and "semantic masks" in str(report) and report.ok
    assert audit.preview(records, count=1, size=150).width == 170


def test_both_are_drawn():
    sample = scene() | {"image": np.zeros([*SIZE, 3], np.uint8)}
    drawn = np.asarray(audit.draw(sample, size=150, labels=False)).any(2)
    marked = sample[LABELS][..., 0] > 0
    assert drawn[marked].all() and not (drawn & ~grown(marked, 3)).any()


def test_the_stated_fraction_of_tiles_holds_an_object():
    boxes = np.float32([[0.1, 0.1, 0.3, 0.3], [0.5, 0.6, 0.7, 0.8], [0.8, 0, 1, 0.1]])
    sample = {"image": np.zeros([100, 120, 1], "f"), BOXES: boxes, CLASSES: np.int64([1, 2, 3])}
    sample["groundtruth_is_crowd"] = np.array([False, False, True])
    tile = layers.RandomTile(30, with_objects=0.7, min_visible=0)
    draw = tf.function(lambda seed: tile(sample, True, seed)[CLASSES])
    found = [tuple(draw(tf.constant(seed)).numpy()) for seed in range(600)]
    fractions = [found.count(each) / 600 for each in [(), (1,), (2,)]]
    np.testing.assert_allclose(fractions, [0.3, 0.35, 0.35], atol=0.06)
