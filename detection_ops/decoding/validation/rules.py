"""Every reason to refuse a record, each stated once, with its code, cause and cure.

`judging` measures a record against them. The faults of an image's own bytes are in
`ops.headers.ERRORS`. Codes are stable: people filter and count by them.
"""

from detection_ops.decoding.validation.report import Rule
from detection_ops.images import headers

EDGE_TOLERANCE = 0.02
"""A box this far past the edge, as a share of the side, is a rounding error and is clipped."""

PIXEL_VALUED = 2.0
"""A coordinate above this is taken to be in pixels."""

_LIST_BOXES = 'Run "detection-ops check" to list all such boxes, or set on_bad_box to mend or drop.'
_UNKNOWN = "or set on_unknown_label to drop or use_id in the decoding step."

RECORD_TOO_LARGE = Rule(
    "record-too-large",
    "the record has {length} bytes, over the limit of {limit}. Shrink it, or raise "
    "max_record_bytes.",
    final=True,
)
NOT_AN_EXAMPLE = Rule(
    "not-an-example",
    "these bytes are not a tf.train.Example: the record is empty, cut short, damaged or of another "
    "kind. Write it again, with example.SerializeToString().",
    final=True,
)
SEQUENCE_EXAMPLE = Rule(
    "sequence-example",
    "this is a tf.train.SequenceExample, which holds several frames. Choose a frame to read: "
    "DecodeExample(frame=-1), which is decode_example {{ frame: -1 }} in a config and input_type: "
    "TF_SEQUENCE_EXAMPLE in a pipeline.config.",
    final=True,
)
NOT_A_SEQUENCE = Rule(
    "not-a-sequence",
    "a frame was asked for, but this is not a tf.train.SequenceExample with frames in "
    "image/encoded. Read it without choosing a frame.",
    final=True,
)
NO_SUCH_FRAME = Rule(
    "no-such-frame",
    "there is no frame {frame}: the sequence has {frames}, counted from 0. Choose an earlier one.",
    final=True,
)
WRONG_TYPE = Rule(
    "wrong-type",
    "{key} is stored as {found}, not as {wanted}. Write the record again with that type.",
)
SEVERAL_VALUES = Rule(
    "several-values", "{key} holds {count} values, not one. Write the record again with one."
)
IMAGE = Rule("image", "{cause}")
TOO_MANY_OBJECTS = Rule(
    "too-many-objects",
    "the record has {count} objects, over the limit of {limit}. Split it, or raise max_objects.",
)
UNEVEN_LISTS = Rule(
    "uneven-lists",
    "{key} has {count} values for {boxes} boxes, which need {wanted}. Write lists of equal "
    "length{relax}.",
)
NO_LABELS = Rule(
    "no-labels",
    "the record has {boxes} boxes but no labels. Store image/object/class/text or "
    "image/object/class/label, or set default_class.",
)
NEEDS_LABEL_MAP = Rule(
    "needs-label-map",
    "the labels of its {boxes} boxes are stored only as text. Pass a label map, which gives their "
    "ids.",
)
UNKNOWN_TEXT = Rule(
    "unknown-label",
    'object {object} has the label "{text}", which {problem}. Names must match in case and '
    "spaces; mend the label map, " + _UNKNOWN,
)
UNKNOWN_ID = Rule(
    "unknown-id",
    "object {object} has the class id {id}, which {problem}. Ids count from 1; mend the record or "
    "the label map, or set on_unknown_label to drop.",
)
UNKNOWN_IMAGE_LABEL = Rule(
    "unknown-image-label",
    "image-level label {index} is not in the label map, so its hierarchy is unknown. Mend the "
    "label map, or set on_unknown_label to drop.",
)
IMAGE_CONFIDENCES = Rule(
    "uneven-lists",
    "image/class/confidence has {count} values for {wanted} image-level labels. Write lists of "
    "equal length.",
)
BOX_NOT_FINITE = Rule(
    "box-not-finite",
    "object {object} has the box {box}, which is NaN or infinite. Was it divided by a size of 0? "
    "Mend it, or set on_bad_box to drop.",
)
BOX_INVERTED = Rule(
    "box-inverted",
    "object {object} has {axis}min {low} > {axis}max {high}. Its corners are swapped. "
    + _LIST_BOXES,
)
BOX_IN_PIXELS = Rule(
    "box-in-pixels",
    "object {object} has the box {box}, which looks like pixels. Divide by the height and width, "
    "so that it lies in 0..1. " + _LIST_BOXES,
)
BOX_OUTSIDE = Rule(
    "box-outside",
    "object {object} has the box {box}, which reaches outside the image (0..1). Was it divided by "
    "the wrong size? " + _LIST_BOXES,
)
BAD_WEIGHT = Rule(
    "bad-weight", "object {object} has the weight {weight}. Store a finite number, or no weights."
)
MASK_COUNT = Rule(
    "mask-count",
    "the record has {count} masks for {boxes} boxes. Store one for each box in image/object/mask, "
    "or turn masks off in the decoding step.",
)
MASK_NUMBERS = Rule(
    "mask-size",
    "image/object/mask has {count} numbers, which are not {boxes} masks of {width} x {height} "
    "pixels. Store one mask for each box, and their size in image/height and image/width.",
)
MASK_STORED_SIZE = Rule(
    "mask-size",
    "image/width and image/height say that the masks have {found} pixels, but the image has "
    "{wanted}. Store masks of its size, or set resize_masks.",
)
MASK_DAMAGED = Rule(
    "mask-damaged",
    "object {object} has a mask that is not a whole PNG file. Store each mask as one.",
)
MASK_SIZE = Rule(
    "mask-size",
    "object {object} has a mask of {found} pixels, but the image has {wanted}. Store masks of its "
    "size, or set resize_masks.",
)
MASKS_TOO_LARGE = Rule(
    "masks-too-large",
    "the masks would decode to {size} bytes, over the limit of {limit}. Shrink the image, or "
    "raise max_mask_bytes.",
)
KEYPOINT_COUNT = Rule(
    "keypoint-count",
    "{key} has {count} values, but {boxes} boxes with {each} keypoints each need {wanted}. "
    "Check num_keypoints, and store the same number of keypoints for every box.",
)
KEYPOINT_VISIBILITY = Rule(
    "keypoint-visibility",
    "object {object} has a keypoint with the visibility {value}. Store 0 (absent), 1 (hidden) or "
    "2 (visible).",
)
KEYPOINT_IN_PIXELS = Rule(
    "keypoint-in-pixels",
    "object {object} has a keypoint at y {y}, x {x}, which looks like pixels. Divide by the height "
    "and width, so that it lies in 0..1.",
)
KEYPOINT_REPEATED = Rule(
    "keypoint-repeated", 'object {object} has the keypoint "{text}" twice. Store it once.'
)
SCORE_COUNT = Rule(
    "score-count",
    "image/object/class/multiclass_scores has {count} values for {boxes} boxes. Store {each} for "
    "each box.",
)
DENSE_POSE_COUNT = Rule(
    "dense-pose-count",
    "{key} has {count} values, but image/object/densepose/num calls for {wanted}. Store one for "
    "each point, and no negative count.",
)
CONTEXT_LENGTH = Rule(
    "context-length",
    "image/context_features has {count} values, which are not rows of {length}. Store the length "
    "of a row in image/context_feature_length.",
)
CHANNEL_COUNT = Rule(
    "channel-count",
    "the record has {count} additional channels, not {wanted}. Check num_additional_channels.",
)
BAD_CHANNEL = Rule(
    "bad-channel",
    "additional channel {index} is not a whole JPEG or PNG file of the image's {wanted} pixels. "
    "Store it as one.",
)
FIELD_LENGTH = Rule(
    "uneven-lists", "{key} has {count} values, which are not rows of {wanted}. Store whole rows."
)
UNDECODABLE = Rule(
    "undecodable",
    "the compressed pixels of the image, a mask or a channel are damaged. Replace that file.",
)

CODES = frozenset(
    {rule.code for rule in list(globals().values()) if isinstance(rule, Rule)} - {IMAGE.code}
) | {code for code, _ in headers.ERRORS[1:]}
"""Every code that a finding can have."""
