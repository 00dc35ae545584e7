"""The decoder of `tf.train.SequenceExample` records."""

from detection_ops.decoding import TfSequenceExampleDecoder

__all__ = ["TfSequenceExampleDecoder"]
