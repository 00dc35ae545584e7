"""A kind of field that the package does not know, defined here and nowhere else."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.engine import kinds
from detection_ops.fields import Field
from tests.layers import painting
from tests.layers.test_geometry import Window


class Arrow(kinds.Kind, name="arrow"):
    """`[..., 4]` normalised `(y, x, dy, dx)`: where it starts, and the way to its tip."""

    def move(self, value, step):
        start, way = tf.split(value, 2, -1)
        moved = step.points(start)
        return tf.concat([moved, step.points(start + way) - moved], -1)


ARROWS = [Field("arrows", "arrow", padding=-9)]
START, TIP = (0.25, 0.25), (0.75, 0.5)


def scene(rectangles=painting.RECTANGLES, size=(96, 150)):
    """Each object has an arrow from a black dot to a white one, both on its paint."""
    sample = painting.scene(rectangles, size)
    low, high = np.split(sample["groundtruth_boxes"], 2, 1)
    ends = [np.round((low + part * (high - low)) * size).astype(int) for part in (START, TIP)]
    for points, grey in zip(ends, (0, 255), strict=True):
        for y, x in points:
            sample["image"][y - 3 : y + 3, x - 3 : x + 3] = grey
    arrows = np.concatenate([ends[0] / size, (ends[1] - ends[0]) / size], 1, dtype=np.float32)
    keys = ("image", "groundtruth_boxes", "groundtruth_classes")
    return {key: sample[key] for key in keys} | {"arrows": arrows}


def ends_on_their_dots(image, arrows):
    """Checks each end that is in view, and returns how many are."""
    size = np.array(image.shape[:2])
    seen = 0
    for points, grey in ((arrows[:, :2], 0), (arrows[:, :2] + arrows[:, 2:], 255)):
        for y, x in (points * size)[((points > 0.01) & (points < 0.99)).all(1)].astype(int):
            np.testing.assert_allclose(image[y, x], grey, atol=2)
            seen += 1
    return seen


@pytest.mark.parametrize(
    ("steps", "classes"),
    [
        ([layers.RandomFlip(1)], [1, 2, 3, 4]),
        ([Window((96, 90), (0, -60))], [3, 4]),
        ([Window((96, 90), (0, -60)), layers.RandomFlip(1), layers.Letterbox(200)], [3, 4]),
        ([layers.RandomRotation90(1), layers.RandomPad(1.3, fill=99)], [1, 2, 3, 4]),
    ],
)
def test_it_follows_the_image_and_comes_back(steps, classes):
    given = scene()
    moved = layers.Pipeline(steps, fields=ARROWS)(given, training=True, seed=1)
    assert moved["groundtruth_classes"].numpy().tolist() == classes
    assert ends_on_their_dots(moved["image"].numpy(), moved["arrows"].numpy()) == 2 * len(classes)
    restored = layers.RestoreBoxes(fields=ARROWS)(moved)["arrows"]
    np.testing.assert_allclose(restored, given["arrows"][np.subtract(classes, 1)], atol=1e-5)


def test_mosaic_and_batches():
    scenes = [scene(), scene({1: (4, 4, 60, 50)}, (64, 80)), scene({2: (9, 30, 90, 70)}, (99, 75))]
    mosaic = layers.Pipeline([layers.Mosaic(300, center=0.5, fill=99)], fields=ARROWS)
    options = {"batch_size": 3, "epochs": 2}
    for pipeline, training in ((mosaic, True), (layers.Pipeline([], fields=ARROWS), False)):
        padded = 0
        for batch in map(
            painting.to_numpy, data.load(scenes, pipeline, training=training, **options)
        ):
            rows = zip(batch["image"], batch["arrows"], batch["num_groundtruth_boxes"], strict=True)
            for image, arrows, count in rows:
                assert ends_on_their_dots(image, arrows[:count]) == 2 * count > 0
                assert (arrows[count:] == -9).all()
                padded += len(arrows) - count
            if not training:
                restored = layers.RestoreBoxes(fields=ARROWS)(batch)["arrows"].numpy()
                np.testing.assert_allclose(restored[1, 0], scenes[1]["arrows"][0], atol=1e-5)
                assert (restored[1, 1:] == -9).all()
        assert padded


def test_a_label_image_is_padded_with_its_own_value():
    field = Field("labels", "mask", per_object=False, padding=255)
    small, large = (
        {"image": np.zeros([*size, 3], np.uint8), "labels": np.full([*size, 1], 7, np.uint8)}
        for size in ((4, 6), (8, 10))
    )
    for step, real in (
        (layers.Letterbox(12), 8 * 12),
        (Window((8, 8), (1, 1)), 4 * 6),
        (layers.RandomAffine(0, scale=(0.5, 0.5), shift=0), 2 * 3),
    ):
        labels = layers.Pipeline([step], fields=[field])(small, True, 0)["labels"].numpy()
        assert set(labels.flat) == {7, 255} and (labels == 7).sum() == pytest.approx(real, abs=2)
    [batch] = data.load([small, large], layers.Pipeline([], fields=[field]), batch_size=2)
    assert np.unique(batch["labels"][0], return_counts=True)[1].tolist() == [24, 80 - 24]
    assert batch["labels"][0, -1, -1, 0] == 255
