"""Static, quantised and ONNX models, each run in a process that has only its runtime."""

import importlib.util
import pickle
import subprocess
import sys
import tempfile
import zipfile

import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from detection_ops import evaluation, export, layers
from detection_ops.errors import UsageError
from tests.export import support
from tests.export.support import GREEN, RED, painted
from tests.modes import exhaustive

ALONE = """
import pickle, sys
sys.modules["detection_ops"] = sys.modules["tensorflow"] = sys.modules["keras"] = None
import numpy as np
runtime, path, images = pickle.load(sys.stdin.buffer)
if runtime == "onnx":
    import onnxruntime
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_outputs()]
    found = [dict(zip(names, session.run(None, {"input_tensor": x[None]}))) for x in images]
elif runtime == "litert":
    from ai_edge_litert.interpreter import Interpreter
    found = [Interpreter(path).get_signature_runner()(input_tensor=x[None]) for x in images]
elif runtime == "compiled":
    from ai_edge_litert.compiled_model import CompiledModel
    model = CompiledModel.from_file(path)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(images[0])
    model.run_by_index(0, inputs, outputs)
    at = model.get_signature_by_index(0)["outputs"].index("detection_boxes")
    found = outputs[at].read(8, np.float32)
else:
    import mediapipe
    from mediapipe.tasks.python import BaseOptions, vision
    options = vision.ObjectDetectorOptions(BaseOptions(path))
    with vision.ObjectDetector.create_from_options(options) as model:
        each = model.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, images[0])).detections
    found = [(x.categories[0].category_name, [*vars(x.bounding_box).values()]) for x in each]
open(path + ".pickle", "wb").write(pickle.dumps(found))
"""


