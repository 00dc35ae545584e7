"""Helpers for scripts that write records."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from detection_ops import files


def int64_list_feature(value: Iterable[int]) -> tf.train.Feature:
    """Returns a feature that holds these integers."""
    return tf.train.Feature(int64_list={"value": list(value)})


def float_list_feature(value: Iterable[float]) -> tf.train.Feature:
    """Returns a feature that holds these numbers as float32."""
    return tf.train.Feature(float_list={"value": list(value)})


def bytes_list_feature(value: Iterable[bytes]) -> tf.train.Feature:
    """Returns a feature that holds these byte strings. A `str` is a `TypeError`."""
    return tf.train.Feature(bytes_list={"value": list(value)})


def int64_feature(value: int) -> tf.train.Feature:
    """Returns a feature that holds one integer."""
    return int64_list_feature([value])


def float_feature(value: float) -> tf.train.Feature:
    """Returns a feature that holds one number."""
    return float_list_feature([value])


def bytes_feature(value: bytes) -> tf.train.Feature:
    """Returns a feature that holds one byte string."""
    return bytes_list_feature([value])


def read_examples_list(path: files.Path) -> list[str]:
    """Returns the text before the first space of each line, as in VOC's `ImageSets`."""
    lines = files.read_text(path).splitlines()
    return [line.strip().partition(" ")[0] for line in lines]


def recursive_parse_xml_to_dict(xml: Any) -> dict[str, Any]:
    """Returns `{tag: text}` for a leaf element, else `{tag: {children}}`.

    Children named "object" collect in a list. Of other repeated tags, the last one stays.
    """
    if len(xml) == 0:
        return {xml.tag: xml.text}
    children: dict[str, Any] = {}
    for child in xml:
        value = recursive_parse_xml_to_dict(child)[child.tag]
        if child.tag == "object":
            children.setdefault("object", []).append(value)
        else:
            children[child.tag] = value
    return {xml.tag: children}
