"""The optional tensorflow-io package: TIFF, WebP on old TensorFlow, and more file systems."""

import functools
import warnings
from types import ModuleType

HOW_TO_INSTALL = (
    'Install detection_ops with its io extra (pip install ".[io]", on Python 3.12 or older)'
)


@functools.cache
def load() -> ModuleType | None:
    """Returns the package if it is installed and its compiled ops run on this TensorFlow."""
    import tensorflow as tf

    # On a TensorFlow that it was not built for, the import succeeds and only a call fails.
    try:
        with warnings.catch_warnings(), tf.init_scope():
            warnings.simplefilter("ignore")
            import tensorflow_io as tfio

            tfio.image.encode_bmp(tf.zeros([1, 1, 3], tf.uint8))
    except (ImportError, NotImplementedError, OSError, tf.errors.OpError):
        return None
    return tfio
