"""Parses the input side of a `pipeline.config`, and skips the model and the optimizer."""

import dataclasses
import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

from detection_ops.config import messages
from detection_ops.config.document import Document
from detection_ops.decoding import outline, text_proto
from detection_ops.decoding.outline import Node
from detection_ops.errors import did_you_mean
from detection_ops.protos import input_reader_pb2, pipeline_pb2

_ROOT = pipeline_pb2.TrainEvalPipelineConfig.DESCRIPTOR
_OPTIONS = "data_augmentation_options"
# These blocks mix what we read with what we do not, so an unknown name in them is no error.
_MIXED = ("Architecture", "FeatureExtractor", "Context", "TrainConfig", "EvalConfig")
# A misspelling of these changes no record, pixel or label that is read.
_HARMLESS = re.compile(
    r"TrainConfig\.max_number_of_boxes|.*\.(use_bfloat16|retain_original_\w+|name|mask_type"
    r"|use_display_name|num_readers|\w*shuffle_buffer_size|read_block_length|queue_capacity"
    r"|min_after_dequeue|\w*prefetch\w*|num_parallel_\w+)"
)
_INPUT_NAMES = {
    name
    for module in (pipeline_pb2, input_reader_pb2)
    for message in module.DESCRIPTOR.message_types_by_name.values()
    for name in message.fields_by_name
}
_STRAYS = {
    _OPTIONS,
    *(name for name in _ROOT.fields_by_name if name != "model"),
    *pipeline_pb2.PreprocessingStep.DESCRIPTOR.fields_by_name,
}
_FRACTION = re.compile(
    r".*probability|random_coef|overlap_thresh|min_object_covered|m.._area|size_to_image_ratio"
)
_POSITIVE = re.compile(
    r"batch_size|num_classes|m.._dimension|(new_|target_)?(height|width)|size_threshold|multiple"
    r"|output_size|num_scales|max_border|scale_m..|m.._(scale|aspect)_ratio|aspect_ratio|m.._area"
    r"|gamma|temperature|m.._target_pixels|max_number_of_boxes|sample_1_of_n_examples|channel_stds"
)


def is_pipeline_config(root: Node) -> bool:
    """Returns whether an outline is that of a `pipeline.config`, and not of our own format."""
    return not root.all("step") and any(n.name in _ROOT.fields_by_name for n in root.children)


def read(text: str, root: Node, source: str, evaluation_only: bool = False) -> Document:
    """Parses tidied text. With `evaluation_only`, the augmentations are skipped too."""
    file = Document(source, pipeline_pb2.TrainEvalPipelineConfig(), root)
    unread = root.find("train_config").all(_OPTIONS) if evaluation_only else []
    for block in root.all("train_config") if evaluation_only else []:
        block.children = [child for child in block.children if child.name != _OPTIONS]
    unread += _find_skipped(file, root, _ROOT)
    text_proto.parse(outline.blank_out(text, unread), file.message, source, last_wins=True)
    _check_values(file, file.message, root)
    return file


def _find_skipped(file: Document, block: Node, descriptor: Any) -> Iterator[Node]:
    """Yields the nodes that do not describe the input, and refuses misspelt ones that do."""
    known = descriptor.fields_by_name
    _warn_of_repeats(file, block, descriptor)
    is_mixed = descriptor.name in _MIXED
    for node in block.children:
        if node.name in known:
            if known[node.name].message_type and node.is_block:
                yield from _find_skipped(file, node, known[node.name].message_type)
        elif is_mixed or node.name.isidentifier():
            is_open = is_mixed or descriptor is _ROOT
            _refuse_misplaced(
                file, node if is_open else dataclasses.replace(node, children=[]), block
            )
            _check_unknown(file, node, descriptor)
            yield node


def _check_unknown(file: Document, node: Node, descriptor: Any) -> None:
    """Raises if an unknown field may bear on the input, and warns if it is a likely mistake."""
    known, is_mixed = list(descriptor.fields_by_name), descriptor.name in _MIXED
    word = re.sub(r"^\W*([\w-]*).*", r"\1", node.name.lower())  # As in "batch_size=8".
    near = difflib.get_close_matches(word, known, 1, 0.85 if is_mixed else 0.75)
    if (descriptor is _ROOT and word == "graph_rewriter") or (is_mixed and not near):
        return
    text = f'unknown field "{node.name}".{did_you_mean(word, known)}'
    if near:
        is_harmless = _HARMLESS.fullmatch(f"{descriptor.name}.{near[0]}") is not None
    else:
        names = {each.name for each in (node, *node.children)} - {"name", "type"}
        is_harmless = descriptor is _ROOT and not names & _INPUT_NAMES
    if not is_harmless:
        listed = known and not text.endswith("?")
        raise file.error(
            node, text + (f" The fields here are: {', '.join(known)}." if listed else "")
        )
    file.warn(node, f"{text} It is ignored.")


def _refuse_misplaced(file: Document, node: Node, parent: Node) -> None:
    if node.name in _STRAYS:
        home = "train_config" if node.name == _OPTIONS else _OPTIONS
        wanted = "at the top level" if node.name in _ROOT.fields_by_name else f"directly in {home}"
        found = f'in "{parent.name}"' if parent.name else "at the top level"
        raise file.error(
            node, f'"{node.name}" is {found}, but belongs {wanted}. Check the brackets above it.'
        )
    for child in node.children:
        _refuse_misplaced(file, child, node)


def _warn_of_repeats(file: Document, block: Node, descriptor: Any) -> None:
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
            fix = f"Give each a {_OPTIONS} block of its own." if block.name == _OPTIONS else ""
            file.warn(
                node,
                f"{node.name} replaces {earlier.name} of line {earlier.line}: as in the Object "
                f"Detection API, only the last option in a block counts. {fix or 'Remove one.'}",
            )
        else:
            outcome = "The two are merged" if node.is_block else "The last value counts"
            file.warn(node, f"{node.name} was given on line {earlier.line} too. {outcome}.")


def _check_values(file: Document, message: Any, block: Node) -> None:
    """Refuses numbers that no layer takes, naming each field as the file does."""
    for field in message.DESCRIPTOR.fields:
        name, value = field.name, getattr(message, field.name)
        repeated = messages.is_repeated(field)
        if field.message_type is not None:
            if not (repeated or message.HasField(name)):
                continue
            for index, item in enumerate(value if repeated else [value]):
                _check_values(file, item, block.at(name, index) if repeated else block.find(name))
            continue
        if name == "max_number_of_boxes" and message.DESCRIPTOR.name == "TrainConfig":
            continue  # Nothing reads it.
        for number in value if repeated else [value]:
            if rule := _find_broken_rule(message, name, number):
                given = "is" if block.all(name) else "is left at"
                raise file.error(block.find(name), f"{name} {given} {number:g}. Make it {rule}.")


def _find_broken_rule(message: Any, name: str, number: Any) -> str | None:
    if isinstance(number, str | bool):
        return None
    if not math.isfinite(number):
        return "a finite number"
    if _FRACTION.fullmatch(name) and not 0 <= number <= 1:
        return "a number from 0 to 1"
    if _POSITIVE.fullmatch(name) and number <= 0:
        return "a number above 0"
    if number < 0 and not re.search("frame_index|val|mean|prefetch", name):
        return "0 or more"
    twin = re.sub("^min_", "max_", re.sub("_min$", "_max", name))
    most = math.inf if twin == name or "padded" in name else getattr(message, twin, math.inf)
    return f"at most {twin}, {most:g}" if number > most and "_image_" not in name else None
