from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf.internal import python_message as _python_message
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class InstanceMaskType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    DEFAULT: _ClassVar[InstanceMaskType]
    NUMERICAL_MASKS: _ClassVar[InstanceMaskType]
    PNG_MASKS: _ClassVar[InstanceMaskType]

class InputType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INPUT_DEFAULT: _ClassVar[InputType]
    TF_EXAMPLE: _ClassVar[InputType]
    TF_SEQUENCE_EXAMPLE: _ClassVar[InputType]
DEFAULT: InstanceMaskType
NUMERICAL_MASKS: InstanceMaskType
PNG_MASKS: InstanceMaskType
INPUT_DEFAULT: InputType
TF_EXAMPLE: InputType
TF_SEQUENCE_EXAMPLE: InputType

class InputReader(_message.Message):
    __slots__ = ("tf_record_input_reader", "external_input_reader", "label_map_path", "name", "input_type", "frame_index", "sample_from_datasets_weights", "shuffle", "num_epochs", "num_readers", "shuffle_buffer_size", "filenames_shuffle_buffer_size", "read_block_length", "sample_1_of_n_examples", "drop_remainder", "queue_capacity", "min_after_dequeue", "prefetch_size", "num_parallel_map_calls", "num_parallel_batches", "num_prefetch_batches", "load_instance_masks", "mask_type", "num_keypoints", "use_display_name", "num_additional_channels", "load_multiclass_scores", "load_context_features", "expand_labels_hierarchy", "load_dense_pose", "load_track_id", "load_context_image_ids", "load_keypoint_depth_features", "use_keypoint_label_map", "max_number_of_boxes", "keypoint_type_weight", "include_source_id")
    TF_RECORD_INPUT_READER_FIELD_NUMBER: _ClassVar[int]
    EXTERNAL_INPUT_READER_FIELD_NUMBER: _ClassVar[int]
    LABEL_MAP_PATH_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    INPUT_TYPE_FIELD_NUMBER: _ClassVar[int]
    FRAME_INDEX_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FROM_DATASETS_WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_FIELD_NUMBER: _ClassVar[int]
    NUM_EPOCHS_FIELD_NUMBER: _ClassVar[int]
    NUM_READERS_FIELD_NUMBER: _ClassVar[int]
    SHUFFLE_BUFFER_SIZE_FIELD_NUMBER: _ClassVar[int]
    FILENAMES_SHUFFLE_BUFFER_SIZE_FIELD_NUMBER: _ClassVar[int]
    READ_BLOCK_LENGTH_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_1_OF_N_EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    DROP_REMAINDER_FIELD_NUMBER: _ClassVar[int]
    QUEUE_CAPACITY_FIELD_NUMBER: _ClassVar[int]
    MIN_AFTER_DEQUEUE_FIELD_NUMBER: _ClassVar[int]
    PREFETCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    NUM_PARALLEL_MAP_CALLS_FIELD_NUMBER: _ClassVar[int]
    NUM_PARALLEL_BATCHES_FIELD_NUMBER: _ClassVar[int]
    NUM_PREFETCH_BATCHES_FIELD_NUMBER: _ClassVar[int]
    LOAD_INSTANCE_MASKS_FIELD_NUMBER: _ClassVar[int]
    MASK_TYPE_FIELD_NUMBER: _ClassVar[int]
    NUM_KEYPOINTS_FIELD_NUMBER: _ClassVar[int]
    USE_DISPLAY_NAME_FIELD_NUMBER: _ClassVar[int]
    NUM_ADDITIONAL_CHANNELS_FIELD_NUMBER: _ClassVar[int]
    LOAD_MULTICLASS_SCORES_FIELD_NUMBER: _ClassVar[int]
    LOAD_CONTEXT_FEATURES_FIELD_NUMBER: _ClassVar[int]
    EXPAND_LABELS_HIERARCHY_FIELD_NUMBER: _ClassVar[int]
    LOAD_DENSE_POSE_FIELD_NUMBER: _ClassVar[int]
    LOAD_TRACK_ID_FIELD_NUMBER: _ClassVar[int]
    LOAD_CONTEXT_IMAGE_IDS_FIELD_NUMBER: _ClassVar[int]
    LOAD_KEYPOINT_DEPTH_FEATURES_FIELD_NUMBER: _ClassVar[int]
    USE_KEYPOINT_LABEL_MAP_FIELD_NUMBER: _ClassVar[int]
    MAX_NUMBER_OF_BOXES_FIELD_NUMBER: _ClassVar[int]
    KEYPOINT_TYPE_WEIGHT_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    tf_record_input_reader: TFRecordInputReader
    external_input_reader: ExternalInputReader
    label_map_path: str
    name: str
    input_type: InputType
    frame_index: int
    sample_from_datasets_weights: _containers.RepeatedScalarFieldContainer[float]
    shuffle: bool
    num_epochs: int
    num_readers: int
    shuffle_buffer_size: int
    filenames_shuffle_buffer_size: int
    read_block_length: int
    sample_1_of_n_examples: int
    drop_remainder: bool
    queue_capacity: int
    min_after_dequeue: int
    prefetch_size: int
    num_parallel_map_calls: int
    num_parallel_batches: int
    num_prefetch_batches: int
    load_instance_masks: bool
    mask_type: InstanceMaskType
    num_keypoints: int
    use_display_name: bool
    num_additional_channels: int
    load_multiclass_scores: bool
    load_context_features: bool
    expand_labels_hierarchy: bool
    load_dense_pose: bool
    load_track_id: bool
    load_context_image_ids: bool
    load_keypoint_depth_features: bool
    use_keypoint_label_map: bool
    max_number_of_boxes: int
    keypoint_type_weight: _containers.RepeatedScalarFieldContainer[float]
    include_source_id: bool
    def __init__(self, tf_record_input_reader: _Optional[_Union[TFRecordInputReader, _Mapping]] = ..., external_input_reader: _Optional[_Union[ExternalInputReader, _Mapping]] = ..., label_map_path: _Optional[str] = ..., name: _Optional[str] = ..., input_type: _Optional[_Union[InputType, str]] = ..., frame_index: _Optional[int] = ..., sample_from_datasets_weights: _Optional[_Iterable[float]] = ..., shuffle: bool = ..., num_epochs: _Optional[int] = ..., num_readers: _Optional[int] = ..., shuffle_buffer_size: _Optional[int] = ..., filenames_shuffle_buffer_size: _Optional[int] = ..., read_block_length: _Optional[int] = ..., sample_1_of_n_examples: _Optional[int] = ..., drop_remainder: bool = ..., queue_capacity: _Optional[int] = ..., min_after_dequeue: _Optional[int] = ..., prefetch_size: _Optional[int] = ..., num_parallel_map_calls: _Optional[int] = ..., num_parallel_batches: _Optional[int] = ..., num_prefetch_batches: _Optional[int] = ..., load_instance_masks: bool = ..., mask_type: _Optional[_Union[InstanceMaskType, str]] = ..., num_keypoints: _Optional[int] = ..., use_display_name: bool = ..., num_additional_channels: _Optional[int] = ..., load_multiclass_scores: bool = ..., load_context_features: bool = ..., expand_labels_hierarchy: bool = ..., load_dense_pose: bool = ..., load_track_id: bool = ..., load_context_image_ids: bool = ..., load_keypoint_depth_features: bool = ..., use_keypoint_label_map: bool = ..., max_number_of_boxes: _Optional[int] = ..., keypoint_type_weight: _Optional[_Iterable[float]] = ..., include_source_id: bool = ...) -> None: ...

class TFRecordInputReader(_message.Message):
    __slots__ = ("input_path",)
    INPUT_PATH_FIELD_NUMBER: _ClassVar[int]
    input_path: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, input_path: _Optional[_Iterable[str]] = ...) -> None: ...

class ExternalInputReader(_message.Message):
    __slots__ = ()
    Extensions: _python_message._ExtensionDict
    def __init__(self) -> None: ...
