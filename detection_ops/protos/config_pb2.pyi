from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Config(_message.Message):
    __slots__ = ("version", "batch_size", "train", "eval", "fields", "step", "recipe")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    TRAIN_FIELD_NUMBER: _ClassVar[int]
    EVAL_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    RECIPE_FIELD_NUMBER: _ClassVar[int]
    version: int
    batch_size: int
    train: Input
    eval: Input
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    step: _containers.RepeatedCompositeFieldContainer[Step]
    recipe: Recipe
    def __init__(self, version: _Optional[int] = ..., batch_size: _Optional[int] = ..., train: _Optional[_Union[Input, _Mapping]] = ..., eval: _Optional[_Union[Input, _Mapping]] = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., step: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., recipe: _Optional[_Union[Recipe, _Mapping]] = ...) -> None: ...

class Recipe(_message.Message):
    __slots__ = ("size", "epochs")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    size: int
    epochs: int
    def __init__(self, size: _Optional[int] = ..., epochs: _Optional[int] = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ("files", "batch_size", "train_input", "epochs", "shuffle", "every_nth", "weights", "drop_remainder", "on_error", "repeat_threshold", "aspect_ratios")
    FILES_FIELD_NUMBER: _ClassVar[int]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    TRAIN_INPUT_FIELD_NUMBER: _ClassVar[int]
    EPOCHS_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_FIELD_NUMBER: _ClassVar[int]
    EVERY_NTH_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    DROP_REMAINDER_FIELD_NUMBER: _ClassVar[int]
    ON_ERROR_FIELD_NUMBER: _ClassVar[int]
    REPEAT_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    ASPECT_RATIOS_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedScalarFieldContainer[str]
    batch_size: int
    train_input: ToTrainInput
    epochs: int
    shuffle: bool
    every_nth: int
    weights: _containers.RepeatedScalarFieldContainer[float]
    drop_remainder: bool
    on_error: str
    repeat_threshold: float
    aspect_ratios: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, files: _Optional[_Iterable[str]] = ..., batch_size: _Optional[int] = ..., train_input: _Optional[_Union[ToTrainInput, _Mapping]] = ..., epochs: _Optional[int] = ..., shuffle: bool = ..., every_nth: _Optional[int] = ..., weights: _Optional[_Iterable[float]] = ..., drop_remainder: bool = ..., on_error: _Optional[str] = ..., repeat_threshold: _Optional[float] = ..., aspect_ratios: _Optional[_Iterable[float]] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("only", "custom", "decode_example", "to_sample", "resize", "letterbox", "scale_jitter", "resize_shortest_side", "limit_size", "random_scale", "downsample_masks", "pad_to_multiple", "random_pad", "random_resize", "random_crop_pad", "random_aspect_pad", "random_crop", "ssd_random_crop", "random_iou_crop", "random_aspect_crop", "random_square_crop", "random_flip", "random_rotation90", "random_affine", "random_tile", "normalize", "color_jitter", "grayscale", "reorder_channels", "random_gamma", "random_blur", "random_noise", "random_jpeg_quality", "random_erasing", "pixels_only", "albumentations", "mosaic", "mix_up", "copy_paste", "random_self_concat", "pipeline", "random_apply", "random_choice", "rand_augment", "map_fn", "schedule", "auto_augment", "pad_objects", "filter_objects", "remap_classes", "box_clip", "random_jitter_boxes", "softmax_scores", "batch_to_space_nd", "space_to_batch_nd", "to_keras_targets", "from_keras_targets", "to_train_input", "restore_boxes", "non_max_suppression", "anchor_targets", "decode_anchors", "center_targets", "decode_centers")
    class Mode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TRAINING: _ClassVar[Step.Mode]
        EVALUATION: _ClassVar[Step.Mode]
    TRAINING: Step.Mode
    EVALUATION: Step.Mode
    ONLY_FIELD_NUMBER: _ClassVar[int]
    CUSTOM_FIELD_NUMBER: _ClassVar[int]
    DECODE_EXAMPLE_FIELD_NUMBER: _ClassVar[int]
    TO_SAMPLE_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    LETTERBOX_FIELD_NUMBER: _ClassVar[int]
    SCALE_JITTER_FIELD_NUMBER: _ClassVar[int]
    RESIZE_SHORTEST_SIDE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_SIZE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_SCALE_FIELD_NUMBER: _ClassVar[int]
    DOWNSAMPLE_MASKS_FIELD_NUMBER: _ClassVar[int]
    PAD_TO_MULTIPLE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_PAD_FIELD_NUMBER: _ClassVar[int]
    RANDOM_RESIZE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_CROP_PAD_FIELD_NUMBER: _ClassVar[int]
    RANDOM_ASPECT_PAD_FIELD_NUMBER: _ClassVar[int]
    RANDOM_CROP_FIELD_NUMBER: _ClassVar[int]
    SSD_RANDOM_CROP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_IOU_CROP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_ASPECT_CROP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_SQUARE_CROP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_FLIP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_ROTATION90_FIELD_NUMBER: _ClassVar[int]
    RANDOM_AFFINE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_TILE_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_FIELD_NUMBER: _ClassVar[int]
    COLOR_JITTER_FIELD_NUMBER: _ClassVar[int]
    GRAYSCALE_FIELD_NUMBER: _ClassVar[int]
    REORDER_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    RANDOM_GAMMA_FIELD_NUMBER: _ClassVar[int]
    RANDOM_BLUR_FIELD_NUMBER: _ClassVar[int]
    RANDOM_NOISE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_JPEG_QUALITY_FIELD_NUMBER: _ClassVar[int]
    RANDOM_ERASING_FIELD_NUMBER: _ClassVar[int]
    PIXELS_ONLY_FIELD_NUMBER: _ClassVar[int]
    ALBUMENTATIONS_FIELD_NUMBER: _ClassVar[int]
    MOSAIC_FIELD_NUMBER: _ClassVar[int]
    MIX_UP_FIELD_NUMBER: _ClassVar[int]
    COPY_PASTE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_SELF_CONCAT_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_APPLY_FIELD_NUMBER: _ClassVar[int]
    RANDOM_CHOICE_FIELD_NUMBER: _ClassVar[int]
    RAND_AUGMENT_FIELD_NUMBER: _ClassVar[int]
    MAP_FN_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    AUTO_AUGMENT_FIELD_NUMBER: _ClassVar[int]
    PAD_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    FILTER_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    REMAP_CLASSES_FIELD_NUMBER: _ClassVar[int]
    BOX_CLIP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_JITTER_BOXES_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_SCORES_FIELD_NUMBER: _ClassVar[int]
    BATCH_TO_SPACE_ND_FIELD_NUMBER: _ClassVar[int]
    SPACE_TO_BATCH_ND_FIELD_NUMBER: _ClassVar[int]
    TO_KERAS_TARGETS_FIELD_NUMBER: _ClassVar[int]
    FROM_KERAS_TARGETS_FIELD_NUMBER: _ClassVar[int]
    TO_TRAIN_INPUT_FIELD_NUMBER: _ClassVar[int]
    RESTORE_BOXES_FIELD_NUMBER: _ClassVar[int]
    NON_MAX_SUPPRESSION_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_TARGETS_FIELD_NUMBER: _ClassVar[int]
    DECODE_ANCHORS_FIELD_NUMBER: _ClassVar[int]
    CENTER_TARGETS_FIELD_NUMBER: _ClassVar[int]
    DECODE_CENTERS_FIELD_NUMBER: _ClassVar[int]
    only: Step.Mode
    custom: Custom
    decode_example: DecodeExample
    to_sample: ToSample
    resize: Resize
    letterbox: Letterbox
    scale_jitter: ScaleJitter
    resize_shortest_side: ResizeShortestSide
    limit_size: LimitSize
    random_scale: RandomScale
    downsample_masks: DownsampleMasks
    pad_to_multiple: PadToMultiple
    random_pad: RandomPad
    random_resize: RandomResize
    random_crop_pad: RandomCropPad
    random_aspect_pad: RandomAspectPad
    random_crop: RandomCrop
    ssd_random_crop: SSDRandomCrop
    random_iou_crop: RandomIoUCrop
    random_aspect_crop: RandomAspectCrop
    random_square_crop: RandomSquareCrop
    random_flip: RandomFlip
    random_rotation90: RandomRotation90
    random_affine: RandomAffine
    random_tile: RandomTile
    normalize: Normalize
    color_jitter: ColorJitter
    grayscale: Grayscale
    reorder_channels: ReorderChannels
    random_gamma: RandomGamma
    random_blur: RandomBlur
    random_noise: RandomNoise
    random_jpeg_quality: RandomJpegQuality
    random_erasing: RandomErasing
    pixels_only: PixelsOnly
    albumentations: Albumentations
    mosaic: Mosaic
    mix_up: MixUp
    copy_paste: CopyPaste
    random_self_concat: RandomSelfConcat
    pipeline: Pipeline
    random_apply: RandomApply
    random_choice: RandomChoice
    rand_augment: RandAugment
    map_fn: MapFn
    schedule: Schedule
    auto_augment: AutoAugment
    pad_objects: PadObjects
    filter_objects: FilterObjects
    remap_classes: RemapClasses
    box_clip: BoxClip
    random_jitter_boxes: RandomJitterBoxes
    softmax_scores: SoftmaxScores
    batch_to_space_nd: BatchToSpaceND
    space_to_batch_nd: SpaceToBatchND
    to_keras_targets: ToKerasTargets
    from_keras_targets: FromKerasTargets
    to_train_input: ToTrainInput
    restore_boxes: RestoreBoxes
    non_max_suppression: NonMaxSuppression
    anchor_targets: AnchorTargets
    decode_anchors: DecodeAnchors
    center_targets: CenterTargets
    decode_centers: DecodeCenters
    def __init__(self, only: _Optional[_Union[Step.Mode, str]] = ..., custom: _Optional[_Union[Custom, _Mapping]] = ..., decode_example: _Optional[_Union[DecodeExample, _Mapping]] = ..., to_sample: _Optional[_Union[ToSample, _Mapping]] = ..., resize: _Optional[_Union[Resize, _Mapping]] = ..., letterbox: _Optional[_Union[Letterbox, _Mapping]] = ..., scale_jitter: _Optional[_Union[ScaleJitter, _Mapping]] = ..., resize_shortest_side: _Optional[_Union[ResizeShortestSide, _Mapping]] = ..., limit_size: _Optional[_Union[LimitSize, _Mapping]] = ..., random_scale: _Optional[_Union[RandomScale, _Mapping]] = ..., downsample_masks: _Optional[_Union[DownsampleMasks, _Mapping]] = ..., pad_to_multiple: _Optional[_Union[PadToMultiple, _Mapping]] = ..., random_pad: _Optional[_Union[RandomPad, _Mapping]] = ..., random_resize: _Optional[_Union[RandomResize, _Mapping]] = ..., random_crop_pad: _Optional[_Union[RandomCropPad, _Mapping]] = ..., random_aspect_pad: _Optional[_Union[RandomAspectPad, _Mapping]] = ..., random_crop: _Optional[_Union[RandomCrop, _Mapping]] = ..., ssd_random_crop: _Optional[_Union[SSDRandomCrop, _Mapping]] = ..., random_iou_crop: _Optional[_Union[RandomIoUCrop, _Mapping]] = ..., random_aspect_crop: _Optional[_Union[RandomAspectCrop, _Mapping]] = ..., random_square_crop: _Optional[_Union[RandomSquareCrop, _Mapping]] = ..., random_flip: _Optional[_Union[RandomFlip, _Mapping]] = ..., random_rotation90: _Optional[_Union[RandomRotation90, _Mapping]] = ..., random_affine: _Optional[_Union[RandomAffine, _Mapping]] = ..., random_tile: _Optional[_Union[RandomTile, _Mapping]] = ..., normalize: _Optional[_Union[Normalize, _Mapping]] = ..., color_jitter: _Optional[_Union[ColorJitter, _Mapping]] = ..., grayscale: _Optional[_Union[Grayscale, _Mapping]] = ..., reorder_channels: _Optional[_Union[ReorderChannels, _Mapping]] = ..., random_gamma: _Optional[_Union[RandomGamma, _Mapping]] = ..., random_blur: _Optional[_Union[RandomBlur, _Mapping]] = ..., random_noise: _Optional[_Union[RandomNoise, _Mapping]] = ..., random_jpeg_quality: _Optional[_Union[RandomJpegQuality, _Mapping]] = ..., random_erasing: _Optional[_Union[RandomErasing, _Mapping]] = ..., pixels_only: _Optional[_Union[PixelsOnly, _Mapping]] = ..., albumentations: _Optional[_Union[Albumentations, _Mapping]] = ..., mosaic: _Optional[_Union[Mosaic, _Mapping]] = ..., mix_up: _Optional[_Union[MixUp, _Mapping]] = ..., copy_paste: _Optional[_Union[CopyPaste, _Mapping]] = ..., random_self_concat: _Optional[_Union[RandomSelfConcat, _Mapping]] = ..., pipeline: _Optional[_Union[Pipeline, _Mapping]] = ..., random_apply: _Optional[_Union[RandomApply, _Mapping]] = ..., random_choice: _Optional[_Union[RandomChoice, _Mapping]] = ..., rand_augment: _Optional[_Union[RandAugment, _Mapping]] = ..., map_fn: _Optional[_Union[MapFn, _Mapping]] = ..., schedule: _Optional[_Union[Schedule, _Mapping]] = ..., auto_augment: _Optional[_Union[AutoAugment, _Mapping]] = ..., pad_objects: _Optional[_Union[PadObjects, _Mapping]] = ..., filter_objects: _Optional[_Union[FilterObjects, _Mapping]] = ..., remap_classes: _Optional[_Union[RemapClasses, _Mapping]] = ..., box_clip: _Optional[_Union[BoxClip, _Mapping]] = ..., random_jitter_boxes: _Optional[_Union[RandomJitterBoxes, _Mapping]] = ..., softmax_scores: _Optional[_Union[SoftmaxScores, _Mapping]] = ..., batch_to_space_nd: _Optional[_Union[BatchToSpaceND, _Mapping]] = ..., space_to_batch_nd: _Optional[_Union[SpaceToBatchND, _Mapping]] = ..., to_keras_targets: _Optional[_Union[ToKerasTargets, _Mapping]] = ..., from_keras_targets: _Optional[_Union[FromKerasTargets, _Mapping]] = ..., to_train_input: _Optional[_Union[ToTrainInput, _Mapping]] = ..., restore_boxes: _Optional[_Union[RestoreBoxes, _Mapping]] = ..., non_max_suppression: _Optional[_Union[NonMaxSuppression, _Mapping]] = ..., anchor_targets: _Optional[_Union[AnchorTargets, _Mapping]] = ..., decode_anchors: _Optional[_Union[DecodeAnchors, _Mapping]] = ..., center_targets: _Optional[_Union[CenterTargets, _Mapping]] = ..., decode_centers: _Optional[_Union[DecodeCenters, _Mapping]] = ...) -> None: ...

class Custom(_message.Message):
    __slots__ = ("name", "arguments")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    arguments: str
    def __init__(self, name: _Optional[str] = ..., arguments: _Optional[str] = ...) -> None: ...

class Field(_message.Message):
    __slots__ = ("key", "kind", "per_object", "per_keypoint", "padding", "feature", "dtype")
    KEY_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PER_OBJECT_FIELD_NUMBER: _ClassVar[int]
    PER_KEYPOINT_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    FEATURE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    key: str
    kind: str
    per_object: bool
    per_keypoint: bool
    padding: float
    feature: str
    dtype: str
    def __init__(self, key: _Optional[str] = ..., kind: _Optional[str] = ..., per_object: bool = ..., per_keypoint: bool = ..., padding: _Optional[float] = ..., feature: _Optional[str] = ..., dtype: _Optional[str] = ...) -> None: ...

class IdPair(_message.Message):
    __slots__ = ("old", "new")
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    old: int
    new: int
    def __init__(self, old: _Optional[int] = ..., new: _Optional[int] = ...) -> None: ...

class DecodeExample(_message.Message):
    __slots__ = ("label_map", "masks", "num_keypoints", "frame", "keypoint_depths", "keypoint_names", "num_additional_channels", "multiclass_scores", "context_features", "dense_pose", "track_ids", "expand_hierarchy", "fields", "on_unknown_label", "on_bad_box", "on_uneven_lists", "default_class", "resize_masks", "max_record_bytes", "max_pixels", "max_objects", "max_mask_bytes", "use_tensorflow_io", "oriented_boxes", "semantic")
    LABEL_MAP_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    NUM_KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_DEPTHS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_NAMES_FIELD_NUMBER: _ClassVar[int]
    NUM_ADDITIONAL_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    MULTICLASS_SCORES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FEATURES_FIELD_NUMBER: _ClassVar[int]
    DENSE_POSE_FIELD_NUMBER: _ClassVar[int]
    TRACK_IDS_FIELD_NUMBER: _ClassVar[int]
    EXPAND_HIERARCHY_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    ON_UNKNOWN_LABEL_FIELD_NUMBER: _ClassVar[int]
    ON_BAD_BOX_FIELD_NUMBER: _ClassVar[int]
    ON_UNEVEN_LISTS_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_CLASS_FIELD_NUMBER: _ClassVar[int]
    RESIZE_MASKS_FIELD_NUMBER: _ClassVar[int]
    MAX_RECORD_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_PIXELS_FIELD_NUMBER: _ClassVar[int]
    MAX_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    MAX_MASK_BYTES_FIELD_NUMBER: _ClassVar[int]
    USE_TENSORFLOW_IO_FIELD_NUMBER: _ClassVar[int]
    ORIENTED_BOXES_FIELD_NUMBER: _ClassVar[int]
    SEMANTIC_FIELD_NUMBER: _ClassVar[int]
    label_map: str
    masks: bool
    num_keypoints: int
    frame: int
    keypoint_depths: bool
    keypoint_names: bool
    num_additional_channels: int
    multiclass_scores: int
    context_features: bool
    dense_pose: bool
    track_ids: bool
    expand_hierarchy: bool
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    on_unknown_label: str
    on_bad_box: str
    on_uneven_lists: str
    default_class: int
    resize_masks: bool
    max_record_bytes: int
    max_pixels: int
    max_objects: int
    max_mask_bytes: int
    use_tensorflow_io: bool
    oriented_boxes: bool
    semantic: bool
    def __init__(self, label_map: _Optional[str] = ..., masks: bool = ..., num_keypoints: _Optional[int] = ..., frame: _Optional[int] = ..., keypoint_depths: bool = ..., keypoint_names: bool = ..., num_additional_channels: _Optional[int] = ..., multiclass_scores: _Optional[int] = ..., context_features: bool = ..., dense_pose: bool = ..., track_ids: bool = ..., expand_hierarchy: bool = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., on_unknown_label: _Optional[str] = ..., on_bad_box: _Optional[str] = ..., on_uneven_lists: _Optional[str] = ..., default_class: _Optional[int] = ..., resize_masks: bool = ..., max_record_bytes: _Optional[int] = ..., max_pixels: _Optional[int] = ..., max_objects: _Optional[int] = ..., max_mask_bytes: _Optional[int] = ..., use_tensorflow_io: bool = ..., oriented_boxes: bool = ..., semantic: bool = ...) -> None: ...

class ToSample(_message.Message):
    __slots__ = ("box_format", "image", "boxes", "classes", "first_class", "masks", "keypoints", "crowds", "filename", "source_id", "keep")
    BOX_FORMAT_FIELD_NUMBER: _ClassVar[int]
    IMAGE_FIELD_NUMBER: _ClassVar[int]
    BOXES_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    FIRST_CLASS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    CROWDS_FIELD_NUMBER: _ClassVar[int]
    FILENAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    KEEP_FIELD_NUMBER: _ClassVar[int]
    box_format: str
    image: str
    boxes: str
    classes: str
    first_class: int
    masks: str
    keypoints: str
    crowds: str
    filename: str
    source_id: str
    keep: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, box_format: _Optional[str] = ..., image: _Optional[str] = ..., boxes: _Optional[str] = ..., classes: _Optional[str] = ..., first_class: _Optional[int] = ..., masks: _Optional[str] = ..., keypoints: _Optional[str] = ..., crowds: _Optional[str] = ..., filename: _Optional[str] = ..., source_id: _Optional[str] = ..., keep: _Optional[_Iterable[str]] = ...) -> None: ...

