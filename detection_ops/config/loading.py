"""Loads a config file as a pipeline, its input files and a batch size."""

import dataclasses
import re
import warnings
from typing import TYPE_CHECKING, Any

from detection_ops import files as file_access
from detection_ops.config import document as documents
from detection_ops.config import importing, messages, pipeline_file, scaling
from detection_ops.config.document import ConfigWarning, Document
from detection_ops.decoding import outline
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.decoding.outline import Node
from detection_ops.errors import DataError, MissingFileError, UsageError
from detection_ops.fields import STANDARD
from detection_ops.protos import config_pb2

if TYPE_CHECKING:
    import tensorflow as tf

    from detection_ops.layers import Pipeline, ToTrainInput


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """The pipeline and the input that a config describes, for training or for evaluation.

    Attributes:
        pipeline: The steps.
        files: The paths and patterns of the records, as written; there may be none.
        batch_size: Images per batch.
        label_map: The label map that the pipeline reads with, if it has one.
        training: Whether it was loaded for training.
        size: The side of the images that its steps are made for, if it states one.
        epochs: How many epochs its schedule is made for, if it states that.
        train_input: The layer that turns the pipeline's batches into the Object Detection API's
            `(features, labels)`. Every `pipeline.config` has one.

    Example:
        >>> loaded = config.load("letterbox_640")
        >>> loaded.dataset("train-*.tfrecord", batch_size=2).element_spec["image"].shape
        TensorShape([2, 640, 640, 3])
    """

    pipeline: "Pipeline"
    files: list[str]
    batch_size: int
    label_map: LabelMap | None
    training: bool
    size: int | None
    epochs: int | None
    train_input: "ToTrainInput | None"
    _document: Document = dataclasses.field(repr=False)

    def dataset(
        self, files: Any = None, *, train_input: bool = False, **options: Any
    ) -> "tf.data.Dataset":
        """Calls `data.load` with the config's files, pipeline and options.

        Args:
            files: Paths or patterns to read in place of the config's.
            train_input: Whether to give `(features, labels)` rather than batched samples.
            **options: Arguments of `data.load`, which override the config's.
        """
        from detection_ops import data, layers

        given = _get_input(self._document, self.training)
        values: dict[str, Any] = {"batch_size": self.batch_size, "training": self.training}
        for field, value in given.ListFields():
            if field.name not in ("files", "train_input"):
                values[field.name] = list(value) if messages.is_repeated(field) else value
        if files is None:
            files = self._checked_files()
        else:  # The weights belong to the config's own files.
            values.pop("weights", None)
        pipeline = self.pipeline
        if train_input:
            block = "train" if self.training else "eval"
            if self.train_input is None:
                raise UsageError(
                    f"{self._document.source} does not say how many classes the labels have. "
                    f"Add: {block} {{ train_input {{ num_classes: N }} }}"
                )
            node = self._document.root.find(block, "train_input")
            changes = ("mapping", "classes", "exclude_classes")  # Such steps may leave fewer ids.
            is_changed = any(getattr(x, y, None) for x in pipeline.flat_layers() for y in changes)
            most = 0 if is_changed or not self.label_map else self.label_map.num_classes
            if most > self.train_input.num_classes:
                raise self._document.error(
                    node,
                    f"num_classes is {self.train_input.num_classes}, but the label map has ids up "
                    f"to {most}, which would train as no class. Raise num_classes.",
                )
            pipeline = layers.Pipeline([pipeline, self.train_input])
        return data.load(files, pipeline, **values | options)

    def _checked_files(self) -> list[str]:
        fix = 'Pass them with --input "GLOB" (in Python, `.dataset(files)`), or edit the config.'
        if not self.files:
            mode = "training" if self.training else "evaluation"
            raise MissingFileError(f"{self._document.source} names no files for {mode}. {fix}")
        block = self._document.root.find("train" if self.training else "eval")
        for index, pattern in enumerate(self.files):
            if cause := documents.explain_missing(pattern):
                node = block.at("files", min(index, max(len(block.all("files")) - 1, 0)))
                raise MissingFileError(f"{self._document.place(node)}: {cause} {fix}")
        return self.files


