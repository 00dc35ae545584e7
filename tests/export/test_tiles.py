"""Tiled exports, with a detector that finds each painted rectangle as far as a tile shows it."""

import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import config, evaluation, export, layers
from detection_ops.errors import UsageError
from detection_ops.export import merging, tiling
from detection_ops.export.detector import Detector

SIZE = (170, 260)
# On no seam, on one, on a corner of four tiles, longer than two tiles, and overlapping its class.
OBJECTS = {
    1: (4, 4, 20, 20),
    2: (10, 44, 30, 70),
    3: (40, 92, 75, 125),
    4: (130, 20, 150, 240),
    5: (100, 200, 110, 212),
}
PIPELINE = layers.Pipeline([layers.Letterbox(64, method="nearest")])


def painted():
    image = np.zeros([*SIZE, 3], np.uint8)
    for number, (top, left, bottom, right) in OBJECTS.items():
        image[top:bottom, left:right] = 40 * number
    return image


def finder(images):
    """All are of one class. A smaller part gets a higher score, as it may from a real model."""
    shown = tf.equal(
        tf.cast(images[:, None, :, :, 0], tf.int32), 40 * tf.range(1, 6)[:, None, None]
    )
    ends = []
    for axis in (3, 2):
        filled, at = tf.reduce_any(shown, axis), tf.range(64.0)
        ends += [
            tf.reduce_min(tf.where(filled, at, 64), 2),
            tf.reduce_max(tf.where(filled, at + 1, 0), 2),
        ]
    area = tf.reduce_sum(tf.cast(shown, tf.float32), [2, 3])
    boxes = tf.stack([ends[0], ends[2], ends[1], ends[3]], -1)
    return {"boxes": boxes, "scores": 1 - area / 5000, "labels": tf.where(area > 0, 0, -1)}


def in_pixels(found, row=0):
    boxes = np.asarray(found["detection_boxes"])[row, : found["num_detections"][row]]
    return sorted(map(tuple, np.rint(boxes * np.tile(SIZE, 2)).tolist()))


def test_the_grid_moves_its_last_tiles_back():
    grid = tiling.make_grid(export.Tiles(512), tf.constant([1080, 1920]))
    ys, xs = (np.unique(grid.windows[:-1, axis]).tolist() for axis in (0, 1))
    assert (ys, xs, len(grid.windows)) == ([0, 410, 568], [0, 410, 820, 1230, 1408], 16)
    small = tiling.make_grid(export.Tiles(512), tf.constant([30, 600])).windows[:-1]
    assert small.numpy().tolist() == [[0, 0, 30, 512], [0, 88, 30, 600]]


def test_an_object_on_a_seam_comes_out_once_and_whole():
    tiles = export.Tiles(64, batch_size=3)
    tiled = tiling.TiledDetector(PIPELINE, Detector(finder, PIPELINE, "yxyx"), tiles)
    found = tiled.pixels(tf.constant(np.stack([painted(), painted() * 0])))
    assert in_pixels(found) == sorted(OBJECTS.values())
    assert found["detection_classes"].numpy().tolist() == [[1] * 5, [-1] * 5]


@pytest.mark.parametrize("method", ["nms", "ios"])
def test_merging_is_the_greedy_one_over_all_pairs(method):
    rng, grid = np.random.default_rng(0), tiling.make_grid(export.Tiles(64, 0.6), tf.constant(SIZE))
    tiles = np.sort(rng.integers(0, len(grid.windows), 400)).astype(np.int32)
    windows = grid.windows.numpy()[tiles].reshape(-1, 2, 2)
    spots = np.sort(rng.random([400, 2, 2], np.float32), 1)
    boxes = (windows[:, :1] + spots * (windows[:, 1:] - windows[:, :1])).reshape(-1, 4)
    scores, classes = rng.random(400, np.float32), rng.integers(1, 4, 400)
    low, high = (
        np.maximum(boxes[:, None, :2], boxes[:, :2]),
        np.minimum(boxes[:, None, 2:], boxes[:, 2:]),
    )
    shared, areas = (high - low).clip(0).prod(2), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    whole = (
        np.minimum.outer(areas, areas) if method == "ios" else np.add.outer(areas, areas) - shared
    )
    matches, free, expected = (
        (shared / whole >= 0.5) & (classes[:, None] == classes),
        np.ones(400, bool),
        [],
    )
    for row in np.argsort(-scores):
        if free[row]:
            joined = boxes[free & matches[row]] if method == "ios" else boxes[[row]]
            expected.append([*joined[:, :2].min(0), *joined[:, 2:].max(0)])
            free &= ~matches[row]
    given = merging.TileDetections(*map(tf.constant, (boxes, scores, classes, tiles)), None)
    np.testing.assert_allclose(merging.merge(given, grid, method, 0.5, True)[1], expected)


