"""`StringIntLabelMap`, `StringIntLabelMapItem` and `LVISFrequency`."""

from detection_ops.protos.label_map_pb2 import *  # noqa: F403
