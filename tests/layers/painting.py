"""Scenes whose objects each have a color, and a check of annotations against where it landed."""

import io

import numpy as np
import tensorflow as tf
from PIL import Image

from detection_ops import layers

# Corners of the color cube on a grey ground: a blend is nearest to what it holds most of.
COLORS = {
    1: (255, 0, 0),
    2: (0, 255, 0),
    3: (0, 0, 255),
    4: (255, 255, 0),
    5: (255, 0, 255),
    6: (0, 255, 255),
    7: (255, 255, 255),
}
GROUND = (128, 128, 128)
RECTANGLES = {1: (6, 8, 42, 50), 2: (52, 0, 96, 44), 3: (30, 66, 70, 104), 4: (4, 116, 50, 150)}
KEYPOINT_TWINS = [0, 2, 1]
FORMS = ("jpeg", "png", "decoded")


def scene(rectangles=RECTANGLES, size=(96, 150), zoom=1):
    """A sample with a rectangle for each class. Keypoints: its centre, and two towards corners."""
    size = np.array(size) * zoom
    image = np.full([*size, 3], GROUND, np.uint8)
    corners = np.array(list(rectangles.values()), int).reshape(-1, 4) * zoom
    masks = np.zeros([len(corners), *size], np.uint8)
    for mask, label, (top, left, bottom, right) in zip(masks, rectangles, corners, strict=True):
        image[top:bottom, left:right] = COLORS[label]
        mask[top:bottom, left:right] = 1
    boxes = np.float32(corners / np.tile(size, 2))
    spots = np.float32([[0.5, 0.5], [0.2, 0.2], [0.2, 0.8]])
    labels = np.array(list(rectangles), np.int64)
    return {
        "image": image,
        "groundtruth_boxes": boxes,
        "groundtruth_classes": labels,
        "groundtruth_weights": np.float32(labels / 10),
        "groundtruth_area": np.float32(masks.sum((1, 2))),
        "groundtruth_instance_masks": masks,
        "groundtruth_keypoints": boxes[:, None, :2]
        + spots * (boxes[:, 2:] - boxes[:, :2])[:, None],
        "groundtruth_keypoint_visibilities": np.ones([len(boxes), 3], bool),
    }


def encode(pixels, form="png"):
    stream = io.BytesIO()
    options = {"quality": 100, "subsampling": 0} if form == "jpeg" else {}
    Image.fromarray(pixels).save(stream, form, **options)
    return stream.getvalue()


def record(sample, form="png", **more):
    """`sample` as a serialised Example; `more` adds float features under image/object/."""
    boxes, points = sample["groundtruth_boxes"], sample["groundtruth_keypoints"]
    floats = {
        **{f"bbox/{name}": boxes[:, i] for i, name in enumerate(("ymin", "xmin", "ymax", "xmax"))},
        "weight": sample["groundtruth_weights"],
        "area": sample["groundtruth_area"],
        "keypoint/y": points[..., 0].ravel(),
        "keypoint/x": points[..., 1].ravel(),
        **more,
    }
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/filename"].bytes_list.value.append(b"scene.img")
    feature["image/encoded"].bytes_list.value.append(encode(sample["image"], form))
    feature["image/object/class/label"].int64_list.value.extend(sample["groundtruth_classes"])
    feature["image/object/mask"].bytes_list.value.extend(
        encode(mask) for mask in sample["groundtruth_instance_masks"]
    )
    for name, values in floats.items():
        feature[f"image/object/{name}"].float_list.value.extend(values)
    return example.SerializeToString()


DECODE = layers.DecodeExample(masks=True, num_keypoints=3)


def as_input(sample, form):
    return sample if form == "decoded" else record(sample, form)


def to_numpy(nest):
    return tf.nest.map_structure(np.asarray, nest)


def run(steps, x, seed=0, training=True):
    return to_numpy(layers.Pipeline([DECODE, *steps])(x, training=training, seed=seed))


