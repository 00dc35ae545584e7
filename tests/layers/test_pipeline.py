"""Kinds of input, seeds, steps of the user's, and the four ops' layers together."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from tests import modes
from tests.layers import painting
from tests.layers.painting import record, run, scene

SAMPLES = [scene(), scene({5: (10, 20, 100, 60)}, (120, 70)), scene({}, (30, 40))]
RECORDS = np.array([record(sample) for sample in SAMPLES], object)


@pytest.mark.parametrize("mode", ["eager", "static", "dynamic"])
def test_a_batch_of_different_sizes_is_padded_with_its_boxes_in_place(mode):
    batch = painting.to_numpy(modes.run(mode, layers.Pipeline([painting.DECODE]), RECORDS))
    assert batch["image"].shape == (3, 120, 150, 3)
    assert batch["num_groundtruth_boxes"].tolist() == [4, 1, 0]
    assert batch["groundtruth_classes"][1].tolist() == [5, -1, -1, -1]
    assert batch["true_image_shape"].tolist() == [[96, 150, 3], [120, 70, 3], [30, 40, 3]]
    np.testing.assert_allclose(
        batch["groundtruth_boxes"][1, 0] * [120, 150, 120, 150], [10, 20, 100, 60], 1e-5
    )
    np.testing.assert_allclose(batch["groundtruth_keypoints"][1, 0, 0] * [120, 150], [55, 40], 1e-5)


@pytest.mark.parametrize("mode", ["eager", "dynamic"])
def test_an_empty_batch(mode):
    pipeline = layers.Pipeline([layers.DecodeExample(), layers.Letterbox(16), layers.PadObjects(5)])
    batch = modes.run(mode, pipeline, tf.zeros([0], tf.string))
    assert batch["image"].shape == (0, 16, 16, 3) and batch["groundtruth_boxes"].shape == (0, 5, 4)


def test_ragged_boxes_stay_ragged():
    batch = {
        "image": tf.zeros([2, 10, 20, 3], tf.uint8),
        "groundtruth_boxes": tf.ragged.constant(
            [[[0, 0, 1, 0.25]], []], ragged_rank=1, inner_shape=(4,)
        ),
        "split": "train",
    }
    result = layers.RandomFlip(1)(batch, training=True)
    assert result["groundtruth_boxes"].to_list() == [[[0, 0.75, 1, 1]], []]
    assert result["split"] == "train"


def test_an_image_gives_an_image():
    image, layer = scene()["image"], layers.Letterbox(150)
    expected = np.pad(image, [(0, 54), (0, 0), (0, 0)])
    np.testing.assert_array_equal(layer(image), expected)
    np.testing.assert_array_equal(layer(painting.encode(image)), expected)
    np.testing.assert_array_equal(layer(np.stack([image] * 2)), [expected] * 2)
    np.testing.assert_array_equal(layers.Pipeline([painting.DECODE, layer])(image), expected)


def test_static_shapes():
    steps = [
        painting.DECODE,
        layers.RandomCrop(),
        layers.ScaleJitter(64),
        layers.Normalize(),
        layers.PadObjects(7),
    ]
    dataset = tf.data.Dataset.from_tensor_slices(RECORDS).map(
        lambda x: layers.Pipeline(steps)(x, True)
    )
    assert dataset.element_spec["image"] == tf.TensorSpec([64, 64, 3])
    assert dataset.element_spec["groundtruth_boxes"].shape == [7, 4]
    assert dataset.element_spec["groundtruth_instance_masks"] == tf.TensorSpec(
        [7, 64, 64], tf.uint8
    )


def test_seeds():
    layer, images = layers.RandomPad(3), np.ones([6, 20, 30, 1], np.uint8)

    def draws(seed, x=images[0], chosen=layer):
        return chosen({"image": x}, training=True, seed=seed)["transform"].numpy()

    np.testing.assert_array_equal(draws(5), draws(tf.constant([5, 0])))
    assert len({draws(seed).tobytes() for seed in (5, 6, [5, 1], None, None)}) == 5
    assert len({row.tobytes() for row in draws(5, images)}) == 6
    with_another = layers.Pipeline([layers.RandomNoise(), layer])
    np.testing.assert_array_equal(draws(5, chosen=with_another), draws(5))
    with pytest.raises(ValueError, match="`seed` must be"):
        draws([1, 2, 3])


def test_without_a_seed_each_element_of_a_dataset_differs():
    layer = layers.RandomPad(9)
    dataset = tf.data.Dataset.from_tensors(np.ones([20, 30, 1], np.uint8)).repeat(4)
    assert len({tuple(x.shape) for x in dataset.map(lambda x: layer(x, training=True))}) == 4


def test_two_layers_of_one_class_draw_apart():
    twice = layers.Pipeline([layers.RandomFlip(), layers.Pipeline([layers.RandomFlip()])])
    ramp = np.uint8([[[0], [9]]])
    assert {int(twice(ramp, training=True, seed=seed)[0, 0, 0]) for seed in range(12)} == {0, 9}


@pytest.mark.parametrize("steps", ["Mf", "fM", "MM", "fIf", "fIIf", "fIM", "MIM", "MIIf"])
def test_flips_around_layers_that_take_batches_draw_apart(steps):
    kinds = {
        "f": layers.RandomFlip,
        "M": lambda: layers.MapFn(layers.RandomFlip()),
        "I": lambda: layers.MapFn(tf.identity),
    }
    twice = layers.Pipeline([kinds[letter]() for letter in steps])
    ramps = np.tile(np.uint8([[[0], [9]]]), [12, 1, 1, 1])
    assert set(twice(ramps, training=True, seed=0).numpy()[:, 0, 0, 0]) == {0, 9}


def test_each_step_after_the_samples_have_become_targets_gets_its_own_seed():
    def note(x, seed):
        seeds.append(tuple(seed.numpy()))
        return x

    seeds, to_pair = [], layers.MapFn(lambda image: (image, image))
    layers.Pipeline([to_pair, note, note, note])(tf.zeros([1, 2, 2, 3]), training=True, seed=0)
    assert len(set(seeds)) == 3


def test_a_function_gets_the_rendered_sample_and_planning_goes_on():
    def invert(sample, training):
        assert sample["image"].shape == (48, 75, 3) and training
        return sample | {"image": 255 - sample["image"]}

    result = run([layers.Resize(48, 75), invert, layers.Letterbox(150)], record(scene()))
    assert result["image"][20, 20].tolist() == [0, 255, 255] and not result["image"][96:].any()
    np.testing.assert_array_equal(result["transform"], np.eye(3))


def test_a_last_step_may_return_anything():
    pipeline = layers.Pipeline(
        [painting.DECODE, layers.Resize(8, 8), lambda s: (s["image"], s["groundtruth_classes"])]
    )
    images, classes = pipeline(RECORDS)
    assert images.shape == (3, 8, 8, 3) and classes.shape == (3, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: layers.Pipeline([layers.RandomFlip]), "such as RandomFlip"),
        (lambda: layers.RandomFlip(1.5), "probability=1.5"),
        (lambda: layers.RandomFlip(0.5, [0, 0]), "each of 0 to 1 once"),
        (lambda: layers.Letterbox(0), "size=0"),
        (lambda: layers.Resize(10.5, 3), "height=10.5"),
        (lambda: layers.ScaleJitter(64, (2, 1)), r"scale=\(2, 1\)"),
        (lambda: layers.Normalize(0, 0), "std=0"),
        (lambda: layers.Letterbox(8, sampling="tf2"), "sampling='tf2'"),
        (lambda: layers.BatchToSpaceND([2, 2], [[0, -1], [0, 0]]), "crops"),
        (lambda: layers.DecodeExample(mask=True), 'Did you mean "masks"'),
        (lambda: layers.Letterbox(8)({"images": np.zeros([4, 4, 3])}), 'the key "image"'),
        (lambda: layers.Letterbox(8)(np.zeros([4, 4])), r"shape \(4, 4\)"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("seed", range(3))
def test_a_truncated_jpeg_fails_whatever_the_crop(seed):
    example = tf.train.Example.FromString(record(scene(zoom=3), "jpeg"))
    encoded = example.features.feature["image/encoded"].bytes_list.value
    whole, crop = encoded[0], [layers.RandomCrop(area=0.1, min_object_covered=0)]
    encoded[0] = whole + b"trailer"
    assert run(crop, example.SerializeToString(), seed)["image"].size
    encoded[0] = whole[: len(whole) * 9 // 10]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"scene\.img.*truncated"):
        run(crop, example.SerializeToString(), seed)


def test_a_saved_layer_carries_its_label_map(tmp_path):
    path = tmp_path / "labels.pbtxt"
    path.write_text("item { id: 5 name: 'fünf' }", encoding="utf-8")
    config = layers.DecodeExample(path).get_config()
    path.unlink()
    assert layers.DecodeExample.from_config(config).label_map.ids == {"fünf": 5}


def test_box_clip_takes_a_pair_or_a_sample():
    pair = np.float32([[[-3, 2.5, 900, 700]]]), np.float32([[600, 800, 1]])
    (clipped,) = tf.data.Dataset.from_tensors(pair).map(layers.BoxClip())
    assert clipped.numpy().tolist() == [[[0, 2.5, 799, 599]]]
    sample = {
        "image": np.zeros([10, 20, 3], np.uint8),
        "true_image_shape": np.int32([5, 15, 3]),
        "groundtruth_boxes": np.float32([[-1, 0.25, 2, 0.9]]),
    }
    assert layers.BoxClip()(sample)["groundtruth_boxes"].numpy().tolist() == [[0, 0.25, 0.5, 0.75]]


def test_map_fn_builds_and_saves_a_layer_with_weights(tmp_path):
    inputs = keras.Input([5, 3])
    model = keras.Model(inputs, layers.MapFn(keras.layers.Dense(2))(inputs))
    model.save(tmp_path / "model.keras")
    x, (kernel, bias) = np.random.default_rng(0).random([4, 5, 3], np.float32), model.get_weights()
    np.testing.assert_allclose(
        keras.saving.load_model(tmp_path / "model.keras")(x), x @ kernel + bias, atol=1e-5
    )


@pytest.mark.slow
def test_the_four_ops_compose_in_a_dataset_a_model_and_a_saved_model(tmp_path):
    decode, clip = layers.MapFn(layers.DecodeExample()), layers.BoxClip()
    to_space = layers.BatchToSpaceND([1, 2], [[0, 0], [0, 0]])

    def compose(records):
        sample = clip(decode(records))
        return {"image": to_space(sample["image"]), "boxes": sample["groundtruth_boxes"]}

    pair = [scene({1: (2, 3, 9, 12)}, (10, 12)), scene({2: (0, 1, 4, 6)}, (10, 12))]
    records = tf.constant([record(sample) for sample in pair])
    inputs = keras.Input((), dtype="string")
    model = keras.Model(inputs, compose(inputs))
    model.export(tmp_path / "served", verbose=False)
    (from_dataset,) = tf.data.Dataset.from_tensor_slices(records).batch(2).map(compose)
    for result in (
        from_dataset,
        model(records),
        tf.saved_model.load(str(tmp_path / "served")).serve(records),
    ):
        interleaved = np.stack([sample["image"] for sample in pair], 2).reshape(1, 10, 24, 3)
        np.testing.assert_array_equal(result["image"], interleaved)
        np.testing.assert_array_equal(
            result["boxes"], [sample["groundtruth_boxes"] for sample in pair]
        )


ON_JAX = """
import sys, keras, numpy as np, tensorflow as tf
from detection_ops import data, layers
pipeline = layers.Pipeline([
    layers.DecodeExample(masks=True), layers.RandomFlip(), layers.ColorJitter(),
    layers.PixelsOnly(keras.layers.RandomInvert(0.5)), layers.Letterbox(32), layers.Normalize(),
    layers.PadObjects(8), layers.ToKerasTargets("xyxy"),
])
mapped = tf.data.TFRecordDataset(sys.argv[1]).map(lambda x: pipeline(x, training=True)).batch(4)
loaded = data.load(sys.argv[1], pipeline, batch_size=4, training=True, epochs=1)
head = [keras.layers.Flatten(), keras.layers.Dense(32), keras.layers.Reshape([8, 4])]
model = keras.Sequential(head)
model.compile("sgd", "mae")
for batches in (mapped, loaded):
    history = model.fit(batches.map(lambda x, y: (x, y["boxes"])), verbose=0).history
    print(keras.backend.backend(), np.isfinite(history["loss"][0]))
"""


@pytest.mark.slow
def test_layers_feed_fit_when_keras_runs_on_jax(shapes):
    pytest.importorskip("jax")
    command = [sys.executable, "-c", ON_JAX, shapes.files["train"][0]]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.stdout.split() == ["jax", "True"] * 2, done.stderr


def test_a_layer_that_returns_no_plan_is_named():
    class Forgetful(layers.SampleLayer):
        def apply(self, plan, context):
            plan.flip(x=True)

    with pytest.raises(TypeError, match=r"Forgetful\.apply must return the plan"):
        Forgetful()(tf.zeros([2, 2, 3]))
