"""Reads many records with the ops that one would take, which saves a tenth of a pipeline's time.

Records that store the same lists are valid if the lengths in each are, and if their lists, joined
end to end, make one valid record. If not, the attempt fails without saying why, and the caller
turns to `read_one`.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import assembly, handlers, parsing, reader
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import checks, optional_checks, report
from detection_ops.engine import rows
from detection_ops.images import codecs, headers
from detection_ops.images.masks import StoredMasks
from detection_ops.records import schema

Row = Sequence[tf.Tensor]
"""A valid record as scalars: its image, whether its areas are in pixels, its names and lists.

With masks there follow their files, numbers and rows, and their size if that is still unchecked.
"""

_INTEGERS = (fields.CLASSES, fields.DIFFICULT, fields.IMAGE_CLASSES)
_CLASS_LISTS = (fields.VERIFIED_NEG_CLASSES, fields.NOT_EXHAUSTIVE_CLASSES)
_LISTS = {
    fields.BOXES: tf.TensorSpec([None, 4]),
    **dict.fromkeys((fields.WEIGHTS, fields.AREA, fields.IMAGE_CONFIDENCES), tf.TensorSpec([None])),
    **dict.fromkeys((fields.IS_CROWD, fields.GROUP_OF), tf.TensorSpec([None], tf.bool)),
    **dict.fromkeys((*_INTEGERS, *_CLASS_LISTS), tf.TensorSpec([None], tf.int64)),
}
_MASKS = (
    tf.TensorSpec([None], tf.string),
    tf.TensorSpec([None] * 3),
    tf.TensorSpec([None], tf.int32),
)


def can_read(options: Options) -> bool:
    """Whether no more than boxes, labels, masks and keypoints are asked for."""
    usual = Options(masks=options.masks, num_keypoints=options.num_keypoints)
    return options.features() == usual.features() and not (
        options.expand_hierarchy or options.own_fields or options.resize_masks
    )


class BulkReader:
    """Turns records into rows, and a row into what `SampleReader.read` gives."""

    def __init__(self, single: reader.SampleReader) -> None:
        self._single, self._lists = single, dict(_LISTS)
        if single.options.masks:
            self._lists[fields.MASK_WEIGHTS] = tf.TensorSpec([None])
        if count := single.options.num_keypoints:
            self._lists[fields.KEYPOINTS] = tf.TensorSpec([None, count, 2])
            self._lists[fields.KEYPOINT_VISIBILITIES] = tf.TensorSpec([None, count], tf.bool)

    def read_all(self, records: tf.Tensor) -> Row:
        """The rows of `[R]` records, each tensor with a leading axis."""
        options, classes = self._single.options, self._single.classes
        # Image sizes are not known yet. Only "mend" needs them, and areas, which `finish` scales.
        size, on_bad_box = tf.constant([1, 1]), options.on_bad_box.replace("mend", "error")
        options = dataclasses.replace(options, on_bad_box=on_bad_box, on_uneven_lists="error")
        features = options.features()
        features.pop(schema.NUMERIC_MASK, None)
        each = parsing.parse_joined(records, features, options.max_record_bytes)
        joined = dataclasses.replace(each, counts=tf.reduce_sum(each.counts, 0))
        unlimited = dataclasses.replace(options, max_objects=2**31)
        objects = checks.ObjectChecks(joined, size, unlimited, classes)
        found = [*checks.framing(each, options), *checks.storage(each), *objects.checks]
        found += [*checks.lengths(each, options), *_differences(each, joined)]
        if options.num_keypoints:
            found += optional_checks.keypoints(joined, options, classes)
            found += _some_or_all(each, schema.KEYPOINTS, each.boxes * options.num_keypoints)
        if options.masks:
            mask_sizes, wrong = _mask_sizes(each, options)
            found += [report.Check(failed, "", {}) for failed in wrong]
        names = {key: _lasts(each.lists[f], each.count[f]) for key, f in handlers.NAMES.items()}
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
        boxes = [rows.to_variant(sample[key], cuts.get(key, of_objects)) for key in self._lists]
        if options.masks:
            stored = splits(each.boxes)
            own = tf.range(stored[-1]) - tf.repeat(stored[:-1], each.boxes)
            boxes += [
                rows.to_variant(lists[schema.MASK], stored),
                rows.to_variant(tf.zeros([0, 0, 0]), stored * 0),
                rows.to_variant(tf.gather(own, sample[assembly.MASK_ROWS]), of_objects),
                mask_sizes,
            ]
        in_pixels = tf.fill(tf.shape(records), joined.count[schema.AREA] > 0)
        return [joined.lists[schema.ENCODED], in_pixels, *names.values(), *boxes]

    def read_one(self, record: tf.Tensor) -> Row:
        """The row of any valid record."""
        parsed = self._single.read(record, terse=True)
        names = [parsed.fields[key] for key in handlers.NAMES]
        boxes = [rows.to_variant(parsed.fields[key]) for key in self._lists]
        if masks := parsed.masks:
            boxes += map(rows.to_variant, (masks.pngs, masks.numbers, masks.rows))
            boxes.append(tf.constant(0, tf.int64))
        return [parsed.image.data, tf.constant(True), *names, *boxes]

    def read_header(self, data: tf.Tensor) -> tf.Tensor:
        """Checks a row's image, and returns its height, width and format as int32 `[3]`."""
        header = self._single.options.read_header(data, fast=True)
        size = report.summarize([checks.image(header, self._single.options)]).enforce(header.size)
        return tf.concat([tf.cast(size, tf.int32), [header.format]], 0)

    def finish(self, row: Row, header: tf.Tensor, origin: asserts.Text | None) -> reader.Parsed:
        """The record of a row, whose image has that `header`."""
        (data, in_pixels, *columns), options, size = row, self._single.options, header[:2]
        if options.masks:
            *columns, pngs, numbers, mask_rows, mask_size = columns
            differs = (mask_size > 0) & tf.not_equal(mask_size, _as_number(tf.cast(size, tf.int64)))
            size = report.summarize([report.Check(differs, "", {})]).enforce(size)
        image = codecs.EncodedImage(data, size, header[2], options.use_tensorflow_io)
        sample = dict(zip((*handlers.NAMES, *self._lists), columns, strict=True))
        sample |= {key: rows.from_variant(sample[key], spec) for key, spec in self._lists.items()}
        sample[fields.AREA] *= tf.where(in_pixels, 1.0, assembly.pixel_count(image.size))
        sample[fields.ORIGINAL_SHAPE] = image.size
        masks = None
        if options.masks:
            pngs, numbers, mask_rows = map(rows.from_variant, (pngs, numbers, mask_rows), _MASKS)
            masks = StoredMasks(pngs, numbers, mask_rows, image.size)
        return reader.Parsed(sample, image, masks, reader.namer(origin, sample))


