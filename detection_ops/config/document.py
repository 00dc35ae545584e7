"""Finding and reading a config file. This module does not import TensorFlow."""

import dataclasses
import os
import pathlib
from importlib import resources
from typing import Any

from detection_ops import files
from detection_ops.config.outline import Node
from detection_ops.decoding import text_proto
from detection_ops.errors import DataError, MissingFileError, did_you_mean
from detection_ops.protos import config_pb2

VERSION = 1
_SUFFIX = ".pbtxt"
_PARTS = ("train", "eval")


class ConfigWarning(UserWarning):
    """A config loads, but may not do what its author meant."""


@dataclasses.dataclass
class Document:
    """A config of ours, with where in the user's file each part of it came from."""

    source: str
    message: Any
    root: Node
    warnings: list[str] = dataclasses.field(default_factory=list)

    def place(self, node: Node) -> str:
        return f"{self.source}, line {node.line}"


def _ready_folder() -> Any:
    try:
        return resources.files("detection_ops.configs")
    except ModuleNotFoundError:  # A checkout that is not installed, as under Bazel.
        return pathlib.Path(__file__).parents[2] / "configs"


def ready_names() -> list[str]:
    """The names of the configs that come with the package, which `load` takes as paths."""
    found = _ready_folder().iterdir()
    return sorted(item.name[: -len(_SUFFIX)] for item in found if item.name.endswith(_SUFFIX))


def text_of(path: files.Path) -> str:
    """The contents of a file, or else of the ready config of that name."""
    name = os.path.expanduser(path)
    if files.exists(name) and not files.is_folder(name):
        return files.read_text(name)
    stem, names = name.removesuffix(_SUFFIX), ready_names()
    if stem in names:
        return (_ready_folder() / (stem + _SUFFIX)).read_text("utf-8")
    if files.is_folder(name):
        raise MissingFileError(f"{name} is a folder. Name the config file in it.")
    raise MissingFileError(
        f"{name}: no such file, and no ready config has that name.{did_you_mean(stem, names)} "
        f"The ready ones are: {', '.join(names)}."
    )


def read_ours(text: str, root: Node, source: str) -> Document:
    """Parses tidy text, whose outline is `root`."""
    _check_version(text, root, source)
    _check_steps(root, config_pb2.Config.DESCRIPTOR, source)
    document = Document(source, text_proto.parse(text, config_pb2.Config(), source), root)
    if not document.message.step:
        raise DataError(
            f"{source}, line 1: this config has no steps. Write one block for each layer, "
            "starting with: step { decode_example {} }"
        )
    message = document.message
    for holder, node in ((message, root), *((getattr(message, p), root.find(p)) for p in _PARTS)):
        for field, value in holder.ListFields():
            if field.name in ("batch_size", "epochs", "every_nth") and not value:
                raise DataError(
                    f"{document.place(node.find(field.name))}: {field.name} is 0. Make it 1 or "
                    "more, or leave it out."
                )
    return document


def _check_version(text: str, root: Node, source: str) -> None:
    """Comes first, since a newer file is bound to have fields that are unknown here."""
    for node in root.all("version"):
        alone = "\n" * (node.line - 1) + text[node.start : node.end]
        version = text_proto.parse(alone, config_pb2.Config(), source).version
        if version != VERSION:
            raise DataError(
                f"{source}, line {node.line}: this config has version {version}, and this "
                f"detection_ops reads version {VERSION}. Upgrade it, or correct the number."
            )


def _check_steps(node: Node, descriptor: Any, source: str) -> None:
    known = descriptor.fields_by_name
    if descriptor is config_pb2.Step.DESCRIPTOR:
        named = [child for child in node.children if child.name != "only"]
        if not named:
            raise DataError(
                f"{source}, line {node.line}: this step is empty. Name a layer in it, such as "
                f"{node.name} {{ random_flip {{}} }}, or remove it."
            )
        if len(named) > 1 and all(child.name in known for child in named[:2]):
            raise DataError(
                f'{source}, line {named[1].line}: "{named[1].name}" shares a step with '
                f'"{named[0].name}". Give each layer a "{node.name}" block of its own.'
            )
    for child in node.children:
        if child.is_block and child.name in known and known[child.name].message_type:
            _check_steps(child, known[child.name].message_type, source)
