import base64
import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageOps

from detection_ops import data, export, layers
from detection_ops.errors import DataError, UsageError
from tests.decoding.records import encode, record, sequence
from tests.export import support
from tests.export.support import GREEN, RED, call, grey_levels, painted

ENCODED = "encoded_image_string_tensor"


def test_the_signatures(alone, finder):
    wanted = {
        "image_tensor": tf.TensorSpec([None, None, None, 3], tf.uint8, "input_tensor"),
        "serving_default": tf.TensorSpec([None, None, None, 3], tf.uint8, "input_tensor"),
        "float_image_tensor": tf.TensorSpec([None, None, None, 3], tf.float32, "input_tensor"),
        ENCODED: tf.TensorSpec([None], tf.string, "input_tensor"),
        "tf_example": tf.TensorSpec([None], tf.string, "input_tensor"),
    }
    detections = {f"detection_{name}" for name in ("boxes", "scores", "classes", "class_names")}
    for loaded, outputs in (
        (alone, {"image", "true_image_shape", "transform"}),
        (finder, {*detections, "num_detections"}),
    ):
        assert set(loaded.signatures) == set(wanted)
        for name, signature in loaded.signatures.items():
            assert signature.structured_input_signature[1] == {"input_tensor": wanted[name]}
            assert set(signature.structured_outputs) == outputs


@pytest.mark.slow
def test_photos_arrive_as_in_evaluation(alone, exports, shared_data, tmp_path):
    paths = sorted([*(shared_data / "coco").rglob("*.jpg"), *(shared_data / "large").iterdir()])
    assert len(paths) == 36
    photos = [path.read_bytes() for path in paths]
    records = [record({"encoded": photo}, boxes=[]) for photo in photos]
    with tf.io.TFRecordWriter(str(tmp_path / "photos")) as writer:
        for each in records:
            writer.write(each)
    ((wanted, _),) = data.load(tmp_path / "photos", support.pipeline(), batch_size=36)
    for signature, batch in ((ENCODED, photos), ("tf_example", records)):
        images = call(alone, signature, batch)["image"]
        assert max(map(grey_levels, images, wanted)) < 0.01

    lite = Interpreter(str(exports / "alone.tflite")).get_signature_runner()
    gaps = []
    for path, image in zip(paths, wanted, strict=True):
        pixels = np.asarray(Image.open(path).convert("RGB"))[None]
        answers = [
            call(alone, "image_tensor", pixels),
            call(alone, "float_image_tensor", np.float32(pixels)),
            lite(input_tensor=pixels),
        ]
        gaps.append([grey_levels(answer["image"][0], image) for answer in answers])
        corner = answers[0]["transform"][0] @ [pixels.shape[2], pixels.shape[1], 1]
        for answer in answers:
            np.testing.assert_allclose(answer["true_image_shape"][0, :2], corner[1::-1], atol=1e-3)
            np.testing.assert_allclose(answer["transform"], answers[0]["transform"], atol=1e-6)
    assert np.max(gaps) < 1.5


def test_detections_are_on_the_images_that_were_sent(finder):
    images = [painted(320, 640), painted(480, 160, [RED]), painted(30, 20, [])]
    files = [encode(image) for image in images]
    records = [record({"encoded": file, "object/class/text": ["not", "known"]}) for file in files]
    for signature, batch in ((ENCODED, files), ("tf_example", records)):
        found = call(finder, signature, batch)
        assert found["num_detections"].tolist() == [2, 1, 0]
        assert found["detection_classes"].tolist() == [[1, 3], [1, -1], [-1, -1]]
        assert found["detection_class_names"][:2].tolist() == [
            [b"red", "grün".encode()],
            [b"red", b""],
        ]
        np.testing.assert_allclose(found["detection_scores"], [[0.9, 0.6], [0.9, 0], [0, 0]])
        wanted = [[RED, GREEN], [RED, [0] * 4], [[0] * 4] * 2]
        np.testing.assert_allclose(found["detection_boxes"], wanted, atol=0.01)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_any_batch_size(finder, count):
    batch = np.repeat(painted(80, 40)[None], count, 0)
    for signature, given in (
        ("serving_default", batch),
        ("float_image_tensor", np.float32(batch)),
        (ENCODED, tf.constant([encode(image) for image in batch], tf.string)),
    ):
        boxes = call(finder, signature, given)["detection_boxes"]
        np.testing.assert_allclose(boxes, np.tile([RED, GREEN], [count, 1, 1]), atol=0.01)


