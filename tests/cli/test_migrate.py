import subprocess
import sys

from detection_ops.cli.main import main
from tests.config.writing import pipeline_config, saved

TEXT = pipeline_config(
    "random_horizontal_flip {}",
    model="ssd",
    extractor='type: "ssd_mobilenet_v2"',
    resizer="fixed_shape_resizer {}",
    evaluation="retain_original_images: false",
    reader='tf_record_input_reader { input_path: "é.record" }',
)
OURS = """version: 1
train { files: "é.record" batch_size: 2 train_input { num_classes: 3 max_objects: 100 } }
eval { files: "é.record" batch_size: 1 train_input { num_classes: 3 max_objects: 100 } }
step { decode_example {} }
step { only: TRAINING random_flip {} }
step { normalize { mean: [127.5] std: [127.5] } }
step { resize { height: 300 width: 300 sampling: "tf1" } }
step { pad_objects { max_objects: 100 } }
"""


def test_it_prints_our_config_without_importing_tensorflow(tmp_path):
    script = (
        "import sys; from detection_ops.cli.main import main; "
        "sys.exit(main() or 'tensorflow' in sys.modules)"
    )
    command = [sys.executable, "-c", script, "migrate", saved(tmp_path, TEXT)]
    done = subprocess.run(command, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.decode(), done.stderr) == (0, OURS, b"")


def test_warnings_go_to_standard_error(tmp_path, capsys):
    path = saved(tmp_path, TEXT.replace("batch_size: 2", "batch_size: 1 batch_size: 2"))
    assert main(["migrate", str(path)]) == 0
    out, err = capsys.readouterr()
    assert out == OURS and err.startswith(f"detection-ops: warning: {path}, line 9: batch_size")


def test_a_file_is_replaced_only_on_request(tmp_path, capsys):
    output = saved(tmp_path, "mine", "ours.pbtxt")
    words = ["migrate", str(saved(tmp_path, TEXT)), "--output", str(output)]
    assert main(words) == 2 and output.read_text() == "mine"
    assert main([*words, "--overwrite"]) == 0 and output.read_text("utf-8") == OURS
    assert capsys.readouterr().out == ""
    assert main([*words[:3], words[1], "--overwrite"]) == 2
    assert (tmp_path / "pipeline.config").read_text("utf-8") == TEXT


def test_bad_data_and_bad_usage(tmp_path, capsys):
    path = saved(tmp_path, TEXT.replace("horizontal", "horisontal"))
    assert main(["migrate", str(path), "--output", str(tmp_path / "ours.pbtxt")]) == 1
    assert 'line 10: unknown field "random_horisontal_flip"' in capsys.readouterr().err
    assert not (tmp_path / "ours.pbtxt").exists()
    assert main(["migrate", str(tmp_path / "absent")]) == 1
    assert main(["migrate"]) == 2
