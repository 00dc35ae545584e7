"""TFRecord files and tf.Example in plain Python. Nothing here imports TensorFlow."""
