"""The strict reader: a record to a checked sample whose image and masks are still encoded."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import assembly, parsing
from detection_ops.decoding.classes import Classes
from detection_ops.decoding.handlers import Sample
from detection_ops.decoding.label_map import as_label_map, keypoint_slots
from detection_ops.decoding.masks import EncodedMasks
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import checks, optional_checks, report, rules
from detection_ops.decoding.validation.report import Finding, Outcome
from detection_ops.images import codecs, headers
from detection_ops.records import schema

_TEXT = tf.TensorSpec([], tf.string)
_FORMAT = "image format"
_IMAGE = dict.fromkeys(schema.IMAGE, tf.string)
_AT_ONCE = 128
# TensorFlow quotes the bad bytes in its error, which Python may then fail to decode.
_PARSER_ERRORS = (tf.errors.OpError, UnicodeDecodeError)
NAMES = {
    fields.FILENAME: schema.FILENAME,
    fields.SOURCE_ID: schema.SOURCE_ID,
    fields.KEY: schema.SHA256,
}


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
    masks: EncodedMasks | None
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
    """Reads records, and refuses by name those that would be misread.

    It holds no resource and adds no stateful op but an assertion, so one reader serves any number
    of graphs, exports and checkpointed iterators. Its work is traced once, on first use.

    Args:
        label_map: A path, a `LabelMap` or `{id: name}`. Without one, the stored ids are used.
        masks: Whether to read instance masks.
        num_keypoints: Keypoints an object.
        **options: See `decoding.options.Options`.

    Attributes:
        label_map: The `LabelMap`, or None.
        options: The `Options`.
    """

    def __init__(
        self, label_map: Any = None, masks: bool = False, num_keypoints: int = 0, **options: Any
    ) -> None:
        self.label_map = None if label_map is None else as_label_map(label_map)
        self.options = Options(masks=masks, num_keypoints=num_keypoints, **options)
        self.classes = Classes(self.label_map) if self.label_map else None
        self._features = self.options.features()
        self._traced: dict[tuple[str, bool], Any] = {}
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
        slots = keypoint_slots(label_map.proto).values() if options.keypoint_names else [0]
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
            InvalidArgumentError: At run time, with the record's name, its first fault and the cure.
            DataLossError: At run time, for damage inside a record whose outer frame is whole.
        """
        arguments = _arguments(serialized, None if terse else origin, frame)
        examine = self._function(self._glance if terse else self._examine, frame is not None)
        outcome, lists = examine(*arguments)
        key = ("assemble", frame is not None)
        if key not in self._traced:
            specs = tf.nest.map_structure(_spec, examine.structured_outputs[1])
            self._traced[key] = _trace(self._assemble, specs)
        sample, (data, is_jpeg, kind), masks = self._traced[key](outcome.enforce(lists))
        size = sample[fields.ORIGINAL_SHAPE]
        return Parsed(
            sample,
            codecs.EncodedImage(data, size, is_jpeg, kind, self.options.use_tensorflow_io),
            EncodedMasks(**masks, size=size, resize=self.options.resize_masks) if masks else None,
            namer(origin, sample),
        )

    def read_image(
        self, serialized: Any, origin: asserts.Text | None = None, *, frame: Any = None
    ) -> codecs.EncodedImage:
        """Returns a record's checked image, and looks at no annotation. Arguments as in `read`."""
        examine = self._function(self._examine_image, frame is not None)
        outcome, found = examine(*_arguments(serialized, origin, frame))
        data, header = outcome.enforce(found)
        return codecs.encoded_image(data, header, self.options.use_tensorflow_io)

    def count_frames(self, serialized: Any, origin: asserts.Text | None = None) -> tf.Tensor:
        """Returns the frames in a SequenceExample, an int32 above 0. Other records are refused."""
        outcome, frames = self._function(self._count, True)(*_arguments(serialized, origin, 0))
        return outcome.enforce(frames)

    def faults(self, serialized: Any, *, frame: Any = None) -> tf.Tensor:
        """Returns `[F]` strings, one for each rule that a record breaks, also in a graph.

        Each ends in its code, in square brackets; `report.Finding.from_text` takes it apart. Only
        damage inside an intact outer frame, which TensorFlow's parser trips on, raises an error.
        """
        examine = self._function(self._examine, frame is not None)
        return examine(*_arguments(serialized, None, frame))[0].faults

    def findings(
        self, serialized: bytes, *, frame: int | None = None, decode: bool = False
    ) -> list[Finding]:
        """Lists every fault of a record, the one that `read` would raise first. Eager only.

        Args:
            serialized: The record. Whatever it holds, no error is raised.
            frame: As in `read`.
            decode: Also decode the image and masks of an otherwise sound record, which finds
                damage inside their compressed pixels but takes some ten times as long.
        """
        return self.findings_of_all([serialized], frame=frame, decode=decode)[0]

    def findings_of_all(
        self, records: Sequence[bytes], *, frame: int | None = None, decode: bool = False
    ) -> list[list[Finding]]:
        """Returns `findings` for each record. On some dozens at once it is several times faster."""
        if not 0 < len(records) <= _AT_ONCE:
            parts = (
                records[start : start + _AT_ONCE] for start in range(0, len(records), _AT_ONCE)
            )
            done = (self.findings_of_all(part, frame=frame, decode=decode) for part in parts)
            return [faults for part in done for faults in part]
        frames = [] if frame is None else [tf.constant(frame)]
        key = ("findings", frame is not None)
        if key not in self._traced:
            many = tf.TensorSpec([None], tf.string)
            self._traced[key] = _trace(self._fault_lines, many, *map(_spec, frames))
        try:
            lines = self._traced[key](tf.constant(list(records)), *frames).numpy()
        except _PARSER_ERRORS:
            if len(records) == 1:
                return [[rules.NOT_AN_EXAMPLE.finding()]]
            return [self.findings(each, frame=frame, decode=decode) for each in records]
        found = [[Finding.from_text(line) for line in each.splitlines()] for each in lines]
        for record, faults in zip(records, found, strict=True):
            if decode and not faults:
                try:
                    self._function(self._decode, bool(frames))(*_arguments(record, None, frame))
                except _PARSER_ERRORS:
                    faults.append(rules.UNDECODABLE.finding())
        return found

    def _fault_lines(self, records: tf.Tensor, frame: Any = None) -> tf.Tensor:
        def lines(record: tf.Tensor) -> tf.Tensor:
            return tf.strings.reduce_join(self.faults(record, frame=frame), separator="\n")

        each = tf.data.Dataset.from_tensor_slices(records)
        each = each.map(tf.autograph.experimental.do_not_convert(lines))
        return each.batch(_AT_ONCE).get_single_element()

    def _function(self, method: Callable[..., Any], framed: bool) -> Any:
        key = (method.__name__, framed)
        if key not in self._traced:
            frame = [tf.TensorSpec([], tf.int32)] if framed else []
            self._traced[key] = _trace(method, _TEXT, _TEXT, *frame)
        return self._traced[key]

    # A call to a function with an assertion in it counts as stateful, and an iterator that holds
    # one cannot be saved. So these only report, and their callers assert.

    def _open(
        self, features: parsing.Features, serialized: tf.Tensor, origin: tf.Tensor, frame: Any
    ) -> tuple[parsing.Record, list[report.Check], asserts.Text]:
        limit = self.options.max_record_bytes
        if frame is None:
            record = parsing.parse_example(serialized, features, limit)
        else:
            record = parsing.parse_frame(serialized, features, limit, frame, origin)

        def name() -> tf.Tensor:
            return record_name(
                lambda: origin, record.text(schema.FILENAME), record.text(schema.SOURCE_ID)
            )

        return record, checks.framing(record, self.options), name

    def _image(
        self, record: parsing.Record, terse: bool = False
    ) -> tuple[tf.Tensor, headers.Header]:
        data, options = record.text(schema.ENCODED), self.options
        read = headers.read_header_fast if terse else headers.read_header
        return data, read(
            data, max_pixels=options.max_pixels, use_tensorflow_io=options.use_tensorflow_io
        )

    def _count(self, *arguments: tf.Tensor) -> tuple[Outcome, tf.Tensor]:
        record, found, name = self._open(_IMAGE, *arguments)
        return report.summarize(found, name), record.frames

    def _examine_image(
        self, serialized: tf.Tensor, origin: tf.Tensor, frame: Any = None
    ) -> tuple[Outcome, Any]:
        record, found, name = self._open(_IMAGE, serialized, origin, frame)
        data, header = self._image(record)
        # The names serve only errors here, so their types and counts do not matter.
        only_image = [key == schema.ENCODED for key in record.lists]
        found += [each._replace(broken=each.broken & only_image) for each in checks.storage(record)]
        found.append(checks.image(header, self.options))
        return report.summarize(found, name), (data, header)

    def _glance(
        self, serialized: tf.Tensor, origin: tf.Tensor, frame: Any = None
    ) -> tuple[Outcome, Sample]:
        return self._examine(serialized, origin, frame, terse=True)

    def _examine(
        self, serialized: tf.Tensor, origin: tf.Tensor, frame: Any = None, terse: bool = False
    ) -> tuple[Outcome, Sample]:
        options = self.options
        features = {**self._features, **({} if frame is None else {schema.IS_ANNOTATED: tf.int64})}
        record, found, name = self._open(features, serialized, origin, frame)
        data, header = self._image(record, terse)
        objects = checks.Objects(record, header.size, options, self.classes)
        found += [*checks.storage(record), checks.image(header, options), *objects.verdicts]
        found += optional_checks.judge(record, objects.boxes, header, options, self.classes)
        lists = {
            **objects.result(),
            **{key: record.text(feature) for key, feature in NAMES.items()},
            fields.IMAGE: data,
            fields.ORIGINAL_SHAPE: tf.cast(header.size, tf.int32),
            _FORMAT: header.format,
        }
        return report.summarize(found, name, terse), lists

    def _assemble(self, lists: Sample) -> tuple[Sample, Any, Any]:
        sample = assembly.assemble(lists, self.options, self.classes)
        image = (lists[fields.IMAGE], tf.equal(lists[_FORMAT], headers.JPEG), lists[_FORMAT])
        if not self.options.masks:
            return sample, image, {}
        rows = sample.pop(assembly.MASK_ROWS)
        numbers = assembly.numeric_masks(lists)
        return sample, image, {"pngs": lists[schema.MASK], "numbers": numbers, "rows": rows}

    def _decode(self, serialized: tf.Tensor, _: tf.Tensor, frame: Any = None) -> tf.Tensor:
        return self.read(serialized, frame=frame).decode_all()


