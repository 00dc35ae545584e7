"""Runs every code block of the README and the docs, and checks that written pages are current."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from detection_ops import config, datasets, layers
from tools import draw_gallery, write_api

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
PROJECT_URL = "https://example.com/detection_ops.git"
BCCD_URL = "https://github.com/Shenggan/BCCD_Dataset"
OFFLINE = {
    "GIT_ALLOW_PROTOCOL": "file",
    "PIP_DRY_RUN": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads 0 as "do not isolate".
    "PIP_NO_DEPS": "1",
    "PIP_NO_INDEX": "1",
}
"""Git clones only local stand-ins, and pip finds and builds the package without installing it."""
SHORTCUTS = """
make() { command make --dry-run --directory "$CHECKOUT" "$@"; }
detection-ops() {
  if [[ $1 == train && $* != *--backbone* ]]; then
    set -- "$@" --backbone scratch --size 64 --epochs 1
  fi
  command detection-ops "$@"
}
"""
"""`make` only plans, and `train` is short. .ci/run runs those targets and the real backbone."""


def blocks(page):
    """Those of the API reference are the examples that test_docstrings.py runs."""
    found = FENCE.findall(page.read_text(encoding="utf-8"))
    return [block for block in found if (page.name, block[0]) != ("api.md", "pycon")]


def shell(code):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | OFFLINE | {"PATH": path, "CHECKOUT": str(ROOT)}
    command = ["bash", "-euo", "pipefail", "-c", SHORTCUTS + code]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, f"{code}\n{done.stderr}"


def copy_project(folder):
    """Copies the files that pip needs."""
    for name in ("detection_ops", "configs"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, folder)


def copy_blood_cells(source, folder):
    """Copies the first four images of each of BCCD's splits."""
    for part in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (folder / part).mkdir(parents=True)
    for split in ("train", "val", "test"):
        listing = f"ImageSets/Main/{split}.txt"
        names = (source / listing).read_text(encoding="utf-8").split()[:4]
        (folder / listing).write_text("\n".join(names), encoding="utf-8")
        for name in names:
            for file in (f"Annotations/{name}.xml", f"JPEGImages/{name}.jpg"):
                shutil.copyfile(source / file, folder / file)


def stand_in_for(url, folder, monkeypatch):
    """Makes `folder` the repository that git clones in place of `url`."""
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Files"]):
        subprocess.run(["git", *words], cwd=folder, check=True, capture_output=True)
    monkeypatch.setenv("GIT_CONFIG_COUNT", "1")
    monkeypatch.setenv("GIT_CONFIG_KEY_0", f"url.{folder.as_uri()}.insteadOf")
    monkeypatch.setenv("GIT_CONFIG_VALUE_0", url)


@pytest.fixture
def readers_folder(page, request, tmp_path, monkeypatch):
    """Enters a folder with what the page says that its reader has."""
    folder, remote = tmp_path / "reader", tmp_path / "remote"
    folder.mkdir()
    monkeypatch.chdir(folder)
    if page.stem == "install":
        copy_project(remote)
        stand_in_for(PROJECT_URL, remote, monkeypatch)
    elif page.stem in ("README", "tutorial"):
        copy_blood_cells(request.getfixturevalue("shared_data") / "train" / "bccd", remote / "BCCD")
        stand_in_for(BCCD_URL, remote, monkeypatch)
    else:
        datasets.draw_shapes(folder, count=16)
    if page.stem == "README":
        copy_project(folder)


@pytest.mark.slow
@pytest.mark.usefixtures("readers_folder")
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.stem)
def test_code_blocks_run(page):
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


def test_the_site_and_the_readme_have_the_pages_in_one_order():
    parts = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))["nav"]
    entries = [entry for part in parts for pages in part.values() for entry in pages]
    in_site = [name for entry in entries for name in entry.values()]
    table = PAGES[0].read_text(encoding="utf-8").partition("## Documentation")[2]
    assert re.findall(r"\(docs/(.+?)\)", table) == in_site
    assert sorted(in_site) == sorted(page.name for page in PAGES[1:])


def test_the_install_page_lists_every_extra(monkeypatch):
    stated = {}
    monkeypatch.setattr("setuptools.setup", stated.update)
    runpy.run_path(str(ROOT / "setup.py"))
    section = (ROOT / "docs" / "install.md").read_text(encoding="utf-8").partition("## Extras")[2]
    cells = " ".join(re.findall(r"^\| (`.+?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`(.+?)`", cells)) == set(stated["extras_require"])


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
