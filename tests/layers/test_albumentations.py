import json
import subprocess
import sys

import albumentations as A
import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import config, data, export, fields, layers
from tests.data.support import assert_same
from tests.layers import painting
from tests.layers import references as ref
from tests.layers.cases import SAMPLE
from tests.layers.painting import KEYPOINT_TWINS, as_input, run, scene
from tests.layers.references import BOXES, CLASSES, POINTS
from tests.layers.test_contract import differences

GEOMETRY = {
    "crop": [A.RandomCrop(60, 90)],
    "resized_crop": [A.RandomResizedCrop((100, 120), (0.4, 1))],
    "pad": [A.RandomCrop(70, 70), A.PadIfNeeded(120, 130, position="random")],
    "zoom": [A.Affine((0.7, 1.2), (-0.2, 0.2), p=1)],
    "nested": [A.OneOf([A.D4(), A.Sequential([A.VerticalFlip(), A.Transpose()], p=1)], p=1)],
}


def layer_of(*transforms, **options):
    return layers.Albumentations(transforms, keypoint_permutation=KEYPOINT_TWINS, **options)


@pytest.mark.parametrize("form", ["jpeg", "decoded"])
@pytest.mark.parametrize("name", GEOMETRY)
def test_annotations_stay_on_their_paint(name, form, layer_renderer):
    steps = [layers.Resize(110, 140), layer_of(*GEOMETRY[name]), layers.Letterbox(128)]
    for seed in range(4):
        painting.assert_on_paint(run(steps, as_input(scene(), form), seed), 2)


def test_a_crop_and_a_flip_equal_numpy(layer_renderer):
    result = run([layer_of(A.Crop(5, 2, 31, 20), A.HorizontalFlip(p=1))], SAMPLE)
    cropped = ref.transformed(SAMPLE, ref.matrix_of(1, (-2, -5)), (18, 26))
    expected = ref.flip(cropped, KEYPOINT_TWINS)
    assert differences(result, {key: expected[key] for key in SAMPLE}, 0) == []
    assert np.isnan(result["transform"]).all()
    assert result["original_image_spatial_shape"].tolist() == [24, 38]


def test_keypoints_swap_names_whenever_the_image_is_mirrored():
    """The three keypoints of an object then go round the same way as before."""
    layer, views = layer_of(A.D4(), A.HorizontalFlip(), A.SomeOf([A.Transpose()], 1)), set()
    for seed in range(16):
        result = run([layer], scene(), seed)
        centre, left, right = result[POINTS][0]
        assert np.linalg.det([left - centre, right - centre]) < 0
        views.add(result["image"].tobytes())
    assert len(views) > 5
    with pytest.raises(ValueError, match="keypoint_permutation"):
        run([layers.Albumentations([A.HorizontalFlip()])], scene())


def test_labels_of_pixels_are_padded_as_ignored():
    labels = np.int32(painting.paint_of(scene()["image"]))[..., None]
    layer = layer_of(A.PadIfNeeded(100, 160, position="top_left", fill_mask=3))
    result = run([layer], scene() | {fields.SEMANTIC_MASK: labels})
    expected = np.pad(labels, [(0, 4), (0, 10), (0, 0)], constant_values=255)
    np.testing.assert_array_equal(result[fields.SEMANTIC_MASK], expected)
    padded = np.pad(scene()[fields.MASKS], [(0, 0), (0, 4), (0, 10)])
    np.testing.assert_array_equal(result[fields.MASKS], padded)


