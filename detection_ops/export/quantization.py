"""Quantises a LiteRT model's network, while its pipeline and box arithmetic stay float32."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from detection_ops import _tf_compat
from detection_ops.errors import UsageError
from detection_ops.export import flatbuffer

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
_SMALLEST_MATRIX = 256  # A pipeline's color step is a matrix of up to 12 x 12.


def parse_mode(quantize: Any) -> bool | str:
    if isinstance(quantize, str) and quantize in ("float16", "int8"):
        return quantize
    if quantize is None or (isinstance(quantize, int | np.bool_) and quantize in (0, 1)):
        return bool(quantize)
    raise UsageError(
        '`quantize` must be False, True (weights in 8 bits), "float16" or "int8". '
        f"Received: quantize={quantize!r}"
    )


def _find_layers(model: Any) -> list[Any]:
    """Finds the convolutions and dense layers with stored weights, outside branches and loops."""
    graph, found = model.subgraphs[0], []
    computed = {at for op in graph.operators for at in op.outputs} | {*graph.inputs}
    for op in graph.operators:
        if (kind := flatbuffer.get_op_name(model, op)) in _LAYERS and op.inputs[1] not in computed:
            size = np.prod(graph.tensors[op.inputs[1]].shape)
            if kind != "FULLY_CONNECTED" or size >= _SMALLEST_MATRIX:
                found.append(op)
    return found


def _require_layers(model: Any, mode: str) -> list[Any]:
    if not (layers := _find_layers(model)):
        raise UsageError(f'The model has no convolution or dense layer for quantize="{mode}".')
    return layers


def to_float16(content: bytes) -> bytes:
    """Stores the layers' weights as float16. The converter would round the anchors too."""
    model, schema = flatbuffer.unpack(content), _tf_compat.litert_schema()
    graph, code = model.subgraphs[0], schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    code.version = 3
    stored = {op.inputs[1] for op in _require_layers(model, "float16")}
    model.operatorCodes.append(code)
    for at in sorted(stored):
        weights = graph.tensors[at]
        values = model.buffers[weights.buffer].data.view(np.float32)
        half, op = copy.copy(weights), schema.OperatorT()
        half.type, half.name = schema.TensorType.FLOAT16, weights.name + b"/float16"
        most = np.finfo(np.float16).max
        half.buffer = flatbuffer.add_buffer(model, values.clip(-most, most).astype("<f2").tobytes())
        op.opcodeIndex = len(model.operatorCodes) - 1
        op.inputs, op.outputs = [len(graph.tensors)], [at]
        graph.tensors.append(half)
        graph.operators.insert(0, op)
        weights.buffer = 0
    used = {tensor.buffer for each in model.subgraphs for tensor in each.tensors}
    used |= {each.buffer for each in model.metadata or ()}
    for at in set(range(len(model.buffers))) - used:
        model.buffers[at].data = None
    return flatbuffer.pack(model)


def to_int8(content: bytes, images: Iterable[np.ndarray]) -> bytes:
    """Quantises the layers and all ops between them to int8, calibrated on `images`."""
    model = flatbuffer.unpack(content)
    layers, ops = set(map(id, _require_layers(model, "int8"))), model.subgraphs[0].operators
    after, before = set[int](), set[int]()
    for op in ops:
        if id(op) in layers or after.intersection(op.inputs):
            after.update(op.outputs)
    for op in reversed(ops):
        if id(op) in layers or before.intersection(op.outputs):
            before.update([*op.inputs, *op.outputs])
    kept = []
    for number, graph in enumerate(model.subgraphs):
        for at in (at for op in graph.operators or () for at in op.outputs):
            if number or at not in after or at not in before:
                kept.append(f"float_{number}_{at}")
                graph.tensors[at].name = kept[-1]
    return _tf_compat.quantize_partly(flatbuffer.pack(model), (x[None] for x in images), kept)


def summarize(before: bytes, after: bytes, mode: bool | str) -> str:
    """Describes what quantising did to the file."""
    text = f"quantize={mode!r} takes it from {len(before) / 1e6:.2f} to {len(after) / 1e6:.2f} MB"
    if mode == "int8":
        model, wanted = flatbuffer.unpack(after), _tf_compat.litert_schema().TensorType.INT8
        types = [model.subgraphs[0].tensors[op.outputs[0]].type for op in _find_layers(model)]
        count = len(_find_layers(flatbuffer.unpack(before)))
        text += f", and {types.count(wanted)} of {count} convolutions and dense layers run in int8"
    return f"{text}."
