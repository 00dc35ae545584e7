"""Exports an ONNX model, by converting the LiteRT one."""

import contextlib
import importlib
import logging
import pathlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from detection_ops import fields, files, staging
from detection_ops.errors import UsageError
from detection_ops.export import examples, flatbuffer, overwriting, parity
from detection_ops.export.conversion import Converter
from detection_ops.export.metadata import ExportMetadata, discard_inherited
from detection_ops.export.preprocessing import as_pipeline, select_outputs

_OPSET = 18
_PRODUCER = "detection_ops"


def onnx(
    pipeline: Any,
    path: files.Path,
    *,
    model: Any = None,
    input_size: Any = None,
    outputs: str = "detections",
    box_format: str | None = None,
    suppression: Any = None,
    label_map: Any = None,
    first_class: int | None = None,
    score_thresholds: Mapping[Any, float] | None = None,
    samples: files.Path | Iterable[files.Path] | None = None,
    tiles: bool | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> parity.ParityReport:
    """Exports a pipeline in evaluation mode, alone or with a model. It needs only ONNX Runtime.

    It takes uint8 `[1, H, W, 3]` as `input_tensor`, and needs the extra `onnx`. The outputs, the
    result, `pipeline`, `model`, `input_size`, `outputs`, `box_format`, `suppression`, `label_map`,
    `first_class`, `score_thresholds`, `samples`, `overwrite` and `verbose` are as in `litert`.

    Args:
        path: The `.onnx` file or its URL.
        tiles: As in `litert`.

    Example:
        >>> export.onnx(layers.Normalize(), "normalize.onnx", verbose=False).path
        'normalize.onnx'
    """
    overwriting.check_target(path, "ONNX", has_our_producer, overwrite)
    options = (box_format, suppression, label_map, first_class, score_thresholds)
    converter = Converter(as_pipeline(pipeline), model, options, input_size, outputs, "ONNX", tiles)
    _import_extra("tf2onnx"), _import_extra("onnxruntime")
    checked = converter.load_examples(examples.expand_paths(samples))
    proto = _convert(converter, converter.trace(converter.finish))
    if converter.detector and outputs == "detections" and input_size is None:
        _add_names(proto, converter.metadata.names)
    proto.producer_name, proto.producer_version = _PRODUCER, ""
    proto.doc_string = overwriting.BLANK_CHECKSUM.decode()
    proto.metadata_props.add(key=flatbuffer.METADATA_KEY, value=converter.metadata.to_json())
    content = proto.SerializeToString()
    models = [content]
    if converter.detector:
        models.append(_convert(converter, converter.trace(select_outputs)).SerializeToString())
    report = converter.check(path, checked, [make_runner(open_session(each)) for each in models])
    report.enforce()
    staging.write_bytes(path, overwriting.fill_checksum(content))
    if verbose:
        print(report)
    return report


def has_our_producer(content: bytes) -> bool:
    return content.startswith(_PRODUCER.encode(), 4)


def open_session(content: bytes) -> Any:
    """Loads a model in ONNX Runtime, or raises `ValueError`."""
    runtime = _import_extra("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    try:
        return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:  # Its errors share no class.
        raise ValueError(str(error)) from None


def make_runner(session: Any) -> Callable[..., dict[str, Any]]:
    """Returns a function that runs a session, and is called like a signature."""
    names = [each.name for each in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))


def read_metadata(session: Any) -> ExportMetadata:
    """Reads a model's metadata, unless the model has only inherited it in a merge with ours."""
    about = session.get_modelmeta()
    stored = about.custom_metadata_map.get(flatbuffer.METADATA_KEY)
    if stored and about.producer_name.startswith("onnx.compose"):
        return discard_inherited()
    return ExportMetadata.from_json(stored or "{}")


def _import_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UsageError(
            f'ONNX needs the extra: pip install "detection-ops[onnx]". ({error})'
        ) from None


def _convert(converter: Converter, function: Any) -> Any:
    """Returns the ONNX model, or names the first stage that ONNX Runtime cannot load."""
    content = converter.convert(function)
    converter.require_static(content, function)
    try:
        return _from_litert(content)
    except ValueError:
        for name, stage in converter.trace_stages(function):
            try:
                _from_litert(converter.convert(stage))
            except ValueError as error:
                raise UsageError(
                    f"{name} cannot convert to ONNX. Replace it, or export another format. "
                    f"The cause: {str(error)[:500]}"
                ) from None
        raise


@contextlib.contextmanager
def _silence_tf2onnx() -> Iterator[None]:
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It uses parts of TensorFlow that announce their end.
            yield
    finally:
        logger.setLevel(level)


def _from_litert(content: bytes) -> Any:
    """Converts a LiteRT model, and raises `ValueError` unless the result loads."""
    model = flatbuffer.unpack(content)
    # The ONNX model's tensors are named as these are, which the converter does not keep unique.
    for number, graph in enumerate(model.subgraphs):
        for at, tensor in enumerate(graph.tensors):
            tensor.name = f"t{number}_{at}"
    graph = model.subgraphs[0]
    for at, name in {**flatbuffer.output_names(model), graph.inputs[0]: "input_tensor"}.items():
        graph.tensors[at].name = name
    with staging.scratch_folder() as folder, _silence_tf2onnx():
        (path := pathlib.Path(folder, "model.tflite")).write_bytes(flatbuffer.pack(model))
        try:
            proto, _ = _import_extra("tf2onnx").convert.from_tflite(str(path), opset=_OPSET)
        except Exception as error:  # It raises whatever its handler of an op does.
            raise ValueError(f"{type(error).__name__}: {error}") from error
    proto.graph.doc_string = ""  # It names the scratch file.
    _cast_pad_values(proto.graph)
    open_session(proto.SerializeToString())
    return proto


def _cast_pad_values(graph: Any) -> None:
    """Casts the values of `Pad`. tf2onnx pads uint8 as floats, but leaves the value uint8."""
    onnx = _import_extra("onnx")
    bytes_ = {each.name for each in graph.initializer if each.data_type == onnx.TensorProto.UINT8}
    for at, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Pad" and bytes_.intersection(node.input[2:]):
            cast = onnx.helper.make_node("CastLike", node.input[2::-2], [f"{node.output[0]}_value"])
            node.input[2] = cast.output[0]
            graph.node.insert(at, cast)


def _add_names(proto: Any, names: dict[int, str]) -> None:
    tools = _import_extra("onnx")
    make, known = tools.helper.make_node, {-1: "", **names}
    table = {"keys_int64s": [*known], "values_strings": [*known.values()], "default_string": ""}
    proto.graph.node.extend([
        make("Cast", [fields.DETECTION_CLASSES], ["class_ids"], to=tools.TensorProto.INT64),
        make("LabelEncoder", ["class_ids"], [fields.DETECTION_NAMES], domain="ai.onnx.ml", **table),
    ])  # fmt: skip
    make_output = tools.helper.make_tensor_value_info
    proto.graph.output.append(
        make_output(fields.DETECTION_NAMES, tools.TensorProto.STRING, [1, None])
    )
    if all(each.domain != "ai.onnx.ml" for each in proto.opset_import):
        proto.opset_import.add(domain="ai.onnx.ml", version=2)