class Resize(_message.Message):
    __slots__ = ("height", "width", "method", "sampling")
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    method: str
    sampling: str
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ...) -> None: ...

class RandomResize(_message.Message):
    __slots__ = ("sizes", "widths", "method", "sampling")
    SIZES_FIELD_NUMBER: _ClassVar[int]
    WIDTHS_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    sizes: _containers.RepeatedScalarFieldContainer[int]
    widths: _containers.RepeatedScalarFieldContainer[int]
    method: str
    sampling: str
    def __init__(self, sizes: _Optional[_Iterable[int]] = ..., widths: _Optional[_Iterable[int]] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ...) -> None: ...

class Letterbox(_message.Message):
    __slots__ = ("size", "fill", "method", "sampling", "center", "enlarge")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    CENTER_FIELD_NUMBER: _ClassVar[int]
    ENLARGE_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    fill: _containers.RepeatedScalarFieldContainer[float]
    method: str
    sampling: str
    center: bool
    enlarge: bool
    def __init__(self, size: _Optional[_Iterable[int]] = ..., fill: _Optional[_Iterable[float]] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ..., center: bool = ..., enlarge: bool = ...) -> None: ...

class ScaleJitter(_message.Message):
    __slots__ = ("size", "scale", "fill", "method", "sampling")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    scale: _containers.RepeatedScalarFieldContainer[float]
    fill: _containers.RepeatedScalarFieldContainer[float]
    method: str
    sampling: str
    def __init__(self, size: _Optional[_Iterable[int]] = ..., scale: _Optional[_Iterable[float]] = ..., fill: _Optional[_Iterable[float]] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ...) -> None: ...

