import re
import subprocess
import sys

import pytest
from PIL import Image

from detection_ops.cli.main import main
from tests.audit.support import CAT, extent, record, write
from tests.modes import exhaustive

SMALL = """
version: 1
batch_size: 2
step { decode_example { %s } }
step { letterbox { size: 64 } }
%s
"""


def small(tmp_path, reader="", more=""):
    path = tmp_path / "small.pbtxt"
    path.write_text(SMALL % (reader, more))
    return str(path)


@pytest.mark.slow
def test_without_records_it_draws_its_own_with_keypoints_and_profiles_them(tmp_path, capsys):
    path = tmp_path / "gamma.pbtxt"
    steps = (
        "decode_example { masks: true num_keypoints: 17 }",
        "random_gamma {}",
        "letterbox { size: 64 }",
    )
    path.write_text("batch_size: 2\n" + "".join(f"step {{ {step} }}\n" for step in steps))
    words = ["run", "--config", str(path), "--batches", "5", "--profile"]
    assert main([*words, "--preview", str(tmp_path / "batch.png")]) == 0
    out, err = capsys.readouterr()
    lines = out.partition("ms per sample")[2].splitlines()[1:]
    assert [line.split()[0] for line in lines if "early render" in line] == ["RandomGamma"]
    assert any(line.startswith("render: decoding and drawing with OpenCV") for line in lines)
    assert "leaves to TensorFlow:\n  RandomGamma: its own change to the pixels\n" in out
    assert re.match(r"image +uint8 +\[2, 64, 64, 3\]\n", out)
    assert re.search(r"groundtruth_keypoints +float32 +\[2, \d, 17, 2\]", out)
    assert re.search(r"10 images in 5 batches: [\d,.]+ images per second", out)
    (warning,) = err.splitlines()  # A progress bar is for terminals alone.
    assert "warning: Using drawn shapes" in warning
    assert extent(Image.open(tmp_path / "batch.png"), (16, 20, 28))  # The rim of a keypoint.


def test_evaluation_reads_all_files_once_and_names_classes_by_their_text(tmp_path, capsys):
    name = {"object/class/text": ["a cat with a long name"]}
    box = [[0.4, 0.1, 0.6, 0.15]]
    paths = [write(tmp_path / each, [record(name, box)]) for each in "abc"]
    given = small(tmp_path, more='step { to_keras_targets { box_format: "xyxy" } }')
    words = ["run", "--config", given, "--eval", "--batch_size=1", "--input", *paths]
    assert main([*words, "--preview", str(tmp_path / "batch.png")]) == 0
    out = capsys.readouterr().out
    assert "3 images in 3 batches" in out and re.search(r"labels +int32 +\[1, 1\]", out)
    left, _, right, _ = extent(Image.open(tmp_path / "batch.png"), CAT)
    assert right - left > 100


@pytest.mark.slow
def test_a_bad_record_ends_the_real_command_with_one_line(tmp_path):
    path = write(tmp_path / "a.tfrecord", [record({"encoded": None})])
    command = [sys.executable, "-m", "detection_ops", "run", "--config", small(tmp_path)]
    done = subprocess.run([*command, "--input", path], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert line.startswith(f"detection-ops: {path}, record 0 (pets.png): the image is missing")


def test_steps_that_do_not_fit_name_the_config(tmp_path, capsys):
    given = small(tmp_path, more="step { normalize { mean: [1, 2] } }")
    assert main(["run", "--config", given, "--input", write(tmp_path / "a", [record()])]) == 1
    assert re.search(r"detection-ops: .*small.pbtxt.*`mean`", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "jitter_640"),
        (["--config=jitter_640", "a.tfrecord"], 2, "--input"),
        (["--config=jitter_640", "--batches=0"], 2, "batches"),
        (["--config=jitter_640", "--preview=a.tfrecord"], 2, ".png"),
        (["--config=jitter_640", "--input=nothing-*"], 1, "No file matches"),
    ],
)
def test_refusals(capsys, words, status, said):
    assert main(["run", *words]) == status
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("mask_rcnn_1024", marks=pytest.mark.slow),
        *map(exhaustive, ["jitter_640", "centernet_keypoints_512"]),
    ],
)
def test_ready_configs_for_boxes_keypoints_and_masks_run_on_drawn_shapes(name, tmp_path, capsys):
    words = ["run", "--config", name, "--batches=1", "--batch_size=2"]
    assert main([*words, "--preview", str(tmp_path / "batch.png")]) == 0
    assert "2 images in 1 batch" in capsys.readouterr().out
