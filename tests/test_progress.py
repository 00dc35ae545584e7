"""Progress bars show on a terminal and in a notebook, and never in a log."""

import io
import sys
import types
from pathlib import Path

import pytest

import detection_ops
from detection_ops.progress import show_progress


@pytest.mark.parametrize("enabled", [True, False])
@pytest.mark.parametrize("place", ["log", "terminal", "notebook"])
def test_where_a_bar_shows(place, enabled, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if place == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    bar = show_progress("Counting", range(3), enabled)
    bar.refresh()  # As after its first second.
    assert list(bar) == [0, 1, 2]
    assert ("\rCounting" in stream.getvalue()) == (enabled and place != "log")


def test_no_other_module_makes_a_bar():
    paths = Path(detection_ops.__file__).parent.rglob("*.py")
    assert [x.name for x in paths if "import tqdm" in x.read_text("utf-8")] == ["progress.py"]