class ResizeShortestSide(_message.Message):
    __slots__ = ("min_size", "max_size", "pad", "fill", "method", "sampling")
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    min_size: _containers.RepeatedScalarFieldContainer[int]
    max_size: int
    pad: bool
    fill: _containers.RepeatedScalarFieldContainer[float]
    method: str
    sampling: str
    def __init__(self, min_size: _Optional[_Iterable[int]] = ..., max_size: _Optional[int] = ..., pad: bool = ..., fill: _Optional[_Iterable[float]] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ...) -> None: ...

class LimitSize(_message.Message):
    __slots__ = ("min_side", "max_side", "method", "sampling")
    MIN_SIDE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIDE_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    min_side: int
    max_side: int
    method: str
    sampling: str
    def __init__(self, min_side: _Optional[int] = ..., max_side: _Optional[int] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ...) -> None: ...

class RandomScale(_message.Message):
    __slots__ = ("scale", "method", "sampling", "max_pixels")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SAMPLING_FIELD_NUMBER: _ClassVar[int]
    MAX_PIXELS_FIELD_NUMBER: _ClassVar[int]
    scale: _containers.RepeatedScalarFieldContainer[float]
    method: str
    sampling: str
    max_pixels: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, scale: _Optional[_Iterable[float]] = ..., method: _Optional[str] = ..., sampling: _Optional[str] = ..., max_pixels: _Optional[_Iterable[float]] = ...) -> None: ...

