"""Measures a record, its image, boxes and labels against `rules`, with ops that cannot fail.

All of this runs on every record, so it keeps to few ops. What only a message needs is put off in a
lambda, which runs on failure.
"""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import assembly, handlers, parsing
from detection_ops.decoding.classes import AMBIGUOUS, Classes
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import rules
from detection_ops.decoding.validation.report import Check
from detection_ops.images import headers
from detection_ops.records import schema

_TYPE_NAMES = {0x0A: "bytes_list", 0x12: "float_list", 0x1A: "int64_list"}
_SINGLE = (*schema.IMAGE, schema.SHA256, schema.HEIGHT, schema.WIDTH, schema.CONTEXT_LENGTH)
_REQUIRED = (*schema.CORNERS, schema.TEXT, schema.LABEL, schema.DP_NUM)
_OPTIONAL = (
    *(schema.WEIGHT, schema.AREA, schema.IS_CROWD, schema.GROUP_OF, schema.DIFFICULT),
    *(schema.MASK_WEIGHT, schema.TRACK),
)
PER_OBJECT = (*_REQUIRED, *_OPTIONAL)
"""The standard lists that have one value for each object."""


def framing(record: parsing.Record, options: Options) -> list[Check]:
    """Judges whether the bytes are the kind of record that was asked for."""
    limit = options.max_record_bytes
    found = [
        Check(
            rules.RECORD_TOO_LARGE, ~record.fits, lambda: {"length": record.length, "limit": limit}
        ),
        Check(rules.NOT_AN_EXAMPLE, ~(record.is_example | record.is_sequence)),
    ]
    frame, frames = record.frame, record.frames
    if frame is None or frames is None:
        return [*found, Check(rules.SEQUENCE_EXAMPLE, record.is_sequence)]
    beyond = (frame < 0) | (frame >= frames)
    return [
        *found,
        Check(rules.NOT_A_SEQUENCE, frames < 1),
        Check(rules.NO_SUCH_FRAME, beyond, lambda: {"frame": frame, "frames": frames}),
    ]


def storage(record: parsing.Record) -> list[Check]:
    """Judges the type of each list, and the length of those that hold one value."""
    keys = [parsing.stored_key(key) for key in record.lists]
    most = [1 if key in _SINGLE else 2**31 - 1 for key in keys]
    several = Check(
        rules.SEVERAL_VALUES, record.counts > most, lambda: {"key": keys, "count": record.counts}
    )
    if record.tags is None:
        return [several]
    wanted = [parsing.TAGS[values.dtype] for values in record.lists.values()]
    # A list that has values and yet parsed to none is of another type.
    wrong = (record.tags > 0) & tf.not_equal(record.tags, wanted)
    if schema.NUMERIC_MASK in record.lists:
        numeric = tf.equal(record.tags, parsing.TAGS[tf.float32])
        wrong &= ~(numeric & [key == schema.MASK for key in keys])
        wrong &= [key != schema.NUMERIC_MASK for key in record.lists]

    def values() -> dict[str, Any]:
        names = [_TYPE_NAMES.get(tag, "something else") for tag in range(28)]
        found = tf.gather(names, tf.minimum(record.tags, 27))
        return {"key": keys, "found": found, "wanted": [names[tag] for tag in wanted]}

    return [Check(rules.WRONG_TYPE, wrong, values), several]


def image(header: headers.Header, options: Options) -> Check:
    """Judges the image by its header."""
    return Check(
        rules.IMAGE,
        tf.not_equal(header.error, headers.VALID),
        lambda: {
            "cause": headers.describe(header, options.max_pixels),
            "code": tf.gather([code for code, _ in headers.ERRORS], header.error),
        },
    )


