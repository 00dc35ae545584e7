"""Reads many records with one set of ops, which saves a tenth of a pipeline's time.

It joins the records' lists end to end, and validates them as one record, along with each record's
list lengths. If that fails it gives no cause, and the caller falls back on `read_one`.
"""

import dataclasses
from collections.abc import Sequence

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
    """Returns whether the options ask only for boxes, labels, masks and keypoints."""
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
        """Returns the rows of `[R]` records. Each tensor has a leading axis of `R`."""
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
        found = [*checks.check_framing(each, options), *checks.check_storage(each), *objects.checks]
        found += checks.check_lengths(each, options)
        found += _check_hidden_errors(each, joined, options)
        if options.num_keypoints:
            found += optional_checks.check_keypoints(joined, options, classes)
        if options.masks:
            mask_sizes, wrong = _mask_sizes(each, options)
            found += [report.Check(failed, "", {}) for failed in wrong]
        names = {
            key: _last_values(each.lists[f], each.count[f]) for key, f in handlers.NAMES.items()
        }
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
        """Returns the row of one record, including one that `read_all` cannot read."""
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
        size = report.summarize([checks.check_image(header, self._single.options)]).enforce(
            header.size
        )
        return tf.concat([tf.cast(size, tf.int32), [header.format]], 0)

    def finish(self, row: Row, header: tf.Tensor, origin: asserts.Text | None) -> reader.Parsed:
        """Returns the parsed record of a row, given its image's `header`."""
        (data, in_pixels, *columns), options, size = row, self._single.options, header[:2]
        if options.masks:
            *columns, pngs, numbers, mask_rows, mask_size = columns
            differs = (mask_size > 0) & tf.not_equal(mask_size, _pack_size(tf.cast(size, tf.int64)))
            size = report.summarize([report.Check(differs, "", {})]).enforce(size)
        image = codecs.EncodedImage(data, size, header[2], options.use_tensorflow_io)
        sample = dict(zip((*handlers.NAMES, *self._lists), columns, strict=True))
        sample |= {key: rows.from_variant(sample[key], spec) for key, spec in self._lists.items()}
        sample[fields.AREA] *= tf.where(in_pixels, 1.0, assembly.count_pixels(image.size))
        sample[fields.ORIGINAL_SHAPE] = image.size
        masks = None
        if options.masks:
            pngs, numbers, mask_rows = map(rows.from_variant, (pngs, numbers, mask_rows), _MASKS)
            masks = StoredMasks(pngs, numbers, mask_rows, image.size)
        return reader.Parsed(sample, image, masks, reader.make_name_builder(origin, sample))


def _mask_sizes(each: parsing.RecordLists, options: Options) -> tuple[tf.Tensor, list[tf.Tensor]]:
    """Returns the size of each record's masks, or 0 for none, and the checks that failed."""
    counts = each.count[schema.MASK]
    sizes, whole = headers.png_sizes(each.lists[schema.MASK])
    numbers = _pack_size(sizes)
    last = _last_values(numbers, counts)
    pixels = _last_values(tf.reduce_prod(tf.cast(sizes, tf.float64), 1), counts)
    return last, [
        tf.not_equal(counts, each.boxes),
        ~whole
        | (tf.reduce_max(sizes, 1) >= 2**31)
        | tf.not_equal(numbers, tf.repeat(last, counts)),
        pixels * tf.cast(counts, tf.float64) > options.max_mask_bytes,
    ]


def _pack_size(size: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(size * [2**31, 1], -1)


def _check_hidden_errors(
    each: parsing.RecordLists, joined: parsing.RecordLists, options: Options
) -> list[report.Check]:
    """Checks what joining would hide.

    That is a missing image, ids where other records have text, and keypoints for only some boxes.
    """
    has_ids_only = (each.count[schema.IMAGE_LABEL] > 0) & (each.count[schema.IMAGE_TEXT] < 1)
    hidden = [each.count[schema.ENCODED] < 1, has_ids_only & (joined.count[schema.IMAGE_TEXT] > 0)]
    if options.num_keypoints:
        full = each.boxes * options.num_keypoints
        counts = (each.count[key] for key in schema.KEYPOINTS)
        hidden += [(count > 0) & tf.not_equal(count, full) for count in counts]
    return [report.Check(failed, "", {}) for failed in hidden]


def _last_values(values: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    """Returns each record's last value, or 0 or "" if it has none."""
    listed = tf.concat([tf.zeros([1], values.dtype), values], 0)
    return tf.gather(listed, tf.cumsum(counts) * tf.sign(counts))
