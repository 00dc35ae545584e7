"""Reads the input side of a `pipeline.config`, and passes over the model and the optimiser."""

import dataclasses
import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

from detection_ops.config import augmentations, messages, outline
from detection_ops.config.outline import Node
from detection_ops.decoding import text_proto
from detection_ops.errors import DataError, did_you_mean
from detection_ops.protos import pipeline_pb2

_ROOT = pipeline_pb2.TrainEvalPipelineConfig.DESCRIPTOR
_OPTIONS = "data_augmentation_options"
# These blocks mix what we read with what we do not, so an unknown name in them is no fault.
_MIXED = ("Architecture", "FeatureExtractor", "Context", "TrainConfig", "EvalConfig")
_STRAYS = {
    _OPTIONS,
    *(name for name in _ROOT.fields_by_name if name != "model"),
    *pipeline_pb2.PreprocessingStep.DESCRIPTOR.fields_by_name,
    *augmentations.LACKING,
}
_SHARE = re.compile(
    r".*probability|random_coef|overlap_thresh|min_object_covered|m.._area|size_to_image_ratio"
)
_POSITIVE = re.compile(
    r"batch_size|num_classes|m.._dimension|(new_|target_)?(height|width)|size_threshold|multiple"
    r"|output_size|num_scales|max_border|scale_m..|m.._(scale|aspect)_ratio|aspect_ratio|m.._area"
    r"|gamma|max_number_of_boxes|sample_1_of_n_examples|channel_stds"
)


@dataclasses.dataclass
class PipelineFile:
    """A parsed `pipeline.config`, with its outline and the warnings so far."""

    source: str
    message: Any
    root: Node
    warnings: list[str] = dataclasses.field(default_factory=list)

    def error(self, node: Node, text: str) -> DataError:
        return DataError(f"{self.source}, line {node.line}: {text}")

    def warn(self, node: Node, text: str) -> None:
        self.warnings.append(f"{self.source}, line {node.line}: {text}")


def is_one(root: Node) -> bool:
    """Whether an outline is that of a `pipeline.config` rather than of a config of ours."""
    return not root.all("step") and any(n.name in _ROOT.fields_by_name for n in root.children)


def read(text: str, root: Node, source: str, evaluation_only: bool = False) -> PipelineFile:
    """Parses tidy text. With `evaluation_only`, the augmentations are passed over too."""
    file = PipelineFile(source, pipeline_pb2.TrainEvalPipelineConfig(), root)
    unread = root.find("train_config").all(_OPTIONS) if evaluation_only else []
    for block in root.all("train_config") if evaluation_only else []:
        block.children = [child for child in block.children if child.name != _OPTIONS]
    unread += _unread(file, root, _ROOT)
    text_proto.parse(outline.blanked(text, unread), file.message, source, last_wins=True)
    _check_values(file, file.message, root)
    return file


def _unread(file: PipelineFile, block: Node, descriptor: Any) -> Iterator[Node]:
    """Yields the nodes that are not of the input side, and refuses what should have been."""
    known = descriptor.fields_by_name
    _warn_of_repeats(file, block, descriptor)
    for node in block.children:
        if node.name in known:
            if known[node.name].message_type and node.is_block:
                yield from _unread(file, node, known[node.name].message_type)
        elif descriptor.name in _MIXED or (descriptor is _ROOT and node.name == "graph_rewriter"):
            _refuse_strays(file, node, block)
            word = re.sub(r"^\W*([\w-]*).*", r"\1", node.name.lower())  # As in "batch_size=8".
            if near := difflib.get_close_matches(word, known, 1, 0.85):
                raise file.error(node, f'unknown field "{node.name}". Did you mean "{near[0]}"?')
            yield node
        elif node.name in augmentations.LACKING and descriptor.name == "PreprocessingStep":
            raise file.error(
                node,
                f"no layer does what {node.name} does. {augmentations.LACKING[node.name]}",
            )
        elif node.name.isidentifier():
            _refuse_strays(file, dataclasses.replace(node, children=[]), block)
            names = [*known, *(augmentations.LACKING if block.name == _OPTIONS else ())]
            hint = did_you_mean(node.name, names) or f" The fields here are: {', '.join(known)}."
            raise file.error(node, f'unknown field "{node.name}".{hint if known else ""}')


def _refuse_strays(file: PipelineFile, node: Node, parent: Node) -> None:
    if node.name in _STRAYS:
        home = "train_config" if node.name == _OPTIONS else _OPTIONS
        wanted = "at the top level" if node.name in _ROOT.fields_by_name else f"directly in {home}"
        found = f'in "{parent.name}"' if parent.name else "at the top level"
        raise file.error(
            node, f'"{node.name}" is {found}, but belongs {wanted}. Check the brackets above it.'
        )
    for child in node.children:
        _refuse_strays(file, child, node)


def _warn_of_repeats(file: PipelineFile, block: Node, descriptor: Any) -> None:
    seen: dict[str, Node] = {}
    for node in block.children:
        field = descriptor.fields_by_name.get(node.name)
        if field is None or messages.is_repeated(field):
            continue
        slot = field.containing_oneof.name if field.containing_oneof else field.name
        earlier, seen[slot] = seen.get(slot), node
        if earlier is None:
            continue
        if earlier.name != node.name:
            cure = f"Give each a {_OPTIONS} block of its own." if block.name == _OPTIONS else ""
            file.warn(
                node,
                f"{node.name} replaces {earlier.name} of line {earlier.line}: as in the Object "
                f"Detection API, only the last option in a block counts. {cure or 'Remove one.'}",
            )
        else:
            outcome = "The two are merged" if node.is_block else "The last value counts"
            file.warn(node, f"{node.name} was given on line {earlier.line} too. {outcome}.")


def _check_values(file: PipelineFile, message: Any, block: Node) -> None:
    """Refuses numbers that no layer takes, in the file's own names."""
    for field in message.DESCRIPTOR.fields:
        name, value = field.name, getattr(message, field.name)
        repeated = messages.is_repeated(field)
        if field.message_type is not None:
            for index, item in enumerate(value if repeated else [value] * message.HasField(name)):
                _check_values(file, item, block.at(name, index) if repeated else block.find(name))
            continue
        if name == "max_number_of_boxes" and message.DESCRIPTOR.name == "TrainConfig":
            continue  # Nothing reads it.
        for number in value if repeated else [value]:
            if rule := _broken_rule(message, name, number):
                given = "is" if block.all(name) else "is left at"
                raise file.error(block.find(name), f"{name} {given} {number:g}. Make it {rule}.")


def _broken_rule(message: Any, name: str, number: Any) -> str | None:
    if isinstance(number, str | bool):
        return None
    if not math.isfinite(number):
        return "a finite number"
    if _SHARE.fullmatch(name) and not 0 <= number <= 1:
        return "a number from 0 to 1"
    if _POSITIVE.fullmatch(name) and number <= 0:
        return "a number above 0"
    if number < 0 and not re.search("frame_index|val|mean|prefetch", name):
        return "0 or more"
    twin = re.sub("^min_", "max_", re.sub("_min$", "_max", name))
    most = math.inf if twin == name else getattr(message, twin, math.inf)
    return f"at most {twin}, {most:g}" if number > most and "_image_" not in name else None
