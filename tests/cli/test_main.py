import importlib
import io
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import tensorflow as tf

import detection_ops
from detection_ops import errors
from detection_ops.cli import main as frame
from detection_ops.cli import quiet, run
from detection_ops.cli.main import main

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"


def test_help_is_there_without_tensorflow():
    code = (
        "import sys; from detection_ops.cli.main import main\n"
        "for name in ('run', 'check', 'preview'): assert main([name, '--help']) == 0\n"
        "assert 'tensorflow' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    assert all(flag in done.stdout for flag in ("--batches", "--html", "--output"))


def test_the_overview_and_the_manual_list_every_command(capsys):
    assert main(["--help"]) == 0
    overview, manual = capsys.readouterr().out, MANUAL.read_text(encoding="utf-8")
    assert all(f"  {name} " in overview and f"| `{name}" in manual for name in frame._COMMANDS)


@pytest.mark.parametrize("name", frame._COMMANDS)
def test_the_manual_has_every_flag(name):
    values = frame.flags.FlagValues()
    importlib.import_module(f"detection_ops.cli.{name}").define(values)
    text = MANUAL.read_text(encoding="utf-8")
    assert [flag for flag in values if f"`--{flag}" not in text] == []


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == f"{detection_ops.__version__}\n"


@pytest.mark.parametrize(
    ("words", "said"),
    [([], "Name a command"), (["chek"], 'Did you mean "check"'), (["run", "--confg=a"], "confg")],
)
def test_bad_usage_is_status_2(capsys, words, said):
    assert main(words) == 2
    out, err = capsys.readouterr()
    assert out == "" and said in err


@pytest.mark.parametrize(
    ("error", "status"),
    [(errors.DataError("no"), 1), (OSError("no"), 1), (KeyboardInterrupt(), 130)],
)
def test_errors_become_a_line_and_a_status(capsys, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr(run, "run", fail)
    assert main(["run"]) == status
    assert capsys.readouterr().err == f"detection-ops: {str(error) or 'Interrupted.'}\n"


def test_a_warning_is_one_plain_line(capsys, monkeypatch):
    def warn(*_):
        warnings.warn("a trap", stacklevel=1)
        warnings.warn("a trap", stacklevel=1)
        return 0

    monkeypatch.setattr(run, "run", warn)
    assert main(["run"]) == 0
    assert capsys.readouterr().err == "detection-ops: warning: a trap\n"


def test_names_print_in_any_terminal(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii", newline=""))
    monkeypatch.setattr(run, "run", lambda *_: print("猫") or 0)
    assert main(["run"]) == 0
    assert sys.stdout.buffer.getvalue() == b"\\u732b\n"


def test_quotes_and_backslashes_in_an_assertion_come_out_as_they_went_in():
    text = 'C:\\photos\\it\'s.jpg has the label "Käse"'
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        tf.raw_ops.Assert(condition=False, data=[text])
    assert quiet.get_tensorflow_message(caught.value) == text


def test_flags_take_dashes_and_values_keep_theirs(monkeypatch):
    seen = []
    monkeypatch.setattr(run, "run", lambda values, rest: seen.extend([values, rest]) or 0)
    words = ["--label-map", "--a-b", "--batch-size=3", "--no-eval", "--config=c-d", "--", "--e-f"]
    assert main(["run", *words]) == 0
    values, rest = seen
    assert (values.label_map, values.batch_size, values.config) == ("--a-b", 3, "c-d")
    assert (values["eval"].present, values.eval, rest) == (1, False, ["--e-f"])
