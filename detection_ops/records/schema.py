"""Names the features of a record, and the type that each is stored in."""

Features = dict[str, str]
"""Each key with its dtype: "string", "float32" or "int64"."""

ENCODED = "image/encoded"
FORMAT = "image/format"
FILENAME = "image/filename"
SOURCE_ID = "image/source_id"
SHA256 = "image/key/sha256"
HEIGHT = "image/height"
WIDTH = "image/width"
CORNERS = tuple(f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax"))
TEXT = "image/object/class/text"
LABEL = "image/object/class/label"
WEIGHT = "image/object/weight"
AREA = "image/object/area"
AREA_IS_STATED = "image/object/area/is_stated"
IS_CROWD = "image/object/is_crowd"
GROUP_OF = "image/object/group_of"
DIFFICULT = "image/object/difficult"
IMAGE_TEXT = "image/class/text"
IMAGE_LABEL = "image/class/label"
IMAGE_CONFIDENCE = "image/class/confidence"
NEGATIVES = "image/neg_category_ids"
NOT_EXHAUSTIVE = "image/not_exhaustive_category_ids"
IS_FEDERATED = "image/is_federated"
BOXES_ARE_CLIPPED = "image/boxes_are_clipped"
SHRUNK_FROM = "image/shrunk_from"
IGNORED_REGIONS = "image/ignored_regions"
MASK = "image/object/mask"
MASK_WEIGHT = "image/object/mask/weight"
KEYPOINT_Y = "image/object/keypoint/y"
KEYPOINT_X = "image/object/keypoint/x"
KEYPOINT_VISIBILITY = "image/object/keypoint/visibility"
KEYPOINT_Z = "image/object/keypoint/z"
KEYPOINT_Z_WEIGHT = "image/object/keypoint/z/weights"
KEYPOINT_TEXT = "image/object/keypoint/text"
ORIENTED_Y = "image/object/oriented_box/y"
ORIENTED_X = "image/object/oriented_box/x"
SEMANTIC = "image/segmentation/class/encoded"
PANOPTIC_CLASSES = "image/panoptic/category_mask"
CHANNELS = "image/additional_channels/encoded"
SCORES = "image/object/class/multiclass_scores"
CONTEXT = "image/context_features"
CONTEXT_LENGTH = "image/context_feature_length"
CONTEXT_IDS = "image/context_features_image_id_list"
DP_NUM = "image/object/densepose/num"
DP_PART = "image/object/densepose/part_index"
DP_COORDS = tuple(f"image/object/densepose/{axis}" for axis in "yxvu")
TRACK = "image/object/track/label"
IS_ANNOTATED = "region/is_annotated"

NUMERIC_MASK = f"{MASK} as numbers"
"""The strict parser's name for `MASK` when it holds floats."""

IMAGE: Features = dict.fromkeys((ENCODED, FILENAME, SOURCE_ID), "string")
ANNOTATIONS: Features = {
    **dict.fromkeys((*CORNERS, WEIGHT, AREA, IMAGE_CONFIDENCE), "float32"),
    **dict.fromkeys((TEXT, IMAGE_TEXT), "string"),
    **dict.fromkeys((LABEL, IS_CROWD, GROUP_OF, DIFFICULT), "int64"),
    **dict.fromkeys((IMAGE_LABEL, NEGATIVES, NOT_EXHAUSTIVE), "int64"),
}
MASKS: Features = {MASK: "string", NUMERIC_MASK: "float32", MASK_WEIGHT: "float32"}
MASKS |= {HEIGHT: "int64", WIDTH: "int64"}  # The size of numeric masks.
KEYPOINTS: Features = {KEYPOINT_Y: "float32", KEYPOINT_X: "float32", KEYPOINT_VISIBILITY: "int64"}
ORIENTED: Features = {ORIENTED_Y: "float32", ORIENTED_X: "float32"}
SEMANTIC_KEYS: Features = {SEMANTIC: "string", PANOPTIC_CLASSES: "string"}
DEPTHS: Features = {KEYPOINT_Z: "float32", KEYPOINT_Z_WEIGHT: "float32"}
DENSE_POSE: Features = {DP_NUM: "int64", DP_PART: "int64", **dict.fromkeys(DP_COORDS, "float32")}

IN_SEQUENCE = {
    **{key: key.replace("image/object", "region") for key in CORNERS},
    TEXT: "region/label/string",
    LABEL: "region/label/index",
    WEIGHT: "region/label/confidence",
    TRACK: "region/track/index",
}
"""The feature lists of a SequenceExample whose names differ from an Example's features."""

IN_CONTEXT = (HEIGHT, WIDTH, CONTEXT, CONTEXT_LENGTH, CONTEXT_IDS)
"""What a SequenceExample stores once for all its frames."""
