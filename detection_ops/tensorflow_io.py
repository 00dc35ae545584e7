"""The optional tensorflow-io package: TIFF, WebP on old TensorFlow, and more file systems."""

import ctypes
import functools
import platform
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


@functools.cache
def keep_exit_status() -> None:
    """Keeps a process that has used s3:// from aborting as it ends. Call it once that is loaded.

    A static destructor in tensorflow-io 0.35 to 0.37 calls a logger that is already destroyed
    (tensorflow/io#1912). So once Python has shut down, the process leaves before that destructor.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)  # Handlers run last to first, and are given the status.
