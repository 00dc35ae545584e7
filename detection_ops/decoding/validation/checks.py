"""Validates a record's image, boxes and labels against `rules`, with ops that cannot fail.

This runs on every record, so it uses few ops: values that only a message needs are in lambdas.
`check_framing`, `check_storage` and `check_lengths` also take many records at once.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import assembly, handlers, parsing
from detection_ops.decoding.lookup import AMBIGUOUS, ClassTables
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import rules
from detection_ops.decoding.validation.report import Check
from detection_ops.decoding.validation.rules import check
from detection_ops.images import headers
from detection_ops.records import schema

_TYPE_NAMES = {0x0A: "bytes_list", 0x12: "float_list", 0x1A: "int64_list"}
_SINGLE = (*schema.IMAGE, schema.SHA256, schema.HEIGHT, schema.WIDTH, schema.CONTEXT_LENGTH)
_REQUIRED = (*schema.CORNERS, schema.TEXT, schema.LABEL, schema.DP_NUM)
_FLAGS = (schema.IS_CROWD, schema.GROUP_OF, schema.DIFFICULT)
_OPTIONAL = (schema.WEIGHT, schema.AREA, *_FLAGS, schema.MASK_WEIGHT, schema.TRACK)


def check_framing(record: parsing.RecordLists, options: Options) -> Iterator[Check]:
    """Checks that the bytes are the kind of record that was asked for."""
    limit, frame, frames = options.max_record_bytes, record.frame, record.frames
    yield check("record-too-large", ~record.fits, length=record.length, limit=limit)
    yield check("not-an-example", ~(record.is_example | record.is_sequence))
    if frame is None or frames is None:
        yield check("sequence-example", record.is_sequence)
    else:
        yield check("not-a-sequence", frames < 1)
        yield check("no-such-frame", (frame < 0) | (frame >= frames), frame=frame, frames=frames)


def check_storage(record: parsing.RecordLists) -> Iterator[Check]:
    """Checks the type of each list, and the length of those that must hold one value."""
    keys = [parsing.get_stored_key(key) for key in record.lists]
    if (tags := record.tags) is not None:
        wanted = [parsing.TAGS[values.dtype] for values in record.lists.values()]
        wrong = (tags > 0) & tf.not_equal(tags, wanted)
        if schema.NUMERIC_MASK in record.lists:  # Masks may be of either of two types.
            numeric = tf.equal(tags, parsing.TAGS[tf.float32])
            wrong &= ~(numeric & [key == schema.MASK for key in keys])
            wrong &= [key != schema.NUMERIC_MASK for key in record.lists]
        names = np.array([_TYPE_NAMES.get(tag, "something else") for tag in range(28)], object)
        found = lambda: tf.gather(names, tf.minimum(tags, 27))  # noqa: E731
        yield check("wrong-type", wrong, key=keys, found=found, wanted=names[wanted])
    most = [1 if key in _SINGLE else 2**31 - 1 for key in keys]
    yield check("several-values", record.counts > most, key=keys, count=record.counts)


def check_image(
    header: headers.Header, options: Options, record: parsing.RecordLists | None = None
) -> Check:
    """Checks the image's header. If `record` has no image, the message lists its keys."""

    def cause() -> tf.Tensor:
        text = headers.describe(header, options.max_pixels)
        if record is None or record.keys is None:
            return text
        keys = record.keys()
        listed = tf.strings.substr(tf.strings.reduce_join(keys, separator=", "), 0, 2000)
        is_known = tf.reduce_any(tf.equal(keys, schema.ENCODED)) | tf.equal(tf.size(keys), 0)
        is_known |= record.count[schema.ENCODED] > 0
        return tf.where(is_known, text, asserts.fill(rules.UNKNOWN_KEYS, keys=listed))

    values = {"cause": cause, "code": lambda: tf.gather(["", *headers.ERRORS], header.error)}
    return Check(tf.not_equal(header.error, headers.VALID), "{cause} [{code}]", values)


def check_lengths(record: parsing.RecordLists, options: Options) -> Iterator[Check]:
    """Checks the number of objects, and that each list has values for all of them."""
    boxes, limit = record.boxes, min(options.max_objects, 2**31 - 1)
    yield check("too-many-objects", boxes > limit, count=boxes, limit=limit)
    widths = _values_per_object(record, options)
    keys = [key for key in widths if key in _REQUIRED or options.on_uneven_lists == "error"]
    counts = tf.stack([record.count[key] for key in keys], -1)
    wanted = tf.expand_dims(boxes, -1) * [widths[key] for key in keys]
    present = counts > [-1 if key in schema.CORNERS else 0 for key in keys]
    relax = ["" if key in _REQUIRED else ", or set on_uneven_lists to ignore" for key in keys]
    keys = keys if record.frame is None else [schema.IN_SEQUENCE.get(key, key) for key in keys]
    values = {"key": keys, "count": counts, "boxes": boxes, "wanted": wanted, "relax": relax}
    yield check("uneven-lists", present & tf.not_equal(counts, wanted), **values)


def _values_per_object(record: parsing.RecordLists, options: Options) -> dict[str, int]:
    """Returns how many values each per-object list has per object."""
    widths = {key: 1 for key in (*_REQUIRED, *_OPTIONAL) if key in record.lists}
    for field in options.own_fields:
        if field.per_object:
            widths.setdefault(field.feature, math.prod(options.row_shape(field)))
    return widths


