"""A run that an earlier release saved goes on with the batches that it would have given."""

import pytest
import tensorflow as tf

from detection_ops import data
from tests.release import checkpoints

QUICK = ("boxes", "default")
RUNS = [
    pytest.param(release, name, marks=[] if name in QUICK else pytest.mark.slow)
    for release, runs in checkpoints.RUNS.items()
    for name in runs
]


@pytest.mark.parametrize(("release", "name"), RUNS)
def test_start_step_goes_on_from_the_saved_step(release, name):
    step = data.saved_step(checkpoints.prefix(release, name))
    assert step == checkpoints.STEP + 2 * (name == "repeats")
    streamed = {"shuffle": "buffer"} if release == "057eba0" else {}
    batches = checkpoints.batches(release, name, start_step=step, **streamed)
    expected = checkpoints.following(release)[name][:60]
    found = checkpoints.digest(batches, 40 if release == "4787e55" else 60)
    if name == "mixing":  # The partners have changed, and their boxes with them.
        found, expected = ([batch[:-1] for batch in each] for each in (found, expected))
    assert found == expected


@pytest.mark.parametrize(("release", "name"), RUNS[:1] + RUNS[3:4])
def test_restoring_one_directly_names_the_way_and_spares_the_weights(release, name):
    prefix, weight = checkpoints.prefix(release, name), tf.Variable(0.0)
    iterator = iter(checkpoints.batches(release, name))
    with pytest.raises(tf.errors.OpError, match=r"start_step=data\.saved_step\(path\)"):
        tf.train.Checkpoint(batches=iterator, weight=weight).read(prefix).expect_partial()
    tf.train.Checkpoint(weight=weight).read(prefix).expect_partial()
    assert weight.numpy() == (2.5 if release == "4787e55" else 0)
