"""Runs the per-sample steps on the workers of TensorFlow's tf.data service."""

import tensorflow as tf

from detection_ops.data import addresses
from detection_ops.data.graphs import Dataset
from detection_ops.data.stages import decoder_of
from detection_ops.layers import Pipeline

PATIENCE = 30
"""Seconds to wait for a dispatcher that may be starting."""

_REQUESTS = 16


def for_workers(head: Pipeline) -> Pipeline:
    """The same steps without tensorflow-io's ops, which a worker may not have."""
    decoder = decoder_of(head)
    if decoder is None or not decoder.reader.options.use_tensorflow_io:
        return head
    plain = type(decoder).from_config(decoder.get_config() | {"use_tensorflow_io": False})
    return Pipeline([plain, *head.layers[1:]], fields=head.fields)


def checked_address(text: str) -> str:
    address = addresses.parse(text, "`service`")
    address.wait(PATIENCE)
    return str(address)


def from_workers(samples: Dataset, address: str) -> Dataset:
    """Has `samples` made by the workers, among which the dispatcher shares out the files."""
    return samples.apply(
        tf.data.experimental.service.distribute(
            tf.data.experimental.service.ShardingPolicy.DYNAMIC,
            address,
            max_outstanding_requests=_REQUESTS,
            compression=None,  # Photos do not shrink enough to pay for it.
        )
    )
