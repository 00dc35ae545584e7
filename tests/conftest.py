import gc
import os
import sys
from pathlib import Path

import pytest

from detection_ops import datasets

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
gc.set_threshold(50_000, 20, 20)  # Tracing makes millions of objects, and little garbage.

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
RENDERERS = ["tensorflow", pytest.param("opencv", marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def _op_by_op(request, monkeypatch):
    """Tests call a layer too seldom to repay tracing it, unless they are about that."""
    if "tensorflow" in sys.modules and not request.node.get_closest_marker("traces_eager_calls"):
        monkeypatch.setattr("detection_ops.layers.eager.PLAIN_CALLS", float("inf"))


@pytest.fixture(params=RENDERERS)
def layer_renderer(request, monkeypatch):
    """Has calls of layers draw with each renderer in turn."""
    from tests import renderers

    renderers.use_in_layers(request.param, monkeypatch)
    return request.param


@pytest.fixture(params=RENDERERS)
def load_renderer(request, monkeypatch):
    """Has `data.load` draw with each renderer in turn, in training and in evaluation."""
    from tests import renderers

    renderers.use_in_load(request.param, monkeypatch)
    return request.param


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real files that lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        reason = "needs the real files of ../shared/data"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return SHARED_DATA


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Sixteen drawn images with boxes and masks, as records."""
    return datasets.draw_shapes(tmp_path_factory.mktemp("shapes"), count=16)


@pytest.fixture(scope="session")
def coco_instances(shared_data, tmp_path_factory):
    """33 COCO photos with masks, as records."""
    source = shared_data / "coco" / "instances.json"
    return datasets.convert(source, tmp_path_factory.mktemp("coco_instances"))


@pytest.fixture(scope="session")
def coco_keypoints(shared_data, tmp_path_factory):
    """The people in those photos, with masks and 17 keypoints, as records."""
    source = shared_data / "coco" / "person_keypoints.json"
    return datasets.convert(source, tmp_path_factory.mktemp("coco_keypoints"))
