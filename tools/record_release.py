"""Writes tests/release/stored: files and results of release 057eba0, made by its own code.

Usage: git worktree add ../release 057eba0 && PYTHONPATH=../release python tools/record_release.py

Run it only to add a case. A test that fails against the stored files has found a broken promise.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import detection_ops
from detection_ops import config, datasets, decoding, export, fields, layers
from detection_ops.cli.main import main as command_line
from detection_ops.fields import Field

CHECKOUT = Path(__file__).resolve().parents[1]
RELEASE = Path(detection_ops.__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT))

from tests.release import checkpoints, own_layers, scenarios, surface  # noqa: E402
from tests.release.scenarios import SEED, STORED  # noqa: E402

TWINS = [0, 2, 1]
RECTANGLES = np.array([(2, 2, 12, 14), (14, 0, 24, 11), (8, 20, 18, 34)])
PEOPLE = """
item { id: 1 name: "/m/01" display_name: "Fußgänger" ancestor_ids: 4
  keypoints { id: 0 label: "nose" } keypoints { id: 1 label: "left" }
  keypoints { id: 2 label: "right" } }
item { id: 2 name: "自転車" frequency: RARE instance_count: 3 }
item { id: 3 name: 'say "hi"' }
item { id: 4 name: "thing" descendant_ids: 1 }
"""
PIPELINE_CONFIG = """model { ssd { num_classes: 4
  image_resizer { fixed_shape_resizer { height: 30 width: 40 } }
  feature_extractor { type: "ssd_mobilenet_v2_keras" } } }
train_config { batch_size: 6 max_number_of_boxes: 20
  data_augmentation_options { random_horizontal_flip {} }
  data_augmentation_options { random_adjust_hue { max_delta: 0.1 } }
  data_augmentation_options { ssd_random_crop {} } }
