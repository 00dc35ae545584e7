"""Runs every code block of the README and the docs, and checks that written pages are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from detection_ops import config, datasets, layers
from tools import draw_gallery, write_api

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Those of the API reference are the examples that test_docstrings.py runs."""
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [block for block in found if (page.name, block[0]) != ("api.md", "pycon")]


def shell(code):
    """`make` goes to the checkout and only plans: .ci/run runs those targets for real."""
    make = 'make() { command make --dry-run --directory "$CHECKOUT" "$@"; }\n'
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "CHECKOUT": str(ROOT)}
    command = ["bash", "-euo", "pipefail", "-c", make + code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{code}\n{done.stderr}"


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.stem)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    datasets.draw_shapes(tmp_path, count=16)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": page.stem}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            shell(code)
        elif language == "pbtxt":
            Path("block.pbtxt").write_text(code, encoding="utf-8")
            assert config.load("block.pbtxt").pipeline.layers
        else:
            assert language == "text", "a block is python, sh, pbtxt, or text for output"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(("name", "tool"), [("api.md", write_api), ("gallery.md", draw_gallery)])
def test_written_pages_are_current(name, tool):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == tool.page(), 'run "make docs"'


def test_the_gallery_has_every_layer_that_shows():
    unseen = {"SampleLayer", "Pipeline", "DecodeExample", "ToSample"}
    unseen |= {"BoxClip", "Normalize", "PadObjects", "Schedule", "SoftmaxScores"}
    per_sample = {
        name for name in layers.__all__ if issubclass(getattr(layers, name), layers.SampleLayer)
    }
    assert {path.stem for path in (ROOT / "docs" / "gallery").iterdir()} == per_sample - unseen
