"""The cache folder of a service's workers, which can run only TensorFlow's ops."""

import os
import re
import sys
import uuid
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops.data import cache
from detection_ops.engine.lazy import ShrunkImage, choose_level
from detection_ops.engine.render.tensorflow import decode_shrunk
from detection_ops.engine.view import to_float
from detection_ops.images.codecs import EncodedImage

_DIGITS = 19  # Of a fingerprint.


class WorkerCache:
    """A file for each image, led by a checksum: one that is cut short counts as absent."""

    def __init__(self, folder: Any, bound: Callable[[Any, Any], Any] | None) -> None:
        if folder == "memory" or not isinstance(folder, str | os.PathLike):
            raise ValueError(
                f"With `service`, `cache` must be a folder on the workers. Received: {folder!r}"
            )
        self._root, self._bound = cache.make_folder(os.fspath(folder), "pixels-1"), bound
        # A file in TensorFlow's own memory is a flag that each worker has for itself.
        self._warned = f"ram://detection_ops_{uuid.uuid4().hex}/warned"

    def in_graph(self, image: EncodedImage) -> Any:
        level, sides = tf.constant(0), to_float(image.size)
        if self._bound is not None:
            level = choose_level(self._bound(tf.reduce_max(sides), tf.reduce_min(sides)))
        key = tf.bitwise.bitwise_xor(_fingerprint(image.data), tf.cast(level, tf.int64))
        name = tf.strings.join([tf.strings.as_string(key % 256), "/", _digits(key)])

        def read() -> tf.Tensor:
            content = tf.io.read_file(self._root + name)
            value = tf.strings.substr(content, _DIGITS, tf.strings.length(content))
            whole = tf.equal(tf.strings.substr(content, 0, _DIGITS), _digits(_fingerprint(value)))
            return tf.cond(whole, lambda: value, lambda: tf.constant(""))

        def decode() -> tf.Tensor:
            fresh = tf.io.serialize_tensor(decode_shrunk(image, level))
            with tf.control_dependencies([self._write(name, fresh)]):
                return tf.identity(fresh)

        exists = tf.size(tf.io.matching_files(re.sub(r"([*?\[])", r"[\1]", self._root) + name)) > 0
        kept = tf.cond(exists, lambda: _attempt(read, ""), lambda: tf.constant(""))
        stored = tf.cond(tf.strings.length(kept) > 0, lambda: kept, decode)
        pixels = tf.io.parse_tensor(stored, tf.uint8)
        pixels.set_shape([None, None, 3])
        return pixels if self._bound is None else ShrunkImage(pixels, image.size, level)

    def _write(self, name: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
        def write() -> tf.Tensor:
            content = tf.strings.join([_digits(_fingerprint(value)), value])
            with tf.control_dependencies([tf.io.write_file(self._root + name, content)]):
                return tf.constant(True)

        def warn() -> tf.Tensor:
            said = tf.print(cache.UNWRITABLE.format(self._root), output_stream=sys.stderr)
            with tf.control_dependencies([said, tf.io.write_file(self._warned, "")]):
                return tf.constant(False)

        # Without the clock, Grappler would take the answer for a constant.
        warned = tf.io.matching_files(tf.where(tf.timestamp() > 0, self._warned, ""))
        is_news = ~_attempt(write, False) & (tf.size(warned) < 1)
        return tf.cond(is_news, warn, lambda: is_news)


def _fingerprint(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)


def _digits(number: tf.Tensor) -> tf.Tensor:
    return tf.strings.as_string(number, width=_DIGITS, fill="0")


def _attempt(function: Callable[[], tf.Tensor], otherwise: Any) -> tf.Tensor:
    """A folder that cannot be read or written costs time, and never a record."""
    call = tf.autograph.experimental.do_not_convert(lambda _: function())
    tried = tf.data.Dataset.range(1).map(call).ignore_errors()
    return tried.concatenate(tf.data.Dataset.from_tensors(otherwise)).take(1).get_single_element()