@pytest.mark.slow
def test_a_tiled_export_of_oriented_boxes_is_scored_and_drawn(tmp_path):
    from detection_ops.cli.main import main
    from detection_ops.ops.oriented import from_boxes

    def turned(images):
        found = finder(images)
        return {"oriented_boxes": from_boxes(found.pop("boxes")), **found}

    tiles = export.Tiles(64, 0.7, whole_image=True)
    options = {"model": turned, "box_format": "yxyx", "suppression": True, "tiles": tiles}
    small = layers.Pipeline([layers.DecodeExample(max_pixels=50_000), PIPELINE])
    export.saved_model(small, tmp_path / "m", **options)
    boxes = np.float32([*OBJECTS.values()]) / np.float32(np.tile(SIZE, 2))
    truth = {"groundtruth_boxes": boxes, "groundtruth_classes": np.ones(5, np.int64)}
    sample = {"image": painted(), "groundtruth_oriented_boxes": from_boxes(boxes).numpy(), **truth}
    assert evaluation.evaluate(tmp_path / "m", [sample]).scores["DOTA_mAP"] > 0.95
    Image.fromarray(painted()).save(tmp_path / "a.png")
    words = ["predict", tmp_path / "a.png", "--model", tmp_path / "m", "--output", tmp_path / "out"]
    assert main([*map(str, words)]) == 0
    rows = json.loads((tmp_path / "out" / "detections.json").read_text())
    assert [4, 4, 20, 4, 20, 20, 4, 20] in [np.rint(row["oriented_box"]).tolist() for row in rows]


def test_a_box_that_a_seam_cuts_counts_half():
    grid = tiling.make_grid(export.Tiles(64, 0.5), tf.constant([64, 96]))
    boxes = tf.constant([[10.0, 50, 20, 64], [40, 60, 50, 64], [10, 50, 20, 70]])
    found = merging.TileDetections(boxes, tf.constant([0.9, 0.8, 0.6]), [1, 1, 1], [0, 0, 1], None)
    rows, _, scores = merging.merge(found, grid, "seams", 0.5, True)
    assert rows.numpy().tolist() == [2, 1]
    np.testing.assert_allclose(scores, [0.6, 0.4])


def test_oriented_boxes_as_five_numbers_are_named():
    outputs = {"oriented_boxes": tf.zeros([1, 3, 5]), "scores": tf.ones([1, 3])}
    with pytest.raises(ValueError, match="oriented_box_to_corners"):
        Detector(lambda _: outputs, PIPELINE, "xyxy")({"image": tf.zeros([1, 64, 64, 3])})


def test_the_tiles_are_those_of_the_pipeline():
    tile, flip = layers.RandomTile((32, 48)), layers.RandomFlip()

    def chosen(*steps, given=None):
        return tiling.choose_tiles(layers.Pipeline(steps), given)

    assert chosen(flip, layers.RandomScale(), tile, layers.Resize(8, 8)) == export.Tiles((32, 48))
    assert chosen(tile, given=export.Tiles(overlap=0.5)) == export.Tiles((32, 48), 0.5)
    assert chosen(layers.RandomApply(tile)) == export.Tiles((32, 48), whole_image=True)
    assert chosen(layers.Resize(99, 99), tile, given=export.Tiles(7)) == export.Tiles(7)
    assert chosen(flip) is None and chosen(tile, given=False) is None
    with pytest.raises(UsageError, match="Resize may resize the image before RandomTile"):
        chosen(layers.Resize(99, 99), tile)
    with pytest.raises(UsageError, match="has no RandomTile"):
        chosen(flip, given=True)


@pytest.mark.parametrize("write", [export.saved_model, export.litert, export.onnx])
def test_an_export_that_cannot_cut_the_pipelines_tiles_is_refused(write, tmp_path):
    model = {} if write is export.saved_model else {"model": finder, "box_format": "yxyx"}
    with pytest.raises(UsageError, match="tiles=False"):
        write(layers.RandomTile(64), tmp_path / "m", **model)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("write", [export.saved_model, export.litert, export.onnx])
def test_a_config_whose_tiles_only_train_needs_a_choice(write, tmp_path):
    steps = "step { only: TRAINING random_tile { size: 160 } } step { letterbox { size: 64 } }"
    (tmp_path / "c.pbtxt").write_text(steps)
    loaded = config.load(tmp_path / "c.pbtxt", training=False).pipeline
    rebuilt = layers.Pipeline([*loaded.layers, layers.Normalize()])
    for pipeline in (loaded, rebuilt):
        with pytest.raises(UsageError, match=r"trained on tiles.*tiles=False"):
            write(pipeline, tmp_path / "m", model=finder, box_format="yxyx")
        assert tiling.choose_tiles(pipeline, False) is None
        assert tiling.choose_tiles(pipeline, export.Tiles(160)) == export.Tiles(160)
    assert not (tmp_path / "m").exists()


def test_an_image_smaller_than_a_tile_keeps_its_scale():
    tile = layers.RandomTile(64)(painted()[:32, :32]).numpy()
    np.testing.assert_array_equal(tile, np.pad(painted()[:32, :32], [(0, 32), (0, 32), (0, 0)]))