def test_files_are_turned_upright(alone, shared_data):
    paths = sorted((shared_data / "images/exif").iterdir())
    paths.append(shared_data / "images/formats/hopper_orientation_6.webp")
    paths = paths if hasattr(tf.raw_ops, "DecodeWebP") else paths[:-1]
    served = call(alone, ENCODED, [path.read_bytes() for path in paths])
    for index, path in enumerate(paths):
        upright = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
        wanted = call(alone, "image_tensor", upright[None])
        assert grey_levels(served["image"][index], wanted["image"][0]) < 1.5
        np.testing.assert_allclose(served["transform"][index], wanted["transform"][0])


@pytest.mark.parametrize(
    "name",
    [
        "hopper_gray.jpg",
        "pil_sample_cmyk.jpg",
        "progressive.jpg",
        "pil123p.png",
        "pil123rgba.png",
        "gray_alpha.png",
        "rgb_16bit.png",
        "i_trns.png",
        "hopper.gif",
        "hopper.bmp",
    ],
)
def test_kinds_of_image(alone, shared_data, name):
    path = shared_data / "images/formats" / name
    image = Image.open(path)
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    wanted = call(alone, "image_tensor", np.asarray(image.convert("RGBA"))[None, :, :, :3])
    assert grey_levels(call(alone, ENCODED, [path.read_bytes()])["image"], wanted["image"]) < 1.5


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"", "missing or empty"),
        (base64.b64encode(encode(painted(8, 8))), "base64"),
        (encode(painted(64, 64), "JPEG")[:-20], "truncated"),
        (encode(painted(8, 8), "TIFF"), "TIFF"),
    ],
    ids=["empty", "base64", "cut", "tiff"],
)
def test_a_bad_image_is_named(alone, bad, cause):
    files = [encode(painted(8, 8)), bad]
    records = [record({"encoded": file}) for file in files]
    for signature, batch in ((ENCODED, files), ("tf_example", records)):
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"input_tensor\[1\].*{cause}"):
            call(alone, signature, batch)


