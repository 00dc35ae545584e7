"""Tiled inference inside an export: cuts the image, detects in batches and merges the results."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields, layers
from detection_ops.engine import batching
from detection_ops.engine.kinds import Sample
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import resample
from detection_ops.engine.view import to_float
from detection_ops.errors import UsageError
from detection_ops.export import merging
from detection_ops.export.detector import BOXES, CLASSES, COUNT, KEYPOINTS, SCORES, Detector
from detection_ops.export.preprocessing import Preprocessor, step_name
from detection_ops.layers import arguments, composer
from detection_ops.layers.sample_layer import Zoom
from detection_ops.ops.map_fn import static_or_dynamic_map_fn

_CORNERS = fields.DETECTION_ORIENTED_BOXES
_TILE = "tile"
_SAME_SCALE = (1, Zoom(1, reshapes=False))


@dataclasses.dataclass(frozen=True)
class Tiles:
    """How `saved_model` cuts an image. Each tile goes through the pipeline as an image would.

    Args:
        size: A tile's side or `(height, width)`, in pixels of the image. The last tiles move back
            to end on its edges. By default that of the pipeline's `RandomTile`.
        overlap: The fraction of a tile that the next one covers too.
        batch_size: Tiles per call of the model.
        whole_image: Whether to add one pass over the whole image, for objects larger than a tile.
        merge: "seams" compares boxes of different tiles by their IoU where both tiles see. A box
            that a seam cuts has half its score, and is joined with its matches if it is still the
            best. "ios" joins any boxes by their intersection over the smaller one, as SAHI does by
            default. "nms" is plain NMS.
        threshold: The overlap from which two boxes of one class are one object.

    Example:
        >>> export.Tiles(512, overlap=0.25).size
        (512, 512)
    """

    size: Any = None
    overlap: float = 0.2
    _: dataclasses.KW_ONLY
    batch_size: int = 8
    whole_image: bool = False
    merge: str = "seams"
    threshold: float = 0.5

    def __post_init__(self) -> None:
        if self.size is not None:
            object.__setattr__(self, "size", tuple(arguments.size(self.size)))
        if arguments.fraction(self.overlap, "overlap") > 0.9:
            raise arguments.refuse("overlap", "at most 0.9", self.overlap)
        arguments.integer(self.batch_size, "batch_size")
        arguments.one_of(self.merge, "merge", merging.METHODS)
        arguments.fraction(self.threshold, "threshold")


def choose_tiles(pipeline: layers.Pipeline, given: Any) -> Tiles | None:
    """Returns the `given` tiles, or those that show objects at their size in training."""
    if not isinstance(given, Tiles | bool | None):
        raise UsageError(f"`tiles` must be an export.Tiles or False. Received: tiles={given!r}")
    if given is False:
        return None
    if isinstance(given, Tiles) and given.size:
        return given
    steps = composer.flatten([pipeline], composer.Group)
    tile = next((step for step in steps if isinstance(step, layers.RandomTile)), None)
    fix = "Pass tiles=export.Tiles(size) (--tile_size), with a size in pixels of the source image."
    if tile is None:
        if given is None and _is_trained_on_tiles(pipeline):
            raise UsageError(
                "The config has random_tile for training only, and a model that was trained on "
                f"tiles fails on a shrunk image. {fix} Or pass tiles=False (--notiles)."
            )
        if given is None:
            return None
        raise UsageError(f"The pipeline has no RandomTile that gives the size of a tile. {fix}")
    for step in steps[: steps.index(tile)]:
        if isinstance(step, layers.SampleLayer) and step.max_zoom(False) not in _SAME_SCALE:
            raise UsageError(
                f"{step_name(step)} may resize the image before RandomTile, so the part of the "
                f"source that a tile covers is unknown. {fix}"
            )
    if not isinstance(given, Tiles):  # A tile that is only one choice leaves whole images too.
        given = Tiles(whole_image=tile not in pipeline.flat_layers())
    return dataclasses.replace(given, size=tile.size)


def refuse_tiles(pipeline: layers.Pipeline, tiles: Any, target: str) -> None:
    """Raises `UsageError` if an export to `target`, which cannot cut tiles, would need them."""
    if tiles or (tiles is None and _is_trained_on_tiles(pipeline)):
        raise UsageError(
            f"A model that was trained on tiles needs them, and {target} cannot cut an image into "
            "tiles. Export a SavedModel, or cut them yourself and pass tiles=False (--notiles)."
        )


def _is_trained_on_tiles(step: Any) -> bool:
    if isinstance(step, layers.RandomTile) or getattr(step, "trained_on_tiles", False):
        return True
    return isinstance(step, composer.Group) and any(map(_is_trained_on_tiles, step.layers))


def make_grid(tiles: Tiles, size: tf.Tensor) -> merging.Grid:
    """Returns the tiles of an image of int32 `size`."""
    steps = [side - int(tiles.overlap * side) for side in tiles.size]
    sides = tf.minimum(tiles.size, size)
    counts = -((sides - size) // steps) + 1
    ys, xs = (tf.minimum(tf.range(counts[n]) * steps[n], size[n] - sides[n]) for n in (0, 1))
    starts = tf.reshape(tf.stack(tf.meshgrid(ys, xs, indexing="ij"), 2), [-1, 2])
    full_image = tf.pad(size[None], [[0, 0], [2, 0]])
    windows = tf.concat([tf.concat([starts, starts + sides], 1), full_image], 0)
    reach = max(math.ceil(side / step) for side, step in zip(tiles.size, steps, strict=True))
    return merging.Grid(to_float(windows), counts, reach)


class TiledDetector(Preprocessor):
    """A `Preprocessor` whose methods return whole images' detections, padded to the most."""

    def __init__(
        self, pipeline: layers.Pipeline, detector: Detector, tiles: Tiles, label_map: Any = None
    ) -> None:
        super().__init__(pipeline, label_map)
        self._detector, self._tiles = detector, tiles
        self._plain = Preprocessor(pipeline)
        self._detect = tf.function(
            self._detect_tiles, [tf.TensorSpec([None, None, None, 3], tf.uint8)], autograph=False
        )
        self.detect_image = tf.function(
            self._detect_image, [tf.TensorSpec([None, None, 3], tf.uint8)], autograph=False
        )

    def _map(self, begin: Callable[[tf.Tensor, asserts.Text], Plan], batch: tf.Tensor) -> Sample:
        def detect(index: tf.Tensor) -> Sample:
            plan = begin(batch[index], lambda: asserts.join("input_tensor[", index, "]"))
            return self.detect_image(plan.render()[fields.IMAGE])

        table = fields.table([fields.Field(CLASSES, padding=-1)])
        return batching.map_padded(detect, tf.range(tf.shape(batch)[0]), table)

    def _detect_tiles(self, tiles: tf.Tensor) -> Sample:
        token = resample.shrink_in_bands.set(True)  # A large image must not become floats at once.
        try:
            return self._detector(self._plain.pixels(tiles))
        finally:
            resample.shrink_in_bands.reset(token)

    def _detect_unpadded(self, tiles: tf.Tensor, numbers: tf.Tensor) -> Sample:
        found = dict(self._detect(tiles))
        real = tf.where(tf.sequence_mask(found.pop(COUNT), tf.shape(found[SCORES])[1]))
        rows = {key: tf.gather_nd(value, real) for key, value in found.items()}
        return rows | {_TILE: tf.gather(numbers, real[:, 0])}

    def _detect_image(self, image: tf.Tensor) -> Sample:
        tiles, size = self._tiles, tf.shape(image)[:2]
        grid = make_grid(tiles, size)
        total = tf.reduce_prod(grid.counts)
        batches = -(-total // tiles.batch_size)

        def cut(number: tf.Tensor) -> tf.Tensor:
            start, end = tf.split(tf.cast(grid.windows[number], tf.int32), 2)
            return resample.read_window(image, start, end - start, None)

        def detect_batch(index: tf.Tensor) -> Sample:
            first, is_whole = index * tiles.batch_size, index >= batches
            numbers = first + tf.range(tf.clip_by_value(total - first, 1, tiles.batch_size))
            cuts = tf.cond(
                is_whole, lambda: image[None], lambda: static_or_dynamic_map_fn(cut, numbers)
            )
            return self._detect_unpadded(cuts, tf.where(is_whole, total, numbers))

        passes = batches + tf.cast(tiles.whole_image & (total > 1), tf.int32)
        return self._merge(merging.map_and_concat(detect_batch, passes), grid, to_float(size))

    def _merge(self, found: Sample, grid: merging.Grid, size: tf.Tensor) -> Sample:
        numbers = found.pop(_TILE)
        start, end = tf.split(tf.gather(grid.windows, numbers), 2, 1)
        boxes = found[BOXES] * tf.tile(end - start, [1, 2]) + tf.tile(start, [1, 2])
        for key in found.keys() & {KEYPOINTS, _CORNERS}:
            found[key] = (found[key] * (end - start)[:, None] + start[:, None]) / size
        corners = found[_CORNERS] * size if _CORNERS in found else None
        given = merging.TileDetections(boxes, found[SCORES], found[CLASSES], numbers, corners)
        grows = not found.keys() & {_CORNERS, fields.DETECTION_MASKS}
        rows, boxes, scores = merging.merge(
            given, grid, self._tiles.merge, self._tiles.threshold, grows
        )
        kept = {key: tf.gather(value, rows) for key, value in found.items()}
        return kept | {BOXES: boxes / tf.tile(size, [2]), SCORES: scores, COUNT: tf.size(rows)}
