"""Decoded images, kept under a fingerprint of their encoded bytes.

Records are still read and checked each epoch, so a changed file needs no bookkeeping: its images
have other fingerprints. The key also holds which renderer decoded the image, and how far it is
shrunk, which is all that depends on the pipeline.
"""

import os
import re
import sys
import uuid
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, files
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.engine.lazy import RATIOS, Shrunk, level_for
from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.view import floats
from detection_ops.errors import UsageError
from detection_ops.images.codecs import EncodedImage
from detection_ops.layers import Pipeline, SampleLayer
from detection_ops.layers.sample_layer import Zoom

MEMORY_BUDGET = 4 * 2**30
_FOLDER_FORMAT = "pixels-1"
_DIGITS = 19  # Of a fingerprint.


def _fingerprint(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(text, 2**63 - 1)


def _digits(number: tf.Tensor) -> tf.Tensor:
    return tf.strings.as_string(number, width=_DIGITS, fill="0")


class _Memory:
    """Keeps what comes first until the budget is spent. Evicting would miss every time instead."""

    def __init__(self, budget: int) -> None:
        with tf.init_scope(), tf.device("CPU"):
            self._table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "")
            self._left = tf.Variable(budget, dtype=tf.int64, trainable=False)
        # TensorFlow never frees such a table, and cannot send any other kind to a worker.
        weakref.finalize(self, _empty, self._table, self._left).atexit = False

    def get(self, key: tf.Tensor) -> tf.Tensor:
        return tf.reshape(self._table.lookup(key), [])

    def put(self, key: tf.Tensor, value: tf.Tensor) -> Any:
        def insert() -> tf.Tensor:
            with tf.control_dependencies([self._table.insert(key, value)]):
                return tf.constant(True)

        left = self._left.assign_sub(tf.cast(tf.strings.length(value), tf.int64), use_locking=True)
        return tf.cond(left >= 0, insert, lambda: tf.constant(False))


def _empty(table: Any, left: tf.Variable) -> None:
    if tf.is_symbolic_tensor(table.resource_handle):  # It goes with its session.
        return
    with _tf_compat.eager_mode(), tf.device("CPU"):
        left.assign(0)
        nothing = {"keys": tf.zeros([0], tf.int64), "values": tf.zeros([0], tf.string)}
        tf.raw_ops.LookupTableImportV2(table_handle=table.resource_handle, **nothing)


class _Folder:
    """A file for each image, led by a checksum: one that is cut short counts as absent."""

    def __init__(self, folder: str) -> None:
        folder = folder if files.is_url(folder) else os.path.abspath(os.path.expanduser(folder))
        self._root = f"{folder.rstrip('/')}/{_FOLDER_FORMAT}/"
        # A file in TensorFlow's own memory is a flag that also works on a service's workers.
        self._warned = f"ram://detection_ops_{uuid.uuid4().hex}/warned"
        self._warning = (
            f"detection_ops: cannot write to the cache folder {folder}. Images that are not in it "
            "are decoded each time. Free some space there, or choose another folder."
        )
        try:
            files.gfile(folder).makedirs(self._root)
        except tf.errors.OpError as error:
            raise UsageError(
                f"Cannot make the cache folder {folder}: {error.message}. Choose another path."
            ) from None

    def _name(self, key: tf.Tensor) -> tf.Tensor:
        return tf.strings.join([tf.strings.as_string(key % 256), "/", _digits(key)])

    def get(self, key: tf.Tensor) -> tf.Tensor:
        def read() -> tf.Tensor:
            content = tf.io.read_file(self._root + self._name(key))
            length = tf.strings.length(content)
            value = tf.strings.substr(content, tf.minimum(_DIGITS, length), length)
            whole = tf.equal(tf.strings.substr(content, 0, _DIGITS), _digits(_fingerprint(value)))
            return tf.cond(whole, lambda: value, lambda: tf.constant(""))

        literal = re.sub(r"([*?\[])", r"[\1]", self._root)
        exists = tf.size(tf.io.matching_files(literal + self._name(key))) > 0
        return tf.cond(exists, lambda: _attempt(read, ""), lambda: tf.constant(""))

    def put(self, key: tf.Tensor, value: tf.Tensor) -> Any:
        def write() -> tf.Tensor:
            content = tf.strings.join([_digits(_fingerprint(value)), value])
            with tf.control_dependencies([tf.io.write_file(self._root + self._name(key), content)]):
                return tf.constant(True)

        def warn() -> tf.Tensor:
            said = tf.print(self._warning, output_stream=sys.stderr)
            with tf.control_dependencies([said, tf.io.write_file(self._warned, "")]):
                return tf.constant(False)

        is_news = lambda: tf.size(tf.io.matching_files(self._warned)) < 1  # noqa: E731
        failed = tf.cond(_attempt(write, False), lambda: tf.constant(False), is_news)
        return tf.cond(failed, warn, lambda: failed)


