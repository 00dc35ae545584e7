"""A short run of a config: what its batches look like, and how fast they come."""

import contextlib
import dataclasses
import itertools
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from PIL import Image

from detection_ops import config as configs
from detection_ops import files as file_access
from detection_ops import layers, staging
from detection_ops.audit import demo, inputs, profiling
from detection_ops.audit.findings import counted
from detection_ops.drawing import grids, samples, scenes
from detection_ops.errors import DataError, UsageError

_DRAWN, _DRAWN_SIZE = 16, 400
_NAMED_BY = 200  # Records whose text names the classes, without a label map.
_ENOUGH_TO_TIME = 5
_PROFILED = 16


@dataclasses.dataclass(frozen=True)
class RunResult:
    """`startup` is the seconds to the first batch; `rate` is images a second."""

    first: Any
    batches: int
    images: int
    startup: float
    rate: float

    def __str__(self) -> str:
        rows = [
            (name, leaf.dtype.name, str(list(leaf.shape))) for name, leaf in _leaves(self.first)
        ]
        names, types = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [f"{name:<{names}}  {dtype:<{types}}  {shape}" for name, dtype, shape in rows]
        done = (
            f"{counted(self.images, 'image')} in {self.batches:,} batch{'es' * (self.batches != 1)}"
        )
        start = "after" if self.batches >= _ENOUGH_TO_TIME else "including"
        speed = f"{self.rate:,.1f} images a second, {start} {self.startup:.1f} s to the first batch"
        return "\n".join([*lines, "", f"{done}: {speed}."])


@contextlib.contextmanager
def prepared(
    path: file_access.Path, files: list[str], *, training: bool, label_map: Any
) -> Iterator[tuple[configs.Config, list[str] | None]]:
    """Yields a config and the files that replace its own. If neither has any, they are drawn."""
    config = configs.load(path, training=training, label_map=label_map)
    if files or config.files:
        yield config, files or None
        return
    if label_map is not None:
        raise UsageError("A label map needs its records. Name them with --input GLOB.")
    warnings.warn("Using drawn shapes, as no records were named. Pass --input GLOB.", stacklevel=3)
    decoder = _decoder(config)
    with staging.scratch_folder() as folder:
        drawn, names = demo.shapes(folder, decoder.reader.options.num_keypoints if decoder else 0)
        yield configs.load(path, training=training, label_map=names), drawn


def run(
    config: configs.Config, files: list[str] | None, *, batches: int, **options: Any
) -> RunResult:
    """Takes up to `batches` batches, with a bar on stderr. `options` go to `data.load`."""
    import tqdm

    if batches < 1:
        raise UsageError(f"batches must be 1 or more. Received: {batches}")
    began = time.perf_counter()
    first, sizes, times = None, [], []
    with tqdm.tqdm(total=batches, desc="Running", unit=" batches", leave=False) as bar:
        for batch in itertools.islice(config.dataset(files, **options), batches):
            times.append(time.perf_counter() - began)
            sizes.append(tf.nest.flatten(batch)[0].shape[0])
            first = batch if first is None else first
            bar.update()
    if not sizes:
        raise DataError("The records gave no batch. Check the files and the config's epochs.")
    # A few batches are all made ahead during the start, and would seem to take no time.
    steady = len(sizes) >= _ENOUGH_TO_TIME
    rate = sum(sizes[1:]) / (times[-1] - times[0]) if steady else sum(sizes) / times[-1]
    return RunResult(first, len(sizes), sum(sizes), times[0], rate)


def profile(config: configs.Config, files: list[str] | None) -> profiling.Profile:
    """Times each step on a few records from across the files."""
    decoder = _decoder(config)
    paths = file_access.match(files or config.files)
    records = inputs.spread(paths, _PROFILED, frame=decoder.frame if decoder else None)
    return profiling.profile(config.pipeline, [r.serialized for r in records], config.training)


def picture(result: RunResult, config: configs.Config, files: list[str] | None) -> Image.Image:
    """Draws up to 16 images of the first batch."""
    records, decoder = [], _decoder(config)
    if config.label_map is None:
        paths = file_access.match(files or config.files)
        with contextlib.suppress(DataError):  # Names are a nicety, and the batch was sound.
            records = inputs.spread(paths, _NAMED_BY, frame=decoder.frame if decoder else None)
    names = inputs.names_for(config.pipeline, records)
    head = tf.nest.map_structure(lambda leaf: leaf[:_DRAWN], result.first)
    found, _ = scenes.scenes(head, config.pipeline)
    pictures = [samples.paint(scene, names, _DRAWN_SIZE) for scene in found]
    return grids.grid(pictures, captions=[scene.name for scene in found])


def _decoder(config: configs.Config) -> layers.DecodeExample | None:
    steps = config.pipeline.flat_layers()
    return next((step for step in steps if isinstance(step, layers.DecodeExample)), None)


def _leaves(batch: Any) -> list[tuple[str, Any]]:
    """The tensors of a sample, or of `(images, targets)`, by name and with the images first."""
    if isinstance(batch, Mapping):
        return sorted(batch.items(), key=lambda item: (item[0] != "image", item[0]))
    if isinstance(batch, tuple):
        return [leaf for part in batch for leaf in _leaves(part)]
    return [("images", batch)]
