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
    """A `Renderer` for the graphs of a dataset.

    Attributes:
        left: What it has left to TensorFlow, each with the name scope of its step, or "".
    """

    def __init__(self) -> None:
        self.left: dict[tuple[str, str], None] = {}

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        job = self.image_job(image, stackable=False)
        return reference.draw_image(image) if job is None else job.draw_now()

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        job = self.masks_job(masks, stackable=False)
        return reference.draw_masks(masks) if job is None else job.draw_now()

    def map_image(self, image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        self._leave("its own change to the pixels", tf.get_current_name_scope())
        return change(self.draw_image(image))

    def blurred(self, image: LazyImage, sigma: tf.Tensor) -> LazyImage:
        return image.drawn_by(lazy.Blurred(image, sigma), View.of(image.view.size))

    def later(self) -> "Later":
        return Later(self)

    def image_job(self, image: LazyImage, stackable: bool) -> Job | None:
        """None if TensorFlow is to draw it."""
        source = image.source
        if isinstance(source, lazy.Stored) and isinstance(source.image, tf.Tensor):
            if not image.view.moves and image.color is None:
                return None
            if source.image.dtype.is_floating:  # Handing them to Python would cost more.
                return self._leave("pixels that are floats already")
        if problem := next(filter(None, map(_problem, _parts(image))), None):
            return self._leave(problem)
        shape = tf.concat([image.view.size, [image.channels]], 0)
        spec = tf.TensorSpec([*image.view.static_size, image.channels], image.dtype)
        allocate = buffers.Pool().empty
        return Job(image, shape, spec, images.prepared, reference.draw_image, allocate, stackable)

    def masks_job(self, lazily: LazyMasks, stackable: bool) -> Job | None:
        """None if TensorFlow is to draw them."""
        if not _are_from_records(lazily):
            return self._leave("masks that are decoded already, or not from records")
        shape = tf.concat([[tf.size(lazily.rows)], lazily.view.size], 0)
        spec = tf.TensorSpec(lazily.static_shape, tf.uint8)
        lookup = lookups.of(lazily)
        return Job(lookup, shape, spec, masks.prepared, draw_lookup, buffers.zeros, stackable)

    def _leave(self, what: str, scope: str = "") -> Any:
        self.left[scope, what] = None


class Later:
    """A `Canvas` that leaves the drawing for later, when each sample has its place in a batch.

    Attributes:
        jobs: For each tensor that only stands in for pixels, by its `ref()`, what draws them.
    """

    def __init__(self, renderer: OpenCV) -> None:
        self._renderer = renderer
        self.jobs: dict[Any, Job] = {}

    def draw_image(self, image: LazyImage) -> tf.Tensor:
        job = self._renderer.image_job(image, stackable=True)
        return reference.draw_image(image) if job is None else self._stand_in(job)

    def draw_masks(self, masks: LazyMasks) -> tf.Tensor:
        job = self._renderer.masks_job(masks, stackable=True)
        return reference.draw_masks(masks) if job is None else self._stand_in(job)

    def _stand_in(self, job: Job) -> tf.Tensor:
        blank = tf.zeros(job.shape, job.spec.dtype)
        blank.set_shape(job.spec.shape)
        self.jobs[blank.ref()] = job
        return blank


def _parts(image: LazyImage) -> Iterator[LazyImage]:
    """The image, and all that it is made of."""
    yield image
    for part in image.source:
        for inner in part if isinstance(part, list | tuple) else [part]:
            if isinstance(inner, LazyImage):
                yield from _parts(inner)


def _problem(image: LazyImage) -> str | None:
    stored = image.source.image if isinstance(image.source, lazy.Stored) else None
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