def paint_of(image):
    """The class whose color each pixel has, or 0."""
    palette = np.float32([GROUND, *COLORS.values(), (0, 0, 0)])
    nearest = ((np.float32(image)[:, :, None] - palette) ** 2).sum(-1).argmin(-1)
    return nearest % (len(COLORS) + 1)


def extent(region):
    ys, xs = np.nonzero(region)
    return np.array([ys.min(), xs.min(), ys.max() + 1, xs.max() + 1])


def grown(region, pixels):
    """`region` with every pixel that is at most `pixels` from it along both axes."""
    for axis in (0, 1):
        margins = [(pixels, pixels) if i == axis else (0, 0) for i in (0, 1)]
        windows = np.lib.stride_tricks.sliding_window_view(
            np.pad(region, margins), 2 * pixels + 1, axis
        )
        region = windows.any(-1)
    return region


def enlargement(sample):
    """Output pixels to a source pixel, at least 1."""
    return max(1.0, np.abs(sample["transform"][:2, :2]).sum(1).max())


def _is_whole(sample, row):
    """Whether the object still has the area of its rectangle in the standard scene."""
    top, left, bottom, right = RECTANGLES.get(sample["groundtruth_classes"][row], (0, 0, 0, 0))
    scale = abs(np.linalg.det(np.nan_to_num(sample["transform"])))
    return np.isclose(
        sample["groundtruth_area"][row], (bottom - top) * (right - left) * scale, 1e-3
    )


def assert_on_paint(sample, tolerance=None, paint=None, complete=True):
    """Boxes, masks and keypoints lie within `tolerance` pixels of their own color.

    If `complete`, all paint has a row too.
    """
    tolerance = (tolerance or enlargement(sample)) + 1e-3
    reach = int(np.ceil(tolerance - 0.01))
    paint = paint_of(sample["image"]) if paint is None else paint
    size = np.array(paint.shape)
    labels, masks = sample["groundtruth_classes"], sample["groundtruth_instance_masks"]
    assert masks.shape == (len(labels), *size) and set(np.unique(masks)) <= {0, 1}
    np.testing.assert_allclose(sample["groundtruth_weights"], labels / 10, err_msg="rows slipped")
    assert len(set(labels)) == len(labels)
    for label in set(COLORS) - set(labels) if complete else ():
        solid = ~grown(paint != label, reach) & (paint == label)
        assert not solid.any() or (np.ptp(np.nonzero(solid), axis=1) < reach).any(), f"{label} lost"

    for row, label in enumerate(labels):
        own, mask = paint == label, masks[row] > 0
        box = sample["groundtruth_boxes"][row] * np.tile(size, 2)
        if not own.any():
            assert (box[2:] - box[:2]).min() <= 2 * tolerance, f"{label} has no paint"
            continue
        beyond = (box - extent(own)) * [-1, -1, 1, 1]
        assert beyond.min() >= -tolerance, f"box {box}, paint {extent(own)}"
        if (box[2:] - box[:2]).min() <= 1.001:  # A sliver blends into the ground here and there.
            continue
        assert beyond.max() <= tolerance, f"box {box}, paint {extent(own)}"
        if not mask.any():
            assert (box[2:] - box[:2]).min() <= tolerance, f"{label} has no mask"
            continue
        assert not (mask & ~grown(own, reach)).any(), f"mask {label} is off its paint"
        assert not (own & ~grown(mask, reach)).any(), f"paint {label} is off its mask"

        points = sample["groundtruth_keypoints"][row] * size
        visible = sample["groundtruth_keypoint_visibilities"][row]
        np.testing.assert_array_equal(np.isnan(points).any(1), ~visible)
        for y, x in np.minimum(points[visible].astype(int), size - 1):
            assert grown(own, reach)[y, x], f"a keypoint of {label} is off its paint"
        if _is_whole(sample, row):
            centre = np.mean(np.nonzero(own), 1) + 0.5
            assert np.abs(points[0] - centre).max() <= tolerance, f"centre {points[0]}, {centre}"
