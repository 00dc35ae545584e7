"""`load`: a config file as layers, files and a batch size."""

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any

from detection_ops import files as file_access
from detection_ops.config import document as documents
from detection_ops.config import importing, messages, outline, paths, pipeline_file
from detection_ops.config.document import ConfigWarning, Document
from detection_ops.config.outline import Node
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, MissingFileError, UsageError
from detection_ops.fields import STANDARD
from detection_ops.protos import config_pb2

if TYPE_CHECKING:
    import tensorflow as tf

    from detection_ops.layers import Pipeline, ToTrainInput


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """What a config says about training, or about evaluation.

    Attributes:
        pipeline: The steps.
        files: The paths and patterns of the records, as written; there may be none.
        batch_size: Images a batch.
        label_map: The label map that the pipeline reads with, if it has one.
        training: Whether it was loaded for training.
        train_input: The layer that turns the pipeline's batches into the Object Detection API's
            `(features, labels)`. Every `pipeline.config` has one.
    """

    pipeline: "Pipeline"
    files: list[str]
    batch_size: int
    label_map: LabelMap | None
    training: bool
    train_input: "ToTrainInput | None"
    _document: Document = dataclasses.field(repr=False)

    def dataset(
        self, files: Any = None, *, train_input: bool = False, **options: Any
    ) -> "tf.data.Dataset":
        """Calls `data.load` with all that the config says.

        Args:
            files: Paths or patterns to read in place of the config's.
            train_input: Whether to give `(features, labels)` rather than batched samples.
            **options: Arguments of `data.load`, which go before the config's.
        """
        from detection_ops import data, layers

        given = _input(self._document, self.training)
        said: dict[str, Any] = {"batch_size": self.batch_size, "training": self.training}
        for field, value in given.ListFields():
            if field.name not in ("files", "train_input"):
                said[field.name] = list(value) if messages.is_repeated(field) else value
        if files is None:
            files = self._checked_files()
        else:  # They belong to the config's own files.
            said.pop("weights", None)
        pipeline = self.pipeline
        if train_input:
            if self.train_input is None:
                block = "train" if self.training else "eval"
                raise UsageError(
                    f"{self._document.source} does not say how many classes the labels have. "
                    f"Add: {block} {{ train_input {{ num_classes: N }} }}"
                )
            pipeline = layers.Pipeline([pipeline, self.train_input])
        return data.load(files, pipeline, **said | options)

    def _checked_files(self) -> list[str]:
        cure = (
            'Pass the records with --input "GLOB" (in Python, `.dataset(files)`), '
            "or write their path into the config."
        )
        if not self.files:
            mode = "training" if self.training else "evaluation"
            raise MissingFileError(f"{self._document.source} names no files for {mode}. {cure}")
        block = self._document.root.find("train" if self.training else "eval")
        for index, pattern in enumerate(self.files):
            if fault := paths.fault(pattern):
                node = block.at("files", min(index, max(len(block.all("files")) - 1, 0)))
                raise MissingFileError(f"{self._document.place(node)}: {fault} {cure}")
        return self.files


def load(path: file_access.Path, *, training: bool = True, label_map: Any = None) -> Config:
    """Reads a config of ours or an Object Detection API `pipeline.config`.

    A fault raises `DataError` with the file and the line; a likely mistake gives a `ConfigWarning`.

    Args:
        path: A file, or one of `ready_names()`, such as "jitter_640".
        training: Whether to take the files and steps of training, or those of evaluation.
        label_map: A path, a `LabelMap` or `{id: name}` to use in place of the config's.
    """
    document = read(path, evaluation_only=not training)
    override = None if label_map is None else as_label_map(label_map)
    used = [override]

    def find_label_map(message: Any, node: Node) -> LabelMap | None:
        used.append(override or _own_label_map(message, node, document))
        return used[-1]

    from detection_ops.config import steps

    builder = steps.Builder(document, training, find_label_map)
    pipeline, given, train_input = builder.pipeline(), _input(document, training), None
    if given.HasField("train_input"):
        node = document.root.find("train" if training else "eval", "train_input")
        train_input = builder.build(given.train_input, node)
        if used[-1] and used[-1].num_classes > train_input.num_classes:
            document.warnings.append(
                f"{document.place(node)}: num_classes is {train_input.num_classes}, but the label "
                f"map has ids up to {used[-1].num_classes}. Objects with a larger id get a row of "
                "zeros as their class. Raise num_classes."
            )
    _warn(document)
    return Config(
        pipeline=pipeline,
        files=list(given.files),
        batch_size=given.batch_size or document.message.batch_size,
        label_map=used[-1],
        training=training,
        train_input=train_input,
        _document=document,
    )


def migrate(path: file_access.Path) -> str:
    """Returns a `pipeline.config` as the text of a config of ours, which loads to the same layers.

    It does not import TensorFlow. Faults and warnings are those of `load`.
    """
    document = read(path)
    _warn(document)
    return messages.to_text(document.message)


def read(path: file_access.Path, *, evaluation_only: bool = False) -> Document:
    """Reads either kind of file as a config of ours, without TensorFlow."""
    source, text = str(path), outline.tidy(documents.text_of(path))
    root = outline.read(text, source)
    if not pipeline_file.is_one(root):
        return documents.read_ours(text, root, source)
    return importing.translate(pipeline_file.read(text, root, source, evaluation_only))


def _warn(document: Document) -> None:
    for warning in dict.fromkeys(document.warnings):
        warnings.warn(warning, ConfigWarning, stacklevel=3)


def to_text(pipeline: "Pipeline", *, batch_size: int | None = None) -> str:
    """Writes a pipeline as a config, from which `load` builds the same layers."""
    from detection_ops.config import steps

    read_fields = [
        field for layer in pipeline.flat_layers() if _decodes(layer) for field in layer.fields
    ]
    declared = [
        field
        for key, field in pipeline.field_table().items()
        if field != STANDARD.get(key) and field not in read_fields
    ]
    message = config_pb2.Config(
        version=documents.VERSION,
        batch_size=batch_size,
        fields=[steps.arguments_of(field) for field in declared],
        step=[steps.step_of(layer) for layer in pipeline.layers],
    )
    return messages.to_text(message)


def _decodes(layer: Any) -> bool:
    return getattr(layer, "reads_records", False)


def _input(document: Document, training: bool) -> Any:
    return document.message.train if training else document.message.eval


def _own_label_map(message: Any, node: Node, document: Document) -> LabelMap | None:
    written = message.label_map
    if not written:
        return None
    if "\n" in written or written.lstrip().startswith(("item {", "item{")):
        return LabelMap.from_text(written, source=f"{document.place(node)}: the label map")
    text, fault = paths.fetch(written)
    if fault is None:
        return LabelMap.from_text(text, source=written)
    said = f"{document.place(node.find('label_map'))}: the label map is not there. {fault}"
    cure = "Pass one with --label_map FILE (in Python, `label_map=`), or correct the path."
    if message.keypoint_names or message.expand_hierarchy:
        raise DataError(f"{said} {cure}")
    document.warnings.append(f"{said} The class ids that the records store are used. {cure}")
    return None
