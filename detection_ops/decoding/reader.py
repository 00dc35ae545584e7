"""Reads and validates a record, and leaves its image and masks encoded."""

import concurrent.futures
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields, machine
from detection_ops.decoding import assembly, parsing
from detection_ops.decoding.handlers import NAMES, Sample
from detection_ops.decoding.label_map import as_label_map, get_keypoint_slots
from detection_ops.decoding.lookup import ClassTables
from detection_ops.decoding.masks import reshape_numeric
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import checks, optional_checks, report, rules
from detection_ops.decoding.validation.report import Finding, ValidationResult
from detection_ops.images import codecs, headers
from detection_ops.images.masks import StoredMasks
from detection_ops.records import schema

_FORMAT = "image format"
_IMAGE = dict.fromkeys(schema.IMAGE, tf.string)
_MAX_THREADS = 8  # Each holds a decoded image.
# TensorFlow quotes the bad bytes in its error, which Python may then fail to decode.
PARSER_ERRORS = (tf.errors.OpError, UnicodeDecodeError)


@dataclasses.dataclass(frozen=True)
class Parsed:
    """A record that passed every rule.

    Attributes:
        fields: The sample, without its image and masks. Every per-object field has `N` rows.
        image: The image, encoded.
        masks: The masks, encoded, or None if they were not asked for.
        name: Builds the record's name for an error.
    """

    fields: Sample
    image: codecs.EncodedImage
    masks: StoredMasks | None
    name: asserts.Text

    def decode_all(self) -> tf.Tensor:
        """Decodes the image, masks and channels, which fails if their pixels are damaged.

        Returns an int32 scalar that the caller must use, or a graph would skip the work.
        """
        sizes = [tf.size(each) for each in (self.image.decode(), *self.fields.values())]
        if masks := self.masks:
            rows = tf.range(tf.size(masks.rows))
            decoded = tf.map_fn(lambda row: tf.size(masks.decode(row)), rows, parallel_iterations=1)
            sizes.append(tf.reduce_max(decoded))
        return tf.reduce_max(sizes)


