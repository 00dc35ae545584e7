"""Measures the time of each step of a pipeline, from the time of every op that it runs."""

import collections
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.data import renderers
from detection_ops.layers import Pipeline, composer
from detection_ops.layers.context import Input

_RUNS = 3
_SCOPE = re.compile(r"step\.\w+\.ops")
_OPENCV = "decoding and drawing with OpenCV"
_WORK = {
    _OPENCV: (),
    "decoding pixels": ("DecodeAndCropJpeg", "DecodeImage", "DecodeJpeg"),
    "decoding masks": ("DecodePng",),
    "resizing": ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"),
    "warping": ("ImageProjectiveTransformV3",),
}
_KIND_OF = {op: kind for kind, ops in _WORK.items() for op in ops}
_REST = "color, padding and the rest"


def profile(pipeline: Pipeline, records: Sequence[bytes], training: bool) -> str:
    """Runs the per-sample steps on `records`, and returns a table of the time of each."""
    head, _ = pipeline.split()
    inputs = composer.count_inputs([head]) if training else 1
    renderer = renderers.choose("auto", training)
    # Only a session gives each op's time without writing a trace to disk.
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        given, seed = v1.placeholder(tf.string, [inputs]), v1.placeholder(tf.int64, [2])
        result, _ = composer.process(
            head, lambda i: Input(given[i], terse=True), training, seed if training else None,
            False, renderer,
        )  # fmt: skip
        config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
        with v1.Session(config=config) as session:
            times: collections.Counter[tuple[str, str]] = collections.Counter()
            for index in range(len(records)):
                chosen = [records[(index + offset) % len(records)] for offset in range(inputs)]
                times.update(_time_ops(session, result, {given: chosen, seed: [0, index]}))

    def milliseconds(scope: str, kinds: Sequence[str]) -> float:
        return sum(times[scope, kind] for kind in kinds) / len(records) / 1e6

    rows = []
    for layer in head.layers:
        scopes = _list_scopes(layer)
        time = sum(milliseconds(scope, [*_WORK, _REST]) for scope in scopes)
        renders = any(milliseconds(scope, list(_WORK)) for scope in scopes)
        note = "  forces an early render, whose time is in here" if renders else ""
        rows.append((type(layer).__name__, time, note))
    rows += [(f"render: {k}", time, "") for k in (*_WORK, _REST) if (time := milliseconds("", [k]))]
    total = sum(time for _, time, _ in rows)
    rows.append(("total, without reading and batching", total, ""))
    width = max(len(name) for name, _, _ in rows)
    lines = [f"{name:<{width}}  {ms:7.2f}  {ms / total:4.0%}{note}" for name, ms, note in rows]
    names = {scope: type(layer).__name__ for layer in head.layers for scope in _list_scopes(layer)}
    left = dict.fromkeys(
        f"  {names.get(_find_step_scope(scope), 'render')}: {what}"
        for scope, what in getattr(renderer, "left", ())
    )
    if left:
        lines += ["", "OpenCV leaves to TensorFlow:", *left]
    return "\n".join(["ms per sample, on one core:", *lines])


def _find_step_scope(name: str) -> str:
    return ["", *_SCOPE.findall(name)][-1]


def _list_scopes(layer: Any) -> set[str]:
    inner = layer.layers if isinstance(layer, composer.Group) else ()
    return {composer.scope_name(layer)}.union(*map(_list_scopes, inner))


def _time_ops(
    session: Any, result: Any, feed: dict[Any, Any]
) -> collections.Counter[tuple[str, str]]:
    """Returns nanoseconds by step and kind of work, as the best of a few runs."""
    v1 = tf.compat.v1
    best: dict[tuple[str, str], int] = {}
    for _ in range(_RUNS):
        metadata = v1.RunMetadata()
        session.run(result, feed, v1.RunOptions(trace_level=v1.RunOptions.SOFTWARE_TRACE), metadata)
        run: collections.Counter[tuple[str, str]] = collections.Counter()
        for device in metadata.step_stats.dev_stats:
            for node in device.node_stats:
                op = node.timeline_label.partition(" = ")[2].partition("(")[0]
                kind = _OPENCV if "opencv/" in node.node_name else _KIND_OF.get(op, _REST)
                run[_find_step_scope(node.node_name), kind] += node.all_end_rel_nanos
        best = {key: min(time, best.get(key, time)) for key, time in run.items()}
    return collections.Counter(best)
