"""Keeps images decoded: for later epochs, and for the samples that mix them in.

Records are still read and checked each epoch. An image is kept under a hash of its file and how far
it is shrunk, so a changed file or pipeline needs no bookkeeping.
"""

import collections
import contextlib
import hashlib
import os
import sys
import threading
import uuid
import weakref
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import files
from detection_ops.engine.lazy import RATIOS, ShrunkImage
from detection_ops.engine.render import UndecodableError
from detection_ops.engine.render.decoding import ImageFile
from detection_ops.errors import UsageError
from detection_ops.images import detached
from detection_ops.images.codecs import EncodedImage
from detection_ops.layers import Pipeline, SampleLayer
from detection_ops.layers.sample_layer import Zoom

MEMORY_BYTES = 4 * 2**30
RECENT_BYTES = 512 * 2**20
UNWRITABLE = (
    "detection_ops: cannot write to the cache folder {}. Images that are not in it are decoded "
    "each time. Free some space there, or choose another folder."
)

_HEAD = 64  # A file's checksum, and padding that aligns its pixels.


class ImageCache:
    """What the renderers ask for the pixels of an image file.

    Args:
        store: Keeps images for later epochs, shrunk as far as the `bound` on their scale allows.
        recent: How many of the latest images to keep besides, in up to `RECENT_BYTES`.
    """

    def __init__(self, store: Any, bound: Callable[[Any, Any], Any] | None, recent: int) -> None:
        self._store, self._bound, self._most_recent = store, bound, recent
        self._recent: collections.OrderedDict[Any, np.ndarray] = collections.OrderedDict()
        self._locks = [threading.Lock() for _ in range(256)]

    def level(self, file: ImageFile, wanted: int) -> int:
        """How often the image is halved as it is kept, if one drawing can do with `wanted`."""
        if self._store is None:
            return wanted
        scale = self._bound(max(file.size), min(file.size)) if self._bound else 1
        return sum(scale * ratio <= 1.0001 for ratio in RATIOS[1:])

    def window(self, file: ImageFile, level: int, ys: slice, xs: slice) -> np.ndarray:
        """`file.decode_window`, which decodes an image only once if there is room for it."""
        shape, store, name = (*file.size_at(level), 3), self._store, file.data
        size = shape[0] * shape[1] * 3
        is_small = 0 < size * self._most_recent <= RECENT_BYTES
        if store is None and not is_small:
            return file.decode_window(level, ys, xs)
        if store is not None or not detached.is_token(name):
            name = hashlib.sha1(detached.resolve(name), usedforsecurity=False).digest()
        key = f"{name.hex()}-{level}"
        with self._locks[hash(key) % len(self._locks)]:  # Another thread may be decoding it.
            pixels = self._recent.get(key)
            pixels = store.get(key, shape) if store and pixels is None else pixels
            if pixels is None and store and store.reserve(size):
                store.put(key, pixels := file.decode(level))
            elif pixels is None and is_small:
                self._recent[key] = pixels = file.decode(level)
                if len(self._recent) > self._most_recent:
                    self._recent.popitem(last=False)
        return file.decode_window(level, ys, xs) if pixels is None else pixels[ys, xs]

    def in_graph(self, image: EncodedImage) -> Any:
        """What stands in for `image` where TensorFlow draws it."""
        if self._store is None:
            return image
        # Before TensorFlow 2.22, a function that a graph calls is never freed.
        use_tensorflow_io, cache = image.use_tensorflow_io, weakref.proxy(self)

        def pixels_of(data: bytes, size: np.ndarray, kind: np.ndarray) -> Any:
            file = ImageFile(data, (int(size[0]), int(size[1])), int(kind), use_tensorflow_io)
            level = cache.level(file, 0)
            with contextlib.suppress(UndecodableError):
                whole = (slice(0, side) for side in file.size_at(level))
                return cache.window(file, level, *whole), np.int32(level)
            return np.zeros([0, 0, 3], np.uint8), np.int32(-1)

        given = [image.data, image.size, image.format]
        pixels, level = tf.numpy_function(pixels_of, given, [tf.uint8, tf.int32], False)
        intact = tf.raw_ops.Assert(condition=level >= 0, data=["Damaged compressed pixels."])
        with tf.control_dependencies([intact]):
            pixels, level = tf.identity(pixels), tf.reshape(level, [])
        pixels.set_shape([None, None, 3])
        return pixels if self._bound is None else ShrunkImage(pixels, image.size, level)


