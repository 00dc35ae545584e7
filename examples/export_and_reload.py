"""Exports a ready pipeline as a SavedModel, reloads it, and feeds it two JPEGs of different sizes.

Usage: python examples/export_and_reload.py FOLDER
"""

import sys

import tensorflow as tf

from detection_ops import config, export


def main(folder: str) -> None:
    export.saved_model(config.load("jitter_640", training=False).pipeline, folder)

    # From here on TensorFlow alone is needed.
    served = tf.saved_model.load(folder)
    photos = [
        tf.io.encode_jpeg(tf.zeros([*size, 3], tf.uint8)) for size in ((480, 720), (300, 200))
    ]
    result = served.signatures["encoded_image_string_tensor"](input_tensor=tf.stack(photos))
    print(f"Reloaded {folder}: two JPEGs became {result['image'].shape},")
    print(f"with content of {result['true_image_shape'].numpy().tolist()}.")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "served")