def _some_or_all(each: parsing.Record, keys: Iterable[str], full: tf.Tensor) -> list[report.Check]:
    """That each record has a list whole or not at all. Their sum then tells that all are alike."""
    counts = (each.count[key] for key in keys)
    return [report.Check((count > 0) & tf.not_equal(count, full), "", {}) for count in counts]


def _mask_sizes(each: parsing.Record, options: Options) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """The one size of each record's masks, or 0 for none; and where anything is wrong with them."""
    counts = each.count[schema.MASK]
    sizes, whole = headers.png_sizes(each.lists[schema.MASK])
    numbers = _as_number(sizes)
    last = _lasts(numbers, counts)
    pixels = _lasts(tf.reduce_prod(tf.cast(sizes, tf.float64), 1), counts)
    return last, [
        tf.not_equal(counts, each.boxes),
        ~whole
        | (tf.reduce_max(sizes, 1) >= 2**31)
        | tf.not_equal(numbers, tf.repeat(last, counts)),
        pixels * tf.cast(counts, tf.float64) > options.max_mask_bytes,
    ]


def _as_number(size: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(size * [2**31, 1], -1)


def _differences(each: parsing.Record, joined: parsing.Record) -> list[report.Check]:
    """What joining would hide: a record without an image, or with ids where others have text."""
    has_ids_only = (each.count[schema.IMAGE_LABEL] > 0) & (each.count[schema.IMAGE_TEXT] < 1)
    hidden = (each.count[schema.ENCODED] < 1, has_ids_only & (joined.count[schema.IMAGE_TEXT] > 0))
    return [report.Check(failed, "", {}) for failed in hidden]


def _lasts(values: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Each record's last value, or else 0 or ""."""
    listed = tf.concat([tf.zeros([1], values.dtype), values], 0)
    return tf.gather(listed, tf.cumsum(counts) * tf.sign(counts))
