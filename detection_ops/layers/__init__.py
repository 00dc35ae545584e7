"""Keras layers that compose into `tf.data`, Keras models and SavedModels.

Each is called as `layer(x, training=False, seed=None)`.
"""

from detection_ops.engine.plan import Plan
from detection_ops.layers.albumentations import Albumentations
from detection_ops.layers.anchor_targets import AnchorTargets, DecodeAnchors
from detection_ops.layers.auto_augment import AutoAugment
from detection_ops.layers.base_ops import BatchToSpaceND, BoxClip, MapFn, SpaceToBatchND
from detection_ops.layers.center_targets import CenterTargets, DecodeCenters
from detection_ops.layers.color import ColorJitter, Grayscale, Normalize, ReorderChannels
from detection_ops.layers.context import Context
from detection_ops.layers.control import RandAugment, RandomApply, RandomChoice, Schedule
from detection_ops.layers.cropping import (
    RandomAspectCrop,
    RandomCrop,
    RandomIoUCrop,
    RandomSquareCrop,
    SSDRandomCrop,
)
from detection_ops.layers.decode import DecodeExample
from detection_ops.layers.flip_rotate import RandomAffine, RandomFlip, RandomRotation90
from detection_ops.layers.keras_targets import FromKerasTargets, ToKerasTargets
from detection_ops.layers.labels import RandomJitterBoxes, SoftmaxScores
from detection_ops.layers.mixing import CopyPaste, MixUp, Mosaic, RandomSelfConcat
from detection_ops.layers.objects import FilterObjects, PadObjects, RemapClasses
from detection_ops.layers.padding import PadToMultiple, RandomAspectPad, RandomCropPad, RandomPad
from detection_ops.layers.pipeline import Pipeline
from detection_ops.layers.pixels import (
    PixelsOnly,
    RandomBlur,
    RandomErasing,
    RandomGamma,
    RandomJpegQuality,
    RandomNoise,
)
from detection_ops.layers.resizing import (
    DownsampleMasks,
    Letterbox,
    LimitSize,
    RandomResize,
    RandomScale,
    Resize,
    ResizeShortestSide,
    ScaleJitter,
)
from detection_ops.layers.restore import NonMaxSuppression, RestoreBoxes
from detection_ops.layers.sample_layer import SampleLayer
from detection_ops.layers.tiles import RandomTile
from detection_ops.layers.to_sample import ToSample
from detection_ops.layers.train_input import ToTrainInput

__all__ = [
    "Albumentations",
    "AnchorTargets",
    "AutoAugment",
    "BatchToSpaceND",
    "BoxClip",
    "CenterTargets",
    "ColorJitter",
    "Context",
    "CopyPaste",
    "DecodeAnchors",
    "DecodeCenters",
    "DecodeExample",
    "DownsampleMasks",
    "FilterObjects",
    "FromKerasTargets",
    "Grayscale",
    "Letterbox",
    "LimitSize",
    "MapFn",
    "MixUp",
    "Mosaic",
    "NonMaxSuppression",
    "Normalize",
    "PadObjects",
    "PadToMultiple",
    "Pipeline",
    "PixelsOnly",
    "Plan",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomAspectCrop",
    "RandomAspectPad",
    "RandomBlur",
    "RandomChoice",
    "RandomCrop",
    "RandomCropPad",
    "RandomErasing",
    "RandomFlip",
    "RandomGamma",
    "RandomIoUCrop",
    "RandomJitterBoxes",
    "RandomJpegQuality",
    "RandomNoise",
    "RandomPad",
    "RandomResize",
    "RandomRotation90",
    "RandomScale",
    "RandomSelfConcat",
    "RandomSquareCrop",
    "RandomTile",
    "RemapClasses",
    "ReorderChannels",
    "Resize",
    "ResizeShortestSide",
    "RestoreBoxes",
    "SSDRandomCrop",
    "SampleLayer",
    "ScaleJitter",
    "Schedule",
    "SoftmaxScores",
    "SpaceToBatchND",
    "ToKerasTargets",
    "ToSample",
    "ToTrainInput",
]