def _trace(function: Callable[..., Any], *specs: Any) -> Any:
    # A default argument would make each call fail once, with the whole record in the message.
    plain = tf.function(lambda *inputs: function(*inputs), input_signature=specs, autograph=False)
    return plain.get_concrete_function()


def _spec(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec(tensor.shape, tensor.dtype)


def _arguments(serialized: Any, origin: asserts.Text | None, frame: Any) -> list[tf.Tensor]:
    serialized = tf.convert_to_tensor(serialized)
    if serialized.dtype != tf.string or serialized.shape.num_elements() not in (None, 1):
        raise ValueError(
            "`serialized` must be one record, a scalar string. "
            f"Received: dtype={serialized.dtype.name}, shape={serialized.shape}"
        )
    if serialized.shape.rank != 0:
        serialized = tf.reshape(serialized, [])
    found = [serialized, tf.convert_to_tensor(origin() if origin else "record")]
    return found if frame is None else [*found, tf.cast(frame, tf.int32)]


def namer(origin: asserts.Text | None, sample: Sample) -> asserts.Text:
    origin = origin or (lambda: tf.constant("record"))
    return functools.partial(record_name, origin, sample[fields.FILENAME], sample[fields.SOURCE_ID])


def record_name(origin: asserts.Text, filename: tf.Tensor, source_id: tf.Tensor) -> tf.Tensor:
    """Returns a name for errors, such as "train.tfrecord, record 412 (IMG_0412.jpg)"."""
    image = tf.strings.substr(tf.where(tf.equal(filename, ""), source_id, filename), 0, 300)
    bracket = tf.where(tf.equal(image, ""), "", asserts.join(" (", image, ")"))
    return report.valid_text(asserts.join(origin(), bracket))
