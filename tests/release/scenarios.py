"""Programs that use the stored files. The release ran them too, and its results are recorded."""

import contextlib
import functools
import io
import json
import shutil
import tempfile
import warnings
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from detection_ops import config, data, decoding, layers
from detection_ops.cli.main import main
from tests.release import own_layers

STORED = Path(__file__).parent / "stored"
SEED = 3
MODELS = ("records_to_batch", "fields")
SHAPES = [str(STORED / "records" / f"{split}.tfrecord") for split in ("train", "val")]
PEOPLE = str(STORED / "records" / "people.tfrecord")
SHAPE_NAMES, PEOPLE_NAMES = (str(STORED / f"{name}.pbtxt") for name in ("shapes", "people"))


def flat(nest, prefix=""):
    """A nest of tensors as {path: array}."""
    if isinstance(nest, tf.RaggedTensor):
        nest = {"values": nest.values, "row_splits": nest.row_splits}
    if not isinstance(nest, dict | list | tuple):
        array = np.asarray(nest)
        stand_in = {"object": bytes, "bfloat16": np.float16}  # For types that .npz lacks.
        return {prefix: array.astype(stand_in.get(array.dtype.name, array.dtype))}
    items = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {k: v for key, item in items for k, v in flat(item, f"{prefix}/{key}").items()}


def records(path, count):
    return tf.stack(list(tf.data.TFRecordDataset(path).take(count)))


def sample():
    with np.load(STORED / "sample.npz") as arrays:
        return dict(arrays)


def input_for(layer):
    one = sample()
    batch = {key: value[None] for key, value in one.items()}
    boxes, labels = batch["groundtruth_boxes"], batch["groundtruth_classes"] - 1
    match type(layer).__name__:
        case "DecodeExample":
            name = "everything" if layer.frame is None else "sequence"
            return records(str(STORED / "records" / f"{name}.tfrecord"), 1)[0]
        case "BatchToSpaceND" | "SpaceToBatchND" | "MapFn":
            return np.arange(4 * 4 * 6 * 3, dtype=np.float32).reshape(4, 4, 6, 3)
        case "FromKerasTargets":
            return batch["image"], {"boxes": boxes, "labels": labels}
        case "NonMaxSuppression":
            scores = np.linspace(0.9, 0.1, 2 * labels.size, dtype=np.float32)[None]
            return {"boxes": np.concatenate([boxes, boxes + 0.03], 1), "scores": scores}
        case "RestoreBoxes":
            transform, size = np.diag(np.float32([0.5, 0.5, 1])), np.int32([50, 60])
            return boxes[0] * 30, one | {
                "transform": transform,
                "original_image_spatial_shape": size,
            }
        case "ToTrainInput":
            return one | {
                "source_id": "7",
                "multiclass_scores": np.eye(4, dtype=np.float32)[labels[0]] / 2,
                "image_additional_channels": one["image"][..., :1],
            }
    return one


@functools.cache
def stored_layers():
    """Every layer, by its name. The file's pipeline only holds them: it is never called."""
    return {layer.name: layer for layer in load_model("layers").layers}


def load_model(name):
    return keras.saving.load_model(STORED / f"{name}.keras")


def call_layer(name):
    layer = stored_layers()[name]
    return [layer(input_for(layer), training=mode, seed=SEED) for mode in (True, False)]


def call_model(name):
    model = load_model(name)
    if name == "fields":
        x = {key: tf.constant(value[None]) for key, value in with_own_fields().items()}
    else:
        x = records(PEOPLE, 2)
    return [model(x, training=mode) for mode in (True, False)]


def with_own_fields():
    one = sample()
    masks, points = one["groundtruth_instance_masks"], one["groundtruth_keypoints"]
    return one | {
        "distance": np.float32([2.5, 7, 4]),
        "rank": np.int64([5, 6, 7]),
        "head": one["groundtruth_boxes"] * np.float32(0.9),
        "grip": points[:, 0],
        "joints": points[:, ::-1],
        "surface": one["groundtruth_area"] / 2,
        "outline": masks[::-1],
        "regions": np.int32(masks.argmax(0) + masks.any(0))[..., None],
        "depth": np.float32(one["image"][..., :1]),
        "weather": np.float32([0.25, 0.5]),
    }


def steps(*middle, size=32, masks=False):
    return [layers.DecodeExample(SHAPE_NAMES, masks), *middle, layers.Letterbox(size)]


def loaded(files, pipeline, count, **options):
    return list(data.load(files, pipeline, **{"batch_size": 4} | options).take(count))


