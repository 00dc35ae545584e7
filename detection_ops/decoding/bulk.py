"""Reads many records with the ops that one would take, which saves a tenth of a pipeline's time.

Records that all store the same lists are sound if their lists, joined end to end, make one sound
record. So the same rules judge them. If anything is amiss the whole attempt fails, without saying
why, and the caller turns to `read_one`.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import assembly, parsing, reader
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import checks, report
from detection_ops.engine import rows
from detection_ops.images import codecs, headers
from detection_ops.records import schema

Row = Sequence[tf.Tensor]
"""A sound record as scalars: its image, whether its areas are in pixels yet, its names, and its
lists, boxed."""

_CLASS_LISTS = (fields.VERIFIED_NEG_CLASSES, fields.NOT_EXHAUSTIVE_CLASSES)
_LISTS = {
    fields.BOXES: tf.TensorSpec([None, 4]),
    **dict.fromkeys((fields.WEIGHTS, fields.AREA, fields.IMAGE_CONFIDENCES), tf.TensorSpec([None])),
    **dict.fromkeys((fields.IS_CROWD, fields.GROUP_OF), tf.TensorSpec([None], tf.bool)),
    **dict.fromkeys(
        (fields.CLASSES, fields.DIFFICULT, fields.IMAGE_CLASSES, *_CLASS_LISTS),
        tf.TensorSpec([None], tf.int64),
    ),
}
_IMAGE_LISTS = {
    fields.IMAGE_CONFIDENCES: schema.IMAGE_CONFIDENCE,
    fields.VERIFIED_NEG_CLASSES: schema.NEGATIVES,
    fields.NOT_EXHAUSTIVE_CLASSES: schema.NOT_EXHAUSTIVE,
}


def can_read(options: Options) -> bool:
    """Whether only boxes and labels are asked for."""
    return options.features() == Options().features() and not (
        options.expand_hierarchy or options.own_fields
    )


class BulkReader:
    """Turns records into rows, and a row into what `SampleReader.read` gives."""

    def __init__(self, single: reader.SampleReader) -> None:
        self._single = single

    def read_all(self, records: tf.Tensor) -> Row:
        """The rows of `[R]` records, each tensor with a leading axis."""
        options, classes = self._single.options, self._single.classes
        joined, splits = parsing.parse_joined(records, options.features(), options.max_record_bytes)
        counts = {key: each[1:] - each[:-1] for key, each in splits.items()}
        # Image sizes are not known yet. Only mending needs them, and areas, which `finish` scales.
        size = tf.constant([1, 1])
        on_bad_box = options.on_bad_box.replace("mend", "error")
        strict = dataclasses.replace(
            options, on_bad_box=on_bad_box, on_uneven_lists="error", max_objects=2**31
        )
        objects = checks.Objects(joined, size, strict, classes)
        names = {key: _texts(joined.lists[f], counts[f]) for key, f in reader.NAMES.items()}
        lists = {**objects.result(), **names, fields.ORIGINAL_SHAPE: size}
        sound = ~report.any_broken(objects.verdicts) & _are_alike(joined, counts, options)
        sample = assembly.assemble(_if_sound(sound, lists), strict, classes)

        of_objects = splits[schema.CORNERS[0]]
        if assembly.KEPT in lists:
            kept = tf.cumsum(tf.cast(lists[assembly.KEPT], tf.int32))
            of_objects = tf.gather(tf.concat([[0], kept], 0), of_objects)
        by_text = (joined.count[schema.IMAGE_TEXT] > 0) & (classes is not None)
        cuts = {key: splits[feature] for key, feature in _IMAGE_LISTS.items()}
        cuts[fields.IMAGE_CLASSES] = tf.where(
            by_text, splits[schema.IMAGE_TEXT], splits[schema.IMAGE_LABEL]
        )
        boxes = [rows.boxed(sample[key], cuts.get(key, of_objects)) for key in _LISTS]
        in_pixels = tf.fill(tf.shape(records), joined.count[schema.AREA] > 0)
        return [joined.lists[schema.ENCODED], in_pixels, *names.values(), *boxes]

    def read_one(self, record: tf.Tensor) -> Row:
        """The row of any sound record."""
        parsed = self._single.read(record, terse=True)
        names = [parsed.fields[key] for key in reader.NAMES]
        boxes = [rows.boxed(parsed.fields[key]) for key in _LISTS]
        return [parsed.image.data, tf.constant(True), *names, *boxes]

    def finish(self, row: Row, origin: asserts.Text | None) -> reader.Parsed:
        """Checks a row's image."""
        (data, in_pixels, *columns), options = row, self._single.options
        header = headers.read_header_fast(
            data, max_pixels=options.max_pixels, use_tensorflow_io=options.use_tensorflow_io
        )
        size = _if_sound(tf.equal(header.error, headers.VALID), header.size)
        image = codecs.encoded_image(data, header._replace(size=size), options.use_tensorflow_io)
        sample = dict(zip((*reader.NAMES, *_LISTS), columns, strict=True))
        sample |= {key: rows.unboxed(sample[key], spec) for key, spec in _LISTS.items()}
        sample[fields.AREA] *= tf.where(in_pixels, 1.0, assembly.pixel_count(image.size))
        sample[fields.ORIGINAL_SHAPE] = image.size
        return reader.Parsed(sample, image, None, reader.namer(origin, sample))


def _are_alike(joined: parsing.Record, counts: dict[str, tf.Tensor], options: Options) -> tf.Tensor:
    """Whether each record is framed well, and has each list if any has."""
    boxes, texts, ids = (
        counts[key] for key in (schema.CORNERS[0], schema.IMAGE_TEXT, schema.IMAGE_LABEL)
    )
    per_object = tf.stack([counts[key] for key in checks.PER_OBJECT if key in counts])
    holds = [
        joined.is_example,
        tf.equal(counts[schema.ENCODED], 1),
        tf.stack([counts[key] for key in reader.NAMES.values()]) <= 1,
        boxes <= min(options.max_objects, 2**31 - 1),
        tf.equal(per_object, boxes * tf.sign(tf.reduce_max(per_object, 1, keepdims=True))),
        (texts > 0) | tf.equal(ids * joined.count[schema.IMAGE_TEXT], 0),
    ]
    return tf.reduce_all(tf.concat([tf.reshape(each, [-1]) for each in holds], 0))


def _texts(values: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Each record's one string, or ""."""
    return tf.gather(tf.concat([[""], values], 0), tf.cumsum(counts) * tf.sign(counts))


def _if_sound(sound: tf.Tensor, value: Any) -> Any:
    return report.Outcome.tersely(sound).enforce(value)
