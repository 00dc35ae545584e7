"""Checkpoints, the best weights and NaN, with a model of a few weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops.errors import DataError, UsageError
from detection_ops.training import loop

SETTINGS = {"steps per epoch": 3, "seed": 0}


class Run:
    """Eight steps in epochs of three. The batch of step `bad` is NaN, or raises `stop`."""

    def __init__(self, folder, bad=None, stop=None, settings=SETTINGS):
        keras.utils.set_random_seed(0)
        steps = [
            keras.layers.Dense(4),
            keras.layers.BatchNormalization(),
            keras.layers.Dropout(0.3),
        ]
        self.model = keras.Sequential([keras.Input((2,)), *steps, keras.layers.Dense(1)])
        self.model.compile("adam", "mse", run_eagerly=True)
        self.bad, self.stop, self.said, self.weights = bad, stop, [], []
        self.loop = loop.Loop(self.model, self.model, str(folder), settings)

    def __iter__(self):
        for step in range(self.loop.step, (self.loop.step // 3 + 1) * 3):
            if step == self.bad and self.stop:
                raise self.stop
            x = np.float32(np.random.default_rng(step).normal(size=[4, 2]))
            yield x, x[:, :1] * (np.nan if step == self.bad else 2)

    def evaluate(self):
        self.weights.append(self.model.get_weights())
        return dict.fromkeys(("AP", "AP50", "AP75"), {3: 0.2, 6: 0.5, 8: 0.4}[self.loop.step])

    def run(self):
        self.loop.run(
            self, 8, lambda step: 0.1 / (1 + step), self.evaluate, self.said.append, False
        )
        return self


def same(a, b):
    return all(np.array_equal(*pair) for pair in zip(a, b, strict=True))


def test_the_best_weights_and_the_logs_are_kept(tmp_path):
    run = Run(tmp_path).run()
    assert [line.endswith("(best)") for line in run.said] == [True, True, False]
    best = keras.saving.load_model(tmp_path / "model.keras").get_weights()
    assert same(best, run.weights[1]) and not same(best, run.weights[2])
    run.loop.load_best()
    assert same(run.model.get_weights(), best)
    stored = tf.data.TFRecordDataset([*map(str, (tmp_path / "logs").iterdir())])
    events = map(tf.compat.v1.Event.FromString, stored.as_numpy_iterator())
    logged = {(x.tag, each.step): x.simple_value for each in events for x in each.summary.value}
    assert (logged["val_AP", 6], logged["learning_rate", 8]) == pytest.approx((0.5, 0.1 / 8))


@pytest.mark.parametrize(("seconds", "restored"), [(600, 3), (0, 4)])
def test_a_stopped_run_goes_on_exactly(seconds, restored, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", seconds)
    whole = Run(tmp_path / "whole").run()
    with pytest.raises(KeyboardInterrupt):
        Run(tmp_path, 5, KeyboardInterrupt).run()
    again = Run(tmp_path)
    assert again.loop.step == restored
    assert same(again.run().weights[-1], whole.weights[-1]) and again.loop.state["best_epoch"] == 2
    with pytest.raises(UsageError, match=r"differs in its seed \(0, and now 1\)"):
        Run(tmp_path, settings=SETTINGS | {"seed": 1})
    (tmp_path / "checkpoint.npz").write_text("cut")
    with pytest.raises(DataError, match=r"checkpoint\.npz cannot be read"):
        Run(tmp_path)


def test_nan_stops_the_run_and_keeps_the_last_good_weights(tmp_path):
    run = Run(tmp_path, bad=4)
    with pytest.raises(DataError, match=r"step 5.*NaN.*checkpoint\.npz and .*model\.keras"):
        run.run()
    assert same(keras.saving.load_model(tmp_path / "model.keras").get_weights(), run.weights[0])
    assert same(Run(tmp_path).model.get_weights(), run.weights[0])
