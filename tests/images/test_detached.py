import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

from detection_ops.images import detached
from tests.decoding.records import PIXELS, encode, mutated, record, sequence

JPEG = encode(PIXELS, "JPEG")


def features(serialized):
    return dict(tf.train.Example.FromString(serialized).features.feature)


def test_only_the_image_leaves_the_record_and_its_token_lives_as_long_as_it_does():
    whole = record({"encoded": JPEG, "filename": "x" * 300})
    small, image = detached.detach(whole, 100)
    before, after = features(whole), features(small)
    [token] = after.pop("image/encoded").bytes_list.value
    assert before.pop("image/encoded") and after == before
    assert (bytes(detached.resolve(token)), image.size) == (JPEG, PIXELS.shape[:2])
    del image
    assert detached.resolve(token) == token


@pytest.mark.parametrize(
    "whole",
    [
        record(),
        record({"encoded": [JPEG, JPEG]}),
        record({"encoded": JPEG[:-5]}),
        record({"encoded": JPEG[:30] + JPEG[-2:]}),
        record({"encoded": encode(np.zeros((11, 10), np.uint8), "JPEG")}),
        record({"encoded": None, "filename": record({"encoded": JPEG})}),
        sequence(),
        b"",
    ],
    ids=range(8),
)
def test_anything_unusual_is_left_for_the_graph_to_check(whole):
    assert detached.detach(whole, 100) == (whole, None)


def test_a_mutated_record_keeps_its_meaning():
    def meaning(serialized, image=None):
        try:
            found = features(serialized)
        except DecodeError:
            return None
        if image:
            found["image/encoded"].bytes_list.value[:] = [bytes(image.data)]
        return str(sorted(found.items()))

    random, whole = np.random.default_rng(0), record({"encoded": JPEG})
    results = [(x, *detached.detach(x, 100)) for x in (mutated(random, whole) for _ in range(500))]
    assert all(meaning(before) == meaning(after, image) for before, after, image in results)
    assert 50 < sum(image is not None for *_, image in results) < 500
