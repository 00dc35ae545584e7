import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from tests.data import support
from tests.data.support import DECODE, ids, write_shards


def share(files, reader, readers, steps=DECODE, **options):
    context = tf.distribute.InputContext(readers, reader, readers)
    return data.load(files, steps, batch_size=2 * readers, input_context=context, **options)


@pytest.mark.parametrize(
    "sizes",
    [pytest.param([11], marks=pytest.mark.slow), [4, 3, 4, 5]],
    ids=["by record", "by file"],
)
def test_readers_share_out_the_records_and_draw_differently(tmp_path, sizes):
    paths = write_shards(tmp_path, sizes)
    steps = [DECODE, layers.ColorJitter(brightness=0.5)]
    shares = [list(share(paths, n, 2, steps, training=True, epochs=1)) for n in range(2)]
    assert sorted(ids(shares[0]) + ids(shares[1])) == list(range(sum(sizes)))
    assert abs(len(ids(shares[0])) - len(ids(shares[1]))) <= 1
    assert shares[0][0]["image"].shape[0] == 2
    assert not np.array_equal(shares[0][0]["image"], shares[1][0]["image"])


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [True, "buffer"])
def test_a_reader_of_fewer_records_than_readers_goes_on_and_resumes(tmp_path, shuffle):
    paths, options = write_shards(tmp_path, [2]), {"training": True, "shuffle": shuffle}
    whole = ids(share(paths, 2, 3, **options).take(8))
    assert len(whole) == 16 and set(whole) == {0, 1}
    assert ids(share(paths, 2, 3, start_step=5, **options).take(3)) == whole[10:]


DISTRIBUTED = """
import json
import tensorflow as tf
if sys.argv[2] == "mirrored":
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
else:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
from detection_ops import data, layers
steps = [layers.DecodeExample(), layers.Resize(4, 4), layers.PadObjects(2)]

def batches(context=None):
    return data.load(
        sys.argv[1], steps, batch_size=4, training=True, epochs=1, input_context=context
    )

def taken(distributed):
    parts = (strategy.experimental_local_results(batch["source_id"]) for batch in distributed)
    return [[[int(each) for each in part.numpy()] for part in step] for step in parts]

by_context = taken(strategy.distribute_datasets_from_function(batches))
print(json.dumps([by_context, taken(strategy.experimental_distribute_dataset(batches()))]))
"""


def assert_each_record_once(outputs, counts):
    for way, count in zip(zip(*map(json.loads, outputs), strict=True), counts, strict=True):
        parts = [part for worker in way for step in worker for part in step]
        numbers = [number for part in parts for number in part]
        assert len(numbers) == len(set(numbers) & set(range(13))) == count
        assert max(map(len, parts)) == 2
        assert len({len(worker) for worker in way}) == 1


@pytest.mark.slow
def test_mirrored_strategy(tmp_path):
    [path] = write_shards(tmp_path, [13])
    output = support.output_of(support.python(DISTRIBUTED, path, "mirrored"))
    assert_each_record_once([output], [13, 13])


DROPPED = """
import tensorflow as tf
from detection_ops import data, layers
steps = [layers.DecodeExample(), layers.Resize(4, 4), layers.PadObjects(2)]
batches = data.load(sys.argv[1], steps, batch_size=2, training=True)
slow = batches.map(lambda batch: tf.image.resize(batch["image"], [2000, 2000]))
strategy = tf.distribute.MirroredStrategy()
distributed = strategy.distribute_datasets_from_function(lambda _: slow)
print(sum(len(next(iter(distributed))) for _ in range(3)))
"""


@pytest.mark.slow
def test_a_distributed_iterator_can_be_dropped_while_it_reads_ahead(tmp_path):
    [path] = write_shards(tmp_path, [13])
    # glibc then overwrites freed memory, so that reading it crashes every time.
    process = support.python(DROPPED, path, env={"MALLOC_PERTURB_": "1"})
    assert support.output_of(process).strip() == "6"


@pytest.mark.slow
def test_two_workers_with_one_file(tmp_path):
    [path] = write_shards(tmp_path, [13])
    cluster = {"worker": [f"localhost:{support.free_port()}" for _ in range(2)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    workers = [
        support.python(DISTRIBUTED, path, "workers", env={"TF_CONFIG": json.dumps(config)})
        for config in configs
    ]
    try:
        assert_each_record_once([support.output_of(worker) for worker in workers], [13, 13])
    finally:
        for worker in workers:
            worker.kill()


def test_no_replica_is_left_empty(tmp_path):
    context = tf.distribute.InputContext(1, 0, 2)
    options = {"batch_size": 6, "training": True, "epochs": 1, "input_context": context}
    paths = write_shards(tmp_path, [7])
    whole = data.load(paths, DECODE, drop_remainder=True, **options)
    assert [len(batch["image"]) for batch in whole] == [3, 3]
    assert [len(batch["image"]) for batch in data.load(paths, DECODE, **options)] == [2, 2, 2, 1]


TWO_DEVICES = """
import os, re, pathlib
import numpy as np, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from detection_ops import datasets
os.chdir(sys.argv[1])
datasets.draw_shapes(".", count=9)
recipe = re.search("```python(.*?)```", pathlib.Path(sys.argv[2]).read_text("utf-8"), re.DOTALL)[1]
exec(recipe.replace("MirroredStrategy()", 'MirroredStrategy(["CPU:0", "CPU:1"])'))
numbers = [*history.history.values(), *model.get_weights()]
print(strategy.num_replicas_in_sync, all(np.isfinite(each).all() for each in numbers))
"""


@pytest.mark.slow
def test_the_documented_recipe_with_a_record_left_over(tmp_path):
    page = Path(__file__).parents[2] / "docs" / "distributed.md"
    assert support.output_of(support.python(TWO_DEVICES, tmp_path, page)).endswith("2 True\n")
