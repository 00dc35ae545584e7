import pytest
import tensorflow as tf

from detection_ops import export
from tests.export import support

MAX_PIXELS = 20_000_000


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """A folder with the pipeline alone and with the finder, in both formats."""
    folder = tmp_path_factory.mktemp("exports")
    pipeline = support.pipeline(max_pixels=MAX_PIXELS)
    for name, model in (("alone", None), ("finder", support.finder())):
        export.saved_model(pipeline, folder / name, model=model)
        export.litert(pipeline, folder / f"{name}.tflite", model=model)
    return folder


@pytest.fixture(scope="session")
def alone(exports):
    return tf.saved_model.load(str(exports / "alone"))


@pytest.fixture(scope="session")
def finder(exports):
    return tf.saved_model.load(str(exports / "finder"))