def load(
    path: file_access.Path,
    size: int | None = None,
    epochs: int | None = None,
    *,
    training: bool = True,
    label_map: Any = None,
    encoding: str | None = None,
) -> Config:
    """Reads a config of ours or an Object Detection API `pipeline.config`.

    Bad input raises `DataError` with the file and line; a likely mistake gives a `ConfigWarning`.

    Args:
        path: A file, or one of `ready_names()`, such as "jitter_640".
        size: Scales all sizes in its steps, from the config's own size to this one.
        epochs: Scales its schedule to a run of so many epochs. It does not end the dataset.
        training: Whether to take the files and steps of training, or those of evaluation.
        label_map: A path, a `LabelMap` or `{id: name}` to use in place of the config's.
        encoding: The encoding of the config and the label map, such as "gbk". By default UTF-8,
            UTF-16, UTF-32 and cp1252 are told apart, with a warning for all but the first.

    Example:
        >>> config.load("ssd_320", label_map={1: "cat"}).label_map.names
        {1: 'cat'}
    """
    document = _read(path, encoding, evaluation_only=not training)
    from detection_ops.config import steps  # It imports TensorFlow.
    from detection_ops.layers import arguments

    scaling.scale(
        document,
        None if size is None else arguments.integer(size, "size"),
        None if epochs is None else arguments.integer(epochs, "epochs"),
    )
    override = None if label_map is None else as_label_map(label_map, encoding)
    used = [override]

    def find_label_map(message: Any, node: Node) -> LabelMap | None:
        used.append(override or _load_label_map(message, node, document, encoding))
        return used[-1]

    builder = steps.LayerBuilder(document, training, find_label_map)
    pipeline, given, train_input = builder.pipeline(), _get_input(document, training), None
    if given.HasField("train_input"):
        node = document.root.find("train" if training else "eval", "train_input")
        train_input = builder.build(given.train_input, node)
    if not training:
        _mark_training_tiles(document, pipeline)
    _emit_warnings(document)
    return Config(
        pipeline=pipeline,
        files=list(given.files),
        batch_size=given.batch_size or document.message.batch_size,
        label_map=used[-1],
        training=training,
        size=document.message.recipe.size or None,
        epochs=document.message.recipe.epochs or None,
        train_input=train_input,
        _document=document,
    )


def _mark_training_tiles(document: Document, pipeline: "Pipeline") -> None:
    """Marks the steps of an evaluation pipeline whose config cuts tiles, so that an export knows.

    The steps carry the mark, since users build new pipelines from them.
    """
    from detection_ops.layers import SampleLayer

    if re.search(r"(?m)^\s*random_tile \{", str(document.message)):
        for step in (pipeline, *pipeline.flat_layers()):
            if isinstance(step, SampleLayer):
                step.trained_on_tiles = True


def migrate(path: file_access.Path, *, encoding: str | None = None) -> str:
    """Returns a `pipeline.config` as the text of a config of ours, which loads to the same layers.

    It does not import TensorFlow. `path`, `encoding`, errors and warnings are as in `load`, but an
    unknown feature extractor gets a `normalize` step and a warning to correct it.

    Example:
        >>> print(config.migrate("letterbox_640"))  # A config of ours is only formatted.
        version: 1
        ...
    """
    document = _read(path, encoding, is_draft=True)
    _emit_warnings(document)
    return messages.to_text(document.message)


def _read(
    path: file_access.Path,
    encoding: str | None,
    evaluation_only: bool = False,
    is_draft: bool = False,
) -> Document:
    """Reads either kind of file as a config of ours, without TensorFlow."""
    source, text = str(path), outline.tidy(documents.read_text(path, encoding))
    root = outline.Reader(text, source).read()
    if not pipeline_file.is_pipeline_config(root):
        return documents.parse_config(text, root, source)
    file = pipeline_file.read(text, root, source, evaluation_only)
    return importing.translate(file, is_draft=is_draft)


def _emit_warnings(document: Document) -> None:
    for warning in dict.fromkeys(document.warnings):
        warnings.warn(warning, ConfigWarning, stacklevel=3)


def to_text(pipeline: "Pipeline", *, batch_size: int | None = None) -> str:
    """Returns `pipeline` and any `batch_size` as a config, which loads to the same layers.

    Example:
        >>> print(config.to_text(layers.Pipeline([layers.RandomFlip()])))
        version: 1
        step { random_flip {} }
    """
    from detection_ops.config import steps

    decoders = [x for x in pipeline.flat_layers() if getattr(x, "reads_records", False)]
    read_fields = [field for layer in decoders for field in layer.fields]
    declared = [
        field
        for key, field in pipeline.field_table().items()
        if field != STANDARD.get(key) and field not in read_fields
    ]
    message = config_pb2.Config(
        version=documents.VERSION,
        batch_size=batch_size,
        fields=[steps.get_arguments(field) for field in declared],
        step=[steps.to_step(layer) for layer in pipeline.layers],
    )
    return messages.to_text(message)


def _get_input(document: Document, training: bool) -> Any:
    return document.message.train if training else document.message.eval


def _load_label_map(
    message: Any, node: Node, document: Document, encoding: str | None
) -> LabelMap | None:
    written = message.label_map
    if not written:
        return None
    if "\n" in written or written.lstrip().startswith(("item {", "item{")):
        return LabelMap.from_text(written, source=f"{document.place(node)}: the label map")
    text, cause = documents.fetch(written, encoding)
    if not cause:
        return LabelMap.from_text(text, source=written)
    where = f"{document.place(node.find('label_map'))}: the label map is not there. {cause}"
    fix = "Pass one with --label_map FILE (in Python, `label_map=`), or correct the path."
    if message.keypoint_names or message.expand_hierarchy or not documents.is_placeholder(written):
        raise DataError(f"{where} {fix}")
    document.warnings.append(f"{where} The class ids that the records store are used. {fix}")
    return None
