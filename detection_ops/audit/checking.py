"""Finds every error and warning in records or annotated images."""

import collections
import concurrent.futures
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from detection_ops import decoding, layers
from detection_ops import files as file_access
from detection_ops.audit import inputs, statistics, stored, thumbnails
from detection_ops.audit.inputs import Files, Inputs
from detection_ops.audit.record_warnings import WarningFinder, check_jpeg
from detection_ops.audit.report import ERROR, WARNING, Finding, Report
from detection_ops.audit.stored import StoredRecord
from detection_ops.datasets.annotations import FIXED, LEFT_OUT, STATED, STORED, Entry, Note
from detection_ops.datasets.source import FolderSource
from detection_ops.drawing import scenes
from detection_ops.errors import DataError
from detection_ops.progress import show_progress
from detection_ops.records import framing

_CHUNK_RECORDS, _CHUNK_BYTES = 1024, 32 << 20
_PICTURES = 6
_SELF_REFERENCE = 'Run "detection-ops check" to list all such boxes'
_OF_WHOLE_FILES = ("empty-file", "lfs-pointer", "not-a-tfrecord")
_NOTES = {
    FIXED: "annotations-fixed",
    LEFT_OUT: "annotations-left-out",
    "Warning": "annotations-suspect",
}


def check(
    files: Files | None = None,
    *,
    label_map: Any = None,
    config: Any = None,
    training: bool = True,
    masks: bool | None = None,
    num_keypoints: int | None = None,
    progress: bool = True,
    encoding: str | None = None,
    split: str | None = None,
) -> Report:
    """Reads and decodes every record as `DecodeExample` does, and lists all that it finds.

    Args:
        files: Paths, globs or a folder of records, or annotated images: their folder, an annotation
            file, or the result of `datasets.read`. By default the records of `config`.
        label_map: A path, a `LabelMap` or `{id: name}`. By default the config's, or the
            dataset's, or the `label_map.pbtxt` in a folder of records. Else the stored ids count.
        config: A config (its path or name, or a `Config`) or a pipeline, whose reader is used.
        training: Whether to load the training side of a config, or that of evaluation.
        masks: Whether to validate masks. By default, if any record has them.
        num_keypoints: Keypoints per object. By default as many as the records have.
        progress: Whether a long job shows a bar on stderr.
        encoding: That of the config and the label map, as in `config.load`.
        split: Of annotated images, the only split to look at.

    Example:
        >>> audit.check("train-*.tfrecord", label_map="label_map.pbtxt")
        <Report: 16 records in 1 file: 0 errors, 0 warnings.>
    """
    extras = {"masks": masks, "num_keypoints": num_keypoints}
    given = inputs.resolve(files, label_map, config, training, encoding, split, **extras)
    found: dict[str, Any] = {}
    while True:
        try:
            return _Checker(given, found).run(progress)
        except _RestartCheck as late:  # At most twice: once for masks, once for keypoints.
            found = late.args[0]


class _RestartCheck(Exception):
    """Masks or keypoints turned up after records were validated without them."""


