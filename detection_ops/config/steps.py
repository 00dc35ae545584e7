"""Converts config steps to layers and back, using the descriptors of `config.proto`."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import numpy as np

from detection_ops import fields, layers
from detection_ops.config import messages
from detection_ops.config.document import Document
from detection_ops.decoding.options import Options
from detection_ops.decoding.outline import Node
from detection_ops.errors import did_you_mean
from detection_ops.layers.base import TensorLayer
from detection_ops.protos import config_pb2

_STEP_OF = {
    getattr(layers, field.message_type.name): field.name
    for field in config_pb2.Step.DESCRIPTOR.oneofs_by_name["layer"].fields
    if field.message_type and field.name != "custom"
}


def _parse_mapping(pairs: list[Any]) -> dict[int, int]:
    if not all(pair.HasField("old") and pair.HasField("new") for pair in pairs):
        raise ValueError("Each `mapping` needs both `old` and `new`.")
    mapping = {pair.old: pair.new for pair in pairs}
    if any(mapping[pair.old] != pair.new for pair in pairs):
        raise ValueError("`mapping` gives one old id two new ones. Keep one of them.")
    return mapping


def _to_pairs(flat: list[int]) -> list[list[int]]:
    return [flat[at : at + 2] for at in range(0, len(flat), 2)]


def _flatten(pairs: Any) -> list[int]:
    return np.ravel(pairs).tolist()


_Change = Callable[[Any], Any]
# Arguments that no protobuf type holds as they are: how to read each, and how to write it.
_SPECIAL: dict[tuple[str, str], tuple[_Change, _Change]] = {
    ("BatchToSpaceND", "crops"): (_to_pairs, _flatten),
    ("SpaceToBatchND", "paddings"): (_to_pairs, _flatten),
    ("DecodeExample", "label_map"): (lambda text: text, lambda labels: labels.to_text()),
    ("DecodeExample", "multiclass_scores"): (
        lambda count: True if count == -1 else count,
        lambda count: -1 if count is True else count,
    ),
    ("DecodeExample", "num_keypoints"): (lambda count: None if count == -1 else count, int),
    ("RemapClasses", "mapping"): (
        _parse_mapping,
        lambda mapping: [{"old": int(old), "new": new} for old, new in mapping.items()],
    ),
    ("ResizeShortestSide", "max_size"): (
        lambda size: None if size == -1 else size,
        lambda size: -1 if size is None else size,
    ),
}


@dataclasses.dataclass
class LayerBuilder:
    """Builds layers from messages. `label_map` finds the label map of a `decode_example`."""

    document: Document
    training: bool
    label_map: Callable[[Any, Node], Any]

    def pipeline(self) -> layers.Pipeline:
        message, root = self.document.message, self.document.root
        return layers.Pipeline(
            self._build_all(message.step, "step", root),
            fields=self._build_all(message.fields, "fields", root),
        )

    def build(self, message: Any, node: Node) -> Any:
        """Returns the layer or the field that `message` describes."""
        name = message.DESCRIPTOR.name
        if name == "Step":
            kind = message.WhichOneof("layer")
            return self.build(getattr(message, kind), node.find(kind))
        if name == "IdPair":
            return message
        given = {}
        for field, value in message.ListFields():
            if field.message_type is None:
                given[field.name] = list(value) if messages.is_repeated(field) else value
            elif messages.is_repeated(field):
                given[field.name] = self._build_all(value, field.name, node)
            else:
                built = self._build_all([value], field.name, node)
                given[field.name] = built[0] if built else layers.Pipeline([])
        if name == "DecodeExample":
            given["label_map"] = labels = self.label_map(message, node)
            given.setdefault("num_keypoints", 0)
            if (
                self.document.is_ready
                and given["num_keypoints"]
                and labels
                and labels.num_keypoints
            ):
                given["num_keypoints"] = labels.num_keypoints
        try:
            return _construct(name, given)
        except ValueError as error:
            named = [child for child in node.children if f"`{child.name}`" in str(error)]
            raise self.document.error([*named, node][0], f"in {node.name}, {error}") from None

    def _build_all(self, items: Iterable[Any], name: str, parent: Node) -> list[Any]:
        other = config_pb2.Step.EVALUATION if self.training else config_pb2.Step.TRAINING
        return [
            self.build(item, parent.at(name, index))
            for index, item in enumerate(items)
            if not (hasattr(item, "only") and item.HasField("only") and item.only == other)
        ]


def _construct(name: str, given: dict[str, Any]) -> Any:
    if name == "Custom":
        return _construct_custom(given.get("name", ""), given.get("arguments", "{}"))
    make = fields.Field if name == "Field" else getattr(layers, name)
    if name == "Pipeline":
        given.setdefault("layers", [])
    for argument, default in _default_arguments(make).items():
        if argument not in given and default is inspect.Parameter.empty:
            raise ValueError(f"`{argument}` is missing. It has no default, so give it a value.")
        if argument in given and (name, argument) in _SPECIAL:
            given[argument] = _SPECIAL[name, argument][0](given[argument])
    return make(**given)


def _construct_custom(name: str, arguments: str) -> Any:
    make = keras.saving.get_registered_object(name) or getattr(keras.layers, name, None)
    if not (isinstance(make, type) and issubclass(make, keras.layers.Layer)):
        known = [*keras.saving.get_custom_objects(), *dir(keras.layers)]
        raise ValueError(
            f'`name` "{name}" is no layer of keras.layers and no registered one.'
            f"{did_you_mean(name, known)} Import the module that registers yours before loading."
        )
    try:
        return make(**json.loads(arguments))
    except (json.JSONDecodeError, TypeError) as error:
        raise ValueError(f"`arguments` must be a JSON object that {name} takes: {error}") from None


def _default_arguments(make: Any) -> dict[str, Any]:
    parameters = dict(inspect.signature(make if make is fields.Field else make.__init__).parameters)
    if make is layers.DecodeExample:
        parameters |= inspect.signature(Options).parameters  # A config reads no keypoints unasked.
    names = make.argument_names() if issubclass(make, TensorLayer) else parameters
    return {name: parameters[name].default for name in names}


def to_step(layer: Any) -> dict[str, Any]:
    """Returns the arguments of the `Step` message that builds `layer` again."""
    if type(layer) in _STEP_OF:
        return {_STEP_OF[type(layer)]: get_arguments(layer)}
    if isinstance(layer, keras.layers.Layer):
        name = keras.saving.get_registered_name(type(layer))
        settings = {k: v for k, v in layer.get_config().items() if k not in ("name", "dtype")}
        arguments = json.dumps(settings)
        if ">" in name or getattr(keras.layers, name, None) is type(layer):
            return {"custom": {"name": name, "arguments": arguments}}
    raise ValueError(
        "A config holds only layers of this package, of keras.layers, and those under "
        f"@keras.saving.register_keras_serializable. Received: {layer!r}"
    )


def get_arguments(made: Any) -> dict[str, Any]:
    """Returns the arguments of a layer or a field that differ from their defaults."""
    kind = type(made).__name__
    descriptor = getattr(config_pb2, kind).DESCRIPTOR
    written = {}
    for name, default in _default_arguments(type(made)).items():
        value, field = getattr(made, name), descriptor.fields_by_name[name]
        if _is_default(value, default):
            continue
        if (kind, name) in _SPECIAL:
            value = _SPECIAL[kind, name][1](value)
        elif field.message_type is not None:
            write = to_step if field.message_type.name == "Step" else get_arguments
            value = [*map(write, value)] if messages.is_repeated(field) else write(value)
        written[name] = value
    return written


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return bool(value == default)
    listed = list(value)  # Layers keep one number as a list of one, or as both ends of a range.
    return listed in ([list(default)] if isinstance(default, tuple) else [[default], [default] * 2])