class DownsampleMasks(_message.Message):
    __slots__ = ("stride",)
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    stride: int
    def __init__(self, stride: _Optional[int] = ...) -> None: ...

class PadToMultiple(_message.Message):
    __slots__ = ("multiple", "fill")
    MULTIPLE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    multiple: int
    fill: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, multiple: _Optional[int] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class RandomPad(_message.Message):
    __slots__ = ("max_scale", "max_padding", "max_size", "min_size", "keep_aspect", "probability", "fill", "mean_fill")
    MAX_SCALE_FIELD_NUMBER: _ClassVar[int]
    MAX_PADDING_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    KEEP_ASPECT_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MEAN_FILL_FIELD_NUMBER: _ClassVar[int]
    max_scale: float
    max_padding: _containers.RepeatedScalarFieldContainer[int]
    max_size: _containers.RepeatedScalarFieldContainer[int]
    min_size: _containers.RepeatedScalarFieldContainer[int]
    keep_aspect: bool
    probability: float
    fill: _containers.RepeatedScalarFieldContainer[float]
    mean_fill: bool
    def __init__(self, max_scale: _Optional[float] = ..., max_padding: _Optional[_Iterable[int]] = ..., max_size: _Optional[_Iterable[int]] = ..., min_size: _Optional[_Iterable[int]] = ..., keep_aspect: bool = ..., probability: _Optional[float] = ..., fill: _Optional[_Iterable[float]] = ..., mean_fill: bool = ...) -> None: ...

class RandomCropPad(_message.Message):
    __slots__ = ("layers", "min_scale", "max_scale", "fill", "mean_fill")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    MIN_SCALE_FIELD_NUMBER: _ClassVar[int]
    MAX_SCALE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MEAN_FILL_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Step]
    min_scale: _containers.RepeatedScalarFieldContainer[float]
    max_scale: _containers.RepeatedScalarFieldContainer[float]
    fill: _containers.RepeatedScalarFieldContainer[float]
    mean_fill: bool
    def __init__(self, layers: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., min_scale: _Optional[_Iterable[float]] = ..., max_scale: _Optional[_Iterable[float]] = ..., fill: _Optional[_Iterable[float]] = ..., mean_fill: bool = ...) -> None: ...

