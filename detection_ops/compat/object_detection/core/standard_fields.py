"""The keys of decoded samples, of detections and of records."""

from detection_ops import fields


class InputDataFields:
    """The keys of a decoded sample."""

    image = fields.IMAGE
    image_additional_channels = fields.ADDITIONAL_CHANNELS
    original_image = "original_image"
    original_image_spatial_shape = fields.ORIGINAL_SHAPE
    key = fields.KEY
    source_id = fields.SOURCE_ID
    filename = fields.FILENAME
    proposal_boxes = "proposal_boxes"
    proposal_objectness = "proposal_objectness"
    num_groundtruth_boxes = fields.NUM_BOXES
    is_annotated = fields.IS_ANNOTATED
    true_image_shape = fields.TRUE_SHAPE
    multiclass_scores = fields.MULTICLASS_SCORES
    context_features = fields.CONTEXT_FEATURES
    context_feature_length = fields.CONTEXT_FEATURE_LENGTH
    valid_context_size = fields.VALID_CONTEXT_SIZE
    context_features_image_id_list = fields.CONTEXT_IMAGE_IDS
    image_timestamps = "image_timestamps"
    image_format = "image_format"
    image_height = "image_height"
    image_width = "image_width"
    groundtruth_image_classes = fields.IMAGE_CLASSES
    groundtruth_image_confidences = fields.IMAGE_CONFIDENCES
    groundtruth_labeled_classes = "groundtruth_labeled_classes"
    groundtruth_boxes = fields.BOXES
    groundtruth_classes = fields.CLASSES
    groundtruth_track_ids = fields.TRACK_IDS
    groundtruth_temporal_offset = "groundtruth_temporal_offset"
    groundtruth_track_match_flags = "groundtruth_track_match_flags"
    groundtruth_confidences = fields.CONFIDENCES
    groundtruth_label_types = "groundtruth_label_types"
    groundtruth_is_crowd = fields.IS_CROWD
    groundtruth_area = fields.AREA
    groundtruth_difficult = fields.DIFFICULT
    groundtruth_group_of = fields.GROUP_OF
    groundtruth_instance_masks = fields.MASKS
    groundtruth_instance_mask_weights = fields.MASK_WEIGHTS
    groundtruth_instance_boundaries = "groundtruth_instance_boundaries"
    groundtruth_instance_classes = "groundtruth_instance_classes"
    groundtruth_keypoints = fields.KEYPOINTS
    groundtruth_keypoint_depths = fields.KEYPOINT_DEPTHS
    groundtruth_keypoint_depth_weights = fields.KEYPOINT_DEPTH_WEIGHTS
    groundtruth_keypoint_visibilities = fields.KEYPOINT_VISIBILITIES
    groundtruth_keypoint_weights = fields.KEYPOINT_WEIGHTS
    groundtruth_label_weights = "groundtruth_label_weights"
    groundtruth_verified_neg_classes = fields.VERIFIED_NEG_CLASSES
    groundtruth_not_exhaustive_classes = fields.NOT_EXHAUSTIVE_CLASSES
    groundtruth_weights = fields.WEIGHTS
    groundtruth_dp_num_points = fields.DP_NUM_POINTS
    groundtruth_dp_part_ids = fields.DP_PART_IDS
    groundtruth_dp_surface_coords = fields.DP_SURFACE_COORDS


class DetectionResultFields:
    """The keys of a detector's output."""

    source_id = fields.SOURCE_ID
    key = fields.KEY
    detection_boxes = "detection_boxes"
    detection_scores = "detection_scores"
    detection_multiclass_scores = "detection_multiclass_scores"
    detection_features = "detection_features"
    detection_classes = "detection_classes"
    detection_masks = "detection_masks"
    detection_surface_coords = "detection_surface_coords"
    detection_boundaries = "detection_boundaries"
    detection_keypoints = "detection_keypoints"
    detection_keypoint_scores = "detection_keypoint_scores"
    detection_keypoint_depths = "detection_keypoint_depths"
    detection_embeddings = "detection_embeddings"
    detection_anchor_indices = "detection_anchor_indices"
    num_detections = "num_detections"
    raw_detection_boxes = "raw_detection_boxes"
    raw_detection_scores = "raw_detection_scores"


class TfExampleFields:
    """The keys of a record. The decoder takes areas and masks from other keys than these."""

    image_encoded = "image/encoded"
    image_format = "image/format"
    image_class_text = "image/class/text"
    image_class_label = "image/class/label"
    image_class_confidence = "image/class/confidence"
    filename = "image/filename"
    channels = "image/channels"
    colorspace = "image/colorspace"
    height = "image/height"
    width = "image/width"
    source_id = "image/source_id"
    object_class_text = "image/object/class/text"
    object_class_label = "image/object/class/label"
    object_bbox_ymin = "image/object/bbox/ymin"
    object_bbox_xmin = "image/object/bbox/xmin"
    object_bbox_ymax = "image/object/bbox/ymax"
    object_bbox_xmax = "image/object/bbox/xmax"
    object_view = "image/object/view"
    object_truncated = "image/object/truncated"
    object_occluded = "image/object/occluded"
    object_difficult = "image/object/difficult"
    object_group_of = "image/object/group_of"
    object_depiction = "image/object/depiction"
    object_is_crowd = "image/object/is_crowd"
    object_weight = "image/object/weight"
    object_segment_area = "image/object/segment/area"
    instance_masks = "image/segmentation/object"
    instance_classes = "image/segmentation/object/class"
    instance_boundaries = "image/boundaries/object"
    detection_class_label = "image/detection/label"
    detection_score = "image/detection/score"
    detection_bbox_ymin = "image/detection/bbox/ymin"
    detection_bbox_xmin = "image/detection/bbox/xmin"
    detection_bbox_ymax = "image/detection/bbox/ymax"
    detection_bbox_xmax = "image/detection/bbox/xmax"


SEQUENCE_FIELDS = [
    fields.IMAGE,
    fields.SOURCE_ID,
    fields.BOXES,
    fields.NUM_BOXES,
    fields.CLASSES,
    fields.WEIGHTS,
    fields.IS_ANNOTATED,
]
"""The keys of a decoded sequence that have an entry for each frame."""