class _Checker:
    def __init__(self, given: Inputs, found: dict[str, Any]) -> None:
        self._given, self._found = given, found
        self._dataset = given.records if isinstance(given.records, FolderSource) else None
        paths = [given.records.name] if isinstance(given.records, FolderSource) else given.records
        self._report = Report(files=list(map(str, paths)), _is_dataset=self._dataset is not None)
        self._warnings = WarningFinder(given.label_map, _pad_limit(given.pipeline))
        self._names = given.label_map.names if given.label_map else {}
        self._reader: decoding.SampleReader | None = None
        self._pictured: dict[str, set[str]] = collections.defaultdict(set)
        self._note_pictures: dict[str, list[tuple[str, bytes]]] = collections.defaultdict(list)

    def run(self, progress: bool) -> Report:
        report = self._report
        unit: Any = {"total": len(self._dataset or ()), "unit": " images"}
        if not self._dataset:
            plain = not any(map(framing.detect_compression, report.files))
            total = sum(map(file_access.size, report.files)) if plain else None
            unit = {"total": total, "unit": "B", "unit_scale": True}
        bar = show_progress("Checking", enabled=progress, leave=False, **unit)
        # TensorFlow validates the next chunk while Python looks over this one.
        with bar, concurrent.futures.ThreadPoolExecutor(1) as pool:
            waiting = None
            for chunk in _split_into_chunks(
                self._read_images(self._dataset) if self._dataset else self._read_records()
            ):
                submitted = (chunk, pool.submit(self._find_errors, self._get_reader(chunk), chunk))
                if waiting:
                    bar.update(self._add_chunk(*waiting))
                waiting = submitted
            if waiting:
                self._add_chunk(*waiting)
        paths = (
            [*map(self._dataset.get_path, range(len(self._dataset)))]
            if self._dataset
            else report.files
        )
        order = {path: index for index, path in enumerate(paths)}
        report.findings.sort(key=lambda each: (order[each.file or ""], each.record or 0))
        for each in self._warnings.check_dataset():
            report.findings.append(
                Finding(WARNING, each.code, report.files[0], None, None, each.message)
            )
        for note in self._dataset.notes if self._dataset else ():
            text = " | ".join(map(str.strip, str(note).splitlines()))
            report.findings.append(
                Finding(WARNING, _NOTES[note.action], report.files[0], None, None, text)
            )
            report._pictures[report.findings[-1]] = self._note_pictures[note.reason]
        report.findings += [
            Finding(WARNING, each.code, self._given.label_map_path, None, None, each.message)
            for each in self._warnings.check_label_map()
        ]
        report.statistics.objects.update({name: 0 for i, name in self._names.items() if i})
        report._reading = self._describe_validation()
        return report

    def _read_records(self) -> Iterator[StoredRecord]:
        given, report = self._given, self._report
        allowed = given.decoder.reader.options.max_record_bytes if given.decoder else 0
        limit = max(allowed, framing.MAX_RECORD_BYTES)
        for path in report.files:
            for found in framing.scan(path, limit):
                if isinstance(found, framing.Damage):
                    at = None if found.code in _OF_WHOLE_FILES else found.index
                    report.findings.append(
                        Finding(ERROR, found.code, path, at, None, found.message)
                    )
                else:
                    report.records += 1
                    yield from stored.parse(path, found.number, found.data, given.frame)
        if report.records:  # An empty shard among others is valid.
            report.findings[:] = [
                each._replace(severity=WARNING) if each.code == framing.EMPTY else each
                for each in report.findings
            ]

    def _read_images(self, dataset: FolderSource) -> Iterator[StoredRecord]:
        for index in range(len(dataset)):
            self._report.records += 1
            try:
                record, notes = inputs.build_record(dataset, index)
                for note in notes:
                    self._draw_note(note, record, dataset.entries[index])
                yield record
            except DataError as error:
                path = dataset.get_path(index)
                text = str(error).replace(f"{path} ", "it ", 1).removeprefix(f"{path}: ")
                finding = Finding(ERROR, "unreadable-element", path, None, None, text)
                self._report.findings.append(finding)

    def _draw_note(self, note: Note, record: StoredRecord, entry: Entry) -> None:
        """Draws the object as it was annotated, since the record has it fixed or left out."""
        pictures, box = self._note_pictures[note.reason], None
        if len(pictures) == _PICTURES or not record.image:
            return
        named = re.match(
            rf"{re.escape(f'{entry.origin}: {entry.name}')}, object (\d+)", note.examples[0]
        )
        if named and entry.boxes_on not in (STORED, STATED):
            xmin, ymin, xmax, ymax = entry.objects[int(named[1])].box
            width, height = (1, 1) if entry.normalised else record.image.size
            box = (ymin / height, xmin / width, ymax / height, xmax / width)
        if picture := thumbnails.draw_thumbnail(
            record, int(named[1]) if named and box else None, box
        ):
            pictures.append((f"{note.reason}: {note.examples[0]}", picture))

    def _get_reader(self, chunk: list[StoredRecord]) -> decoding.SampleReader:
        given = self._given
        found = {} if given.decoder else stored.detect_options(chunk)
        new = {key: found[key] for key in found.keys() - self._found.keys() - given.extras.keys()}
        self._found |= new
        if self._reader is None:
            self._reader = given.get_decoder(self._found).reader
        elif new:
            raise _RestartCheck(self._found)
        return self._reader

    def _find_errors(self, reader: decoding.SampleReader, chunk: list[StoredRecord]) -> list[Any]:
        """Returns each record's errors. Without a config, a semantic mask is optional."""
        allowed = None if self._given.decoder else "semantic-missing"
        found: dict[int, list[decoding.Finding]] = {}
        for frame in {record.frame for record in chunk}:
            own = {at: x.serialized for at, x in enumerate(chunk) if x.frame == frame}
            errors = reader.findings_of_all(list(own.values()), frame=frame, decode=True)
            found.update(zip(own, errors, strict=True))
        return [[x for x in found[at] if x.code != allowed] for at in range(len(chunk))]

    def _add_chunk(self, chunk: list[StoredRecord], future: concurrent.futures.Future) -> int:
        """Adds a chunk to the report, and returns its bytes, or its number of images."""
        warned = [list(self._warnings.check_record(record)) for record in chunk]
        for record in chunk:
            names = [self._class_name(label) for label in record.labels]
            size = record.image.size if record.image else None
            statistics.add_image(self._report.statistics, record.split, names, record.boxes, size)
        for record, errors, warnings in zip(chunk, future.result(), warned, strict=True):
            self._add_findings(record, ERROR, [*errors, *self._warnings.check_pixels(record)])
            if not errors:
                warnings += check_jpeg(record)
            self._add_findings(record, WARNING, warnings)
        if self._dataset:
            return len(chunk)
        return sum(len(each.serialized) + framing.OVERHEAD for each in chunk if not each.frame)

    def _class_name(self, label: tuple[str, int | None]) -> str:
        text, number = label
        meant = self._warnings.get_class_id(label)
        if meant in self._names:
            return self._names[meant]
        return text[:200] or ("(no label)" if number is None else f"id {number}")

    def _add_findings(
        self, record: StoredRecord, severity: str, found: list[decoding.Finding]
    ) -> None:
        if not found:
            return
        frame = "" if record.frame is None else f"frame {record.frame}"
        lead = ", ".join(filter(None, ("" if record.index is None else record.name, frame)))
        for each in found:
            code, said = sys.intern(each.code), each.message.replace(_SELF_REFERENCE, "Fix it")
            message = f"{lead}: {said}" if lead else said
            finding = Finding(severity, code, record.path, record.index, each.object, message)
            self._report.findings.append(finding)
            pictured = self._pictured[code]
            if len(pictured) < _PICTURES and record.image and record.place not in pictured:
                pictured.add(record.place)
                if picture := thumbnails.draw_thumbnail(record, each.object):
                    self._report._pictures[finding] = [(message, picture)]

    def _describe_validation(self) -> str:
        given = self._given
        options = given.get_decoder(self._found).reader.options
        validated = {
            "boxes": True,
            "masks": options.masks,
            "oriented boxes": options.oriented_boxes,
            "semantic masks": options.semantic,
            f"{options.num_keypoints} keypoints": options.num_keypoints,
        }
        with_what = [name for name, is_validated in validated.items() if is_validated]
        classes = "by their stored ids, as there is no label map"
        if given.label_map:
            classes = f"by {given.label_map_path or 'the label map'}"
        return f"Validated images, {', '.join(with_what)}, and classes {classes}."


def _split_into_chunks(records: Iterable[StoredRecord]) -> Iterator[list[StoredRecord]]:
    chunk: list[StoredRecord] = []
    size = 0
    for record in records:
        chunk.append(record)
        size += len(record.serialized)
        if len(chunk) == _CHUNK_RECORDS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _pad_limit(pipeline: Any) -> int | None:
    padding = scenes.find_steps(pipeline, layers.PadObjects)
    return min((step.max_objects for step in padding if not step.truncate), default=None)