class RandomAspectPad(_message.Message):
    __slots__ = ("aspect_ratio", "min_scale", "max_scale", "fill")
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    MIN_SCALE_FIELD_NUMBER: _ClassVar[int]
    MAX_SCALE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    aspect_ratio: float
    min_scale: _containers.RepeatedScalarFieldContainer[float]
    max_scale: _containers.RepeatedScalarFieldContainer[float]
    fill: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, aspect_ratio: _Optional[float] = ..., min_scale: _Optional[_Iterable[float]] = ..., max_scale: _Optional[_Iterable[float]] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class RandomCrop(_message.Message):
    __slots__ = ("min_object_covered", "aspect_ratio", "area", "min_visible", "probability", "clip_boxes")
    MIN_OBJECT_COVERED_FIELD_NUMBER: _ClassVar[int]
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    CLIP_BOXES_FIELD_NUMBER: _ClassVar[int]
    min_object_covered: float
    aspect_ratio: _containers.RepeatedScalarFieldContainer[float]
    area: _containers.RepeatedScalarFieldContainer[float]
    min_visible: float
    probability: float
    clip_boxes: bool
    def __init__(self, min_object_covered: _Optional[float] = ..., aspect_ratio: _Optional[_Iterable[float]] = ..., area: _Optional[_Iterable[float]] = ..., min_visible: _Optional[float] = ..., probability: _Optional[float] = ..., clip_boxes: bool = ...) -> None: ...

class SSDRandomCrop(_message.Message):
    __slots__ = ("thresholds", "aspect_ratio", "area", "probability", "clip_boxes")
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    CLIP_BOXES_FIELD_NUMBER: _ClassVar[int]
    thresholds: _containers.RepeatedScalarFieldContainer[float]
    aspect_ratio: _containers.RepeatedScalarFieldContainer[float]
    area: _containers.RepeatedScalarFieldContainer[float]
    probability: float
    clip_boxes: bool
    def __init__(self, thresholds: _Optional[_Iterable[float]] = ..., aspect_ratio: _Optional[_Iterable[float]] = ..., area: _Optional[_Iterable[float]] = ..., probability: _Optional[float] = ..., clip_boxes: bool = ...) -> None: ...

class RandomIoUCrop(_message.Message):
    __slots__ = ("thresholds", "scale", "aspect_ratio", "probability", "redraw")
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    REDRAW_FIELD_NUMBER: _ClassVar[int]
    thresholds: _containers.RepeatedScalarFieldContainer[float]
    scale: _containers.RepeatedScalarFieldContainer[float]
    aspect_ratio: _containers.RepeatedScalarFieldContainer[float]
    probability: float
    redraw: bool
    def __init__(self, thresholds: _Optional[_Iterable[float]] = ..., scale: _Optional[_Iterable[float]] = ..., aspect_ratio: _Optional[_Iterable[float]] = ..., probability: _Optional[float] = ..., redraw: bool = ...) -> None: ...

class RandomAspectCrop(_message.Message):
    __slots__ = ("aspect_ratio", "min_visible", "clip_boxes")
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    CLIP_BOXES_FIELD_NUMBER: _ClassVar[int]
    aspect_ratio: float
    min_visible: float
    clip_boxes: bool
    def __init__(self, aspect_ratio: _Optional[float] = ..., min_visible: _Optional[float] = ..., clip_boxes: bool = ...) -> None: ...

class RandomSquareCrop(_message.Message):
    __slots__ = ("scale", "num_scales", "max_border", "fill")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    NUM_SCALES_FIELD_NUMBER: _ClassVar[int]
    MAX_BORDER_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    scale: _containers.RepeatedScalarFieldContainer[float]
    num_scales: int
    max_border: int
    fill: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, scale: _Optional[_Iterable[float]] = ..., num_scales: _Optional[int] = ..., max_border: _Optional[int] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class RandomTile(_message.Message):
    __slots__ = ("size", "with_objects", "min_visible", "fill")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    WITH_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    with_objects: float
    min_visible: float
    fill: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, size: _Optional[_Iterable[int]] = ..., with_objects: _Optional[float] = ..., min_visible: _Optional[float] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class RandomFlip(_message.Message):
    __slots__ = ("probability", "keypoint_permutation", "direction", "densepose_symmetry")
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_PERMUTATION_FIELD_NUMBER: _ClassVar[int]
    DIRECTION_FIELD_NUMBER: _ClassVar[int]
    DENSEPOSE_SYMMETRY_FIELD_NUMBER: _ClassVar[int]
    probability: float
    keypoint_permutation: _containers.RepeatedScalarFieldContainer[int]
    direction: str
    densepose_symmetry: str
    def __init__(self, probability: _Optional[float] = ..., keypoint_permutation: _Optional[_Iterable[int]] = ..., direction: _Optional[str] = ..., densepose_symmetry: _Optional[str] = ...) -> None: ...

class RandomRotation90(_message.Message):
    __slots__ = ("probability", "keypoint_permutation", "turns")
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_PERMUTATION_FIELD_NUMBER: _ClassVar[int]
    TURNS_FIELD_NUMBER: _ClassVar[int]
    probability: float
    keypoint_permutation: _containers.RepeatedScalarFieldContainer[int]
    turns: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, probability: _Optional[float] = ..., keypoint_permutation: _Optional[_Iterable[int]] = ..., turns: _Optional[_Iterable[int]] = ...) -> None: ...

class RandomAffine(_message.Message):
    __slots__ = ("degrees", "scale", "shear", "shift", "size", "fill", "min_visible")
    DEGREES_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SHEAR_FIELD_NUMBER: _ClassVar[int]
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    degrees: _containers.RepeatedScalarFieldContainer[float]
    scale: _containers.RepeatedScalarFieldContainer[float]
    shear: _containers.RepeatedScalarFieldContainer[float]
    shift: float
    size: _containers.RepeatedScalarFieldContainer[int]
    fill: _containers.RepeatedScalarFieldContainer[float]
    min_visible: float
    def __init__(self, degrees: _Optional[_Iterable[float]] = ..., scale: _Optional[_Iterable[float]] = ..., shear: _Optional[_Iterable[float]] = ..., shift: _Optional[float] = ..., size: _Optional[_Iterable[int]] = ..., fill: _Optional[_Iterable[float]] = ..., min_visible: _Optional[float] = ...) -> None: ...

class Normalize(_message.Message):
    __slots__ = ("mean", "std")
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ...) -> None: ...