train_input_reader { tf_record_input_reader { input_path: "train.tfrecord" } }
eval_config { batch_size: 2 }
eval_input_reader { tf_record_input_reader { input_path: "val.tfrecord" } }
"""


def every_layer():
    """Each argument of each layer is other than its default at least once."""
    fill, tf1 = (10, 20, 30), {"method": "nearest", "sampling": "tf1"}
    crop = {"aspect_ratio": (0.6, 1.6), "probability": 0.95}
    often = {"probability": 0.95}
    return [
        layers.BatchToSpaceND([2, 2], [[0, 1], [2, 0]]),
        layers.BoxClip(fields=["distance"]),
        layers.ColorJitter(0.1, 0.2, (0.5, 0.9), 0.1, grayscale=0.01, shuffle_channels=0.9),
        layers.CopyPaste(0.7, min_visible=0.1, **often),
        layers.DecodeExample(
            decoding.LabelMap.from_text(PEOPLE), True, 3, keypoint_depths=True, keypoint_names=True,
            num_additional_channels=1, multiclass_scores=5, context_features=True, dense_pose=True,
            track_ids=True, expand_hierarchy=True, on_unknown_label="use_id", on_bad_box="mend",
            on_uneven_lists="ignore", default_class=2, resize_masks=True, max_record_bytes=10**6,
            max_pixels=10**5, max_objects=50, max_mask_bytes=10**7, use_tensorflow_io=False,
            fields=[Field("rank", padding=-1, feature="image/object/rank", dtype="int64")],
        ),
        layers.DecodeExample(decoding.LabelMap.from_text(PEOPLE), frame=1),
        layers.DownsampleMasks(2),
        layers.FilterObjects(
            min_size=3, max_size=13, min_area=20, min_visible=0.1, classes=[1, 2],
            exclude_classes=[2], drop_crowds=True, **often,
        ),
        layers.FromKerasTargets("rel_yxyx"),
        layers.Grayscale(3),
        layers.Letterbox((40, 30), fill=fill, **tf1),
        layers.LimitSize(min_side=10, max_side=30, method="bicubic", sampling="tf1_corners"),
        layers.MapFn(layers.Normalize(3, 2)),
        layers.MixUp(2.0, weigh_objects=True, **often),
        layers.Mosaic((40, 48), center=(0.4, 0.6), scale=(0.8, 1.4), fill=fill, min_visible=0.2,
                      **often),
        layers.NonMaxSuppression(0.4, 0.2, 5, max_candidates=5, per_class=False),
        layers.Normalize((120, 110, 100), (60, 50, 40)),
        layers.PadObjects(2, truncate=True),
        layers.PadToMultiple(16, fill=fill),
        layers.Pipeline([layers.Resize(20, 30), layers.Pipeline([layers.PadObjects(5)])]),
        layers.PixelsOnly(keras.layers.Rescaling(0.5)),
        layers.RandAugment(4, 0.5, fill=fill, min_visible=0.1),
        layers.RandomAffine(20, scale=(0.8, 1.2), shear=3, shift=0.1, size=(30, 34), fill=fill,
                            min_visible=0.2),
        layers.RandomApply([layers.RandomPad(), layers.Grayscale(3)], 0.9),
        layers.RandomAspectCrop(0.8, min_visible=0.1, clip_boxes=False),
        layers.RandomBlur((0.5, 1.0), **often),
        layers.RandomChoice([layers.Letterbox(20), layers.RandomCrop()], [1, 9]),
        layers.RandomCrop(min_object_covered=0.5, area=(0.3, 0.7), min_visible=0.1,
                          clip_boxes=False, **crop),
        layers.RandomErasing(area=(0.1, 0.3), aspect_ratio=(0.5, 2), count=2, fill=fill, **often),
        layers.RandomErasing(side=0.3, **often),
        layers.RandomFlip(0.95, TWINS, direction="vertical", densepose_symmetry="symmetry.mat"),
        layers.RandomGamma((1.5, 2), gain=0.9, **often),
        layers.RandomIoUCrop(thresholds=(0.1, 0.2), scale=(0.4, 0.8), **crop),
        layers.RandomJpegQuality((20, 40), **often),
        layers.RandomNoise((8, 20), **often),
        layers.RandomPad(1.5, keep_aspect=True, fill=fill, **often),
        layers.RandomPad(max_padding=(9, 14), mean_fill=True),
        layers.RandomPad(min_size=(30, 40), max_size=(40, 50)),
        layers.RandomRotation90(0.95, TWINS, turns=(1, 3)),
        layers.RandomScale((0.6, 0.9), **tf1),
        layers.RandomSquareCrop((0.5, 0.9), num_scales=3, max_border=4, fill=fill),
        layers.RemapClasses({1: 7, 3: 1}, others="drop"),
        layers.ReorderChannels((1, 2, 0)),
        layers.Resize(20, 50, method="area", sampling="tf1"),
        layers.ResizeShortestSide((16, 20), 36, pad=True, fill=fill, **tf1),
        layers.RestoreBoxes("yxyx", output_format="xywh", clip=False),
        layers.SSDRandomCrop(thresholds=(0.2, 0.4), area=(0.3, 0.7), clip_boxes=False, **crop),
        layers.ScaleJitter(32, (1.2, 2), fill=fill, **tf1),
        layers.SpaceToBatchND([2, 2], [[1, 1], [0, 2]]),
        layers.ToKerasTargets("center_xywh", keep_crowds=True),
        layers.ToTrainInput(
            4, 5, keypoint_weights=[1, 2, 3], multiclass_scores=True,
            empty_image_classes_to_ones=False, source_id=True, original_image=True,
            additional_channels=True, mean=1.0, std=2.0, bgr=True, context_size=(3, 2),
        ),
        layers.ToTrainInput(4, 5, merge_boxes=True, bfloat16=True),
        own_layers.RandomShift(0.3),
        own_layers.Tumble(),
        own_layers.Speckle(),
        own_layers.DropClass(2),
    ]  # fmt: skip


def scene(index=0):
    """Three rectangles on a gradient, each with a mask and three keypoints."""
    ys, xs = np.mgrid[:24, : 38 + 3 * index]
    image = np.uint8(np.stack([40 + 5 * ys, 30 + 3 * xs, 200 - 2 * (xs + ys)], -1))
    corners = RECTANGLES + np.array([0, index, 0, index])
    masks = np.zeros([3, *ys.shape], np.uint8)
    for row, (top, left, bottom, right) in enumerate(corners):
        image[top:bottom, left:right] = np.roll([230, 60, 20], row)
        masks[row, top:bottom, left:right] = 1
    boxes = np.float32(corners / np.tile(ys.shape, 2))
    spots = np.float32([[0.5, 0.5], [0.2, 0.2], [0.2, 0.8]])
    return {
        "image": image,
        fields.BOXES: boxes,
        fields.CLASSES: np.int64([1, 2, 3]),
        fields.WEIGHTS: np.float32([1, 0.5, 0.25]),
        fields.IS_CROWD: np.array([False, True, False]),
        fields.AREA: np.float32(masks.sum((1, 2))),
        fields.MASKS: masks,
        fields.KEYPOINTS: boxes[:, None, :2] + spots * (boxes[:, 2:] - boxes[:, :2])[:, None],
        fields.KEYPOINT_VISIBILITIES: np.ones([3, 3], bool),
    }


def feature(values):
    kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
    return tf.train.Feature(**{kind: {"value": values}})


def changed(record, features):
    example = tf.train.Example.FromString(record.numpy())
    for key, values in features.items():
        example.features.feature[f"image/{key}"].CopyFrom(feature(values))
    return example.SerializeToString()


def write_tfrecord(name, records):
    with tf.io.TFRecordWriter(str(STORED / "records" / f"{name}.tfrecord")) as writer:
        for record in records:
            writer.write(record)


def write_records(scratch):
    (STORED / "records").mkdir()
    for split, count in (("train", 14), ("val", 6)):
        datasets.draw_shapes(scratch / split, count=count, seed=count)
        small = datasets.convert(scratch / split / "annotated", scratch / f"{split}_", max_side=96)
        shutil.copy(small.files["train"][0], STORED / "records" / f"{split}.tfrecord")
    shutil.copy(small.label_map, scenarios.SHAPE_NAMES)

    names, output = decoding.LabelMap.from_text(PEOPLE), scratch / "people"
    with datasets.RecordWriter(output, names, box_format="rel_yxyx") as writer:
        for one in map(scene, range(4)):
            writer.add(
                one["image"], one[fields.BOXES], one[fields.CLASSES], masks=one[fields.MASKS],
                keypoints=one[fields.KEYPOINTS], is_crowd=one[fields.IS_CROWD],
            )  # fmt: skip
    shutil.copy(next(output.glob("*.tfrecord")), scenarios.PEOPLE)
    shutil.copy(output / "label_map.pbtxt", scenarios.PEOPLE_NAMES)

    one, record = scene(), scenarios.records(scenarios.PEOPLE, 1)[0]
    extras = {
        "object/keypoint/z": np.arange(9.0).tolist(),
        "object/keypoint/z/weights": [0.5] * 9,
        "object/keypoint/text": [b"nose", b"right", b"left"] * 3,
        "additional_channels/encoded": [tf.io.encode_png(one["image"][..., :1]).numpy()],
        "object/class/multiclass_scores": np.linspace(0, 1, 15).tolist(),
        "context_features": [1.0, 2.0, 3.0, 4.0],
        "context_feature_length": [2],
        "object/densepose/num": [1, 0, 1],
        "object/densepose/part_index": [3, 4],
        **{f"object/densepose/{axis}": [0.25, 0.5] for axis in "yxvu"},
        "object/track/label": [7, 8, 9],
        "object/rank": [5, 6, 7],
        "object/bbox/xmax": [1.5, 0.3, 0.9],
    }
    write_tfrecord("everything", [changed(record, extras)])

    sequence = tf.train.SequenceExample()
    for index in range(2):
        frame = {
            "image/encoded": [tf.io.encode_jpeg(scene(index)["image"]).numpy()],
            "region/label/string": [b"thing"],
            "region/is_annotated": [1],
            **{f"region/bbox/{axis}min": [0.25 * index] for axis in "yx"},
            **{f"region/bbox/{axis}max": [0.75] for axis in "yx"},
        }
        for key, values in frame.items():
            sequence.feature_lists.feature_list[key].feature.append(feature(values))
    write_tfrecord("sequence", [sequence.SerializeToString()])

    errors = [
        {"object/bbox/xmin": [0.9, 0.0, 0.5]},
        {"object/bbox/ymax": [12.0, 24.0, 18.0]},
        {"object/bbox/ymax": [0.5, 1.5, 0.75]},
        {"object/bbox/ymin": [0.1, 0.6, float("nan")]},
        {"object/bbox/ymin": [0.1]},
        {"object/bbox/ymin": [0, 0, 0]},
        {"object/class/text": [b"circle", b"oval", b"triangle"]},
        {"object/mask": [b"x"]},
        {"encoded": [b"a.jpg"]},
        {"width": [5]},
    ]
    valid = {"object/class/text": [b"circle", b"square", b"triangle"]}
    write_tfrecord("bad", [*(changed(record, valid | error) for error in errors), b"text"])


def write_models():
    listed = every_layer()
    for index, layer in enumerate(listed):
        layer.name = f"{type(layer).__name__}_{index}"
    keras.saving.save_model(layers.Pipeline(listed), STORED / "layers.keras")

    keras.utils.set_random_seed(0)
    weighted = keras.layers.Dense(3, kernel_initializer=keras.initializers.RandomUniform(0, 0.4))
    weighted.build([None, 3])
    pipeline = layers.Pipeline(
        [
            layers.DecodeExample(scenarios.PEOPLE_NAMES, True, 3),
            own_layers.RandomShift(0.3),
            layers.RandomApply(layers.PixelsOnly(weighted), 1),
            layers.Letterbox(32),
            layers.PadObjects(4),
        ]
    )
    x = keras.Input((), dtype="string")
    keras.Model(x, pipeline(x, seed=SEED)).save(STORED / "records_to_batch.keras")

    own = [
        "distance",
        Field("rank", padding=-1),
        Field("head", "box"),
        Field("grip", "point"),
        Field("joints", "point", per_keypoint=True),
        Field("surface", "area"),
        Field("outline", "mask"),
        Field("regions", "mask", per_object=False),
        Field("depth", "pixels"),
        Field("weather", per_object=False),
    ]
    steps = [layers.RandomFlip(1, TWINS), layers.RandomAspectCrop(), layers.Letterbox((30, 40))]
    x = {
        key: keras.Input(value.shape, dtype=value.dtype.name, name=key)
        for key, value in scenarios.with_own_fields().items()
    }
    pipeline = layers.Pipeline([*steps, layers.PadObjects(4)], fields=own)
    keras.Model(x, pipeline(x, seed=SEED)).save(STORED / "fields.keras")


def write_exports(scratch):
    images = keras.Input((32, 32, 3))
    boxes, scores = (
        keras.layers.Reshape((-1, count))(
            keras.layers.Conv2D(count, 16, 16, activation="sigmoid")(images)
        )
        for count in (4, 4)
    )
    corners = boxes * np.float32([8, 8, 8, 8]) + np.float32([0, 0, 10, 16])
    keras.Model(images, {"boxes": corners, "scores": scores}).save(STORED / "detector.keras")
    export.saved_model(path=scratch / "served", **scenarios.export_arguments())
    shutil.make_archive(str(STORED / "saved_model"), "zip", scratch / "served")
    export.litert(path=STORED / "detector.tflite", **scenarios.export_arguments())


def write_configs():
    folder = STORED / "configs"
    ignored = shutil.ignore_patterns("__*")
    shutil.copytree(RELEASE / "configs", folder, ignore=ignored)
    (folder / "pipeline.config").write_text(PIPELINE_CONFIG, encoding="utf-8")
    (folder / "migrated.pbtxt").write_text(config.migrate(folder / "pipeline.config"), "utf-8")
    decode, *others = sorted(every_layer(), key=lambda x: not isinstance(x, layers.DecodeExample))
    steps = [decode]
    for layer in others[1:]:
        try:
            config.to_text(layers.Pipeline([decode, layer]))
            steps.append(layer)
        except ValueError as error:
            print(f"Not in the config: {error}")
    text = config.to_text(layers.Pipeline(steps), batch_size=3)
    (folder / "every_step.pbtxt").write_text(text, encoding="utf-8")


def public_names():
    """What the release's API reference lists, the keys in `fields`, and all of compat."""
    reference = (RELEASE / "docs" / "api.md").read_text(encoding="utf-8")
    names = [
        *detection_ops.__all__,
        "cli.main.main",
        "plan.size",
        "plan.fields",
        "context.training",
    ]
    names += re.findall(r"^`((?:plan|context)\.\w+)\(", reference, re.MULTILINE)
    names += [f"layers.SampleLayer.{name}" for name in ("apply", "__call__")]
    attributes = {"layers.SampleLayer": ["geometric", "needs_pixels"]}
    for name, text in re.findall(r"^### (\S+)\n(.*?)(?=^##)", reference, re.MULTILINE | re.DOTALL):
        names += [name, *(name + each for each in re.findall(r"^`(\.\w+)\(", text, re.MULTILINE))]
        if listed := re.search(r"^Attributes:\n\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL):
            attributes[name] = re.findall(r"^- `(\w+)`", listed[1], re.MULTILINE)
    names += [f"fields.{key}" for key, value in vars(fields).items() if key[0].isupper()
              and isinstance(value, str)]  # fmt: skip
    for path in sorted((RELEASE / "detection_ops" / "compat").rglob("[a-z]*.py")):
        name = ".".join(path.relative_to(RELEASE / "detection_ops").with_suffix("").parts)
        module = importlib.import_module(f"detection_ops.{name}")
        for key, value in vars(module).items():
            is_own = getattr(value, "__module__", module.__name__) == module.__name__
            is_public = key in module.__all__ if hasattr(module, "__all__") else is_own
            if key[0] == "_" or inspect.ismodule(value):
                continue
            if is_public or name.endswith("_pb2"):
                names.append(f"{name}.{key}")
                if path.stem == "standard_fields" and isinstance(value, type):
                    names += [f"{name}.{key}.{each}" for each in vars(value) if each[0] != "_"]
    return names, attributes


def public_surface():
    names, attributes = public_names()
    described = {}
    for name in names:
        value = surface.resolve(name)
        # Only the package makes its results, so their constructors are not public.
        is_result = name in ("config.Config", "datasets.Written") or name.endswith(".Report")
        is_error = isinstance(value, type) and issubclass(value, BaseException)
        if is_error:
            described[name] = {"base": value.__base__.__name__}
        elif callable(value) and not is_result and "_pb2" not in name:
            described[name] = {"parameters": surface.parameters(value)}
        else:
            described[name] = {"value": value} if type(value) in (str, int) else {}
    with contextlib.redirect_stdout(io.StringIO()) as overview:
        command_line(["--help"])
    commands = re.findall(r"^  (\w+)", overview.getvalue(), re.MULTILINE)
    pages = "".join(page.read_text(encoding="utf-8") for page in (RELEASE / "docs").glob("*.md"))
    codes = {code for code in surface.codes_in_source() if f"`{code}`" in pages}
    return {
        "names": described,
        "attributes": attributes,
        "ready_configs": list(config.ready_names()),
        "codes": sorted(codes - {"detection-ops", "tensorflow-io"} | {"damaged-file"}),
        "flags": {command: surface.flags_of(command) for command in commands},
        "proto_fields": surface.proto_fields(),
    }


def write_json(name, sections):
    """One entry a line."""

    def lines(section):
        if not isinstance(section, dict):
            return json.dumps(section)
        rows = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
        return "{\n" + ",\n".join(rows) + "\n}"

    text = ",\n".join(f'"{key}": {lines(section)}' for key, section in sections.items())
    (STORED / name).write_text("{\n" + text + "\n}\n", encoding="utf-8")


def record_results(scratch):
    stored = scenarios.stored_layers()
    results = {f"layer {name}": scenarios.call_layer(name) for name in stored}
    results |= {f"model {name}": scenarios.call_model(name) for name in scenarios.MODELS}
    results |= {f"load {name}": load() for name, load in scenarios.LOADS.items()}
    results["decoder"] = scenarios.decoded()
    results["saved_model"] = scenarios.call_saved_model(scratch / "served")
    results["litert"] = scenarios.call_litert(STORED / "detector.tflite")
    np.savez_compressed(STORED / "results.npz", **scenarios.flat(results))
    configs = sorted(os.listdir(STORED / "configs"))
    facts = {
        "layers": {name: scenarios.described(layer) for name, layer in stored.items()},
        "configs": {name: scenarios.config_of(name) for name in configs},
        "label_maps": {p.name: scenarios.label_map_of(p.name) for p in STORED.glob("*.pbtxt")},
        "check": scenarios.check_report(),
    }
    write_json("results.json", facts)


def main():
    if RELEASE == CHECKOUT:
        sys.exit(__doc__)
    shutil.rmtree(STORED, ignore_errors=True)
    STORED.mkdir()
    write_json("surface.json", public_surface())
    np.savez_compressed(STORED / "sample.npz", **scene())
    with tempfile.TemporaryDirectory() as folder:
        write_records(Path(folder))
        write_configs()
        write_models()
        scenarios.cached(STORED / "cache")
        write_exports(Path(folder))
        record_results(Path(folder))
        checkpoints.record_first_release()


if __name__ == "__main__":
    main()