def order(files=SHAPES, count=12, **options):
    """Which records come when: their boxes tell them apart."""
    batches = loaded(files, steps(size=8), count, **options)
    return [{key: batch[key] for key in ("filename", "groundtruth_boxes")} for batch in batches]


def cached(folder):
    """Two sizes, for which the cache holds images that are shrunk by different factors."""
    return [loaded(SHAPES[1], steps(size=size), 2, cache=folder) for size in (16, 40)]


def from_stored_cache():
    with tempfile.TemporaryDirectory() as folder:
        return cached(shutil.copytree(STORED / "cache", f"{folder}/cache"))


TRAIN = {"training": True, "shuffle": 8, "seed": 5}
LOADS = {
    "evaluation": lambda: loaded(SHAPES, steps(masks=True), 9, batch_size=7),
    "jitter": lambda: loaded(
        SHAPES,
        steps(layers.RandomFlip(), layers.ScaleJitter(32), layers.ColorJitter(), masks=True),
        2,
        **TRAIN,
    ),
    "mosaic": lambda: loaded(
        SHAPES, steps(layers.Mosaic(64), layers.MixUp(probability=0.5)), 2, **TRAIN
    ),
    "keypoints_ragged": lambda: loaded(
        PEOPLE,
        [layers.DecodeExample(PEOPLE_NAMES, True, 3), own_layers.RandomShift(), layers.CopyPaste()],
        1,
        ragged=True,
        **TRAIN,
    ),
    "order": lambda: order(epochs=2, **TRAIN),
    "order_resumed": lambda: order(start_step=7, **TRAIN),
    "order_weighted": lambda: order(weights=[1, 3], **TRAIN),
    "order_repeated": lambda: order(repeat_threshold=1, aspect_ratios=[1], **TRAIN),
    "order_of_a_replica": lambda: order(input_context=tf.distribute.InputContext(2, 1, 2), **TRAIN),
    "cache": from_stored_cache,
}


def decoded():
    decoder = decoding.TfExampleDecoder(True, 2, PEOPLE_NAMES, num_keypoints=3)
    return decoder.decode(records(PEOPLE, 1)[0])


def described(value):
    """A layer's class and arguments, those of nested layers too, without Keras's own keys."""
    if isinstance(value, keras.layers.Layer):
        value = json.loads(json.dumps(keras.saving.serialize_keras_object(value)))
    if isinstance(value, list):
        return [described(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "class_name" in value:
        own = {k: v for k, v in value["config"].items() if k not in ("name", "trainable", "dtype")}
        return {"class": value["class_name"], **described(own)}
    return {key: described(item) for key, item in value.items()}


def config_of(name):
    sides = []
    for training in (True, False):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", config.ConfigWarning)
            side = config.load(STORED / "configs" / name, training=training)
        sides.append(
            {
                "pipeline": described(side.pipeline),
                "train_input": described(side.train_input),
                "batch_size": side.batch_size,
                "files": list(side.files),
            }
        )
    return sides


def label_map_of(name):
    label_map = decoding.LabelMap.load(STORED / name)
    return [sorted(label_map.ids.items()), list(label_map.names.items()), label_map.num_classes]


def check_report():
    """What `check --json` prints, with the type of each text in its place."""
    bad = str(STORED / "records" / "bad.tfrecord")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = main(["check", bad, "--label_map", SHAPE_NAMES, "--json"])
    report = json.loads(printed.getvalue())
    for finding in report["findings"]:
        finding |= {key: type(finding[key]).__name__ for key in ("file", "message")}
    return {"status": status, **report}


def export_arguments():
    steps = [layers.DecodeExample(PEOPLE_NAMES), layers.ScaleJitter(32), layers.Normalize()]
    return {
        "pipeline": layers.Pipeline(steps),
        "model": load_model("detector"),
        "box_format": "yxyx",
        "suppression": layers.NonMaxSuppression(max_detections=5),
        "verbose": False,
    }


def served_images():
    return np.stack([sample()["image"], sample()["image"][::-1]])


def call_saved_model(folder):
    signatures = tf.saved_model.load(str(folder)).signatures
    files = [tf.io.encode_png(image) for image in served_images()]
    inputs = {
        "serving_default": served_images(),
        "image_tensor": served_images(),
        "float_image_tensor": np.float32(served_images()),
        "encoded_image_string_tensor": files,
        "tf_example": records(PEOPLE, 2),
    }
    return {
        name: signatures[name](input_tensor=tf.convert_to_tensor(x)) for name, x in inputs.items()
    }


def call_litert(path):
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(str(path)).get_signature_runner("image_tensor")
    return runner(input_tensor=served_images()[:1])
