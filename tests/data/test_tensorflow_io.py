import importlib.util
import subprocess
import urllib.request

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers, tensorflow_io
from detection_ops.data import addresses, service
from detection_ops.errors import DataError
from tests.data import support
from tests.data.support import DECODE, numbered, write
from tests.decoding.records import PIXELS, encode


@pytest.fixture
def with_tensorflow_io():
    if tensorflow_io.load() is None:
        pytest.skip("needs tensorflow-io, which loads only on TensorFlow 2.16 and 2.17")


@pytest.fixture
def tiff_and_webp(tmp_path):
    images = [encode(PIXELS, "TIFF"), encode(PIXELS, "WEBP", lossless=True)]
    return write(tmp_path / "a", [numbered(n, encoded=each) for n, each in enumerate(images)])


def test_tiff_and_webp_decode(with_tensorflow_io, tiff_and_webp):
    [batch] = data.load(tiff_and_webp, DECODE, batch_size=2)
    np.testing.assert_array_equal(batch["image"], [PIXELS, PIXELS])


@pytest.mark.slow
def test_without_it_as_on_service_workers_tiff_says_what_to_do(tiff_and_webp):
    steps = service.for_workers(layers.Pipeline([DECODE]), training=False)
    dataset = data.load(tiff_and_webp, steps, batch_size=2)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"record 0 .* TIFF .* Convert .*\[io\]"
    ):
        list(dataset)


def test_without_it_s3_says_what_to_install():
    if tensorflow_io.load() is not None:
        pytest.skip("tensorflow-io is installed")
    with pytest.raises(DataError, match=r"no s3:// file system.*\[io\]"):
        data.load("s3://bucket/train-*", DECODE, batch_size=1)


ON_S3 = """
from detection_ops import data, datasets, layers
datasets.draw_shapes("s3://bucket/shapes", count=6)
files = "s3://bucket/shapes/train-*"
steps = [layers.DecodeExample("s3://bucket/shapes/label_map.pbtxt"), layers.Resize(8, 8)]
batches = data.load(files, steps, batch_size=4)
print(data.count(files), [len(batch["image"]) for batch in batches])
"""
MISSING_ON_S3 = "from detection_ops import data; data.count('s3://bucket/none-*')"


def test_records_label_maps_and_output_on_s3(with_tensorflow_io, tmp_path):
    if importlib.util.find_spec("moto") is None:
        pytest.skip('needs an S3 server: pip install "moto[s3]" flask flask-cors')
    port = support.free_port()
    endpoint = f"http://127.0.0.1:{port}"
    env = {
        "S3_ENDPOINT": endpoint,
        "AWS_ENDPOINT_URL": endpoint,
        "no_proxy": "127.0.0.1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    serve = "from moto.server import main; main(sys.argv[1:])"
    server = support.python(
        serve, "-H", "127.0.0.1", "-p", port, env=env, stderr=subprocess.DEVNULL
    )
    try:
        addresses.parse(endpoint, "endpoint").wait(60)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{endpoint}/bucket", method="PUT"), timeout=60).close()
        assert support.output_of(support.python(ON_S3, env=env)).strip() == "6 [4, 2]"
        failing = support.python(MISSING_ON_S3, env=env, stderr=subprocess.PIPE)
        assert "s3://bucket/none-*" in failing.communicate(timeout=support.LIFETIME + 10)[1]
        assert failing.returncode == 1
    finally:
        server.kill()
        server.communicate()
