import socket
import subprocess
import sys

import pytest

from detection_ops.cli.main import main


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "Say what to start"),
        (["trainer"], "Say what to start"),
        (["worker"], "needs its dispatcher"),
        (["worker", "--dispatcher=localhost"], "--dispatcher must be"),
        (["worker", "--work_dir=journal"], "only to a dispatcher"),
        (["dispatcher", "--port=70000"], "port"),
        (["dispatcher"], "pass --trusted_network"),
        (["worker", "--dispatcher=localhost:1"], "pass --trusted_network"),
    ],
)
def test_bad_usage(capsys, words, expected):
    assert main(["serve", *words]) == 2
    assert expected in capsys.readouterr().err


def test_help_warns(capsys):
    assert main(["serve", "--help"]) == 0
    assert "no authentication" in capsys.readouterr().out


@pytest.mark.slow
def test_reports_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        command = [sys.executable, "-m", "detection_ops", "serve", "dispatcher", f"--port={port}"]
        result = subprocess.run(
            [*command, "--trusted_network"], capture_output=True, text=True, timeout=120
        )
    assert (result.returncode, result.stdout) == (2, "")
    [error] = result.stderr.splitlines()
    assert f"Cannot start on port {port}" in error
