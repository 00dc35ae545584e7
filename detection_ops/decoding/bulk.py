"""Reads many records with the ops that one would take, which saves a tenth of a pipeline's time.

Records that store the same lists are valid if the lengths in each are, and if their lists, joined
end to end, make one valid record. If not, the attempt fails without saying why, and the caller
turns to `read_one`.
"""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import assembly, handlers, parsing, reader
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import checks, report
from detection_ops.engine import rows
from detection_ops.images import codecs
from detection_ops.records import schema

Row = Sequence[tf.Tensor]
"""A valid record as scalars: its image, whether its areas are in pixels, its names and lists."""

_INTEGERS = (fields.CLASSES, fields.DIFFICULT, fields.IMAGE_CLASSES)
_CLASS_LISTS = (fields.VERIFIED_NEG_CLASSES, fields.NOT_EXHAUSTIVE_CLASSES)
_LISTS = {
    fields.BOXES: tf.TensorSpec([None, 4]),
    **dict.fromkeys((fields.WEIGHTS, fields.AREA, fields.IMAGE_CONFIDENCES), tf.TensorSpec([None])),
    **dict.fromkeys((fields.IS_CROWD, fields.GROUP_OF), tf.TensorSpec([None], tf.bool)),
    **dict.fromkeys((*_INTEGERS, *_CLASS_LISTS), tf.TensorSpec([None], tf.int64)),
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
        # Image sizes are not known yet. Only "mend" needs them, and areas, which `finish` scales.
        size, on_bad_box = tf.constant([1, 1]), options.on_bad_box.replace("mend", "error")
        options = dataclasses.replace(options, on_bad_box=on_bad_box, on_uneven_lists="error")
        each = parsing.parse_joined(records, options.features(), options.max_record_bytes)
        joined = dataclasses.replace(each, counts=tf.reduce_sum(each.counts, 0))
        unlimited = dataclasses.replace(options, max_objects=2**31)
        objects = checks.Objects(joined, size, unlimited, classes)
        found = [*checks.framing(each, options), *checks.storage(each), *objects.checks]
        found += [*checks.lengths(each, options), *_differences(each, joined)]
        names = {key: _texts(each.lists[f], each.count[f]) for key, f in handlers.NAMES.items()}
        lists = {**objects.lists, **names, fields.ORIGINAL_SHAPE: size}
        sample = assembly.assemble(report.summarize(found).enforce(lists), options, classes)

        def splits(counts: tf.Tensor) -> tf.Tensor:
            return tf.concat([[0], tf.cumsum(counts)], 0)

        of_objects = splits(each.boxes)
        if assembly.KEPT in lists:
            of_objects = tf.gather(splits(tf.cast(lists[assembly.KEPT], tf.int32)), of_objects)
        cuts = {key: splits(each.count[feature]) for key, feature in handlers.IMAGE_LISTS.items()}
        by_text = (joined.count[schema.IMAGE_TEXT] > 0) & (classes is not None)
        texts, ids = each.count[schema.IMAGE_TEXT], each.count[schema.IMAGE_LABEL]
        cuts[fields.IMAGE_CLASSES] = splits(tf.where(by_text, texts, ids))
        boxes = [rows.to_variant(sample[key], cuts.get(key, of_objects)) for key in _LISTS]
        in_pixels = tf.fill(tf.shape(records), joined.count[schema.AREA] > 0)
        return [joined.lists[schema.ENCODED], in_pixels, *names.values(), *boxes]

    def read_one(self, record: tf.Tensor) -> Row:
        """The row of any valid record."""
        parsed = self._single.read(record, terse=True)
        names = [parsed.fields[key] for key in handlers.NAMES]
        boxes = [rows.to_variant(parsed.fields[key]) for key in _LISTS]
        return [parsed.image.data, tf.constant(True), *names, *boxes]

    def finish(self, row: Row, origin: asserts.Text | None) -> reader.Parsed:
        """Checks a row's image."""
        (data, in_pixels, *columns), options = row, self._single.options
        header = options.read_header(data, fast=True)
        size = report.summarize([checks.image(header, options)]).enforce(header.size)
        image = codecs.encoded_image(data, header._replace(size=size), options.use_tensorflow_io)
        sample = dict(zip((*handlers.NAMES, *_LISTS), columns, strict=True))
        sample |= {key: rows.from_variant(sample[key], spec) for key, spec in _LISTS.items()}
        sample[fields.AREA] *= tf.where(in_pixels, 1.0, assembly.pixel_count(image.size))
        sample[fields.ORIGINAL_SHAPE] = image.size
        return reader.Parsed(sample, image, None, reader.namer(origin, sample))


def _differences(each: parsing.Record, joined: parsing.Record) -> list[report.Check]:
    """What joining would hide: a record without an image, or with ids where others have text."""
    has_ids_only = (each.count[schema.IMAGE_LABEL] > 0) & (each.count[schema.IMAGE_TEXT] < 1)
    hidden = (each.count[schema.ENCODED] < 1, has_ids_only & (joined.count[schema.IMAGE_TEXT] > 0))
    return [report.Check(failed, "", {}) for failed in hidden]


def _texts(values: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Each record's one string, or ""."""
    return tf.gather(tf.concat([[""], values], 0), tf.cumsum(counts) * tf.sign(counts))
