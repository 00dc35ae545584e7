import collections

import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data import service
from tests.data import support
from tests.data.support import DECODE, garbled, ids, write, write_shards

SERVE = "from detection_ops.cli.main import main; sys.exit(main(['serve', *sys.argv[1:]]))"


def test_a_silent_dispatcher_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "PATIENCE", 0)
    with pytest.raises(ConnectionError, match="No dispatcher answered"):
        address = f"localhost:{support.free_port()}"
        data.load(write_shards(tmp_path, [1]), DECODE, batch_size=1, service=address)


@pytest.fixture
def start():
    started = []

    def one(*arguments):
        started.append(support.python(*arguments))
        return started[-1]

    yield one
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.slow
def test_real_processes_deliver_each_record_and_survive_kills(tmp_path, start):
    port = support.free_port()
    address = f"localhost:{port}"
    dispatch = SERVE, "dispatcher", f"--port={port}", f"--work_dir={tmp_path / 'journal'}"
    dispatcher = start(*dispatch, "--host=localhost")
    ours = start(SERVE, "worker", f"--dispatcher={address}")
    plain = start(support.TENSORFLOW_ALONE, address)
    assert dispatcher.stdout.readline() == f"grpc://{address}\n"
    assert ours.stdout.readline().startswith("grpc://localhost:")
    assert plain.stdout.readline() == "ready\n"

    paths = write_shards(tmp_path, [10] * 6)
    steps = layers.Pipeline([layers.DecodeExample({1: "cat", 2: "dog"}), layers.Resize(4, 4)])
    options = {"batch_size": 7, "training": True, "service": address}
    with_bad = [*paths, write(tmp_path / "bad", [garbled(0)])]
    dataset = data.load(with_bad, steps, epochs=2, on_error="skip", **options)
    assert collections.Counter(ids(dataset)) == dict.fromkeys(range(60), 2)
    assert dataset.skipped.counts == {"not-an-example": 2}
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad, record 0: these bytes"):
        ids(data.load(with_bad, steps, epochs=1, **options))

    batches = iter(data.load(paths, steps, **options))

    def goes_on():
        # Far more than all buffers hold.
        return set(ids(next(batches) for _ in range(100))) == set(range(60))

    assert goes_on()
    ours.kill()
    assert goes_on()
    dispatcher.kill()
    dispatcher.wait()
    dispatcher = start(*dispatch)
    assert goes_on()
    batches = None  # Releases the job while there is still a dispatcher to tell.
    dispatcher.terminate()
    assert dispatcher.wait(60) == 0
