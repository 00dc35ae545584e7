"""Finds and reads a config, and the files that it names, without TensorFlow."""

import dataclasses
import os
import pathlib
import re
import threading
from importlib import resources
from typing import Any

from detection_ops import files
from detection_ops.decoding import text_proto
from detection_ops.decoding.outline import Node
from detection_ops.errors import DataError, MissingFileError, did_you_mean
from detection_ops.protos import config_pb2

VERSION = 1
_SUFFIX = ".pbtxt"
_PARTS = ("train", "eval")
_PLACEHOLDER = re.compile(
    r"PATH_TO|TO_BE_CONFIGURED|YOUR_\w*(BUCKET|PATH|DIR)|\$\{.*\}|<.*>|(?i:(^|/)path/to/)"
)
_TIMEOUT = 20  # Seconds. Without a network or credentials, TensorFlow retries for many minutes.


class ConfigWarning(UserWarning):
    """A config loads, but may not do what its author meant.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", config.ConfigWarning)  # Makes `load` strict.
        ...     loaded = config.load("jitter_640")
    """


@dataclasses.dataclass
class Document:
    """A parsed config of either kind, with the outline that gives each part's line in `source`."""

    source: str
    message: Any
    root: Node
    warnings: list[str] = dataclasses.field(default_factory=list)

    @property
    def is_ready(self) -> bool:
        """Whether this is one of the ready configs that come with the package."""
        return (
            not os.path.isfile(self.source) and self.source.removesuffix(_SUFFIX) in ready_names()
        )

    def place(self, node: Node) -> str:
        return f"{self.source}, line {node.line}"

    def error(self, node: Node, text: str) -> DataError:
        return DataError(f"{self.place(node)}: {text}")

    def warn(self, node: Node, text: str) -> None:
        self.warnings.append(f"{self.place(node)}: {text}")


def _ready_folder() -> Any:
    try:
        return resources.files("detection_ops.configs")
    except ModuleNotFoundError:  # A checkout that is not installed, as under Bazel.
        return pathlib.Path(__file__).parents[2] / "configs"


def ready_names() -> list[str]:
    """Returns the names of the configs that come with the package. `load` takes them as paths.

    Example:
        >>> "jitter_640" in config.ready_names()
        True
    """
    found = _ready_folder().iterdir()
    return sorted(item.name[: -len(_SUFFIX)] for item in found if item.name.endswith(_SUFFIX))


def read_text(path: files.Path, encoding: str | None) -> str:
    """Returns the contents of a file, or else of the ready config of that name."""
    name = os.path.expanduser(path)
    if files.exists(name) and not files.is_folder(name):
        return files.read_text_with_warning(name, encoding)
    stem, names = name.removesuffix(_SUFFIX), ready_names()
    if stem in names:
        return (_ready_folder() / (stem + _SUFFIX)).read_text("utf-8")
    if files.is_folder(name):
        raise MissingFileError(f"{name} is a folder. Name the config file in it.")
    raise MissingFileError(
        f"{name}: no such file, and no ready config has that name.{did_you_mean(stem, names)} "
        f"The ready ones are: {', '.join(names)}."
    )


def is_placeholder(path: str) -> bool:
    return _PLACEHOLDER.search(path) is not None


def explain_missing(path: str) -> str | None:
    """Returns why no file matches a path or a pattern, or None. URLs are not checked."""
    if not path.strip():
        return "The path is empty."
    cause = None
    if not files.is_url(path):
        try:
            files.match(path)
            return None
        except MissingFileError as error:
            cause = str(error).removesuffix(" Check the path and the pattern.")
    return f'"{path}" is a placeholder, not a path.' if is_placeholder(path) else cause


def fetch(path: str, encoding: str | None) -> tuple[str, str | None]:
    """Returns the text of a small file, or else "" and why it cannot be read."""
    if cause := explain_missing(path):
        return "", cause
    if not files.is_url(path):
        return files.read_text_with_warning(path, encoding), None
    answers = [("", f"{path} did not answer in {_TIMEOUT} seconds.")]

    def read() -> None:
        try:
            answers.append((files.read_text_with_warning(path, encoding), ""))
        except Exception as error:  # Each file system has errors of its own.
            answers.append(("", f"{path} cannot be read ({str(error)[:200].rstrip('.')})."))

    (thread := threading.Thread(target=read, daemon=True)).start()
    thread.join(_TIMEOUT)
    return answers[-1]


def parse_config(text: str, root: Node, source: str) -> Document:
    """Parses a config in our own format. `root` is the outline of the tidied `text`."""
    document = Document(source, message := config_pb2.Config(), root)
    for node in root.all("version"):  # First, since a newer file has fields that are unknown here.
        alone = "\n" * (node.line - 1) + text[node.start : node.end]
        if (version := text_proto.parse(alone, config_pb2.Config(), source).version) != VERSION:
            cause = f"this config has version {version}, and this detection_ops reads version"
            raise document.error(node, f"{cause} {VERSION}. Upgrade it, or correct the number.")
    _check_steps(document, root, message.DESCRIPTOR)
    if not text_proto.parse(text, message, source).step:
        fix = "Write one block for each layer, starting with: step { decode_example {} }"
        raise document.error(root, f"this config has no steps. {fix}")
    for holder, node in ((message, root), *((getattr(message, p), root.find(p)) for p in _PARTS)):
        for field, value in holder.ListFields():
            if field.name in ("batch_size", "epochs", "every_nth") and not value:
                fix = "Make it 1 or more, or leave it out."
                raise document.error(node.find(field.name), f"{field.name} is 0. {fix}")
    return document


def _check_steps(document: Document, node: Node, descriptor: Any) -> None:
    known = descriptor.fields_by_name
    if descriptor is config_pb2.Step.DESCRIPTOR:
        named = [child for child in node.children if child.name != "only"]
        if not named:
            fix = f"Name a layer in it, such as {node.name} {{ random_flip {{}} }}, or remove it."
            raise document.error(node, f"this step is empty. {fix}")
        if len(named) > 1 and all(child.name in known for child in named[:2]):
            cause = f'"{named[1].name}" shares a step with "{named[0].name}".'
            raise document.error(
                named[1], f'{cause} Give each layer a "{node.name}" block of its own.'
            )
    for child in node.children:
        if child.is_block and child.name in known and known[child.name].message_type:
            _check_steps(document, child, known[child.name].message_type)
