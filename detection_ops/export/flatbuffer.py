"""Reads and edits a LiteRT file and its metadata."""

import io
import zipfile
from typing import Any

import flatbuffers
import numpy as np

from detection_ops import _tf_compat, fields
from detection_ops.export.metadata import ExportMetadata

METADATA_KEY = "detection_ops.json"
"""The file in a LiteRT model, and the key in an ONNX model, that holds its `ExportMetadata`."""

MAX_LABELS = 100_000
TASK_OUTPUTS = {
    fields.DETECTION_BOXES: "location",
    fields.DETECTION_CLASSES: "category",
    fields.DETECTION_SCORES: "score",
    fields.NUM_DETECTIONS: "number of detections",
}
"""The order and the names of the outputs that the Task Library and MediaPipe expect."""

_LABELS = "labels.txt"
# Of TFLite's metadata schema: kinds of content, kinds of file, and a box's form.
_FEATURE, _IMAGE, _BOX, _DESCRIPTIONS, _VALUE_LABELS, _RGB, _BOUNDARIES = 1, 2, 3, 1, 3, 1, 1


def unpack(content: bytes) -> Any:
    schema = _tf_compat.litert_schema()
    return schema.ModelT.InitFromObj(schema.Model.GetRootAsModel(content, 0))


class _AlignedBuilder(flatbuffers.Builder):
    def CreateNumpyVector(self, values: np.ndarray) -> int:
        """Kernels read weights in place, and the base class aligns bytes only to 4."""
        self.Prep(16, values.nbytes)
        return super().CreateNumpyVector(values)


def pack(model: Any) -> bytes:
    builder = _AlignedBuilder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def get_op_name(model: Any, op: Any) -> str:
    """Returns the name of an op's builtin, such as "CONV_2D"."""
    code = model.operatorCodes[op.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    known = vars(_tf_compat.litert_schema().BuiltinOperator)
    return next(name for name, value in known.items() if value == number)


def find_dynamic_op(content: bytes) -> str | None:
    """Describes the first op that delegates would refuse, or returns None."""
    model = unpack(content)
    graph = model.subgraphs[0]
    for op in graph.operators or ():
        if (kind := get_op_name(model, op)) in ("IF", "WHILE"):
            return f"the op {kind}"
        shapes = (graph.tensors[at].shapeSignature for at in op.outputs)
        if any(shape is not None and -1 in shape for shape in shapes):
            return f"a {kind} whose size depends on values"
    return None


def output_names(model: Any) -> dict[int, str]:
    """Returns the signature's name for each output tensor, by index."""
    return {each.tensorIndex: each.name.decode() for each in model.signatureDefs[0].outputs}


def add_buffer(model: Any, content: bytes) -> int:
    model.buffers.append(_tf_compat.litert_schema().BufferT())
    model.buffers[-1].data = np.frombuffer(content, np.uint8)
    return len(model.buffers) - 1


def pack_with_metadata(model: Any, metadata: ExportMetadata, is_task: bool) -> bytes:
    """Packs a model with TFLite's metadata. Line `n` of its labels, from 0, names class `n`."""
    graph, outputs = model.subgraphs[0], output_names(model)
    if is_task:
        graph.outputs = sorted(graph.outputs, key=lambda at: [*TASK_OUTPUTS].index(outputs[at]))
    files, names = {METADATA_KEY: metadata.to_json()}, metadata.names
    if 0 < max(names, default=0) <= MAX_LABELS:
        lines = (" ".join(names.get(n, "").split()) or "???" for n in range(max(names) + 1))
        files[_LABELS] = "".join(f"{line}\n" for line in lines)
    entry = _tf_compat.litert_schema().MetadataT()
    described = _build_metadata([outputs[at] for at in graph.outputs], _LABELS in files, is_task)
    entry.name, entry.buffer = "TFLITE_METADATA", add_buffer(model, described)
    model.metadata = [*(model.metadata or ()), entry]
    stream = io.BytesIO(pack(model))
    with zipfile.ZipFile(stream, "a") as archive:  # The files follow the model, uncompressed.
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return stream.getvalue()


def read_metadata(content: bytes) -> ExportMetadata:
    try:
        return ExportMetadata.from_json(zipfile.ZipFile(io.BytesIO(content)).read(METADATA_KEY))
    except (KeyError, ValueError, zipfile.BadZipFile):
        return ExportMetadata()


def _build_metadata(outputs: list[str], has_labels: bool, is_task: bool) -> bytes:
    """Builds TFLite's metadata. Each table is a dict from the schema's field numbers to values."""
    labels = {6: [{0: _LABELS, 2: _VALUE_LABELS}]} if has_labels else {}
    tensors = []
    for name in outputs:
        content: dict[int, Any] = {0: _FEATURE, 1: {}}
        if name.endswith(fields.DETECTION_BOXES):
            content = {0: _BOX, 1: {0: np.array([1, 0, 3, 2], np.uint32), 1: _BOUNDARIES}}
        tensor = {0: TASK_OUTPUTS[name] if is_task else name, 3: content}
        tensors.append(tensor | (labels if name.endswith(fields.DETECTION_CLASSES) else {}))
    image = {0: "image", 3: {0: _IMAGE, 1: {0: _RGB}}}
    files = [{0: METADATA_KEY, 2: _DESCRIPTIONS}]
    builder = flatbuffers.Builder()
    root = {0: "ObjectDetector", 3: [{2: [image], 3: tensors}], 6: files, 7: "1.0.0"}
    builder.Finish(_write_value(builder, root), b"M001")
    return bytes(builder.Output())


def _write_value(builder: Any, value: Any) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [_write_value(builder, each) for each in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    inner = {slot: _write_value(builder, x) for slot, x in value.items() if not isinstance(x, int)}
    builder.StartObject(max(value, default=-1) + 1)
    for slot, each in value.items():
        if slot in inner:
            builder.PrependUOffsetTRelativeSlot(slot, inner[slot], 0)
        else:
            builder.PrependUint8Slot(slot, each, 0)
    return builder.EndObject()
