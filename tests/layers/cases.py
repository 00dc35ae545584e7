"""One call of every public layer, and the NumPy reference for it."""

import dataclasses
from collections.abc import Callable

import keras
import numpy as np

from detection_ops import layers
from tests.layers import painting, target_references
from tests.layers import references as ref
from tests.layers.painting import KEYPOINT_TWINS
from tests.layers.references import BOXES, CLASSES, MASKS
from tests.ops import references as op_references

SIZE = (24, 38)
FILL = (1, 2, 3)
SCORES = "multiclass_scores"
MEAN, STD = (120, 110, 100), (60, 50, 40)


def waves(rectangles, phase=0):
    """Objects on an image that has no edges, but changes by up to 16 levels per pixel."""
    ys, xs = np.indices(SIZE)
    angles = np.stack([ys / 4 + xs / 9, xs / 4 - ys / 9, (xs + ys) / 6], -1) + phase
    image = np.uint8([130, 120, 110] + 64 * np.sin(angles))
    return painting.scene(rectangles, SIZE) | {"image": image}


SAMPLE = waves({1: (2, 2, 12, 14), 2: (14, 0, 24, 11), 3: (8, 20, 18, 34)})
EMPTY = waves({})
PARTNERS = [
    waves({4: (0, 0, 13, 6), 5: (7, 18, 19, 35), 6: (20, 30, 24, 38)}, 1),
    waves({5: (1, 9, 9, 20), 6: (12, 3, 22, 17), 7: (3, 24, 20, 33)}, 2),
    waves({7: (0, 0, 9, 9), 1: (11, 14, 23, 26), 2: (4, 28, 11, 37)}, 3),
]
"""What the mixing layers get besides `SAMPLE`."""


@dataclasses.dataclass(frozen=True)
class Case:
    """`reference(x, result)` is what `make()` should give for `x = feed(sample)`.

    The reference of a layer that `mixes` gets a list of samples. Pixels may be off by `levels`.
    """

    make: Callable
    reference: Callable
    feed: Callable = dict
    levels: float = 0.6
    mixes: bool = False


def targets_of(sample):
    return sample["image"], {"boxes": sample[BOXES], "labels": sample[CLASSES] - 1}


def in_other_keys(sample):
    top, left, bottom, right = ref.pixel_boxes(sample).T
    return {
        "photo": sample["image"],
        "bbox": np.stack([left, top, right - left, bottom - top], 1, dtype=np.float32),
        "label": sample[CLASSES] - 1,
        "mask": sample[MASKS],
    }


def predictions_of(sample):
    boxes = np.concatenate([sample[BOXES], sample[BOXES] + np.float32([0, 0.03, 0, 0.03])])
    scores = np.float32([0.5, 0.9, 0.1, 0.7, 0.6, 0.15])[: len(boxes)]
    return {"boxes": boxes[None], "scores": scores[None]}


def anchor_outputs(sample):
    count = sum(map(len, target_references.pyramid(sample["image"].shape[:2], "garden", **ANCHORS)))
    return target_references.outputs(sample, class_logits=[count, 7], box_codes=[count, 4])


def halved(sample):
    transform = np.float32([[0.5, 0, 3], [0, 0.5, 1], [0, 0, 1]])
    return sample | {"transform": transform, "original_image_spatial_shape": np.int32([50, 60])}


def with_boxes_outside(sample):
    return sample | {BOXES: sample[BOXES] * 2 - 0.5}


def record_of(sample):
    return np.array(painting.record(sample), object)


def images_of(sample):
    return np.float32([sample["image"]] * 4) + np.float32([0, 1, 2, 3])[:, None, None, None]


def rand_augment(x, result):
    return ref.one_of(list(ref.rand_augment_operations(x, 0.5).values()), result)


CROP = {"area": (0.3, 0.7), "aspect_ratio": (0.75, 1.5)}
# A crop after a resize places pixels to within half a pixel.
HALF_A_PIXEL = 8

ANCHORS = {"levels": (2, 3), "scales": 2, "ratios": (0.6, 1.5), "anchor_scale": 2.5}

CROP_AS_JSON = """{"transform": {"__class_fullname__": "Crop", "p": 1,
    "x_min": 5, "y_min": 2, "x_max": 31, "y_max": 20}}"""

