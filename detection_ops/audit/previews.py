"""Draws records before and after augmentation."""

import dataclasses
import os
from typing import Any

import tensorflow as tf
from PIL import Image

from detection_ops import layers
from detection_ops.audit import inputs, stored
from detection_ops.audit.inputs import Files, Inputs
from detection_ops.audit.stored import StoredRecord
from detection_ops.datasets.annotations import make_printable
from detection_ops.decoding.label_map import LabelMap
from detection_ops.decoding.reader import PARSER_ERRORS
from detection_ops.drawing import grids, samples, scenes
from detection_ops.errors import DataError, UsageError
from detection_ops.layers import composer
from detection_ops.layers.base import call_with_options
from detection_ops.layers.context import Input

_ROWS, _PLAIN = 4, 12


def preview(
    files: Files | None = None,
    *,
    label_map: Any = None,
    config: Any = None,
    training: bool = True,
    masks: bool | None = None,
    num_keypoints: int | None = None,
    count: int | None = None,
    start: int = 0,
    draws: int = 3,
    seed: int = 0,
    size: int = 400,
    encoding: str | None = None,
    split: str | None = None,
) -> Image.Image:
    """Draws records, and beside each what a pipeline makes of it. A notebook shows it inline.

    An invalid record among them raises `DataError`.

    Args:
        files: As in `check`, like `label_map`, `masks`, `num_keypoints`, `encoding` and `split`.
        config: A config (its path or name, or a `Config`) or a pipeline. Without one, only the
            records are drawn.
        training: Whether to augment, or to do what evaluation does.
        count: How many records, taken from the files in turn: by default 4 with a config, else 12.
        start: The first record to take from each file.
        draws: How many random results to show of each record, in training.
        seed: The same seed draws the same picture.
        size: The longer side of each image, in pixels.

    Example:
        >>> audit.preview("train-*.tfrecord", count=1, size=100).width  # With a margin of 10.
        120
    """
    count = (_PLAIN if config is None else _ROWS) if count is None else count
    least = {"count": (count, 1), "start": (start, 0), "draws": (draws, 1), "size": (size, 1)}
    for name, (value, lowest) in least.items():
        if value < lowest:
            raise UsageError(f"{name} must be {lowest} or more. Received: {value}")
    extras = {"masks": masks, "num_keypoints": num_keypoints}
    given = inputs.resolve(files, label_map, config, training, encoding, split, **extras)
    mixed = composer.count_inputs([given.pipeline]) if given.pipeline and training else 1
    records = inputs.take_records(given.records, max(count, mixed), start, given.frame)
    if not records:
        raise UsageError(f"No file has a record {start}. Records count from 0; start earlier.")
    decoder = _add_label_map(given, records).get_decoder(stored.detect_options(records))
    names = inputs.get_class_names(decoder, records)
    before = [samples.paint(_decode(decoder, record), names, size) for record in records[:count]]
    for record in records[count:]:  # These are only mixed in, but an error in one needs its name.
        _decode(decoder, record)
    captions = [_caption(record) for record in records[:count]]
    if given.pipeline is None:
        return grids.grid(before, captions=captions)

    pipeline = given.pipeline if given.decoder else layers.Pipeline([decoder, given.pipeline])
    names, draws = inputs.get_class_names(pipeline, records), draws if training else 1
    pictures, texts = [], []
    for row, caption in enumerate(captions):
        for_row = [
            _run_pipeline(pipeline, records, row, draw, training, seed) for draw in range(draws)
        ]
        pictures += [before[row], *(samples.paint(scene, names, size) for scene in for_row)]
        mode = "training" if training else "evaluation"
        texts += [caption, *(f"{mode}, {x.pixels.shape[1]} x {x.pixels.shape[0]}" for x in for_row)]
    return grids.grid(pictures, captions=texts, columns=1 + draws)


def _add_label_map(given: Inputs, records: list[StoredRecord]) -> Inputs:
    """Makes a label map for records that store their classes only as text."""
    labels = [label for record in records for label in record.labels]
    if given.label_map or not any(text and number is None for text, number in labels):
        return given
    texts = sorted({text for text, _ in labels if text})
    return dataclasses.replace(given, label_map=LabelMap.from_names(dict(enumerate(texts, 1))))


def _to_input(record: StoredRecord) -> Input:
    frame = None if record.frame is None else tf.constant(record.frame)
    return Input(
        tf.constant(record.serialized), lambda: tf.constant(make_printable(record.place)), frame
    )


def _decode(decoder: layers.DecodeExample, record: StoredRecord) -> scenes.Scene:
    try:
        sample, _ = composer.process(decoder, lambda _: _to_input(record), False, None)
    except PARSER_ERRORS:
        errors = decoder.reader.findings(record.serialized, frame=record.frame, decode=True)
        if not errors:
            raise
        name = f" ({record.name})" if record.name else ""
        said = f"{record.place}{name}: {errors[0].message} [{errors[0].code}]"
        raise DataError(make_printable(said)) from None
    return scenes.to_scenes(sample)[0][0]


def _run_pipeline(
    pipeline: layers.Pipeline,
    records: list[StoredRecord],
    row: int,
    draw: int,
    training: bool,
    seed: int,
) -> scenes.Scene:
    """Runs the pipeline on `records[row]`. A mixing step takes its samples from the others."""
    others = records[row + 1 :] + records[:row] or records

    def input_at(index: int) -> Input:
        return _to_input(others[(index - 1 + draw) % len(others)] if index else records[row])

    head, tail = pipeline.split()
    pair = tf.constant([seed, row << 32 | draw], tf.int64) if training else None
    x, _ = composer.process(head, input_at, training, pair, pad_masks=bool(tail))
    if tail:
        x = tf.nest.map_structure(lambda leaf: leaf[None], x)
    for layer in tail:
        x = call_with_options(layer, x, training=training, seed=pair)
    return scenes.to_scenes(x, pipeline)[0][0]


def _caption(record: StoredRecord) -> str:
    if record.index is None:
        return os.path.basename(record.path)
    place = f"{os.path.basename(record.path).split('.')[0]} #{record.index}"
    return f"{record.name} · {place}" if record.name else place