def _attempt(function: Callable[[], tf.Tensor], otherwise: Any) -> tf.Tensor:
    """A folder that cannot be read or written costs time, and never a record."""
    return graphs.attempt(Dataset.range(1).map(traced(lambda _: function())), otherwise)


def image_cache(
    cache: Any, pipeline: Pipeline, training: bool, renderer: Renderer = reference
) -> Callable[[EncodedImage], Any]:
    """Returns the function that gives an image's pixels, decoding it only the first time.

    Args:
        cache: "memory" or True, a number of bytes of memory, or a folder.
        pipeline: What the images are for, which decides how far they can be shrunk.
        training: Its mode.
        renderer: What decodes them.
    """
    store = _store(cache)
    bound = largest_scale(pipeline, training)
    decoder = 0 if renderer is reference else len(RATIOS)

    def cached(image: EncodedImage) -> Any:
        level = tf.constant(0) if bound is None else level_for(bound(image.size))
        key = tf.bitwise.bitwise_xor(_fingerprint(image.data), tf.cast(level + decoder, tf.int64))
        kept = store.get(key)

        def decode() -> tf.Tensor:
            fresh = tf.io.serialize_tensor(renderer.shrunk(image, level))
            with tf.control_dependencies([store.put(key, fresh)]):
                return tf.identity(fresh)

        stored = tf.cond(tf.strings.length(kept) > 0, lambda: kept, decode)
        pixels = tf.io.parse_tensor(stored, tf.uint8)
        pixels.set_shape([None, None, 3])
        return pixels if bound is None else Shrunk(pixels, image.size, level)

    return cached


def largest_scale(pipeline: Pipeline, training: bool) -> Callable[[tf.Tensor], tf.Tensor] | None:
    """Upper bound on how much a pipeline enlarges an image of a given size.

    None means no bound: nothing sets the size, a step reads the pixels before anything has, or a
    step states no `max_zoom`.
    """
    longer = shorter = 0.0  # The most that the image's longer and its shorter side are resized to.
    factor, reshaped, window = 1.0, False, False
    for layer in pipeline.flat_layers():
        zoom = layer.max_zoom(training) if isinstance(layer, SampleLayer) else None
        if zoom is None:
            return None
        zoom = zoom if isinstance(zoom, Zoom) else Zoom(zoom, reshapes=zoom != 1)
        # Once the aspect has changed, either side of the source may be the one that is fitted.
        shorter = max(shorter, zoom.shorter, zoom.longer * reshaped)
        longer, factor = max(longer, zoom.longer), factor * max(zoom.factor, 1)
        if (window and (zoom.longer or zoom.shorter)) or (
            layer.needs_pixels and not (longer or shorter)
        ):
            return None
        reshaped, window = reshaped or zoom.reshapes, window or zoom.window
    if not (longer or shorter):
        return None
    return lambda size: (
        factor
        * tf.maximum(longer / floats(tf.reduce_max(size)), shorter / floats(tf.reduce_min(size)))
    )


def in_memory(cache: Any) -> bool:
    return cache == "memory" or isinstance(cache, int)


def _store(cache: Any) -> _Memory | _Folder:
    if cache is True or cache == "memory":
        return _Memory(MEMORY_BUDGET)
    if isinstance(cache, int) and cache > 0:
        return _Memory(cache)
    if isinstance(cache, str | os.PathLike) and os.fspath(cache):
        return _Folder(os.fspath(cache))
    raise ValueError(
        f'`cache` must be "memory", a number of bytes, or a folder. Received: cache={cache!r}'
    )