class SampleReader:
    """Reads records, and raises an error that names any record that would be misread.

    It holds no resource and adds no stateful op but an assertion, so one reader serves any number
    of graphs, exports and checkpointed iterators. Its work is traced once, on first use.

    Args:
        label_map: A path, a `LabelMap` or `{id: name}`. Without one, the stored ids are used.
        masks: Whether to read instance masks.
        num_keypoints: Keypoints per object.
        **options: See `decoding.options.Options`.

    Attributes:
        label_map: The `LabelMap`, or None.
        options: The `Options`.

    Example:
        >>> record = next(iter(tf.data.TFRecordDataset("train-00000-of-00001.tfrecord")))
        >>> parsed = decoding.SampleReader("label_map.pbtxt").read(record)
        >>> parsed.image.decode().shape[2], parsed.fields["groundtruth_boxes"].shape[1]
        (3, 4)
    """

    def __init__(
        self, label_map: Any = None, masks: bool = False, num_keypoints: int = 0, **options: Any
    ) -> None:
        self.label_map = None if label_map is None else as_label_map(label_map)
        self.options = Options(masks=masks, num_keypoints=num_keypoints, **options)
        self.classes = ClassTables(self.label_map) if self.label_map else None
        self._features = self.options.features()
        self._traced: dict[tuple[Any, ...], Any] = {}
        self._check_against_label_map()

    def _check_against_label_map(self) -> None:
        options, label_map = self.options, self.label_map
        for name in ("expand_hierarchy", "keypoint_names"):
            if getattr(options, name) and label_map is None:
                raise ValueError(f"`{name}` needs a label map. Received: label_map=None")
        if label_map is None:
            return
        if options.default_class not in (None, *label_map.names):
            raise ValueError(
                "`default_class` must be an id of the label map. "
                f"Received: default_class={options.default_class}"
            )
        slots = get_keypoint_slots(label_map.proto).values() if options.keypoint_names else [0]
        if options.keypoint_names and not 0 <= max(slots, default=-1) < options.num_keypoints:
            raise ValueError(
                "`keypoint_names` needs keypoints in the label map, with ids below "
                f"`num_keypoints`. Received: ids {sorted(slots)}, "
                f"num_keypoints={options.num_keypoints}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_traced": {}}

    def read(
        self,
        serialized: Any,
        origin: asserts.Text | None = None,
        *,
        frame: Any = None,
        terse: bool = False,
    ) -> Parsed:
        """Parses and checks one record. It decodes neither the image nor the masks.

        Args:
            serialized: One serialised `tf.train.Example`.
            origin: Builds where the record came from, such as "train.tfrecord, record 412".
            frame: A scalar index, to read that frame of a `tf.train.SequenceExample` instead.
            terse: Fail without saying why, which is quicker: for a caller that then asks `faults`.

        Raises:
            InvalidArgumentError: At run time, with the record's name, its first error and its fix.
            DataLossError: At run time, for damage inside a record whose outer frame is whole.
        """
        arguments = _to_tensors(serialized, None if terse else origin, frame)
        examine = self._trace(self._validate, *arguments, terse=terse)
        outcome, lists = examine(*arguments)
        assemble = self._trace(self._assemble, examine.structured_outputs[1])
        sample, data, kind, *stored = assemble(outcome.enforce(lists))
        size = sample[fields.ORIGINAL_SHAPE]
        image = codecs.EncodedImage(data, size, kind, self.options.use_tensorflow_io)
        masks = None
        if stored:
            pngs, numbers, rows = stored
            masks = StoredMasks(pngs, numbers, rows, size, self.options.resize_masks)
        return Parsed(sample, image, masks, make_name_builder(origin, sample))

    def read_image(
        self, serialized: Any, origin: asserts.Text | None = None, *, frame: Any = None
    ) -> codecs.EncodedImage:
        """Returns a record's checked image, and looks at no annotation. Arguments as in `read`."""
        outcome, found = self._call(self._validate_image, serialized, origin, frame)
        data, header = outcome.enforce(found)
        return codecs.wrap_validated(data, header, self.options.use_tensorflow_io)

    def count_frames(self, serialized: Any, origin: asserts.Text | None = None) -> tf.Tensor:
        """Returns the frames in a SequenceExample, an int32 above 0. Other records are refused."""
        outcome, frames = self._call(self._count_frames, serialized, origin, 0)
        return outcome.enforce(frames)

    def faults(self, serialized: Any, *, frame: Any = None) -> tf.Tensor:
        """Returns `[F]` strings, one for each rule that a record breaks, also in a graph.

        Each ends in its code, in square brackets; `Finding.from_text` takes it apart. Only
        damage inside an intact outer frame, which TensorFlow's parser trips on, raises an error.
        """
        return self._call(self._validate, serialized, None, frame, terse=False)[0].errors

    def findings(
        self, serialized: bytes, *, frame: int | None = None, decode: bool = False
    ) -> list[Finding]:
        """Lists every error of a record, the one that `read` would raise first. Eager only.

        Args:
            serialized: The record. Whatever it holds, no error is raised.
            frame: As in `read`.
            decode: Also decode the image, and the masks of a valid record, which finds
                damage inside their compressed pixels but takes some ten times as long.
        """
        with contextlib.suppress(*PARSER_ERRORS):
            if decode:  # Most records are good, and are then read only once.
                self._call(self._decode, serialized, None, frame)
                return []
        try:
            found = list(map(Finding.from_text, self.faults(serialized, frame=frame).numpy()))
        except PARSER_ERRORS:
            return [rules.NOT_AN_EXAMPLE]
        try:
            if decode and found:  # An error in the labels must not hide one in the image.
                self._call(self._decode_image, serialized, None, frame)
            return [rules.UNDECODABLE] if decode and not found else found
        except PARSER_ERRORS:
            return [*found, rules.UNDECODABLE]

    def findings_of_all(
        self, records: Sequence[bytes], *, frame: int | None = None, decode: bool = False
    ) -> list[list[Finding]]:
        """Returns `findings` for each record, working on several cores."""
        find = functools.partial(self.findings, frame=frame, decode=decode)
        with concurrent.futures.ThreadPoolExecutor(min(machine.cores(), _MAX_THREADS)) as pool:
            return [*map(find, records[:1]), *pool.map(find, records[1:])]  # The first one traces.

    def _trace(self, method: Callable[..., Any], *inputs: Any, **options: Any) -> Any:
        """Returns `method` with `options`, traced once for tensors or specs like `inputs`."""
        key = (method.__name__, len(tf.nest.flatten(inputs)), *options.values())
        if key not in self._traced:
            specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
            # A default argument would make each call fail once, with the record in the message.
            plain = tf.function(lambda *x: method(*x, **options), specs, autograph=False)
            self._traced[key] = plain.get_concrete_function()
        return self._traced[key]

    def _call(self, method: Callable[..., Any], *given: Any, **options: Any) -> Any:
        arguments = _to_tensors(*given)
        return self._trace(method, *arguments, **options)(*arguments)

    # A call to a function with an assertion in it counts as stateful, and an iterator that holds
    # one cannot be saved. So these only report, and their callers assert.

    def _parse(
        self, features: parsing.Features, data: tf.Tensor, origin: tf.Tensor, frame: Any = None
    ) -> tuple[parsing.RecordLists, list[report.Check], asserts.Text]:
        limit = self.options.max_record_bytes
        if frame is None:
            record = parsing.parse_example(data, features, limit)
        else:
            record = parsing.parse_frame(data, features, limit, frame, origin)

        def name() -> tf.Tensor:
            filename, source_id = record.text(schema.FILENAME), record.text(schema.SOURCE_ID)
            return format_record_name(lambda: origin, filename, source_id)

        return record, list(checks.check_framing(record, self.options)), name

    def _count_frames(self, *arguments: tf.Tensor) -> tuple[ValidationResult, tf.Tensor]:
        record, found, name = self._parse(_IMAGE, *arguments)
        return report.summarize(found, name), record.frames

    def _validate_image(self, *arguments: tf.Tensor) -> tuple[ValidationResult, Any]:
        record, found, name = self._parse(_IMAGE, *arguments)
        header = self.options.read_header(data := record.text(schema.ENCODED))
        # The names serve only errors here, so their types and counts do not matter.
        only_image = [key == schema.ENCODED for key in record.lists]
        found += [
            each._replace(failed=each.failed & only_image) for each in checks.check_storage(record)
        ]
        found.append(checks.check_image(header, self.options, record))
        return report.summarize(found, name), (data, header)

    def _validate(self, *arguments: tf.Tensor, terse: bool) -> tuple[ValidationResult, Sample]:
        options, of_frame = self.options, {schema.IS_ANNOTATED: tf.int64} if arguments[2:] else {}
        record, found, name = self._parse(self._features | of_frame, *arguments)
        header = options.read_header(data := record.text(schema.ENCODED), fast=terse)
        objects = checks.ObjectChecks(record, header.size, options, self.classes)
        found += checks.check_storage(record)
        found += [checks.check_image(header, options, record), *objects.checks]
        found += optional_checks.validate(record, header, options, self.classes)
        lists = objects.lists | {key: record.text(feature) for key, feature in NAMES.items()}
        lists |= {fields.IMAGE: data, _FORMAT: header.format}
        lists[fields.ORIGINAL_SHAPE] = tf.cast(header.size, tf.int32)
        return report.summarize(found, None if terse else name), lists

    def _assemble(self, lists: Sample) -> tuple[Any, ...]:
        sample = assembly.assemble(lists, self.options, self.classes)
        masks = []
        if self.options.masks:
            numbers = reshape_numeric(lists, sample[fields.ORIGINAL_SHAPE])
            masks = [lists[schema.MASK], numbers, sample.pop(assembly.MASK_ROWS)]
        return sample, lists[fields.IMAGE], lists[_FORMAT], *masks

    def _decode(self, serialized: tf.Tensor, _: tf.Tensor, frame: Any = None) -> tf.Tensor:
        return self.read(serialized, frame=frame).decode_all()

    def _decode_image(self, *arguments: tf.Tensor) -> tf.Tensor:
        _, (data, header) = self._validate_image(*arguments)
        image = codecs.wrap_validated(data, header, self.options.use_tensorflow_io)
        is_valid = tf.equal(header.error, headers.VALID)
        return tf.cond(is_valid, lambda: tf.size(image.decode()), lambda: tf.constant(0))


