"""Describes public names, proto fields and flags as JSON, and says what a change would break."""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import io
import pkgutil
import re
from pathlib import Path
from unittest import mock

import numpy as np
from absl import flags
from google.protobuf import descriptor_pb2

import detection_ops
from detection_ops import decoding, layers
from detection_ops.cli.main import main

PROTOS = ("config_pb2", "input_reader_pb2", "label_map_pb2", "pipeline_pb2")


def hook_arguments():
    """What `apply` receives, wherever those classes are defined."""
    received = {}

    class Probe(layers.SampleLayer):
        def apply(self, plan, context):
            received.update(plan=plan, context=context)
            return plan

    Probe()(np.zeros([2, 2, 3], np.uint8))
    return received


def resolve(name):
    """`name` is a path under `detection_ops`, or starts with "plan." or "context."."""
    first, _, rest = name.partition(".")
    if first in ("plan", "context"):
        return getattr(hook_arguments()[first], rest)
    return pkgutil.resolve_name(f"detection_ops.{name}")


def parameters(function):
    """As in a `def`: "x", "x=1", "*", "**". The names of `*args` and `**kwargs` are left out."""
    written = []
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.VAR_POSITIONAL, each.KEYWORD_ONLY) and "*" not in written:
            written.append("*")
        if each.kind == each.VAR_KEYWORD:
            written.append("**")
        elif each.kind != each.VAR_POSITIONAL and each.name != "self":
            written.append(each.name + ("" if each.default is each.empty else f"={each.default!r}"))
    return written


def breaks(old, new):
    """Why a call that fits the parameters `old` may not mean the same with `new`."""

    def defaults(written):
        return dict(each.partition("=")[::2] for each in written if each != "*")

    def positional(written):
        return [name for name in defaults(written[: [*written, "*"].index("*")]) if name != "**"]

    before, after = defaults(old), defaults(new)
    reasons = [f"{name} is gone" for name in before if name not in after]
    reasons += [
        f"the default of {name} is no longer {default}"
        for name, default in before.items()
        if default and after.get(name, default) != default
    ]
    reasons += [
        f"{name} is new and has no default"
        for name, default in after.items()
        if name not in before and name != "**" and not default
    ]
    if positional(new)[: len(positional(old))] != positional(old):
        reasons.append("the positional arguments moved")
    return reasons


def attributes(cls):
    """Those of the class and of its instances."""
    names = decoding.LabelMap.from_names({1: "a"})
    arguments = {
        decoding.LabelMap: [names.proto],
        decoding.SampleReader: [],
        decoding.TfExampleDecoder: [],
        decoding.TfSequenceExampleDecoder: [names],
    }
    if cls in arguments:
        return set(dir(cls(*arguments[cls])))
    stored = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return {*dir(cls), *(field.name for field in stored)}


def proto_fields():
    """Each field's number, type and default, and each enum value's number."""
    found = {}

    def add(prefix, messages, enums):
        for enum in enums:
            found.update({f"{prefix}.{enum.name}.{v.name}": str(v.number) for v in enum.value})
        for message in messages:
            name = f"{prefix}.{message.name}"
            for field in message.field:
                kind = field.type_name or field.Type.Name(field.type)
                text = (
                    f"{field.number} {field.Label.Name(field.label)} {kind} {field.default_value}"
                )
                found[f"{name}.{field.name}"] = text.strip()
            add(name, message.nested_type, message.enum_type)

    for module in PROTOS:
        serialized = importlib.import_module(f"detection_ops.protos.{module}").DESCRIPTOR
        file = descriptor_pb2.FileDescriptorProto.FromString(serialized.serialized_pb)
        add(module, file.message_type, file.enum_type)
    return found


def flags_of(command):
    """Each flag's type and default, and "flag=value" for each value that it may be given."""
    values = flags.FlagValues()
    with (
        mock.patch.object(flags, "FlagValues", return_value=values),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        assert main([command, "--help"]) == 0
    found = {}
    for name in values:
        found[name] = f"{values[name].flag_type()}, {values[name].default!r}"
        choices = getattr(values[name].parser, "enum_values", None) or ()
        found |= {f"{name}={choice}": "allowed" for choice in choices}
    return found


def codes_in_source():
    """Every string of the package that has the form of an error code."""
    return {
        code
        for path in Path(detection_ops.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
        for code in re.findall(r"(?:^|\[)([a-z]+(?:-[a-z]+)+)\]?$", node.value)
    }