class Objects:
    """Judges a record's per-object lists, boxes and labels, and mends what the options allow.

    Attributes:
        verdicts: What was found.
        boxes: The number of boxes that the record claims.
        lists: The record's lists, less those that are ignored.
        sample: Its boxes and classes.
        dropped: `[N]` masks of the objects to leave out.
    """

    def __init__(
        self, record: parsing.Record, size: tf.Tensor, options: Options, classes: Classes | None
    ) -> None:
        self._record, self._options = record, options
        self.verdicts: list[Check] = []
        self.dropped: list[tf.Tensor] = []
        self.lists = dict(record.lists)
        self._lengths()
        self.sample = {fields.CLASSES: self._labels(classes), fields.BOXES: self._boxes(size)}
        weights = self.lists[schema.WEIGHT]
        self._add(rules.BAD_WEIGHT, ~tf.math.is_finite(weights), lambda: {"weight": weights})

    def result(self) -> handlers.Sample:
        """The lists, boxes and classes, and which objects stay, for `assembly.assemble`."""
        lists = {**self.lists, **self.sample}
        if self.dropped:
            lists[assembly.KEPT] = ~tf.reduce_any(tf.stack(self.dropped), 0)
        return lists

    def _add(self, *verdict: Any) -> None:
        self.verdicts.append(Check(*verdict))

    def _lengths(self) -> None:
        record, options = self._record, self._options
        corners = tf.stack([record.count[key] for key in schema.CORNERS])
        self.boxes = boxes = tf.reduce_max(corners, 0)
        limit = min(options.max_objects, 2**31 - 1)
        crowded = boxes > limit
        self._add(rules.TOO_MANY_OBJECTS, crowded, lambda: {"count": boxes, "limit": limit})
        # No single object is judged unless there is a row for each.
        self._rows = tf.where(crowded | (tf.reduce_min(corners, 0) < boxes), 0, boxes)

        widths = {key: 1 for key in PER_OBJECT if key in record.lists}
        for field in options.own_fields:
            if field.per_object:
                widths.setdefault(field.feature, math.prod(options.row_shape(field)))
        if options.on_uneven_lists == "ignore":
            for key in [key for key in widths if key not in _REQUIRED]:
                wanted = boxes * widths.pop(key)
                kept = tf.where(tf.equal(record.count[key], wanted), wanted, 0)
                self.lists[key] = handlers.leading(record.lists[key], kept)
        counts = tf.stack([record.count[key] for key in widths])
        wanted = boxes * list(widths.values())
        present = counts > [-1 if key in schema.CORNERS else 0 for key in widths]
        relax = ["" if key in _REQUIRED else ", or set on_uneven_lists to ignore" for key in widths]
        renamed = {} if record.frame is None else schema.IN_SEQUENCE
        keys = [renamed.get(key, key) for key in widths]
        self._add(
            rules.UNEVEN_LISTS,
            present & tf.not_equal(counts, wanted),
            lambda: dict(key=keys, count=counts, boxes=boxes, wanted=wanted, relax=relax),
        )

    def _labels(self, classes: Classes | None) -> tf.Tensor:
        record, options = self._record, self._options
        texts, ids = record.count[schema.TEXT], record.count[schema.LABEL]
        rows = tf.expand_dims(self._rows, 0)
        has_boxes, has_ids = self.boxes > 0, ids > 0
        default = options.default_class
        absent = tf.fill(rows, np.int64(-1 if default is None else default))
        stored = handlers.filled(record.lists[schema.LABEL], absent)
        count = lambda: {"boxes": self.boxes}  # noqa: E731
        if default is None:
            self._add(rules.NO_LABELS, has_boxes & tf.equal(texts + ids, 0), count)
        if classes is None:
            if default is None:
                self._add(rules.NEEDS_LABEL_MAP, has_boxes & (texts > 0) & ~has_ids, count)
            self._unknown_ids(stored, (stored < 0) & tf.equal(ids, self.boxes), "is negative")
            return stored

        text = handlers.filled(record.lists[schema.TEXT], tf.fill(rows, ""))
        named = classes.by_text(text)
        # Empty text beside an id counts as no text.
        by_text = tf.equal(texts, self.boxes) & (tf.not_equal(text, "") | ~has_ids)
        unknown = by_text & (named < 0)
        if options.on_unknown_label == "use_id":
            by_text &= ~(unknown & has_ids)
            unknown &= by_text
        if options.on_unknown_label == "drop":
            self.dropped.append(unknown)
        else:
            problems = ("several classes of the label map show", "the label map lacks")
            self._add(
                rules.UNKNOWN_TEXT,
                unknown,
                lambda: {
                    "text": tf.strings.substr(text, 0, 200),
                    "problem": tf.where(tf.equal(named, AMBIGUOUS), *problems),
                },
            )
        by_id = ~by_text & tf.equal(ids, self.boxes)
        self._unknown_ids(stored, by_id & ~classes.has_id(stored), "the label map lacks")
        return tf.where(by_text, named, stored)

    def _unknown_ids(self, ids: tf.Tensor, unknown: tf.Tensor, problem: str) -> None:
        if self._options.on_unknown_label == "drop":
            self.dropped.append(unknown)
        else:
            self._add(rules.UNKNOWN_ID, unknown, lambda: {"id": ids, "problem": problem})

    def _boxes(self, size: tf.Tensor) -> tf.Tensor:
        flat = tf.concat([self._record.lists[key] for key in schema.CORNERS], 0)
        corners = tf.reshape(handlers.leading(flat, 4 * self._rows), [4, -1])
        low, high = tf.split(corners, 2)
        finite = tf.reduce_all(tf.math.is_finite(corners), 0)
        broken = ~finite
        swapped = low > high
        inverted = finite & tf.reduce_any(swapped, 0)
        in_pixels = finite & (tf.reduce_max(corners, 0) > rules.PIXEL_VALUED)
        reach = tf.reduce_max(tf.abs(corners - 0.5), 0)
        outside = finite & (reach > 0.5 + rules.EDGE_TOLERANCE) & ~in_pixels

        @functools.cache
        def box() -> dict[str, Any]:
            numbers = tf.strings.as_string(corners, shortest=True)
            named = tf.add([["(ymin "], [", xmin "], [", ymax "], [", xmax "]], numbers)
            return {"box": tf.strings.reduce_join(named, 0) + ")"}

        def axis() -> dict[str, Any]:
            in_x = swapped[1]
            ymin, xmin, ymax, xmax = tf.unstack(corners)
            pairs = {"axis": ("x", "y"), "low": (xmin, ymin), "high": (xmax, ymax)}
            return {slot: tf.where(in_x, *pair) for slot, pair in pairs.items()}

        if self._options.on_bad_box == "error":
            self._add(rules.BOX_NOT_FINITE, broken, box)
            self._add(rules.BOX_IN_PIXELS, in_pixels, box)
            self._add(rules.BOX_INVERTED, inverted, axis)
            self._add(rules.BOX_OUTSIDE, outside, box)
            usable = corners
        elif self._options.on_bad_box == "drop":
            self.dropped += [broken, inverted, in_pixels, outside]
            usable = corners
        else:
            self.dropped.append(broken)
            scale = tf.where(in_pixels, tf.cast(size, tf.float32)[:, None], 1.0)
            usable = tf.concat([tf.minimum(low, high) / scale, tf.maximum(low, high) / scale], 0)
        # Quicker than a transpose, which oneDNN takes over.
        return tf.stack(tf.unstack(tf.minimum(tf.maximum(usable, 0.0), 1.0), 4), axis=1)
