"""Decides what OpenCV draws, and leaves the rest to TensorFlow."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from detection_ops.engine import lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.render import buffers, lookups
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.render.opencv import images, masks, resample
from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.tensorflow.masks import draw_lookup
from detection_ops.engine.view import View
from detection_ops.images.masks import StoredMasks

_MOST_CHANNELS = 4


class OpenCV:
    """The `Renderer` that a dataset's graphs use to draw with OpenCV.

    Attributes:
        left: The work that fell back to TensorFlow, as `(name scope of the step or "", cause)`.
    """

    def __init__(self) -> None:
        self.left: dict[tuple[str, str], None] = {}

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        job = self.make_image_job(image, stackable=False)
        return reference.draw_image(image) if job is None else job.draw_now()

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        job = self.make_masks_job(masks, stackable=False)
        return reference.draw_masks(masks) if job is None else job.draw_now()

    def map_image(self, image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        self._note_fallback("its own change to the pixels", tf.get_current_name_scope())
        return change(self.draw_image(image))

    def blur(self, image: LazyImage, sigma: tf.Tensor) -> LazyImage:
        return image.with_source(lazy.BlurredImage(image, sigma), View.from_size(image.view.size))

    def defer(self) -> "DeferredCanvas":
        return DeferredCanvas(self)

    def make_image_job(self, image: LazyImage, stackable: bool) -> Job | None:
        """Returns the job that draws the image, or None if TensorFlow must draw it."""
        source = image.source
        if isinstance(source, lazy.StoredImage) and isinstance(source.image, tf.Tensor):
            if not image.view.moves and image.color is None:
                return None
            if source.image.dtype.is_floating:  # Handing them to Python would cost more.
                return self._note_fallback("pixels that are floats already")
        if problem := next(filter(None, map(_find_unsupported, _walk(image))), None):
            return self._note_fallback(problem)
        shape = tf.concat([image.view.size, [image.channels]], 0)
        spec = tf.TensorSpec([*image.view.static_size, image.channels], image.dtype)
        allocate = buffers.Pool().empty
        return Job(image, shape, spec, images.draw, reference.draw_image, allocate, stackable)

    def make_masks_job(self, lazy_masks: LazyMasks, stackable: bool) -> Job | None:
        """Returns the job that draws the masks, or None if TensorFlow must draw them."""
        if not _are_from_records(lazy_masks):
            return self._note_fallback("masks that are decoded already, or not from records")
        shape = tf.concat([[tf.size(lazy_masks.rows)], lazy_masks.view.size], 0)
        spec = tf.TensorSpec(lazy_masks.static_shape, tf.uint8)
        lookup = lookups.build(lazy_masks)
        return Job(lookup, shape, spec, masks.draw, draw_lookup, buffers.zeros, stackable)

    def _note_fallback(self, what: str, scope: str = "") -> Any:
        self.left[scope, what] = None


class DeferredCanvas:
    """A `Canvas` that defers drawing until each sample has its place in a batch.

    Attributes:
        jobs: The job that draws each placeholder tensor, by the `ref()` of that tensor.
    """

    def __init__(self, renderer: OpenCV) -> None:
        self._renderer = renderer
        self.jobs: dict[Any, Job] = {}

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        job = self._renderer.make_image_job(image, stackable=True)
        return reference.draw_image(image) if job is None else self._make_placeholder(job)

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        job = self._renderer.make_masks_job(masks, stackable=True)
        return reference.draw_masks(masks) if job is None else self._make_placeholder(job)

    def _make_placeholder(self, job: Job) -> tf.Tensor:
        blank = tf.zeros(job.shape, job.spec.dtype)
        blank.set_shape(job.spec.shape)
        self.jobs[blank.ref()] = job
        return blank


def _walk(image: LazyImage) -> Iterator[LazyImage]:
    """Yields the image, and every image that it is made of."""
    yield image
    for part in image.source:
        for inner in part if isinstance(part, list | tuple) else [part]:
            if isinstance(inner, LazyImage):
                yield from _walk(inner)


def _find_unsupported(image: LazyImage) -> str | None:
    stored = image.source.image if isinstance(image.source, lazy.StoredImage) else None
    given = stored if isinstance(stored, tf.Tensor) else None
    if image.nearest:
        return "label images"
    if (sampling := image.view.sampling) not in resample.SAMPLINGS:
        assert sampling is not None
        if sampling.method == "bilinear":
            return f'resizing with sampling="{sampling.convention}"'
        return f'resizing with method="{sampling.method}"'
    for dtype in (image.dtype, image.dtype if given is None else given.dtype):
        if dtype not in images.TYPES:
            return f"{dtype.name} pixels"
    if max(image.channels, 0 if given is None else given.shape[-1]) > _MOST_CHANNELS:
        return f"images of more than {_MOST_CHANNELS} channels"
    return None


def _are_from_records(masks: LazyMasks) -> bool:
    source = masks.source
    if isinstance(source, lazy.JoinedMasks):
        return all(map(_are_from_records, source.parts))
    if isinstance(source, lazy.WarpedMasks):
        return _are_from_records(source.masks)
    return isinstance(source, lazy.EncodedMasks) and isinstance(source.files, StoredMasks)
