"""Who takes part, and the environments that they run in."""

import dataclasses
import subprocess
import sys
from pathlib import Path
from typing import Any


class Absent(Exception):
    """A contender has no figure. The message says why, and goes into the report."""


@dataclasses.dataclass(frozen=True)
class Contender:
    title: str
    module: str
    requirements: tuple[str, ...] = ()  # With none it runs in this environment.
    note: str = ""
    workloads: tuple[str, ...] | None = None
    cores: int | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


PEERS = {
    "garden": Contender(
        "Model Garden, tuned",
        "garden",
        ("tf-models-official",),
        "The same with two changes for speed: one mean for all channels is given as one number, "
        "and where images shrink they are normalised afterwards. Its color steps are "
        "`tf.image`'s. Its `ssd` crop acts on half of the images.",
    ),
    "keras": Contender(
        "Keras 3",
        "keras_layers",
        ("tensorflow", "keras"),
        "Its layers under tf.data, after `decode_jpeg`, which shrinks large photos. Jitter is "
        "`Resizing` and `RandomZoom`, whose scale cannot go below 0.5. It centres a letterbox.",
    ),
    "albumentations": Contender(
        "Albumentations",
        "albumentations_cv",
        ("albumentations", "opencv-python-headless"),
        "One single-threaded process a core, writing into shared batches that are reused, which "
        "costs less than PyTorch's `DataLoader`. OpenCV decodes, and shrinks large photos as it "
        "does. Its `ssd` crop does not search for an overlap with the boxes.",
    ),
    "dali": Contender(
        "DALI on CPU",
        "dali",
        ("nvidia-dali-cuda120",),
        "Its COCO reader and CPU operators, with one thread a core. It decodes only a crop's "
        "window. Batches stay in its own reused buffers.",
    ),
    "torchvision": Contender(
        "torchvision v2",
        "torchvision_v2",
        ("torch", "torchvision"),
        "`decode_image` and uint8 tensors in a `DataLoader` with one worker a core, without "
        "antialiasing. Channels come first.",
    ),
    "ultralytics": Contender(
        "Ultralytics",
        "ultralytics_yolo",
        ("ultralytics",),
        "Its own dataset and loader with default settings, and one worker per core. The photos "
        "are repeated to 4,096, so that its buffer of 128 mosaic partners is no cache.",
        workloads=("mosaic_uint8",),
    ),
}
CONTENDERS = {
    "ours": Contender(
        "detection_ops",
        "ours",
        note="`data.load` for training, which draws with OpenCV, with validation on.",
    ),
    "ours_tensorflow": Contender(
        "detection_ops, TensorFlow",
        "ours",
        note='The same with `renderer="tensorflow"`, as in evaluation and on a service\'s workers.',
        options={"renderer": "tensorflow"},
    ),
    "garden_stock": Contender(
        "Model Garden",
        "garden",
        PEERS["garden"].requirements,
        "Its decoder and `preprocess_ops` under tf.data, without anchors, called as its RetinaNet "
        "parser calls them: `normalize_image` comes first, with a mean for each channel. Masks "
        "become uint8, and dropped objects go, before resizing.",
        workloads=("jitter", "letterbox", "masks"),
        options={"stock": True},
    ),
    **PEERS,
    "floor": Contender(
        "Decoding alone",
        "floor",
        note="Reading the records and `decode_jpeg` of each whole photo. No batch is made.",
        workloads=("jitter", "letterbox", "letterbox_512", "letterbox_uint8", "ssd", "large"),
    ),
    "one_core": Contender("detection_ops, one core", "ours", workloads=("jitter",), cores=1),
    "two_cores": Contender("detection_ops, two cores", "ours", workloads=("jitter",), cores=2),
    "skipping": Contender(
        "detection_ops, skipping",
        "ours",
        note='`on_error="skip"`, with no bad record.',
        workloads=("jitter",),
        options={"on_error": "skip"},
    ),
    "cached": Contender(
        "detection_ops, cached",
        "ours",
        note='`cache="memory"`, from the second epoch on. Compare it with the row without a cache.',
        workloads=("jitter", "large"),
        options={"cache": "memory"},
    ),
}


def interpreter(name: str, folder: Path) -> str:
    """A contender's Python. Makes its environment in `folder` unless that is there already."""
    requirements = CONTENDERS[name].requirements
    if not requirements:
        return sys.executable
    owner = next(x for x, peer in PEERS.items() if peer.requirements == requirements)
    home = folder.absolute() / owner
    python, stamp = str(home / "bin" / "python"), home / "installed.txt"
    if stamp.exists() and stamp.read_text().split() == list(requirements):
        return python
    print(f"Installing {' '.join(requirements)} in {home}", file=sys.stderr)
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    for command in ([sys.executable, "-m", "venv", str(home)], [*install, *requirements]):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Absent(f"not installed: {last_line(done.stdout + done.stderr)}")
    stamp.write_text("\n".join(requirements))
    return python


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:300]
