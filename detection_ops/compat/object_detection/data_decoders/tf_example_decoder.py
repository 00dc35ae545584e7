"""The decoder of `tf.train.Example` records."""

from detection_ops.decoding import TfExampleDecoder

__all__ = ["TfExampleDecoder"]