def _to_tensors(serialized: Any, origin: asserts.Text | None, frame: Any) -> list[tf.Tensor]:
    serialized = tf.convert_to_tensor(serialized)
    if serialized.dtype != tf.string or serialized.shape.num_elements() not in (None, 1):
        raise ValueError(
            "`serialized` must be one record, a scalar string. "
            f"Received: dtype={serialized.dtype.name}, shape={serialized.shape}"
        )
    found = [serialized, tf.convert_to_tensor(origin() if origin else "record")]
    found += [] if frame is None else [tf.cast(frame, tf.int32)]
    return [each if each.shape.rank == 0 else tf.reshape(each, []) for each in found]


def make_name_builder(origin: asserts.Text | None, sample: Sample) -> asserts.Text:
    origin = origin or (lambda: tf.constant("record"))
    return functools.partial(
        format_record_name, origin, sample[fields.FILENAME], sample[fields.SOURCE_ID]
    )


def format_record_name(
    origin: asserts.Text, filename: tf.Tensor, source_id: tf.Tensor
) -> tf.Tensor:
    """Returns a name for errors, such as "train.tfrecord, record 412 (IMG_0412.jpg)"."""
    image = tf.strings.substr(tf.where(tf.equal(filename, ""), source_id, filename), 0, 300)
    bracket = tf.where(tf.equal(image, ""), "", asserts.join(" (", image, ")"))
    return report.replace_invalid_utf8(asserts.join(origin(), bracket))