class MemoryStore:
    """Keeps what comes first until the budget is spent. Evicting would miss every time instead."""

    def __init__(self, budget: int) -> None:
        self._left, self._images = budget, dict[str, np.ndarray]()
        self._lock = threading.Lock()

    def get(self, key: str, shape: tuple[int, ...]) -> np.ndarray | None:
        return self._images.get(key)

    def reserve(self, size: int) -> bool:
        with self._lock:
            fits = size <= self._left
            self._left -= size * fits
        return fits

    def put(self, key: str, pixels: np.ndarray) -> None:
        self._images[key] = pixels


class FolderStore:
    """A file for each image, which is mapped so that only the window that shows is read.

    Each process checks a file's checksum once. One that is damaged or cut short counts as absent.
    """

    def __init__(self, folder: str) -> None:
        self._folder, self._root = folder, make_folder(folder, "pixels-2")
        self._checked: dict[str, Any] = {}
        self._is_writable, self._lock = True, threading.Lock()

    def get(self, key: str, shape: tuple[int, ...]) -> np.ndarray | None:
        path, stamp = self._path(key), None
        try:
            if files.is_url(path):
                content = np.frombuffer(files.read_bytes(path), np.uint8)
            else:
                content, stamp = np.asarray(np.memmap(path, np.uint8, "r")), os.stat(path)[6:]
            pixels = content[_HEAD:].reshape(shape)
        except (OSError, ValueError, tf.errors.OpError):
            return None
        if stamp is None or self._checked.get(key) != stamp:
            if content[:_HEAD].tobytes() != _head(pixels):
                return None
            self._checked[key] = stamp
        return pixels

    def reserve(self, size: int) -> bool:
        return self._is_writable

    def put(self, key: str, pixels: np.ndarray) -> None:
        # Another process may have the file mapped, so it is replaced and never written over.
        path, gfile = self._path(key), files.gfile(self._root)
        draft = f"{path}.{uuid.uuid4().hex}"
        try:
            gfile.makedirs(os.path.dirname(path))
            with gfile.GFile(draft, "wb") as stream:
                stream.write(_head(pixels) + pixels.tobytes())
            gfile.rename(draft, path, overwrite=True)
        except tf.errors.OpError:
            with self._lock:
                if self._is_writable:
                    print(UNWRITABLE.format(self._folder), file=sys.stderr)
                self._is_writable = False
            with contextlib.suppress(tf.errors.OpError):
                gfile.remove(draft)

    def _path(self, key: str) -> str:
        return f"{self._root}{key[:2]}/{key}"


def _head(pixels: np.ndarray) -> bytes:
    return zlib.crc32(np.ascontiguousarray(pixels).data).to_bytes(_HEAD, "little")


def make_folder(folder: str, name: str) -> str:
    """Makes the subfolder for one format of the cache, and returns its path with a last slash."""
    folder = folder if files.is_url(folder) else os.path.abspath(os.path.expanduser(folder))
    root = f"{folder.rstrip('/')}/{name}/"
    try:
        files.gfile(folder).makedirs(root)
    except tf.errors.OpError as error:
        raise UsageError(
            f"Cannot make the cache folder {folder}: {error.message}. Choose another path."
        ) from None
    return root


def open_store(cache: Any) -> MemoryStore | FolderStore | None:
    """From the argument of `load`."""
    if cache is None or cache is False:
        return None
    if cache is True or cache == "memory":
        return MemoryStore(MEMORY_BYTES)
    if isinstance(cache, int) and cache > 0:
        return MemoryStore(cache)
    if isinstance(cache, str | os.PathLike) and os.fspath(cache):
        return FolderStore(os.fspath(cache))
    raise ValueError(
        f'`cache` must be "memory", a number of bytes, or a folder. Received: cache={cache!r}'
    )


def largest_scale(pipeline: Pipeline, training: bool) -> Callable[[Any, Any], Any] | None:
    """Upper bound on how much a pipeline enlarges an image, from its longer and its shorter side.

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

    def bound(long: Any, short: Any) -> Any:
        larger = max if isinstance(long, int) else tf.maximum
        return factor * larger(longer / long, shorter / short)

    return bound
