"""Programs written against release 057eba0 keep working: additions pass, and changes fail."""

import json

import pytest

from detection_ops import config
from tests.release import surface
from tests.release.scenarios import STORED

RELEASED = json.loads((STORED / "surface.json").read_text(encoding="utf-8"))

# Defaults that gave wrong results. CHANGELOG.md has the upgrade step of each.
NEW_DEFAULTS = {
    "export.saved_model": ["reframe_masks"],
    "layers.DecodeExample": ["num_keypoints"],
    "layers.FromKerasTargets": ["masks", "keypoints"],
    "layers.ToKerasTargets": ["masks", "keypoints"],
}


def changes(name, released):
    try:
        value = surface.resolve(name)
    except (AttributeError, ImportError):
        return ["it is gone"]
    if "parameters" in released:
        names = [each.partition("=")[0] for each in released["parameters"]]
        wanted = [
            f"{own}=None" if own in NEW_DEFAULTS.get(name, ()) else each
            for own, each in zip(names, released["parameters"], strict=True)
        ]
        return surface.breaks(wanted, surface.parameters(value))
    if "base" in released and released["base"] not in [base.__name__ for base in value.__mro__]:
        return [f"it is no {released['base']}"]
    return [f"it is now {value!r}"] if "value" in released and released["value"] != value else []


def changed_entries(released, current):
    return {
        key: (old, current.get(key)) for key, old in released.items() if current.get(key) != old
    }


def test_names_and_signatures():
    found = {name: changes(name, released) for name, released in RELEASED["names"].items()}
    assert {name: reasons for name, reasons in found.items() if reasons} == {}


@pytest.mark.parametrize("name", RELEASED["attributes"])
def test_attributes(name):
    assert set(RELEASED["attributes"][name]) - surface.attributes(surface.resolve(name)) == set()


def test_error_codes():
    assert set(RELEASED["codes"]) - surface.codes_in_source() == set()


def test_proto_fields():
    assert changed_entries(RELEASED["proto_fields"], surface.proto_fields()) == {}


def test_ready_configs():
    assert set(RELEASED["ready_configs"]) - set(config.ready_names()) == set()


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_commands_and_flags(command):
    assert changed_entries(RELEASED["flags"][command], surface.flags_of(command)) == {}


@pytest.mark.parametrize(
    ("function", "breaks"),
    [
        (lambda a, b=1, *, c=2: 0, False),
        (lambda a=0, b=1, c=2, d=3, **more: 0, False),
        (lambda a, b=1, *, d=3, c=2: 0, False),
        (lambda a, b=1: 0, True),
        (lambda x, b=1, *, c=2: 0, True),
        (lambda a, b=0, *, c=2: 0, True),
        (lambda a, b, *, c=2: 0, True),
        (lambda a, *, b=1, c=2: 0, True),
        (lambda a, d=3, b=1, *, c=2: 0, True),
        (lambda a, b=1, *, c=2, d: 0, True),
    ],
)
def test_the_comparison_tells_additions_from_changes(function, breaks):
    assert bool(surface.breaks(["a", "b=1", "*", "c=2"], surface.parameters(function))) == breaks