CASES = {
    "AnchorTargets": Case(
        lambda: layers.AnchorTargets(7, "garden", **ANCHORS),
        lambda x, _: (x["image"], target_references.anchor_targets(x, "garden", **ANCHORS)),
    ),
    "Albumentations": Case(
        lambda: layers.Albumentations([CROP_AS_JSON]),
        lambda x, _: {
            key: ref.transformed(x, ref.matrix_of(1, (-2, -5)), (18, 26))[key] for key in x
        },
    ),
    "AutoAugment": Case(  # Its shift of 100 pixels leaves nothing of so small an image.
        lambda: layers.AutoAugment("test"),
        lambda x, _: ref.with_image(ref.rows(x, slice(0)), np.full_like(x["image"], 128)),
    ),
    "CenterTargets": Case(
        lambda: layers.CenterTargets(7),
        lambda x, _: (x["image"], target_references.center_targets(x, 7)),
    ),
    "DecodeAnchors": Case(
        lambda: layers.DecodeAnchors(layers.AnchorTargets(7, "garden", **ANCHORS)),
        lambda x, _: target_references.decode_anchors(*x, **ANCHORS),
        anchor_outputs,
    ),
    "DecodeCenters": Case(
        lambda: layers.DecodeCenters(5),
        lambda x, _: target_references.decode_centers(*x, 5),
        lambda x: target_references.outputs(
            x, center_logits=[6, 9, 3], center_sizes=[6, 9, 2], center_offsets=[6, 9, 2]
        ),
    ),
    "BatchToSpaceND": Case(
        lambda: layers.BatchToSpaceND([2, 2], [[0, 1], [2, 0]]),
        lambda x, _: op_references.batch_to_space(x, [2, 2], [[0, 1], [2, 0]]),
        images_of,
    ),
    "BoxClip": Case(
        layers.BoxClip, lambda x, _: x | {BOXES: x[BOXES].clip(0, 1)}, with_boxes_outside
    ),
    "ColorJitter": Case(
        lambda: layers.ColorJitter(
            (0.1, 0.1), (1.2, 1.2), (0.7, 0.7), (0.1, 0.1), shuffle_channels=1
        ),
        lambda x, y: ref.color_jitter(x, y, 0.1, 1.2, 0.7, 0.1),
    ),
    "CopyPaste": Case(lambda: layers.CopyPaste(1.0), lambda x, _: ref.copy_paste(x), mixes=True),
    "DecodeExample": Case(
        lambda: layers.DecodeExample(
            {i: f"é{i}" for i in range(1, 5)}, True, 3, use_tensorflow_io=False
        ),
        lambda x, _: SAMPLE,
        record_of,
    ),
    "DownsampleMasks": Case(
        lambda: layers.DownsampleMasks(3), lambda x, _: ref.downsample_masks(x, 3)
    ),
    "FilterObjects": Case(
        lambda: layers.FilterObjects(min_area=115, exclude_classes=[3]),
        lambda x, _: ref.rows(x, (ref.box_areas(ref.pixel_boxes(x)) >= 115) & (x[CLASSES] != 3)),
    ),
    "FromKerasTargets": Case(
        lambda: layers.FromKerasTargets("rel_xyxy"),
        lambda x, _: {
            "image": x[0],
            BOXES: x[1]["boxes"][:, [1, 0, 3, 2]],
            CLASSES: x[1]["labels"] + 1,
        },
        targets_of,
    ),
    "Grayscale": Case(layers.Grayscale, lambda x, _: ref.with_image(x, ref.grey(x["image"]))),
    "Letterbox": Case(
        lambda: layers.Letterbox((40, 30), fill=FILL), lambda x, _: ref.letterbox(x, (40, 30), FILL)
    ),
    "LimitSize": Case(lambda: layers.LimitSize(max_side=30), lambda x, _: ref.resized(x, (18, 30))),
    "MapFn": Case(
        lambda: layers.MapFn(keras.layers.Rescaling(0.5, 3, dtype="float32")),
        lambda x, _: x / 2 + 3,
        images_of,
    ),
    "MixUp": Case(lambda: layers.MixUp(2.0, weigh_objects=True), ref.mixup, mixes=True),
    "Mosaic": Case(
        lambda: layers.Mosaic((72, 114), center=0.4),
        lambda x, _: ref.mosaic(x, (72, 114), 0.4),
        levels=HALF_A_PIXEL,
        mixes=True,
    ),
    "NonMaxSuppression": Case(
        lambda: layers.NonMaxSuppression(0.5, 0.2, 5),
        lambda x, _: ref.nms(x["boxes"][0], x["scores"][0], 0.5, 0.2, 5),
        predictions_of,
    ),
    "Normalize": Case(
        lambda: layers.Normalize(MEAN, STD),
        lambda x, _: x | {"image": (np.float64(x["image"]) - MEAN) / STD},
    ),
    "PadObjects": Case(lambda: layers.PadObjects(6), lambda x, _: ref.pad_objects(x, 6)),
    "PadToMultiple": Case(
        lambda: layers.PadToMultiple(16, fill=FILL),
        lambda x, _: ref.transformed(x, np.eye(3), (32, 48), FILL),
    ),
    "Pipeline": Case(
        lambda: layers.Pipeline([layers.Resize(20, 30), layers.PadObjects(5)]),
        lambda x, _: ref.pad_objects(ref.resized(x, (20, 30)), 5),
    ),
    "PixelsOnly": Case(
        lambda: layers.PixelsOnly(keras.layers.Rescaling(0.5, dtype="float32")),
        lambda x, _: ref.with_image(x, x["image"] / 2),
    ),
    "RandAugment": Case(lambda: layers.RandAugment(1, 0.5), rand_augment, levels=1),
    "RandomAffine": Case(
        lambda: layers.RandomAffine((20, 20), scale=1.1, shear=(6, 6), size=(48, 56), fill=FILL),
        lambda x, _: ref.affine(x, (48, 56), 20, 1.1, (6, 6), fill=FILL),
        levels=1,
    ),
    "RandomApply": Case(
        lambda: layers.RandomApply(layers.Resize(20, 30), 0.7),
        lambda x, y: ref.one_of([x, ref.resized(x, (20, 30))], y),
    ),
    "RandomAspectCrop": Case(
        lambda: layers.RandomAspectCrop(0.8, min_visible=0.4),
        lambda x, y: ref.aspect_crop(x, y, 0.8, 0.4),
    ),
    "RandomAspectPad": Case(
        lambda: layers.RandomAspectPad(1.25, 1.5, 1.5, fill=FILL),
        lambda x, _: ref.transformed(x, np.eye(3), (36, 45), FILL),
    ),
    "RandomBlur": Case(
        lambda: layers.RandomBlur(1.5), lambda x, _: ref.with_image(x, ref.blur(x["image"], 1.5))
    ),
    "RandomChoice": Case(
        lambda: layers.RandomChoice([layers.Letterbox(50), layers.RandomFlip(1, KEYPOINT_TWINS)]),
        lambda x, y: ref.one_of([ref.letterbox(x, (50, 50)), ref.flip(x, KEYPOINT_TWINS)], y),
    ),
    "RandomCrop": Case(
        lambda: layers.RandomCrop(min_object_covered=0.9, min_visible=0.4, **CROP),
        lambda x, y: ref.crop(x, y, covered=0.9, min_visible=0.4, **CROP),
    ),
    "RandomCropPad": Case(
        lambda: layers.RandomCropPad(layers.Resize(12, 19), (1.5, 1), (1.5, 1), fill=FILL),
        lambda x, y: ref.resized(x, (12, 19), (36, 38), ref.offset_of(y), fill=FILL),
    ),
    "RandomErasing": Case(
        lambda: layers.RandomErasing(area=0.1, aspect_ratio=2.5, probability=1, fill=FILL),
        lambda x, y: ref.erase(x, y, (6, 15), FILL),
    ),
    "RandomFlip": Case(
        lambda: layers.RandomFlip(1, KEYPOINT_TWINS), lambda x, _: ref.flip(x, KEYPOINT_TWINS)
    ),
    "RandomGamma": Case(
        lambda: layers.RandomGamma(1.5, gain=0.9),
        lambda x, _: ref.with_image(x, 255 * 0.9 * (x["image"] / 255) ** 1.5),
    ),
    "RandomIoUCrop": Case(
        lambda: layers.RandomIoUCrop(thresholds=0.25, scale=(0.4, 0.8), probability=1),
        lambda x, y: ref.iou_crop(x, y, 0.25, (0.4, 0.8)),
    ),
    "RandomJitterBoxes": Case(
        lambda: layers.RandomJitterBoxes((1.5, 1.5)),
        lambda x, _: x | {BOXES: (1.25 * x[BOXES] - 0.25 * np.roll(x[BOXES], 2, 1)).clip(0, 1)},
    ),
    "RandomJpegQuality": Case(
        lambda: layers.RandomJpegQuality(20),
        lambda x, _: ref.with_image(x, ref.jpeg(x["image"], 20)),
        levels=5,  # The two decoders' inverse DCTs differ.
    ),
    "RandomNoise": Case(lambda: layers.RandomNoise(9.0), lambda x, y: ref.noise(x, y, 9)),
    "RandomPad": Case(
        lambda: layers.RandomPad(1.5, mean_fill=True),
        lambda x, y: ref.pad(x, y, 1.5, x["image"].mean((0, 1))),
    ),
    "RandomResize": Case(
        lambda: layers.RandomResize([20, (30, 44)]),
        lambda x, y: ref.one_of([ref.resized(x, size) for size in [(20, 20), (30, 44)]], y),
    ),
    "RandomRotation90": Case(
        lambda: layers.RandomRotation90(1),
        lambda x, y: ref.one_of([ref.quarter_turns(x, turns) for turns in (1, 2, 3)], y),
    ),
    "RandomScale": Case(
        lambda: layers.RandomScale((0.6, 1.5)), lambda x, y: ref.scale(x, y, (0.6, 1.5))
    ),
    "RandomSelfConcat": Case(
        lambda: layers.RandomSelfConcat(0.7, 0.7), lambda x, y: ref.self_concat(x, ref.size_of(y))
    ),
    "RandomSquareCrop": Case(
        lambda: layers.RandomSquareCrop((0.5, 1.25), num_scales=4, max_border=8, fill=FILL),
        lambda x, y: ref.square_crop(x, y, (0.5, 0.75, 1, 1.25), 8, FILL),
    ),
    "RandomTile": Case(
        lambda: layers.RandomTile((16, 44), with_objects=1, min_visible=0.4, fill=FILL),
        lambda x, y: ref.transformed(
            x, ref.matrix_of(1, ref.offset_of(y)), (16, 44), FILL, min_visible=0.4
        ),
    ),
    "RemapClasses": Case(
        lambda: layers.RemapClasses({1: 7, 3: 1}, others="drop"),
        lambda x, _: ref.remap_classes(x, {1: 7, 3: 1}),
    ),
    "ReorderChannels": Case(
        lambda: layers.ReorderChannels((1, 2, 0)),
        lambda x, _: ref.with_image(x, x["image"][..., [1, 2, 0]]),
    ),
    "Resize": Case(lambda: layers.Resize(20, 50), lambda x, _: ref.resized(x, (20, 50))),
    "ResizeShortestSide": Case(
        lambda: layers.ResizeShortestSide((20, 30), 40),
        lambda x, y: ref.one_of([ref.resized(x, size) for size in [(20, 32), (25, 40)]], y),
    ),
    "RestoreBoxes": Case(layers.RestoreBoxes, lambda x, _: ref.restore_boxes(x), halved),
    "SSDRandomCrop": Case(
        lambda: layers.SSDRandomCrop(thresholds=0.6, probability=1, **CROP),
        lambda x, y: ref.crop(x, y, covered=0.6, min_visible=0.6, **CROP),
    ),
    "ScaleJitter": Case(
        lambda: layers.ScaleJitter(32, 1.4),
        lambda x, y: ref.scale_jitter(x, y, (32, 32), 1.4),
        levels=HALF_A_PIXEL,
    ),
    "Schedule": Case(
        lambda: layers.Schedule(layers.RandomFlip(1, KEYPOINT_TWINS), stop_epoch=3),
        lambda x, _: ref.flip(x, KEYPOINT_TWINS),
    ),
    "SoftmaxScores": Case(
        lambda: layers.SoftmaxScores(2),
        lambda x, _: x | {SCORES: np.exp(x[SCORES] / 2) / np.exp(x[SCORES] / 2).sum(1)[:, None]},
        lambda x: x | {SCORES: x[BOXES] * 5},
    ),
    "SpaceToBatchND": Case(
        lambda: layers.SpaceToBatchND([2, 2], [[1, 1], [0, 2]]),
        lambda x, _: op_references.space_to_batch(x, [2, 2], [[1, 1], [0, 2]]),
        images_of,
    ),
    "ToKerasTargets": Case(
        lambda: layers.ToKerasTargets("center_xywh"), lambda x, _: ref.center_xywh_targets(x)
    ),
    "ToSample": Case(
        lambda: layers.ToSample("xywh", image="photo", boxes="bbox", classes="label", masks="mask"),
        lambda x, _: {key: SAMPLE[key] for key in ("image", BOXES, CLASSES, MASKS)},
        in_other_keys,
    ),
    "ToTrainInput": Case(lambda: layers.ToTrainInput(4, 5), lambda x, _: ref.train_input(x, 4, 5)),
}
