"""The keys of a sample, and the table that says how each field follows the image."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

IMAGE = "image"
ADDITIONAL_CHANNELS = "image_additional_channels"
ORIGINAL_SHAPE = "original_image_spatial_shape"
TRUE_SHAPE = "true_image_shape"
TRANSFORM = "transform"
SOURCE_ID = "source_id"
KEY = "key"
FILENAME = "filename"
NUM_BOXES = "num_groundtruth_boxes"
BOXES = "groundtruth_boxes"
CLASSES = "groundtruth_classes"
WEIGHTS = "groundtruth_weights"
CONFIDENCES = "groundtruth_confidences"
AREA = "groundtruth_area"
VISIBLE_SHARE = "groundtruth_visible_share"
IS_CROWD = "groundtruth_is_crowd"
DIFFICULT = "groundtruth_difficult"
GROUP_OF = "groundtruth_group_of"
TRACK_IDS = "groundtruth_track_ids"
MULTICLASS_SCORES = "multiclass_scores"
MASKS = "groundtruth_instance_masks"
MASK_WEIGHTS = "groundtruth_instance_mask_weights"
ORIENTED_BOXES = "groundtruth_oriented_boxes"
SEMANTIC_MASK = "groundtruth_semantic_mask"
KEYPOINTS = "groundtruth_keypoints"
KEYPOINT_VISIBILITIES = "groundtruth_keypoint_visibilities"
KEYPOINT_WEIGHTS = "groundtruth_keypoint_weights"
KEYPOINT_DEPTHS = "groundtruth_keypoint_depths"
KEYPOINT_DEPTH_WEIGHTS = "groundtruth_keypoint_depth_weights"
DP_NUM_POINTS = "groundtruth_dp_num_points"
DP_PART_IDS = "groundtruth_dp_part_ids"
DP_SURFACE_COORDS = "groundtruth_dp_surface_coords"
IMAGE_CLASSES = "groundtruth_image_classes"
IMAGE_CONFIDENCES = "groundtruth_image_confidences"
VERIFIED_NEG_CLASSES = "groundtruth_verified_neg_classes"
NOT_EXHAUSTIVE_CLASSES = "groundtruth_not_exhaustive_classes"
CONTEXT_FEATURES = "context_features"
CONTEXT_FEATURE_LENGTH = "context_feature_length"
CONTEXT_IMAGE_IDS = "context_features_image_id_list"
VALID_CONTEXT_SIZE = "valid_context_size"
IS_ANNOTATED = "is_annotated"

NUM_DETECTIONS = "num_detections"
DETECTION_BOXES = "detection_boxes"
DETECTION_SCORES = "detection_scores"
DETECTION_CLASSES = "detection_classes"
DETECTION_NAMES = "detection_class_names"
DETECTION_ORIENTED_BOXES = "detection_oriented_boxes"
DETECTION_MASKS = "detection_masks"
DETECTION_MASKS_REFRAMED = "detection_masks_reframed"
DETECTION_KEYPOINTS = "detection_keypoints"
DETECTION_KEYPOINT_SCORES = "detection_keypoint_scores"

IGNORE = 255
"""The label of a pixel that has none."""

KINDS = dict.fromkeys(
    ("plain", "box", "point", "area", "mask", "pixels", "dense_pose", "oriented_box")
)
"""The names of the kinds. A subclass of `engine.kinds.Kind` adds its own."""


@dataclasses.dataclass(frozen=True)
class Field:
    """A key of a sample, and how its values follow the image and the objects.

    Args:
        key: The field's key in a sample.
        kind: How it follows the image. "plain" values do not change. A "box" is `[..., 4]`
            normalised `(ymin, xmin, ymax, xmax)`. A "point" is `[..., 2]` normalised `(y, x)`,
            and NaN once it is out of view. An "area" is in pixels. A "mask" is `[N, H, W]`, or
            `[H, W, C]` for a whole image, sampled at the nearest pixel. "pixels" are
            `[H, W, C]`, sampled like the image. An "oriented_box" is `[N, 4, 2]` corners.
        per_object: Whether axis 0 has one row for each object.
        per_keypoint: Whether axis 1 has one entry for each keypoint, which a flip permutes.
        padding: The value of rows that only fill up a batch, and of pixels where there is no
            image, such as 255 for "ignore" in a label image.
        feature: For a field of your own, the record feature that `DecodeExample` reads it from.
        dtype: The type that `feature` is stored in: "float32", "int64" or "string".

    Example:
        >>> from detection_ops.fields import Field
        >>> labels = Field("labels", "mask", per_object=False, padding=255)
        >>> sample = {"image": tf.zeros([1, 2, 3]), "labels": tf.ones([1, 2, 1], tf.uint8)}
        >>> layers.Letterbox(2, fields=[labels])(sample)["labels"][..., 0].numpy().tolist()
        [[1, 1], [255, 255]]
    """

    key: str
    kind: str = "plain"
    per_object: bool = True
    per_keypoint: bool = False
    padding: float = 0
    feature: str | None = None
    dtype: str = "float32"

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"`kind` must be one of {tuple(KINDS)}. Received: kind={self.kind!r}")
        if self.kind == "pixels":
            object.__setattr__(self, "per_object", False)


Table = Mapping[str, Field]


def table(rows: Iterable[Field | Mapping[str, Any] | str]) -> dict[str, Field]:
    """Indexes rows by key. A row is a `Field`, its arguments, or the key of a plain one."""
    made = (
        row if isinstance(row, Field) else Field(row) if isinstance(row, str) else Field(**row)
        for row in rows
    )
    return {field.key: field for field in made}


STANDARD: Table = table(
    [
        Field(BOXES, "box"),
        Field(CLASSES, padding=-1),
        Field(WEIGHTS),
        Field(CONFIDENCES),
        Field(AREA, "area"),
        Field(VISIBLE_SHARE),
        Field(IS_CROWD),
        Field(DIFFICULT),
        Field(GROUP_OF),
        Field(TRACK_IDS, padding=-1),
        Field(MULTICLASS_SCORES),
        Field(MASKS, "mask"),
        Field(MASK_WEIGHTS),
        Field(ORIENTED_BOXES, "oriented_box"),
        Field(SEMANTIC_MASK, "mask", per_object=False, padding=IGNORE),
        Field(KEYPOINTS, "point", per_keypoint=True),
        Field(KEYPOINT_VISIBILITIES, per_keypoint=True),
        Field(KEYPOINT_WEIGHTS, per_keypoint=True),
        Field(KEYPOINT_DEPTHS, per_keypoint=True),
        Field(KEYPOINT_DEPTH_WEIGHTS, per_keypoint=True),
        Field(DP_NUM_POINTS),
        Field(DP_PART_IDS),
        Field(DP_SURFACE_COORDS, "dense_pose"),
        Field(ADDITIONAL_CHANNELS, "pixels"),
        Field(IMAGE_CLASSES, per_object=False, padding=-1),
        Field(VERIFIED_NEG_CLASSES, per_object=False, padding=-1),
        Field(NOT_EXHAUSTIVE_CLASSES, per_object=False, padding=-1),
    ]
)