ELSEWHERE = """
import base64, json, resource, sys
sys.modules["detection_ops"] = sys.modules["tensorflow_io"] = None
import tensorflow as tf

signatures = tf.saved_model.load(sys.argv[1]).signatures

def predict(request):
    batch = [base64.b64decode(instance["b64"]) for instance in request["instances"]]
    try:
        outputs = signatures[request["signature_name"]](input_tensor=tf.constant(batch))
    except tf.errors.InvalidArgumentError as error:
        return error.message
    return outputs["detection_boxes"].numpy().tolist()

first, *others = json.load(sys.stdin)
answers = [predict(first)]
with open("/proc/self/statm") as stream:
    cap = int(stream.read().split()[0]) * resource.getpagesize() + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(json.dumps(answers + [predict(request) for request in others]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_with_tensorflow_alone_and_lying_headers_under_a_memory_cap(exports):
    # 169 megapixels: under the default limit, over this pipeline's, and 500 MB once decoded.
    png, jpeg = (bytearray(encode(painted(8, 8), kind)) for kind in ("PNG", "JPEG"))
    png[16:24] = struct.pack(">II", 13000, 13000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 13000, 13000)
    sent = [(ENCODED, encode(painted(320, 640)))]
    for lie in map(bytes, (png, jpeg)):
        sent += [(ENCODED, lie), ("tf_example", record({"encoded": lie}))]
    requests = [
        {"signature_name": name, "instances": [{"b64": base64.b64encode(item).decode()}]}
        for name, item in sent
    ]
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, exports / "finder"],
        input=json.dumps(requests),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    boxes, *refusals = json.loads(done.stdout)
    np.testing.assert_allclose(boxes, [[RED, GREEN]], atol=0.01)
    assert len(refusals) == 4
    assert all("13000 x 13000 pixels, over the limit of 20,000,000" in text for text in refusals)


@pytest.mark.slow
def test_a_pipeline_that_moves_nothing_with_exif_off_over_an_earlier_export(tmp_path, capsys):
    turned = Image.Exif()
    turned[0x0112] = 6
    images = [painted(4, 6), painted(5, 3)]
    (tmp_path / "turned.png").write_bytes(encode(images[0], exif=turned))
    pipeline = layers.Pipeline([layers.DecodeExample(frame=-1, max_pixels=10_000)])
    options = {"exif_orientation": False, "samples": tmp_path / "*.png", "overwrite": True}
    earlier = ["saved_model.pb", "variables/variables.data-00001-of-00002"]
    mine = ["best.keras", "assets.extra/warmup", "variables/notes"]
    for name in earlier + mine:
        (tmp_path / "m" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "m" / name).write_text("earlier")
    report = export.saved_model(pipeline, tmp_path / "m", **options)
    assert [(tmp_path / "m" / name).read_text() for name in mine] == ["earlier"] * 3
    assert not (tmp_path / "m" / earlier[1]).exists()
    assert capsys.readouterr().out == f"{report}\n"
    assert "on 4 images" in str(report)
    assert [row.image for row in report.differences] == [0] * 4

    loaded = tf.saved_model.load(str(tmp_path / "m"))
    served = call(loaded, ENCODED, [encode(image, exif=turned) for image in images])
    assert served["true_image_shape"].tolist() == [[4, 6, 3], [5, 3, 3]]
    np.testing.assert_array_equal(served["transform"], [np.eye(3)] * 2)
    np.testing.assert_array_equal(served["image"][0, :4], images[0])
    np.testing.assert_array_equal(served["image"][1], np.pad(images[1], [(0, 0), (0, 3), (0, 0)]))
    assert call(loaded, "tf_example", [sequence()])["image"].shape == (1, 6, 8, 3)


@pytest.mark.slow
def test_an_export_that_disagrees_leaves_the_target_alone(tmp_path):
    def noisy(sample):
        return sample | {"image": sample["image"] + tf.random.normal(tf.shape(sample["image"]))}

    (tmp_path / "m").mkdir()
    (tmp_path / "m/saved_model.pb").write_text("earlier")
    pipeline = layers.Pipeline([layers.DecodeExample(max_pixels=999), layers.Normalize(), noisy])
    with pytest.raises(DataError, match="was not written: the export prepares other images"):
        export.saved_model(pipeline, tmp_path / "m", overwrite=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["m", "saved_model.pb"]
    assert (tmp_path / "m/saved_model.pb").read_text() == "earlier"


def test_other_files_are_never_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for write, target, message in (
        (export.saved_model, tmp_path, "holds other files"),
        (export.saved_model, tmp_path / "notes.txt", "is a file"),
        (export.litert, tmp_path, "is a folder"),
        (export.litert, tmp_path / "notes.txt", "no LiteRT model"),
    ):
        with pytest.raises(UsageError, match=message):
            write(support.pipeline(), target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_refusals(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(encode(painted(64, 64), "JPEG")[:-20])
    late = layers.Pipeline([support.pipeline(), layers.FromKerasTargets("xywh")])
    needy = layers.Pipeline([lambda sample: sample | {"image": sample["depth"]}])
    for pipeline, options, message in (
        ("jitter_640", {}, "must be a layers.Pipeline"),
        (late, {}, "FromKerasTargets follows ToKerasTargets"),
        (needy, {}, "needs 'depth' in the sample"),
        (layers.Pipeline([tf.image.rot90]), {}, "rot90 cannot be exported.*PixelsOnly"),
        (support.pipeline(), {"box_format": "xyxy"}, "need a `model`"),
        (support.pipeline(), {"samples": tmp_path / "cut.jpg"}, r"cut\.jpg: .*truncated"),
    ):
        with pytest.raises((UsageError, DataError), match=message):
            export.saved_model(pipeline, tmp_path / "m", **options)
    assert not (tmp_path / "m").exists()
