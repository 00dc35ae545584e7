"""Runs a config for a few batches, to show what they look like and how fast they come."""

import contextlib
import itertools
import time
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf
from PIL import Image

from detection_ops import config as configs
from detection_ops import files as file_access
from detection_ops import staging
from detection_ops.audit import demo, inputs, profiling
from detection_ops.drawing import grids, samples, scenes
from detection_ops.errors import DataError, UsageError, counted
from detection_ops.progress import show_progress

_DRAWN, _DRAWN_SIZE = 16, 400
_NAMED_BY = 200  # Records whose text names the classes, without a label map.
_ENOUGH_TO_TIME = 5
_PROFILED = 16


@contextlib.contextmanager
def prepare(
    path: str, files: list[str], split: str | None, **options: Any
) -> Iterator[tuple[configs.Config, inputs.Records | None]]:
    """Yields a config and the records that replace its own. Without any, it draws shapes."""
    config, records = inputs.load_with_config(path, files, split, **options)
    if files or config.files:
        yield config, records or None
        return
    if "label_map" in options:
        raise UsageError("A label map needs its records. Name them with --input GLOB.")
    warnings.warn("Using drawn shapes, as no records were named. Pass --input GLOB.", stacklevel=3)
    decoder = inputs.find_decoder(config.pipeline)
    with staging.scratch_folder() as folder:
        drawn, names = demo.write_shapes(
            folder, decoder.reader.options.num_keypoints if decoder else 0
        )
        yield configs.load(path, **options, label_map=names), drawn


def run(config: configs.Config, files: Any, *, batches: int, **options: Any) -> tuple[Any, str]:
    """Returns the first batch, and a text of its shapes and speed. `options` go to `load`."""
    began = time.perf_counter()
    first, sizes, times = None, [], []
    with show_progress("Running", total=batches, unit=" batches", leave=False) as bar:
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
    rows = [(name, leaf.dtype.name, list(leaf.shape)) for name, leaf in _name_tensors(first)]
    names, types = (max(len(row[column]) for row in rows) for column in (0, 1))
    table = "\n".join(f"{name:<{names}}  {dtype:<{types}}  {shape}" for name, dtype, shape in rows)
    noun = "batch" if len(sizes) == 1 else "batches"
    done = f"{counted(sum(sizes), 'image')} in {len(sizes):,} {noun}"
    start = f"{'after' if steady else 'including'} {times[0]:.1f} s to the first batch"
    return first, f"{table}\n\n{done}: {rate:,.1f} images per second, {start}."


def profile(config: configs.Config, files: Any) -> str:
    """Times each step on a few records from across the files."""
    records = [record.serialized for record in _take_records(config, files, _PROFILED)]
    return profiling.profile(config.pipeline, records, config.training)


def draw_batch(batch: Any, config: configs.Config, files: Any) -> Image.Image:
    """Draws up to 16 images of a batch."""
    records = []
    if config.label_map is None:
        with contextlib.suppress(DataError):  # Names are optional, and the batch was valid.
            records = _take_records(config, files, _NAMED_BY)
    names = inputs.get_class_names(config.pipeline, records)
    found, _ = scenes.to_scenes(tf.nest.map_structure(lambda x: x[:_DRAWN], batch), config.pipeline)
    pictures = [samples.paint(scene, names, _DRAWN_SIZE) for scene in found]
    return grids.grid(pictures, captions=[scene.name for scene in found])


def _take_records(config: configs.Config, files: Any, count: int) -> list[Any]:
    frame = getattr(inputs.find_decoder(config.pipeline), "frame", None)
    return inputs.take_records(files or file_access.match(config.files), count, frame=frame)


def _name_tensors(batch: Any) -> list[tuple[str, Any]]:
    """Returns the named tensors of a sample or of `(images, targets)`, the images first."""
    if isinstance(batch, Mapping):
        return sorted(batch.items(), key=lambda item: (item[0] != "image", item[0]))
    if isinstance(batch, tuple):
        return [leaf for part in batch for leaf in _name_tensors(part)]
    return [("images", batch)]
