import json

import pytest
import tensorflow as tf

from tests.release import checkpoints

FOLLOWING = json.loads((checkpoints.FOLDER / "following.json").read_text())
FIRST, *OTHERS = checkpoints.RUNS


@pytest.mark.parametrize(
    ("name", "shuffle"),
    [(FIRST, None), pytest.param(FIRST, "buffer", marks=pytest.mark.slow)]
    + [pytest.param(name, None, marks=pytest.mark.slow) for name in OTHERS]
    + [pytest.param("mixing", "buffer", marks=pytest.mark.slow)],
)
def test_an_iterator_goes_on_exactly_and_can_be_saved_again(name, shuffle, tmp_path):
    batches = checkpoints.batches(name, shuffle=shuffle)
    iterator = iter(batches)
    tf.train.Checkpoint(batches=iterator).read(checkpoints.prefix(name)).assert_consumed()
    again = tf.train.Checkpoint(batches=iterator).write(str(tmp_path / "again"))
    assert checkpoints.digest(iterator) == FOLLOWING[name]
    tf.train.Checkpoint(batches=iterator).read(again)
    assert checkpoints.digest(iterator) == FOLLOWING[name]


def test_start_step_with_the_buffer_order_goes_on_exactly():
    batches = checkpoints.batches(FIRST, shuffle="buffer", start_step=checkpoints.STEP)
    assert checkpoints.digest(batches) == FOLLOWING[FIRST]
