from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import export, layers
from detection_ops.drawing import detections
from detection_ops.errors import UsageError
from detection_ops.export.detector import Detector
from tests.export import support

# A source of 100 x 200, halved onto a canvas of 100 x 100.
BATCH = {
    "image": tf.zeros([1, 100, 100, 3]),
    "transform": tf.constant([np.diag([0.5, 0.5, 1])], tf.float32),
    "original_image_spatial_shape": tf.constant([[100, 200]]),
}
XYWH = np.float32([[[10, 10, 20, 20], [11, 10, 20, 20], [90, 40, 20, 20], [0, 60, 9, 9]]])
RESTORED = np.array([[0.2, 0.1, 0.6, 0.3], [0.2, 0.11, 0.6, 0.31], [0.8, 0.9, 1, 1]])
SCORES, LABELS = np.float32([[0.9, 0.8, 0.7, 0.99]]), np.int32([[0, 0, 2, 0]])
BY_CLASS = np.eye(3, dtype=np.float32)[LABELS] * SCORES[..., None]


def detect(outputs, pipeline=None, **options):
    found = Detector(
        lambda _: outputs, pipeline or support.pipeline(), **options
    ).detect_with_names(BATCH)
    count = int(found.pop("num_detections")[0])
    return {key[len("detection_") :]: value.numpy()[0, :count] for key, value in found.items()}


@pytest.mark.parametrize(
    ("outputs", "suppression", "rows"),
    [
        ({"boxes": XYWH, "scores": SCORES, "labels": LABELS}, None, [0, 1, 2]),
        ({"boxes": XYWH, "confidence": SCORES, "classes": LABELS}, True, [0, 2]),
        ((XYWH, SCORES, LABELS, [2]), None, [0, 1]),
        (
            {"detection_boxes": XYWH, "detection_scores": SCORES, "detection_classes": LABELS + 1},
            None,
            [0, 1, 2],
        ),
        ((XYWH, BY_CLASS), None, [0, 2]),
        ((XYWH, BY_CLASS), False, [0, 1, 2]),
        ((XYWH, BY_CLASS), layers.NonMaxSuppression(0.95, 0.75), [0, 1]),
        ({"boxes": XYWH, "scores": BY_CLASS, "num_detections": [1]}, None, [0]),
        ((XYWH * np.float32([[1], [np.nan], [1], [1]]), SCORES, LABELS), None, [0, 2]),
    ],
)
def test_forms_of_output(outputs, suppression, rows):
    """The last box lies in the padding, and the one before is half outside the image."""
    found = detect(outputs, suppression=suppression)
    np.testing.assert_allclose(found["boxes"], RESTORED[rows], atol=1e-6)
    np.testing.assert_allclose(found["scores"], SCORES[0, rows])
    np.testing.assert_array_equal(found["classes"], LABELS[0, rows] + 1)


def test_keypoints_follow_their_boxes():
    outputs = {"boxes": XYWH, "scores": BY_CLASS, "keypoints": XYWH[:, :, None, :2]}
    np.testing.assert_allclose(detect(outputs)["keypoints"][:, 0], RESTORED[[0, 2], :2], atol=1e-6)


def test_names():
    outputs = (XYWH, SCORES, [[0, 1, 2, 0]])

    def names(*arguments, **options):
        return [name.decode() for name in detect(outputs, *arguments, **options)["class_names"]]

    assert names() == ["red", "", "grün"]
    assert names(label_map={2: "two"}) == ["", "two", ""]
    assert names(support.pipeline(layers.RemapClasses({3: 2}))) == ["red", "grün", ""]
    assert names(support.pipeline(layers.RemapClasses({3: 1}))) == ["red/grün", "", ""]
    assert names(layers.Pipeline([]), box_format="xywh") == ["", "", ""]


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        (XYWH, {}, "holds no detections"),
        ({"boxes": XYWH, "logits": BY_CLASS}, {}, r"Received.*logits.*\(1, 4, 3\)"),
        ((XYWH, SCORES), {"pipeline": layers.Pipeline([])}, "Pass `box_format`"),
        ((XYWH, SCORES), {"box_format": "ltrb"}, "must be one of"),
        ((XYWH, SCORES), {"suppression": 0.5}, "`suppression` must be"),
    ],
)
def test_refusals(outputs, options, message):
    with pytest.raises(UsageError, match=message):
        detect(outputs, **options)


def test_a_model_of_another_size(tmp_path):
    with pytest.raises(UsageError, match=r"fails on the pipeline's .* \(1, 160, 160, 3\)"):
        export.litert(support.pipeline(), tmp_path / "m", model=support.convolutional(64))


def test_a_preprocessor_is_refused_with_its_fix(tmp_path):
    model = support.finder()
    converter = SimpleNamespace(image_size=(8, 9), scale=0.5, offset=-1)
    model.preprocessor = SimpleNamespace(image_converter=converter)
    message = r"resize and normalise .* preprocessor=None.*Letterbox\(\(8, 9\)\) and Normalize\(2"
    for write in (export.saved_model, export.litert):
        with pytest.raises(UsageError, match=message):
            write(support.pipeline(), tmp_path / "m", model=model)


