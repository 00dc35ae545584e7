"""Every public class and function names its arguments, and has an example that runs."""

import doctest
import importlib
import inspect
import re
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import detection_ops
from detection_ops import datasets
from tools import write_api

PUBLIC = write_api.public_names()
SLOW = (
    "export.",
    "evaluation.",
    "callbacks.",
    "training.",
    "datasets.read",
    "layers.CopyPaste",
    "layers.Mosaic",
)


def undocumented_arguments(value):
    """Those that have no entry, as under `Args:`, and are not named in backticks."""
    text = (value.__doc__ or "").partition("Example:")[0]
    entries = re.findall(r"^ +\**(\w+(?:, \w+)*):", text, re.MULTILINE)
    named = set(re.findall(r"\w+", " ".join(entries))) | set(re.findall(r"`\**(\w+)", text))
    return [each.name for each in write_api.parameters(value) if each.name not in named]


def has_example(value):
    return bool(re.search(r"^ *Example:\n\s*>>> ", value.__doc__ or "", re.MULTILINE))


def failed_examples(name, value):
    """doctest's report on the examples of `value`, and of its methods if it is a class."""
    modules = {*detection_ops.__all__, *write_api.PACKAGES, "errors"}
    names = {module: importlib.import_module(f"detection_ops.{module}") for module in modules}
    names |= {"np": np, "tf": tf, "keras": keras}
    members = vars(value) if inspect.isclass(value) else ()
    texts = {name: value.__doc__}
    texts |= {f"{name}.{key}": getattr(value, key).__doc__ for key in members if key[0] != "_"}
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    report = []
    for where, text in texts.items():
        test = doctest.DocTestParser().get_doctest(text or "", names, where, None, 0)
        runner.run(test, out=report.append)
    return "".join(report)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    datasets.draw_shapes(folder, count=16)
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_arguments_are_documented(name):
    assert PUBLIC[name].__doc__
    assert undocumented_arguments(PUBLIC[name]) == []


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=pytest.mark.slow) if x.startswith(SLOW) else x for x in PUBLIC],
)
def test_example_runs(name, drawn, tmp_path, monkeypatch):
    assert has_example(PUBLIC[name]), 'the docstring needs "Example:", then a doctest'
    monkeypatch.chdir(shutil.copytree(drawn, tmp_path / "example"))
    if report := failed_examples(name, PUBLIC[name]):
        pytest.fail(report, pytrace=False)


class Careless:
    """Takes `first`, and a second argument.

    Args:
        third: An entry.

    Example:
        >>> print("`fourth`")
        `fourth`
    """

    def __init__(self, first, second, third, fourth, **kwargs):
        pass

    def method(self):
        """Returns nothing.

        >>> int(np.sum([1, 1]))
        3
        """


def test_each_check_can_fail():
    assert undocumented_arguments(Careless) == ["second", "fourth"]
    assert has_example(Careless) and not has_example(Careless.method)
    report = failed_examples("Careless", Careless)
    assert report.count("Failed example") == 1 and "Careless.method" in report