class ObjectChecks:
    """Validates a record's per-object lists, boxes and labels, and fixes what the options allow.

    Attributes:
        checks: The checks that were applied.
        lists: For `assembly.assemble`: the record's lists less those that are ignored, its boxes
            and classes, and which objects stay.
    """

    def __init__(
        self,
        record: parsing.RecordLists,
        size: tf.Tensor,
        options: Options,
        classes: ClassTables | None,
    ) -> None:
        self._record, self._options = record, options
        self._dropped: list[tf.Tensor] = []
        self.checks = [too_many, _] = list(check_lengths(record, options))
        # No single object is validated unless there is a row for each.
        short = tf.reduce_min(record.corner_counts, 0) < record.boxes
        self._rows = tf.where(too_many.failed | short, 0, record.boxes)
        self.lists = dict(record.lists)
        for key, width in _values_per_object(record, options).items():
            if options.on_uneven_lists == "ignore" and key not in _REQUIRED:
                wanted = record.boxes * width
                kept = tf.where(tf.equal(record.count[key], wanted), wanted, 0)
                self.lists[key] = handlers.take_first(record.lists[key], kept)
        self.lists |= {
            fields.CLASSES: self._check_labels(classes),
            fields.BOXES: self._check_boxes(size),
        }
        weights = self.lists[schema.WEIGHT]
        self.checks.append(check("bad-weight", ~tf.math.is_finite(weights), weight=weights))
        if self._dropped:
            self.lists[assembly.KEPT] = ~tf.reduce_any(tf.stack(self._dropped), 0)

    def _refuse_or_drop(self, choice: str, *checks: Check) -> None:
        if choice == "drop":
            self._dropped += [each.failed for each in checks]
        else:
            self.checks += checks

    def _check_labels(self, classes: ClassTables | None) -> tf.Tensor:
        record, default = self._record, self._options.default_class
        boxes, choice = record.boxes, self._options.on_unknown_label
        texts, ids = record.count[schema.TEXT], record.count[schema.LABEL]
        rows, has_ids, by_id = tf.expand_dims(self._rows, 0), ids > 0, tf.equal(ids, boxes)
        absent = tf.fill(rows, np.int64(-1 if default is None else default))
        stored = handlers.fill_missing(record.lists[schema.LABEL], absent)
        if default is None:
            no_ids = (boxes > 0) & ~has_ids
            self.checks.append(check("no-labels", no_ids & (texts < 1), boxes=boxes))
            if classes is None:
                self.checks.append(check("needs-label-map", no_ids & (texts > 0), boxes=boxes))
        if classes is None:
            negative = check("unknown-id", by_id & (stored < 0), id=stored, problem="is negative")
            self._refuse_or_drop(choice, negative)
            return stored

        text = handlers.fill_missing(record.lists[schema.TEXT], tf.fill(rows, ""))
        named = classes.by_text(text)
        # Empty text beside an id counts as no text.
        by_text = tf.equal(texts, boxes) & (tf.not_equal(text, "") | ~has_ids)
        if choice == "use_id":
            by_text &= ~((named < 0) & has_ids)
        lacks, shared = "the label map lacks", "several classes of the label map show"
        values = {
            "text": lambda: tf.strings.substr(text, 0, 200),
            "problem": lambda: tf.where(tf.equal(named, AMBIGUOUS), shared, lacks),
        }
        self._refuse_or_drop(choice, check("unknown-label", by_text & (named < 0), **values))
        unknown = by_id & ~by_text & ~classes.has_id(stored)
        self._refuse_or_drop(choice, check("unknown-id", unknown, id=stored, problem=lacks))
        return tf.where(by_text, named, stored)

    def _check_boxes(self, size: tf.Tensor) -> tf.Tensor:
        flat = tf.concat([self._record.lists[key] for key in schema.CORNERS], 0)
        corners = tf.reshape(handlers.take_first(flat, 4 * self._rows), [4, -1])
        low, high = tf.split(corners, 2)
        finite = tf.reduce_all(tf.math.is_finite(corners), 0)
        in_pixels = finite & (tf.reduce_max(corners, 0) > rules.PIXEL_VALUED)

        @functools.cache
        def box() -> tf.Tensor:
            numbers = tf.strings.as_string(corners, shortest=True)
            named = tf.add([["(ymin "], [", xmin "], [", ymax "], [", xmax "]], numbers)
            return tf.strings.reduce_join(named, 0) + ")"

        if self._options.on_bad_box == "mend":
            self._dropped.append(~finite)
            scale = tf.where(in_pixels, tf.cast(size, tf.float32)[:, None], 1.0)
            corners = tf.concat([tf.minimum(low, high) / scale, tf.maximum(low, high) / scale], 0)
        else:
            swapped = low > high
            outside = tf.reduce_max(tf.abs(corners - 0.5), 0) > 0.5 + rules.EDGE_TOLERANCE
            axis = {
                "axis": lambda: tf.where(swapped[1], "x", "y"),
                "low": lambda: tf.where(swapped[1], low[1], low[0]),
                "high": lambda: tf.where(swapped[1], high[1], high[0]),
            }
            self._refuse_or_drop(
                self._options.on_bad_box,
                check("box-not-finite", ~finite, box=box),
                check("box-in-pixels", in_pixels, box=box),
                check("box-inverted", finite & tf.reduce_any(swapped, 0), **axis),
                check("box-outside", finite & outside & ~in_pixels, box=box),
            )
        # Quicker than a transpose, which oneDNN takes over.
        return tf.stack(tf.unstack(tf.minimum(tf.maximum(corners, 0.0), 1.0), 4), axis=1)
