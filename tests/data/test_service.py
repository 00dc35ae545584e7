import collections
import pathlib

import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data import service
from detection_ops.data.skipped import Skipped
from tests.data import support
from tests.data.support import DECODE, assert_same, garbled, ids, write, write_shards

SERVE = (
    "from detection_ops.cli.main import main; "
    "sys.exit(main(['serve', '--trusted_network', *sys.argv[1:]]))"
)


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


@pytest.fixture(scope="module")
def address():
    dispatcher = tf.data.experimental.service.DispatchServer()
    config = tf.data.experimental.service.WorkerConfig(dispatcher.target.partition("://")[2])
    worker = tf.data.experimental.service.WorkerServer(config)
    yield dispatcher.target
    del worker


def samples(dataset):
    """Batches of one, in an order of their own."""
    return sorted(dataset, key=lambda one: (ids([one]), one["image"].numpy().tobytes()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 2},
        {"epochs": 1, "shuffle": "buffer", "start_step": 12, "cache": "cache"},
        {"epochs": 1, "every_nth": 2, "repeat_threshold": 1, "weights": [1, 1]},
    ],
)
def test_each_sample_has_the_draws_that_it_gets_without_the_service(tmp_path, address, options):
    files = [write(tmp_path / "a", range(7)), write(tmp_path / "b", range(7, 12), "GZIP")]
    steps = [DECODE, layers.RandomFlip(), layers.ColorJitter(brightness=0.5)]
    options |= {"batch_size": 1, "training": True, "renderer": "tensorflow"}
    options |= {"cache": tmp_path / "cache"} if "cache" in options else {}
    served = data.load(files, steps, service=address, **options)
    assert_same(samples(served), samples(data.load(files, steps, **options)))
    assert not served.skipped.total


@pytest.mark.slow
def test_a_damaged_stream_and_what_it_costs_are_counted(tmp_path, address):
    path = pathlib.Path(write(tmp_path / "a", range(9)))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    options = {"training": True, "shuffle": "buffer", "epochs": 2, "max_bad_share": 1}
    steps = [DECODE, layers.MixUp()]
    dataset = data.load(path, steps, batch_size=4, service=address, on_error="skip", **options)
    assert set(ids(dataset)) == set(range(4))
    assert dataset.skipped.counts["lost-by-service"] >= 8
    assert dataset.skipped.counts["damaged-file"] >= 2


def test_records_that_never_come_are_counted_once_their_epoch_is_long_over(monkeypatch):
    monkeypatch.setattr(service, "_LATE", 10)
    tally = service._Tally(0, lambda epoch: 5, skipped := Skipped())
    for epoch, count in [(0, 4), (1, 3), (0, 1), (3, 5), *((n, 5) for n in range(4, 15))]:
        for _ in range(count):
            tally.add(epoch, True)
    assert skipped.counts == {"lost-by-service": 2 + 5}
