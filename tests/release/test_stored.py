"""What release 057eba0 stored still opens, and gives the results that the release got from it.

tools/record_release.py wrote the files in stored/.
"""

import json
import shutil

import numpy as np
import pytest

from detection_ops import export
from tests import renderers
from tests.release import scenarios
from tests.release.scenarios import STORED

FACTS = json.loads((STORED / "results.json").read_text(encoding="utf-8"))
RESULTS = np.load(STORED / "results.npz")
QUICK = ("evaluation", "jitter", "order")


def assert_as_released(name, result, gone=()):
    """Results may gain keys. Another CPU rounds pixels and floats in another way."""
    prefix = f"/{name}"
    keys = [key for key in RESULTS.files if f"{key}/".startswith(f"{prefix}/")]
    keys = [key for key in keys if not key.endswith(gone)]
    current = scenarios.flat(result, prefix)
    assert keys and set(keys) <= set(current)
    if isinstance(result, list):
        assert len(result) == len({key.split("/")[2] for key in keys})
    for key in keys:
        old, new = RESULTS[key], current[key]
        assert (new.shape, new.dtype) == (old.shape, old.dtype), key
        if old.ndim >= 3 and old.shape[-1] <= 4 and min(old.shape[-3:-1]) >= 8:  # An image.
            levels = np.abs(np.float64(new) - old) * 255 / max(np.ptp(np.float64(old)), 1e-6)
            assert levels.mean() <= 0.5 and np.quantile(levels, 0.995) <= 3, key
        elif old.dtype.kind == "f":
            np.testing.assert_allclose(new, old, rtol=1e-4, atol=1e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(new, old, key)


def without_additions(current, released):
    """`current` as JSON, with only the keys that `released` has."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {k: without_additions(v, released[k]) for k, v in current.items() if k in released}
    if isinstance(current, list | tuple) and isinstance(released, list):
        extra = list(current[len(released) :])
        return [*map(without_additions, current, released), *extra]
    return current


def assert_holds(current, released):
    assert without_additions(current, released) == released


@pytest.mark.parametrize("name", FACTS["layers"])
def test_a_saved_layer(name):
    assert_holds(scenarios.described(scenarios.stored_layers()[name]), FACTS["layers"][name])
    assert_as_released(f"layer {name}", scenarios.call_layer(name))


def test_every_argument_of_every_layer_is_stored_with_another_value_than_its_default():
    names = json.loads((STORED / "surface.json").read_text(encoding="utf-8"))["names"]
    missing = []
    for name, released in names.items():
        package, _, cls = name.partition(".")
        if package != "layers" or cls.startswith("SampleLayer") or not cls:
            continue
        stored = [layer for layer in FACTS["layers"].values() if layer["class"] == cls]
        for parameter in set(released["parameters"]) - {"*", "**"}:
            argument, _, default = parameter.partition("=")
            default = default.replace("(", "[").replace(")", "]")
            if all(repr(layer[argument]) == default for layer in stored):
                missing.append(f"{cls}.{argument}")
    assert missing == []


@pytest.mark.parametrize("name", scenarios.MODELS)
def test_a_saved_keras_model(name):
    assert_as_released(f"model {name}", scenarios.call_model(name))


@pytest.mark.parametrize("name", FACTS["configs"])
def test_a_config_builds_the_same_layers(name):
    assert_holds(scenarios.config_of(name), FACTS["configs"][name])


@pytest.mark.parametrize("name", FACTS["label_maps"])
def test_a_label_map(name):
    assert_holds(scenarios.label_map_of(name), FACTS["label_maps"][name])


@pytest.mark.parametrize(
    "name",
    [
        name if name in QUICK else pytest.param(name, marks=pytest.mark.slow)
        for name in scenarios.LOADS
    ],
)
def test_load_gives_the_same_batches(name, monkeypatch):
    renderers.use_in_load("tensorflow", monkeypatch)
    batches = scenarios.LOADS[name]()
    if name not in ("mosaic", "keypoints_ragged"):
        assert_as_released(f"load {name}", batches)
    for index, batch in enumerate(batches):  # The partners of mixing layers have changed.
        if "filename" in batch:
            np.testing.assert_array_equal(
                scenarios.flat(batch)["/filename"], RESULTS[f"/load {name}/{index}/filename"]
            )


def test_the_lenient_decoder_gives_the_same_tensors():
    assert_as_released("decoder", scenarios.decoded())


def test_check_prints_the_same_codes_and_keys():
    assert_holds(scenarios.check_report(), FACTS["check"])


def test_a_saved_model(tmp_path):
    shutil.unpack_archive(STORED / "saved_model.zip", tmp_path)
    assert_as_released("saved_model", scenarios.call_saved_model(tmp_path))


def test_a_litert_file():
    pytest.importorskip("ai_edge_litert")
    assert_as_released("litert", scenarios.call_litert(STORED / "detector.tflite"))


@pytest.mark.slow
def test_new_exports_can_replace_the_released_ones(tmp_path):
    export.saved_model(path=tmp_path / "served", **scenarios.export_arguments())
    assert_as_released("saved_model", scenarios.call_saved_model(tmp_path / "served"))
    pytest.importorskip("ai_edge_litert")
    export.litert(path=tmp_path / "new.tflite", **scenarios.export_arguments())
    found = scenarios.call_litert(tmp_path / "new.tflite")
    assert_as_released("litert", found, gone=("detection_class_names",))