class ColorJitter(_message.Message):
    __slots__ = ("brightness", "contrast", "saturation", "hue", "grayscale", "shuffle_channels", "brightness_factor", "probability")
    BRIGHTNESS_FIELD_NUMBER: _ClassVar[int]
    CONTRAST_FIELD_NUMBER: _ClassVar[int]
    SATURATION_FIELD_NUMBER: _ClassVar[int]
    HUE_FIELD_NUMBER: _ClassVar[int]
    GRAYSCALE_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    BRIGHTNESS_FACTOR_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    brightness: _containers.RepeatedScalarFieldContainer[float]
    contrast: _containers.RepeatedScalarFieldContainer[float]
    saturation: _containers.RepeatedScalarFieldContainer[float]
    hue: _containers.RepeatedScalarFieldContainer[float]
    grayscale: float
    shuffle_channels: float
    brightness_factor: _containers.RepeatedScalarFieldContainer[float]
    probability: float
    def __init__(self, brightness: _Optional[_Iterable[float]] = ..., contrast: _Optional[_Iterable[float]] = ..., saturation: _Optional[_Iterable[float]] = ..., hue: _Optional[_Iterable[float]] = ..., grayscale: _Optional[float] = ..., shuffle_channels: _Optional[float] = ..., brightness_factor: _Optional[_Iterable[float]] = ..., probability: _Optional[float] = ...) -> None: ...

class Grayscale(_message.Message):
    __slots__ = ("channels",)
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    channels: int
    def __init__(self, channels: _Optional[int] = ...) -> None: ...

class ReorderChannels(_message.Message):
    __slots__ = ("order",)
    ORDER_FIELD_NUMBER: _ClassVar[int]
    order: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, order: _Optional[_Iterable[int]] = ...) -> None: ...

class RandomGamma(_message.Message):
    __slots__ = ("gamma", "gain", "probability")
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    gamma: _containers.RepeatedScalarFieldContainer[float]
    gain: float
    probability: float
    def __init__(self, gamma: _Optional[_Iterable[float]] = ..., gain: _Optional[float] = ..., probability: _Optional[float] = ...) -> None: ...

class RandomBlur(_message.Message):
    __slots__ = ("sigma", "probability")
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    sigma: _containers.RepeatedScalarFieldContainer[float]
    probability: float
    def __init__(self, sigma: _Optional[_Iterable[float]] = ..., probability: _Optional[float] = ...) -> None: ...

class RandomNoise(_message.Message):
    __slots__ = ("stddev", "probability", "factor", "patch_size")
    STDDEV_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    PATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    stddev: _containers.RepeatedScalarFieldContainer[float]
    probability: float
    factor: _containers.RepeatedScalarFieldContainer[float]
    patch_size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, stddev: _Optional[_Iterable[float]] = ..., probability: _Optional[float] = ..., factor: _Optional[_Iterable[float]] = ..., patch_size: _Optional[_Iterable[int]] = ...) -> None: ...

class RandomJpegQuality(_message.Message):
    __slots__ = ("quality", "probability")
    QUALITY_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    quality: _containers.RepeatedScalarFieldContainer[int]
    probability: float
    def __init__(self, quality: _Optional[_Iterable[int]] = ..., probability: _Optional[float] = ...) -> None: ...

class RandomErasing(_message.Message):
    __slots__ = ("area", "aspect_ratio", "side", "count", "probability", "fill")
    AREA_FIELD_NUMBER: _ClassVar[int]
    ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    SIDE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    area: _containers.RepeatedScalarFieldContainer[float]
    aspect_ratio: _containers.RepeatedScalarFieldContainer[float]
    side: float
    count: int
    probability: float
    fill: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, area: _Optional[_Iterable[float]] = ..., aspect_ratio: _Optional[_Iterable[float]] = ..., side: _Optional[float] = ..., count: _Optional[int] = ..., probability: _Optional[float] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class PixelsOnly(_message.Message):
    __slots__ = ("layer",)
    LAYER_FIELD_NUMBER: _ClassVar[int]
    layer: Step
    def __init__(self, layer: _Optional[_Union[Step, _Mapping]] = ...) -> None: ...

class Albumentations(_message.Message):
    __slots__ = ("transforms", "min_visible", "keypoint_permutation")
    TRANSFORMS_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_PERMUTATION_FIELD_NUMBER: _ClassVar[int]
    transforms: _containers.RepeatedScalarFieldContainer[str]
    min_visible: float
    keypoint_permutation: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, transforms: _Optional[_Iterable[str]] = ..., min_visible: _Optional[float] = ..., keypoint_permutation: _Optional[_Iterable[int]] = ...) -> None: ...

class Mosaic(_message.Message):
    __slots__ = ("size", "center", "scale", "fill", "min_visible", "probability", "layout")
    SIZE_FIELD_NUMBER: _ClassVar[int]
    CENTER_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    center: _containers.RepeatedScalarFieldContainer[float]
    scale: _containers.RepeatedScalarFieldContainer[float]
    fill: _containers.RepeatedScalarFieldContainer[float]
    min_visible: float
    probability: float
    layout: str
    def __init__(self, size: _Optional[_Iterable[int]] = ..., center: _Optional[_Iterable[float]] = ..., scale: _Optional[_Iterable[float]] = ..., fill: _Optional[_Iterable[float]] = ..., min_visible: _Optional[float] = ..., probability: _Optional[float] = ..., layout: _Optional[str] = ...) -> None: ...

class MixUp(_message.Message):
    __slots__ = ("alpha", "weigh_objects", "probability")
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    WEIGH_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    alpha: float
    weigh_objects: bool
    probability: float
    def __init__(self, alpha: _Optional[float] = ..., weigh_objects: bool = ..., probability: _Optional[float] = ...) -> None: ...

class CopyPaste(_message.Message):
    __slots__ = ("share", "min_visible", "probability")
    SHARE_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    share: float
    min_visible: float
    probability: float
    def __init__(self, share: _Optional[float] = ..., min_visible: _Optional[float] = ..., probability: _Optional[float] = ...) -> None: ...

class RandomSelfConcat(_message.Message):
    __slots__ = ("vertical", "horizontal")
    VERTICAL_FIELD_NUMBER: _ClassVar[int]
    HORIZONTAL_FIELD_NUMBER: _ClassVar[int]
    vertical: float
    horizontal: float
    def __init__(self, vertical: _Optional[float] = ..., horizontal: _Optional[float] = ...) -> None: ...

class Pipeline(_message.Message):
    __slots__ = ("layers",)
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, layers: _Optional[_Iterable[_Union[Step, _Mapping]]] = ...) -> None: ...

class RandomApply(_message.Message):
    __slots__ = ("layers", "probability")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Step]
    probability: float
    def __init__(self, layers: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., probability: _Optional[float] = ...) -> None: ...

class RandomChoice(_message.Message):
    __slots__ = ("layers", "probabilities")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITIES_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Step]
    probabilities: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, layers: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., probabilities: _Optional[_Iterable[float]] = ...) -> None: ...

