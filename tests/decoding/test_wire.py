"""A false length in a list is an error for every reader. Unchecked, it ends the process."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, decoding, layers
from tests.data.support import write
from tests.decoding.records import record, sequence, with_false_length

FLOATS = np.float32([0.125, 0.25])
BAD = {
    "floats": with_false_length(record({"object/bbox/xmin": FLOATS}), FLOATS.tobytes()),
    "text": with_false_length(record({"source_id": "the 7th photo"}), b"the 7th photo"),
}


@pytest.mark.parametrize("kind", BAD)
def test_the_readers_of_one_example_refuse_it(kind):
    [finding] = decoding.SampleReader().findings(BAD[kind])
    assert finding.code == "not-an-example"
    with pytest.raises(tf.errors.DataLossError):
        tf.function(decoding.TfExampleDecoder().decode)(BAD[kind])


def test_the_readers_of_a_sequence_refuse_it(tmp_path):
    ids = [["the 7th frame"], ["b"], ["c"]]
    bad = with_false_length(sequence(changes={"image/source_id": ids}), b"the 7th frame")
    [finding] = decoding.SampleReader().findings(bad, frame=0)
    assert finding.code == "not-an-example"
    (tmp_path / "map").write_text('item { id: 1 name: "cat" }')
    with pytest.raises(tf.errors.DataLossError):
        decoding.TfSequenceExampleDecoder(str(tmp_path / "map")).decode(bad)


@pytest.mark.slow
def test_a_run_names_and_skips_it(tmp_path):
    unnamed = with_false_length(record(), b"pets.png")
    path = write(tmp_path / "a", [record(), *BAD.values(), unnamed, record()])
    batches = data.load(
        path, layers.DecodeExample(), batch_size=4, on_error="skip", max_bad_share=1
    )
    assert sum(len(batch["image"]) for batch in batches) == 2
    assert batches.skipped.counts == {"not-an-example": 3}
    assert any("record 1 (pets.png)" in message for message in batches.skipped.messages)