@pytest.mark.parametrize(
    ("layer", "verb"),
    [(keras.layers.Rescaling(1 / 255), "normalise"), (keras.layers.Resizing(8, 8), "resize")],
)
def test_a_first_layer_that_repeats_the_pipeline_is_refused(layer, verb):
    images = keras.Input((None, None, 3))
    model = keras.Model(images, support.Finder()(keras.Sequential([layer])(images)))
    with pytest.raises(UsageError, match=f'"{layer.name}" would {verb} each image a second time'):
        Detector(model, support.pipeline())
    assert Detector(model, layers.Pipeline([]), "xywh").box_format == "xywh"


def test_kerashub_detections_are_those_of_its_own_predict():
    hub = pytest.importorskip("keras_hub", reason="needs the extra `example`")
    keras.utils.set_random_seed(0)
    encoder = hub.models.ResNetBackbone([64], [3], [64, 8, 8], [1] * 3, [1, 2, 2], "basic_block")
    backbone = hub.models.RetinaNetBackbone(encoder, 3, 4, use_p5=False)
    decoder = hub.layers.NonMaxSuppression("xyxy", True, 0.4, 0.3, max_detections=20)
    model = hub.models.RetinaNetObjectDetector(
        backbone, 3, "xyxy", pre_logits_num_conv_layers=0, prediction_decoder=decoder
    )
    # Keeps boxes near their anchors: KerasHub gives no row to one with no corner above 0.
    for weight in model.box_head.weights:
        weight.assign(0.05 * weight)
    images = tf.random.stateless_normal([2, 64, 64, 3], [0, 0])
    wanted = model.predict(images, verbose=0)
    detect = tf.function(Detector(model, support.pipeline()).__call__, autograph=False)
    found = detect.get_concrete_function({"image": tf.TensorSpec([None, 64, 64, 3])})(
        {"image": images}
    )
    boxes = np.clip(wanted["boxes"][..., [1, 0, 3, 2]] / 64, 0, 1)
    assert found["num_detections"].numpy().tolist() == wanted["num_detections"].tolist() == [20] * 2
    # Further down, KerasHub's tiled suppression drops some boxes that overlap no kept one.
    best = np.s_[:, :10]
    np.testing.assert_allclose(found["detection_boxes"][best], boxes[best], atol=1e-4)
    np.testing.assert_allclose(found["detection_scores"][best], wanted["confidence"][best], 1e-4)
    np.testing.assert_array_equal(found["detection_classes"][best], wanted["labels"][best] + 1)
    assert model.prediction_decoder is decoder


@pytest.mark.parametrize(
    ("outputs", "ids"),
    [
        ({"scores": [[0.9]], "labels": [[3]]}, [4, 3]),
        ({"scores": [[[0.9, 0.0, 0.5]]]}, [1, 2]),  # A column before the first class is background.
        ({"scores": [[0.9]], "detection_classes": [[3]]}, [3, 3]),
    ],
)
def test_first_class(outputs, ids):
    found = {key: tf.constant(x) for key, x in ({"boxes": [[[0.0, 0, 1, 1]]]} | outputs).items()}
    for first, wanted in enumerate(ids):
        detector = Detector(lambda _: found, layers.Pipeline([]), "rel_yxyx", first_class=first)
        assert detector({"image": tf.zeros([1, 4, 4, 3])})["detection_classes"][0, 0] == wanted


@pytest.mark.parametrize("key", ["masks", "box_masks"])
def test_the_masks_of_a_large_photo_are_bounded_and_land_on_their_object(key):
    pipeline = layers.Pipeline([layers.Letterbox(80)])
    photo = np.zeros([1, 1500, 3000, 3], np.uint8)
    photo[:, 300:900, 1500:2700] = 255

    def model(images):
        masks = images[:, None, :, :, 0] // 128 if key == "masks" else tf.ones([1, 1, 8, 8])
        return {"boxes": [[[8.0, 40, 24, 72]]], "scores": [[0.9]], key: masks}

    for reframes, shape in ((None, (512, 1024)), (True, (1500, 3000))):
        found = Detector(model, pipeline, "yxyx", reframes=reframes)(pipeline({"image": photo}))
        assert found["detection_masks_reframed"].shape[2:] == shape
        [mask] = detections.iterate_masks(detections.select_image(found), 1500, 3000)
        true = photo[0, :, :, 0] > 0
        assert (mask & true).sum() / (mask | true).sum() > 0.97


def test_masks_of_the_wrong_rank_are_an_error():
    outputs = {"boxes": tf.ones([1, 2, 4]), "scores": tf.ones([1, 2]), "masks": tf.ones([1, 8, 8])}
    with pytest.raises(ValueError, match=r'"masks" must be \[B, N, h, w\]'):
        Detector(lambda _: outputs, layers.Pipeline([]), "xyxy")({"image": tf.zeros([1, 8, 8, 3])})