def run(runtime, path, *images):
    given = pickle.dumps((runtime, str(path), images))
    done = subprocess.run([sys.executable, "-c", ALONE], input=given, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return pickle.loads(path.with_name(f"{path.name}.pickle").read_bytes())


def ops_of(path):
    interpreter = Interpreter(str(path))
    tensors = {each["index"]: each for each in interpreter.get_tensor_details()}
    return [(op["op_name"], tensors[op["outputs"][0]]) for op in interpreter._get_ops_details()]


def scored(path, *sizes):
    truth = {"groundtruth_boxes": np.float32([RED, GREEN]), "groundtruth_classes": np.int64([1, 3])}
    return evaluation.evaluate(path, [{"image": painted(*size), **truth} for size in sizes]).scores


def test_a_static_model_has_fixed_shapes_and_runs_as_a_compiled_model(tmp_path):
    path = tmp_path / "m.tflite"
    options = {"model": support.finder(), "suppression": True, "input_size": (333, 700)}
    export.litert(support.pipeline(), path, **options)
    for name, result in ops_of(path):
        assert name not in ("IF", "WHILE") and not name.startswith("Flex")
        assert -1 not in result["shape_signature"] and result["dtype"] != np.bytes_
    boxes = run("compiled", path, painted(333, 700))
    np.testing.assert_allclose(boxes.reshape(2, 4), [RED, GREEN], atol=0.015)
    labels = zipfile.ZipFile(path).read("labels.txt").decode()
    assert labels.splitlines() == ["???", "red", "???", "grün"]


@pytest.mark.slow
def test_the_four_outputs_of_the_task_library_and_mediapipe(tmp_path):
    path = tmp_path / "m.tflite"
    options = {"model": support.finder(), "input_size": (160, 320), "outputs": "task"}
    export.litert(support.pipeline(), path, **options)
    details = Interpreter(str(path)).get_output_details()
    assert [x["shape"].tolist() for x in details] == [[1, 2, 4], [1, 2], [1, 2], [1]]
    assert {x["dtype"] for x in details} == {np.float32}
    assert scored(path, (300, 300), (100, 400))["AP/grün"] > 0.7
    if importlib.util.find_spec("mediapipe"):
        (red, box), (green, _) = run("mediapipe", path, painted(500, 1000))
        assert (red, green) == ("red", "grün")
        np.testing.assert_allclose(box, [100, 100, 300, 200], atol=8)


@pytest.mark.slow
def test_raw_outputs_are_every_decoded_box_without_nms(tmp_path):
    path, model = tmp_path / "m.tflite", support.convolutional()
    export.litert(support.pipeline(), path, model=model, input_size=(80, 160), outputs="raw")
    assert not {name for name, _ in ops_of(path)} & {"NON_MAX_SUPPRESSION_V4", "TOPK_V2"}
    image = painted(80, 160)
    [found] = run("litert", path, image)
    wanted = model(np.pad(image, [[0, 80], [0, 0], [0, 0]])[None] / 127.5 - 1)
    x, y, width, height = np.moveaxis(wanted["boxes"], -1, 0)
    boxes = np.stack([y / 80, x / 160, (y + height) / 80, (x + width) / 160], -1).clip(0, 1)
    np.testing.assert_allclose(found["raw_detection_boxes"], boxes, atol=1e-4)
    np.testing.assert_allclose(found["raw_detection_scores"], wanted["scores"], atol=1e-4)


@pytest.mark.parametrize(
    ("mode", "size"),
    [
        pytest.param("int8", (160, 160), marks=pytest.mark.slow),
        exhaustive("int8", None),
        pytest.param("float16", (160, 160), marks=pytest.mark.slow),
    ],
)
def test_quantising_changes_the_network_and_not_the_box_arithmetic(mode, size, tmp_path):
    network, anchors = support.convolutional(), np.float32([[[77.37, 33.31, 20.07, 20.03]]])

    def model(images):
        found = network(images)
        return found | {"boxes": anchors + found["boxes"] / 800}

    for index, shape in enumerate([(160, 160), (300, 200)]):
        Image.fromarray(painted(*shape)).save(tmp_path / f"{index}.png")
    path = tmp_path / "m.tflite"
    options = {"quantize": mode, "input_size": size, "samples": tmp_path, "outputs": "raw"}
    report = export.litert(support.pipeline(), path, model=model, **options)
    assert f"quantize={mode!r} takes it from" in str(report)
    types = {result["dtype"] for name, result in ops_of(path) if name == "CONV_2D"}
    assert types == {np.int8 if mode == "int8" else np.float32}
    weights = 32 * 32 * 3 * 16 * (1 if mode == "int8" else 2)
    assert weights < path.stat().st_size < weights + (45_000 if size else 90_000)
    image = painted(160, 160)
    [found], wanted = run("litert", path, image), model(image[None] / 127.5 - 1)
    np.testing.assert_allclose(found["raw_detection_scores"], wanted["scores"], atol=0.03)
    corners = found["raw_detection_boxes"][..., 1::-1] * 160
    np.testing.assert_allclose(corners, wanted["boxes"][..., :2], atol=0.005)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"quantize": "int4"}, "must be False, True"),
        ({"quantize": "int8"}, "Pass about 100 as `samples`"),
        ({"outputs": "task"}, "needs an `input_size`"),
        ({"outputs": "raw", "suppression": True}, "leaves NMS out"),
        ({"input_size": (0, 4)}, "input_size"),
    ],
)
def test_options_that_do_not_fit(options, words, tmp_path):
    with pytest.raises(UsageError, match=words):
        export.litert(support.pipeline(), tmp_path / "m.tflite", model=support.finder(), **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_step_that_is_not_static_is_named(tmp_path):
    def brighten(sample):
        image = sample["image"]
        count = tf.cast(image[0, 0, 0], tf.int32)
        more = tf.while_loop(lambda i, _: i < count, lambda i, x: (i + 1, x + 1), (0, image))
        return sample | {"image": more[1]}

    pipeline = layers.Pipeline([layers.Normalize(), brighten])
    with pytest.raises(UsageError, match=r"^brighten cannot be part of a static model.*WHILE"):
        export.litert(pipeline, tmp_path / "m.tflite", input_size=8)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("size", [None, exhaustive((320, 640))])
def test_onnx_with_its_runtime_alone(size, tmp_path):
    pytest.importorskip("tf2onnx")
    path = tmp_path / "m.onnx"
    export.onnx(support.pipeline(), path, model=support.finder(), suppression=True, input_size=size)
    sizes = [size] if size else [(320, 640), (1601, 1283), (80, 40)]
    *answers, empty = run("onnx", path, *(painted(*x) for x in sizes), painted(*sizes[0], []))
    assert empty["num_detections"].tolist() == [0]
    for found in answers:
        np.testing.assert_allclose(found["detection_boxes"][0, :2], [RED, GREEN], atol=0.01)
        assert found["detection_classes"][0, :3].tolist() == [1, 3, -1]
        assert size or found["detection_class_names"][0, :3].tolist() == ["red", "grün", ""]
    assert scored(path, (320, 640))["AP/grün"] > 0.8
    assert str(tempfile.gettempdir()).encode() not in path.read_bytes()


@pytest.mark.slow
def test_what_onnx_lacks_is_named(tmp_path):
    pytest.importorskip("tf2onnx")

    def odd(sample):
        return sample | {"image": tf.cast(tf.bitcast(sample["image"], tf.int32), tf.float32)}

    with pytest.raises(UsageError, match=r"^odd cannot convert to ONNX"):
        export.onnx(layers.Pipeline([layers.Normalize(), odd]), tmp_path / "m.onnx", input_size=8)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "name", "options"),
    [
        (export.saved_model, "served", {}),
        (export.litert, "m.tflite", {"input_size": (120, 200)}),
        exhaustive(export.litert, "m.tflite", {}),
        exhaustive(export.onnx, "m.onnx", {}),
        exhaustive(export.onnx, "m.onnx", {"input_size": (120, 200)}),
    ],
)
def test_a_centred_letterbox_that_never_enlarges_is_undone(write, name, options, tmp_path):
    pipeline = support.pipeline(layers.Letterbox(160, center=True, enlarge=False))
    write(pipeline, tmp_path / name, model=support.finder(), suppression=True, **options)
    scores = scored(tmp_path / name, (70, 100), (300, 180), (200, 600))
    assert min(scores["AP/red"], scores["AP/grün"]) > 0.85