@pytest.mark.parametrize(
    "dropout",
    [
        A.CoarseDropout((3, 5), (0.3, 0.6), (0.2, 0.4), p=1),
        A.OneOf([A.Erasing((0.2, 0.4), (1, 2), fill_mask=255, p=1)], p=1),
        A.GridDropout(holes_number_xy=(3, 2), random_offset=True, p=1),
        A.XYMasking((1, 2), (1, 2), (20, 40), (10, 30), p=1),
        A.MaskDropout(2, p=1),
    ],
)
def test_what_a_dropout_erases_leaves_every_annotation(dropout):
    """The objects are triangles, so their boxes shrink by more than the part that is erased."""
    sample = scene()
    for mask in sample[fields.MASKS]:
        top, left, bottom, right = painting.extent(mask)
        cut = np.tri(bottom - top, right - left) == 0
        mask[top:bottom, left:right][cut] = 0
    sample["image"][~sample[fields.MASKS].any(0)] = painting.GROUND
    sample[fields.SEMANTIC_MASK] = np.int32(painting.paint_of(sample["image"]))[..., None]
    for seed in range(5):
        result = run([layer_of(dropout)], sample, seed)
        paint, erased = painting.paint_of(result["image"]), ~result["image"].any(-1)
        assert erased.any() and result[CLASSES].tolist() == sorted(set(paint.flat) - {0})
        semantic = np.where(erased, 255, paint)
        np.testing.assert_array_equal(result[fields.SEMANTIC_MASK][..., 0], semantic)
        for row, label in enumerate(result[CLASSES]):
            np.testing.assert_array_equal(result[fields.MASKS][row], paint == label)
            box = result[BOXES][row] * np.tile(paint.shape, 2)
            np.testing.assert_allclose(box, painting.extent(paint == label), atol=1e-3)


def test_erased_keypoints_become_invisible():
    layer, hidden = layer_of(A.GridDropout(holes_number_xy=(4, 3), random_offset=True, p=1)), 0
    y, x = np.int32(scene()[POINTS] * [96, 150]).transpose(2, 0, 1)
    for seed in range(3):
        result = run([layer], scene(), seed)
        is_shown = result["image"].any(-1)
        sure = is_shown[y - 1, x - 1] == is_shown[y + 1, x + 1]  # Not on the edge of a hole.
        visible = result[fields.KEYPOINT_VISIBILITIES]
        np.testing.assert_array_equal(visible[sure], is_shown[y, x][sure])
        hidden += np.sum(~visible)
    assert hidden


def test_pixel_dropout_writes_nothing_into_masks():
    sample = scene() | {fields.SEMANTIC_MASK: np.full([96, 150, 1], 3, np.int32)}
    result = run([layer_of(A.PixelDropout(0.2, mask_drop_value=1, p=1))], sample)
    assert not result["image"].any(-1).all()
    for key in (fields.MASKS, fields.SEMANTIC_MASK):
        np.testing.assert_array_equal(result[key], sample[key])


def test_a_dropout_keeps_objects_that_never_had_a_mask():
    sample = scene() | {fields.MASKS: 0 * scene()[fields.MASKS]}
    result = run([layer_of(A.CoarseDropout((1, 1), (2, 2), (2, 2), p=1))], sample)
    np.testing.assert_allclose(result[BOXES], sample[BOXES], atol=0.011)


def test_what_is_barely_visible_goes_and_boxes_without_area_stay():
    boxes = np.float32([[0, 0.4, 1, 0.9], [0.5, 0.2, 0.5, 0.2], [-0.1, 0, 1.1, 0.6]])
    sample = {"image": SAMPLE["image"], BOXES: boxes, CLASSES: [1, 2, 3]}
    result = run([layer_of(A.Crop(0, 0, 19, 24), min_visible=0.5)], sample)
    assert result[CLASSES].tolist() == [2, 3]
    np.testing.assert_allclose(result[BOXES], [[0.5, 0.4, 0.5, 0.4], [0, 0, 1, 1]], atol=1e-3)


@pytest.mark.parametrize("sample", [scene({}), {"image": SAMPLE["image"][..., :1]}])
def test_samples_without_objects(sample):
    result = run([layer_of(A.Resize(10, 12), A.HorizontalFlip())], sample)
    assert result["image"].shape == (10, 12, sample["image"].shape[2])


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535), ("float32", 1)])
def test_transforms_of_pixels_keep_the_type_the_size_and_the_transform(dtype, white):
    image = (SAMPLE["image"] / 255 * white).astype(dtype)
    steps = [layers.PadToMultiple(2), layer_of(A.InvertImg(p=1))]
    result = run(steps, SAMPLE | {"image": image})
    np.testing.assert_allclose(result["image"], white - image, atol=1e-5)
    np.testing.assert_array_equal(result["transform"], np.eye(3))