class Schedule(_message.Message):
    __slots__ = ("layers", "start_epoch", "stop_epoch")
    LAYERS_FIELD_NUMBER: _ClassVar[int]
    START_EPOCH_FIELD_NUMBER: _ClassVar[int]
    STOP_EPOCH_FIELD_NUMBER: _ClassVar[int]
    layers: _containers.RepeatedCompositeFieldContainer[Step]
    start_epoch: int
    stop_epoch: int
    def __init__(self, layers: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., start_epoch: _Optional[int] = ..., stop_epoch: _Optional[int] = ...) -> None: ...

class RandAugment(_message.Message):
    __slots__ = ("num_ops", "magnitude", "fill", "min_visible")
    NUM_OPS_FIELD_NUMBER: _ClassVar[int]
    MAGNITUDE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    num_ops: int
    magnitude: float
    fill: _containers.RepeatedScalarFieldContainer[float]
    min_visible: float
    def __init__(self, num_ops: _Optional[int] = ..., magnitude: _Optional[float] = ..., fill: _Optional[_Iterable[float]] = ..., min_visible: _Optional[float] = ...) -> None: ...

class AutoAugment(_message.Message):
    __slots__ = ("policy",)
    POLICY_FIELD_NUMBER: _ClassVar[int]
    policy: str
    def __init__(self, policy: _Optional[str] = ...) -> None: ...

class MapFn(_message.Message):
    __slots__ = ("layer",)
    LAYER_FIELD_NUMBER: _ClassVar[int]
    layer: Step
    def __init__(self, layer: _Optional[_Union[Step, _Mapping]] = ...) -> None: ...

class PadObjects(_message.Message):
    __slots__ = ("max_objects", "truncate")
    MAX_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    max_objects: int
    truncate: bool
    def __init__(self, max_objects: _Optional[int] = ..., truncate: bool = ...) -> None: ...

class FilterObjects(_message.Message):
    __slots__ = ("min_size", "max_size", "min_area", "min_visible", "classes", "exclude_classes", "drop_crowds", "probability", "max_aspect_ratio")
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    MIN_AREA_FIELD_NUMBER: _ClassVar[int]
    MIN_VISIBLE_FIELD_NUMBER: _ClassVar[int]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_CLASSES_FIELD_NUMBER: _ClassVar[int]
    DROP_CROWDS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    MAX_ASPECT_RATIO_FIELD_NUMBER: _ClassVar[int]
    min_size: float
    max_size: float
    min_area: float
    min_visible: float
    classes: _containers.RepeatedScalarFieldContainer[int]
    exclude_classes: _containers.RepeatedScalarFieldContainer[int]
    drop_crowds: bool
    probability: float
    max_aspect_ratio: float
    def __init__(self, min_size: _Optional[float] = ..., max_size: _Optional[float] = ..., min_area: _Optional[float] = ..., min_visible: _Optional[float] = ..., classes: _Optional[_Iterable[int]] = ..., exclude_classes: _Optional[_Iterable[int]] = ..., drop_crowds: bool = ..., probability: _Optional[float] = ..., max_aspect_ratio: _Optional[float] = ...) -> None: ...

class RemapClasses(_message.Message):
    __slots__ = ("mapping", "others")
    MAPPING_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    mapping: _containers.RepeatedCompositeFieldContainer[IdPair]
    others: str
    def __init__(self, mapping: _Optional[_Iterable[_Union[IdPair, _Mapping]]] = ..., others: _Optional[str] = ...) -> None: ...

class BoxClip(_message.Message):
    __slots__ = ("fields", "oriented")
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    ORIENTED_FIELD_NUMBER: _ClassVar[int]
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    oriented: str
    def __init__(self, fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ..., oriented: _Optional[str] = ...) -> None: ...

class RandomJitterBoxes(_message.Message):
    __slots__ = ("scale", "per")
    SCALE_FIELD_NUMBER: _ClassVar[int]
    PER_FIELD_NUMBER: _ClassVar[int]
    scale: _containers.RepeatedScalarFieldContainer[float]
    per: str
    def __init__(self, scale: _Optional[_Iterable[float]] = ..., per: _Optional[str] = ...) -> None: ...

class SoftmaxScores(_message.Message):
    __slots__ = ("temperature",)
    TEMPERATURE_FIELD_NUMBER: _ClassVar[int]
    temperature: float
    def __init__(self, temperature: _Optional[float] = ...) -> None: ...

class BatchToSpaceND(_message.Message):
    __slots__ = ("block_shape", "crops")
    BLOCK_SHAPE_FIELD_NUMBER: _ClassVar[int]
    CROPS_FIELD_NUMBER: _ClassVar[int]
    block_shape: _containers.RepeatedScalarFieldContainer[int]
    crops: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, block_shape: _Optional[_Iterable[int]] = ..., crops: _Optional[_Iterable[int]] = ...) -> None: ...

class SpaceToBatchND(_message.Message):
    __slots__ = ("block_shape", "paddings")
    BLOCK_SHAPE_FIELD_NUMBER: _ClassVar[int]
    PADDINGS_FIELD_NUMBER: _ClassVar[int]
    block_shape: _containers.RepeatedScalarFieldContainer[int]
    paddings: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, block_shape: _Optional[_Iterable[int]] = ..., paddings: _Optional[_Iterable[int]] = ...) -> None: ...

class ToKerasTargets(_message.Message):
    __slots__ = ("box_format", "keep_crowds", "masks", "keypoints", "oriented_boxes", "semantic", "object_weights")
    BOX_FORMAT_FIELD_NUMBER: _ClassVar[int]
    KEEP_CROWDS_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    ORIENTED_BOXES_FIELD_NUMBER: _ClassVar[int]
    SEMANTIC_FIELD_NUMBER: _ClassVar[int]
    OBJECT_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    box_format: str
    keep_crowds: bool
    masks: bool
    keypoints: bool
    oriented_boxes: bool
    semantic: bool
    object_weights: bool
    def __init__(self, box_format: _Optional[str] = ..., keep_crowds: bool = ..., masks: bool = ..., keypoints: bool = ..., oriented_boxes: bool = ..., semantic: bool = ..., object_weights: bool = ...) -> None: ...

class FromKerasTargets(_message.Message):
    __slots__ = ("box_format", "masks", "keypoints", "oriented_boxes", "semantic", "object_weights")
    BOX_FORMAT_FIELD_NUMBER: _ClassVar[int]
    MASKS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    ORIENTED_BOXES_FIELD_NUMBER: _ClassVar[int]
    SEMANTIC_FIELD_NUMBER: _ClassVar[int]
    OBJECT_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    box_format: str
    masks: bool
    keypoints: bool
    oriented_boxes: bool
    semantic: bool
    object_weights: bool
    def __init__(self, box_format: _Optional[str] = ..., masks: bool = ..., keypoints: bool = ..., oriented_boxes: bool = ..., semantic: bool = ..., object_weights: bool = ...) -> None: ...

