"""Small records, written with protobuf and Pillow alone."""

import io

import numpy as np
import tensorflow as tf
from PIL import Image

HEIGHT, WIDTH = 6, 8
PIXELS = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
BOXES = np.float32([[0, 0.25, 0.5, 0.75], [0.5, 0, 1, 0.5]])
MASKS = np.zeros((2, HEIGHT, WIDTH), np.uint8)
MASKS[0, :3, 2:6] = MASKS[1, 3:, :4] = 1
HIERARCHY = """
item { id: 1 name: "animal" descendant_ids: [2, 3] }
item { id: 2 name: "dog" ancestor_ids: 1 }
item { id: 3 name: "pug" ancestor_ids: 2 }
item { id: 4 name: "car" }
"""
SKELETON = """
item { id: 1 name: "cat" keypoints { id: 0 label: "nose" } keypoints { id: 1 label: "tail" } }
item { id: 2 name: "dog" keypoints { id: 2 label: "paw" } }
"""


def encode(pixels, kind="PNG", **options):
    stream = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(stream, kind, **options)
    return stream.getvalue()


def feature(values):
    if isinstance(values, tf.train.Feature):
        return values
    values = np.ravel(values).tolist() if isinstance(values, np.ndarray) else values
    values = values if isinstance(values, list) else [values]
    if not values:
        return tf.train.Feature()
    if isinstance(values[0], str | bytes):
        encoded = [each.encode() if isinstance(each, str) else each for each in values]
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=encoded))
    if isinstance(values[0], int):
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))
    return tf.train.Feature(float_list=tf.train.FloatList(value=values))


def record(changes=(), boxes=BOXES):
    """A cat and a dog. `changes` has keys without "image/"; None removes a feature."""
    corners = np.float32(boxes).reshape(-1, 4).T
    names = ("ymin", "xmin", "ymax", "xmax")
    stored = {
        "encoded": encode(PIXELS),
        "filename": "pets.png",
        **{f"object/bbox/{name}": values for name, values in zip(names, corners, strict=True)},
        "object/class/text": ["cat", "dog"][: len(boxes)],
        "object/class/label": [1, 2][: len(boxes)],
        **dict(changes),
    }
    features = {f"image/{key}": feature(each) for key, each in stored.items() if each is not None}
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString(
        deterministic=True
    )


def with_false_length(serialized, payload):
    """Has the list entry `payload` claim about 4 GB, which is negative as a signed length."""
    honest = bytes([0x0A, len(payload)]) + payload
    assert honest in serialized
    return serialized.replace(honest, b"\x0a\xf0\xff\xff\xff\x0f" + payload[4:], 1)


def sequence(context=(), changes=()):
    """Three frames, with two boxes, none and one."""
    per_frame = [BOXES, BOXES[:0], BOXES[1:]]
    names = ("ymin", "xmin", "ymax", "xmax")
    lists = {
        "image/encoded": [encode(PIXELS + np.uint8(frame)) for frame in range(3)],
        "image/source_id": ["a", "b", "c"],
        **{f"region/bbox/{name}": [b[:, i] for b in per_frame] for i, name in enumerate(names)},
        "region/label/string": [["cat", "dog"], [], ["dog"]],
        "region/is_annotated": [1, 0, 1],
        **dict(changes),
    }
    message = tf.train.SequenceExample()
    for key, value in {"image/height": HEIGHT, "image/width": WIDTH, **dict(context)}.items():
        message.context.feature[key].CopyFrom(feature(value))
    for key, frames in lists.items():
        message.feature_lists.feature_list[key].feature.extend(map(feature, frames))
    return message.SerializeToString()


def mutated(random, whole):
    kind = random.integers(5)
    if kind == 0:
        return whole[: random.integers(len(whole))]
    if kind == 1:
        flipped = np.frombuffer(whole, np.uint8).copy()
        flipped[random.integers(len(whole), size=3)] ^= random.integers(1, 256, 3, np.uint8)
        return flipped.tobytes()
    example = tf.train.Example.FromString(whole)
    key = random.choice(sorted(example.features.feature))
    feature = example.features.feature[key]
    stored = feature.WhichOneof("kind")
    values = getattr(feature, stored).value
    if kind == 2:
        del example.features.feature[key]
    elif kind == 3:
        others = {"bytes_list": b"1", "float_list": 1.0, "int64_list": 1}
        other = random.choice([each for each in others if each != stored])
        getattr(feature, other).value.extend([others[other]] * len(values))
    elif random.integers(2):
        values.append(values[0])
    else:
        values.pop()
    return example.SerializeToString(deterministic=True)
