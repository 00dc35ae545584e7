"""`InputReader`, and constants such as `PNG_MASKS`."""

from detection_ops.protos.input_reader_pb2 import *  # noqa: F403