class ToTrainInput(_message.Message):
    __slots__ = ("num_classes", "max_objects", "keypoint_weights", "multiclass_scores", "merge_boxes", "empty_image_classes_to_ones", "bfloat16", "source_id", "original_image", "additional_channels", "mean", "std", "bgr", "context_size", "pixel_coordinates")
    NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
    MAX_OBJECTS_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    MULTICLASS_SCORES_FIELD_NUMBER: _ClassVar[int]
    MERGE_BOXES_FIELD_NUMBER: _ClassVar[int]
    EMPTY_IMAGE_CLASSES_TO_ONES_FIELD_NUMBER: _ClassVar[int]
    BFLOAT16_FIELD_NUMBER: _ClassVar[int]
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    ORIGINAL_IMAGE_FIELD_NUMBER: _ClassVar[int]
    ADDITIONAL_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STD_FIELD_NUMBER: _ClassVar[int]
    BGR_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_SIZE_FIELD_NUMBER: _ClassVar[int]
    PIXEL_COORDINATES_FIELD_NUMBER: _ClassVar[int]
    num_classes: int
    max_objects: int
    keypoint_weights: _containers.RepeatedScalarFieldContainer[float]
    multiclass_scores: bool
    merge_boxes: bool
    empty_image_classes_to_ones: bool
    bfloat16: bool
    source_id: bool
    original_image: bool
    additional_channels: bool
    mean: _containers.RepeatedScalarFieldContainer[float]
    std: _containers.RepeatedScalarFieldContainer[float]
    bgr: bool
    context_size: _containers.RepeatedScalarFieldContainer[int]
    pixel_coordinates: bool
    def __init__(self, num_classes: _Optional[int] = ..., max_objects: _Optional[int] = ..., keypoint_weights: _Optional[_Iterable[float]] = ..., multiclass_scores: bool = ..., merge_boxes: bool = ..., empty_image_classes_to_ones: bool = ..., bfloat16: bool = ..., source_id: bool = ..., original_image: bool = ..., additional_channels: bool = ..., mean: _Optional[_Iterable[float]] = ..., std: _Optional[_Iterable[float]] = ..., bgr: bool = ..., context_size: _Optional[_Iterable[int]] = ..., pixel_coordinates: bool = ...) -> None: ...

class RestoreBoxes(_message.Message):
    __slots__ = ("box_format", "output_format", "clip", "fields")
    BOX_FORMAT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FORMAT_FIELD_NUMBER: _ClassVar[int]
    CLIP_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    box_format: str
    output_format: str
    clip: bool
    fields: _containers.RepeatedCompositeFieldContainer[Field]
    def __init__(self, box_format: _Optional[str] = ..., output_format: _Optional[str] = ..., clip: bool = ..., fields: _Optional[_Iterable[_Union[Field, _Mapping]]] = ...) -> None: ...

class NonMaxSuppression(_message.Message):
    __slots__ = ("iou_threshold", "score_threshold", "max_detections", "max_candidates", "per_class")
    IOU_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    SCORE_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    MAX_DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    PER_CLASS_FIELD_NUMBER: _ClassVar[int]
    iou_threshold: float
    score_threshold: float
    max_detections: int
    max_candidates: int
    per_class: bool
    def __init__(self, iou_threshold: _Optional[float] = ..., score_threshold: _Optional[float] = ..., max_detections: _Optional[int] = ..., max_candidates: _Optional[int] = ..., per_class: bool = ...) -> None: ...

class AnchorTargets(_message.Message):
    __slots__ = ("num_classes", "layout", "levels", "ratios", "scales", "anchor_scale", "fractions", "interpolated_ratio", "reduce_lowest", "matcher", "thresholds", "force_match", "code_scales")
    NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    RATIOS_FIELD_NUMBER: _ClassVar[int]
    SCALES_FIELD_NUMBER: _ClassVar[int]
    ANCHOR_SCALE_FIELD_NUMBER: _ClassVar[int]
    FRACTIONS_FIELD_NUMBER: _ClassVar[int]
    INTERPOLATED_RATIO_FIELD_NUMBER: _ClassVar[int]
    REDUCE_LOWEST_FIELD_NUMBER: _ClassVar[int]
    MATCHER_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_FIELD_NUMBER: _ClassVar[int]
    FORCE_MATCH_FIELD_NUMBER: _ClassVar[int]
    CODE_SCALES_FIELD_NUMBER: _ClassVar[int]
    num_classes: int
    layout: str
    levels: _containers.RepeatedScalarFieldContainer[int]
    ratios: _containers.RepeatedScalarFieldContainer[float]
    scales: int
    anchor_scale: float
    fractions: _containers.RepeatedScalarFieldContainer[float]
    interpolated_ratio: float
    reduce_lowest: bool
    matcher: str
    thresholds: _containers.RepeatedScalarFieldContainer[float]
    force_match: bool
    code_scales: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, num_classes: _Optional[int] = ..., layout: _Optional[str] = ..., levels: _Optional[_Iterable[int]] = ..., ratios: _Optional[_Iterable[float]] = ..., scales: _Optional[int] = ..., anchor_scale: _Optional[float] = ..., fractions: _Optional[_Iterable[float]] = ..., interpolated_ratio: _Optional[float] = ..., reduce_lowest: bool = ..., matcher: _Optional[str] = ..., thresholds: _Optional[_Iterable[float]] = ..., force_match: bool = ..., code_scales: _Optional[_Iterable[float]] = ...) -> None: ...

class DecodeAnchors(_message.Message):
    __slots__ = ("targets",)
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    targets: Step
    def __init__(self, targets: _Optional[_Union[Step, _Mapping]] = ...) -> None: ...

class CenterTargets(_message.Message):
    __slots__ = ("num_classes", "stride", "min_overlap")
    NUM_CLASSES_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    MIN_OVERLAP_FIELD_NUMBER: _ClassVar[int]
    num_classes: int
    stride: int
    min_overlap: float
    def __init__(self, num_classes: _Optional[int] = ..., stride: _Optional[int] = ..., min_overlap: _Optional[float] = ...) -> None: ...

class DecodeCenters(_message.Message):
    __slots__ = ("max_detections",)
    MAX_DETECTIONS_FIELD_NUMBER: _ClassVar[int]
    max_detections: int
    def __init__(self, max_detections: _Optional[int] = ...) -> None: ...
