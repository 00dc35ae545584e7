"""Every writer, with each file operation failing in turn."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import tensorflow as tf

from detection_ops import staging
from detection_ops.datasets.writing import output
from detection_ops.errors import UsageError
from detection_ops.export import saved

MINE = {"notes.md": "mine", "assets/labels": "mine", "variables/best.ckpt": "mine"}


def put(folder, tree):
    for name, text in tree.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def read(folder):
    paths = [os.path.join(home, name) for home, _, names in os.walk(folder) for name in names]
    return {path[len(str(folder)) + 1 :]: Path(path).read_text() for path in paths}


def write_model(target, tree):
    replaced = lambda new: saved._find_replaced_files(target, True, new)  # noqa: E731
    with staging.staged_folder(target, "saved_model.pb", replaced) as draft:
        put(draft, tree)


def write_records(target, tree):
    earlier = lambda _: ["val-00000-of-00001.tfrecord"]  # noqa: E731
    with output.stage_output(target, earlier, overwrite=True) as draft:
        put(draft, tree)


def write_file(target, tree):
    staging.write_bytes(f"{target}/page.html", tree["page.html"].encode())


# A writer, its old files and its new ones. The first file marks a version as complete.
WRITERS = {
    "model": (
        write_model,
        ["saved_model.pb", "variables/variables.index", "variables/variables.data-00001-of-00002"],
        ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"],
    ),
    "records": (
        write_records,
        ["label_map.pbtxt", "val-00000-of-00001.tfrecord"],
        ["label_map.pbtxt", "train-00000-of-00001.tfrecord"],
    ),
    "file": (write_file, ["page.html"], ["page.html"]),
}


def break_operations(patch, remote, step):
    """Calls `step` before and after each operation that changes files."""

    def wrap(owner, name, after=True):
        operation = getattr(owner, name)

        def wrapped(*args, **kwargs):
            step()
            operation(*args, **kwargs)
            if after:
                step()

        patch.setattr(owner, name, wrapped)

    def copy_and_delete(source, destination):  # How an object store renames.
        tf.io.gfile.copy(source, destination)
        tf.io.gfile.remove(source)

    if remote:
        for name in ("copy", "remove", "rmtree"):
            wrap(tf.io.gfile, name)
        patch.setattr(tf.io.gfile, "rename", copy_and_delete)
        wrap(tf.io.gfile, "makedirs", after=False)
    else:
        for name in ("rename", "replace", "remove"):
            wrap(os, name)
        wrap(os, "makedirs", after=False)


@pytest.mark.parametrize("failure", ["once", "for good"])
@pytest.mark.parametrize("scheme", ["", "file://"], ids=["local", "url"])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_whole_version_survives_each_failure(tmp_path, writer, scheme, failure):
    write, *names = WRITERS[writer]
    old, new = dict.fromkeys(names[0], "old"), dict.fromkeys(names[1], "new")
    folder, marker = tmp_path / "out", names[0][0]

    def check_now():
        now = read(folder)
        homes = [name.removesuffix(marker) for name in now if name.endswith(marker)]
        assert any(
            all(now.get(home + name) == text for name, text in version.items())
            for home in homes
            for version in (old, new)
        )
        assert now.items() >= MINE.items()
        if marker in now:
            assert now.items() >= (old if now[marker] == "old" else new).items()

    for fail_at in itertools.count():
        shutil.rmtree(folder, ignore_errors=True)
        put(folder, MINE | old)
        steps = itertools.count()

        def step(steps=steps, fail_at=fail_at):
            if (at := next(steps)) >= fail_at:  # Earlier rounds have seen the steps before.
                check_now()
            if at == fail_at or (at > fail_at and failure == "for good"):
                raise KeyboardInterrupt if failure == "once" and at % 2 else OSError("disk full")

        with pytest.MonkeyPatch.context() as patch:
            break_operations(patch, scheme, step)
            try:
                write(f"{scheme}{folder}", new)
                break
            except (OSError, UsageError, KeyboardInterrupt) as error:
                message = str(error)
        check_now()
        visible = {name: text for name, text in read(folder).items() if name[0] != "."}
        if "move them back" in message:
            assert failure == "for good"
            assert (visible | read(next(folder.glob(".partial-*")) / "old")).items() >= old.items()
        else:
            assert visible in (MINE | old, MINE | new)
    assert fail_at >= 3
    assert read(folder) == MINE | new
    assert not list(folder.glob(".partial-*"))


@pytest.mark.parametrize("scheme", ["", "file://"], ids=["local", "url"])
def test_a_new_folder_gets_the_files_and_nothing_else(tmp_path, scheme):
    tree = {"saved_model.pb": "new", "variables/variables.index": "new"}
    write_model(f"{scheme}{tmp_path}/a/1/", tree)
    assert read(tmp_path) == {f"a/1/{name}": text for name, text in tree.items()}
    assert os.listdir(tmp_path / "a") == ["1"]
    assert (tmp_path / "a/1").stat().st_mode == (tmp_path / "a").stat().st_mode


def test_a_folder_is_never_replaced_by_a_file(tmp_path):
    put(tmp_path, tree := {"label_map.pbtxt/notes": "mine", "page.html/notes": "mine"})
    for write, name in ((write_records, "label_map.pbtxt"), (write_file, "page.html")):
        with pytest.raises(UsageError, match="is a folder"):
            write(str(tmp_path), {name: "new"})
    assert read(tmp_path) == tree


def test_a_programs_own_handler_and_other_threads_are_left_alone(tmp_path):
    thread = threading.Thread(target=staging.write_bytes, args=(tmp_path / "a", b"a"))
    thread.start()
    thread.join()
    assert read(tmp_path) == {"a": "a"}
    for handler in (signal.SIG_DFL, print):
        before = signal.signal(signal.SIGTERM, handler)
        with staging.scratch_folder():
            assert (signal.getsignal(signal.SIGTERM) is handler) == (handler is print)
        assert signal.signal(signal.SIGTERM, before) is handler


JOB = """
import sys, time
from detection_ops.datasets.writing import output
from detection_ops.datasets import parallel
from detection_ops.datasets.annotations import Notes

def work(item, notes):
    time.sleep(0.05)
    return bytes(1 << 20)

with output.stage_output(sys.argv[1], overwrite=False):
    for index, _ in enumerate(parallel.map_items(work, range(10**7), Notes(), 2, None)):
        if index == 3:
            print("working", flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_leaves_no_worker_and_if_it_can_be_caught_no_draft(tmp_path, name):
    reset = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"  # In case of nohup.
    command = [sys.executable, "-c", reset + JOB, tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"working\n"
        assert os.listdir(tmp_path)
        job.send_signal(number := signal.Signals[name])
        _, errors = job.communicate(timeout=60)  # The pipes close once every worker has ended.
    if name != "SIGKILL":
        assert (job.returncode, errors, os.listdir(tmp_path)) == (-number, b"", [])


@pytest.mark.parametrize("url", ["ram://page.html", "ram://pages/a/page.html"])
def test_a_file_on_another_file_system_is_replaced(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for content in (b"old", b"new"):
        staging.write_bytes(url, content)
    assert tf.io.read_file(url) == b"new"
    assert not os.listdir()
