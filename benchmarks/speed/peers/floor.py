"""Decoding alone: what any pipeline that looks at every pixel must pay."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ..workloads import Photos, Workload
from .tf_data import batched

PACKAGES = ("tensorflow", "tensorflow-cpu", "tensorflow_cpu")


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    def parse(record: Any) -> Any:
        features = {"image/encoded": tf.io.FixedLenFeature((), tf.string)}
        encoded = tf.io.parse_single_example(record, features)["image/encoded"]
        return tf.io.decode_jpeg(encoded, channels=3)[-1, -1]

    return batched(parse, workload, photos, cores)