def test_our_seed_decides_and_each_transform_draws_for_itself():
    layer = layers.Albumentations([A.HorizontalFlip(), A.VerticalFlip(), A.GaussNoise(p=1)])
    samples = [{key: SAMPLE[key] for key in ("image", BOXES)}] * 32

    def load(seed):
        options = {"batch_size": 8, "training": True, "epochs": 1, "seed": seed}
        return list(data.load(samples, layer, **options).as_numpy_iterator())

    first = load(0)
    assert_same(first, load(0))
    assert (first[0]["image"] != load(1)[0]["image"]).any()
    assert len({box.round(3).tobytes() for batch in first for box in batch[BOXES][:, 0]}) == 4


def test_it_is_saved_in_configs_and_keras_files(tmp_path):
    pipeline = layers.Pipeline([layer_of(*GEOMETRY["nested"], *GEOMETRY["zoom"], min_visible=0.3)])
    (tmp_path / "my.pbtxt").write_text(config.to_text(pipeline), encoding="utf-8")
    keras.saving.save_model(pipeline, tmp_path / "my.keras")
    loaded = (
        config.load(tmp_path / "my.pbtxt").pipeline,
        keras.saving.load_model(tmp_path / "my.keras"),
    )
    for twin in loaded:
        assert differences(run([twin], scene(), 3), run([pipeline], scene(), 3), 0) == []
    with pytest.raises(ValueError, match="cannot save"):
        layer_of(A.Lambda(image=np.flipud, name="own")).get_config()


@pytest.mark.slow
def test_an_export_leaves_it_out(tmp_path):
    pipeline = layers.Pipeline([layer_of(A.InvertImg(p=1), A.D4()), layers.Resize(24, 38)])
    export.saved_model(pipeline, tmp_path / "served", verbose=False)
    assert b"PyFunc" not in (tmp_path / "served" / "saved_model.pb").read_bytes()
    served = tf.saved_model.load(str(tmp_path / "served")).signatures["serving_default"]
    image = served(input_tensor=SAMPLE["image"][None])["image"][0]
    np.testing.assert_array_equal(image, SAMPLE["image"])


@pytest.mark.parametrize(
    ("transforms", "said"),
    [
        ([], "a list of Albumentations' transforms"),
        ([A.Blur], "a list of Albumentations' transforms"),
        ([json.dumps({"transform": {"__class_fullname__": "Blurr"}})], "Blurr"),
        ([A.OneOf([A.Normalize()])], "use layers.Normalize"),
        ([A.ConstrainedCoarseDropout(bbox_labels=[1])], "`bbox_labels`"),
        (A.Compose([A.D4()], A.BboxParams("coco")), r"\.transforms"),
    ],
)
@pytest.mark.filterwarnings("ignore:Transform Blurr")
def test_wrong_transforms_are_named(transforms, said):
    with pytest.raises(ValueError, match=f"`transforms` must be.*{said}"):
        layers.Albumentations(transforms)


def test_what_cannot_follow_is_an_error():
    corners = {fields.ORIENTED_BOXES: np.zeros([4, 4, 2], np.float32)}
    with pytest.raises(ValueError, match="cannot move groundtruth_oriented_boxes"):
        run([layer_of(A.D4())], scene() | corners)
    reflect = layer_of(A.PadIfNeeded(200, 300, border_mode=cv2.BORDER_REFLECT))
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="repeated or split"):
        run([reflect], scene())
    dispatcher = tf.data.experimental.service.DispatchServer()
    with pytest.raises(ValueError, match="`service` cannot run Albumentations"):
        data.load([SAMPLE], reflect, batch_size=1, training=True, service=dispatcher.target)


def test_a_transform_that_fails_names_the_record():
    sample = {"image": SAMPLE["image"], "filename": "small.jpg"}
    batches = data.load([sample], layer_of(A.RandomCrop(99, 99)), batch_size=1, training=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"small\.jpg.*CropSizeError"):
        next(iter(batches))


@pytest.mark.slow
def test_the_package_is_needed_only_by_this_layer():
    code = (
        "import sys; sys.modules['albumentations'] = None\n"
        "from detection_ops import config, layers\n"
        "config.load('yolo_640'); layers.Albumentations(['{}'])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith('run "pip install albumentations".\n')
