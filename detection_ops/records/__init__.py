"""Reads and writes TFRecord files and tf.Example in plain Python, without TensorFlow."""
