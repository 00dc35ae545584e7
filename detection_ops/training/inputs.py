"""What a run reads: checked images to train and to validate on, and their pipelines."""

import dataclasses
from collections.abc import Callable
from typing import Any

from detection_ops import audit, config, layers
from detection_ops import data as loading
from detection_ops.audit.inputs import resolve
from detection_ops.datasets.annotations import Notes
from detection_ops.datasets.reading.records import RecordSet
from detection_ops.errors import DataError, MissingFileError
from detection_ops.training import splits

# The backbone normalises, and the targets need no padding rows.
_REPLACED = (layers.Normalize, layers.ReorderChannels, layers.PadObjects, layers.ToKerasTargets)
_MOST_CLASSES = 20_000


@dataclasses.dataclass(frozen=True)
class Inputs:
    """`configs` holds a config as loaded for training and for evaluation, or nothing."""

    train: Any
    val: Any
    label_map: Any
    configs: list[config.Config]
    reads_config_files: bool = False
    """Whether `train` is all the files of the config, so that its weights for them apply."""

    def steps(self, training: bool) -> list[Any]:
        """The layers that read an image, and those of the config that change it."""
        if not self.configs:
            return [layers.DecodeExample(self.label_map)]
        every = self.configs[0 if training else 1].pipeline.flat_layers()
        kept = [layer for layer in every if not isinstance(layer, _REPLACED)]
        return [layers.Grayscale(3) if isinstance(x, layers.Grayscale) else x for x in kept]

    def count_classes(self) -> int:
        """The largest class id that training can meet."""
        remaps = [x for x in self.steps(True) if isinstance(x, layers.RemapClasses)]
        ids = [new for remap in remaps for new in remap.mapping.values()]
        if (count := max(self.label_map.num_classes, 1, *ids)) > _MOST_CLASSES:
            raise DataError(
                f"The class ids go up to {count:,}, and the model needs an output for each number. "
                "Renumber them from 1 in a label map, and pass that with --label_map."
            )
        return count

    def load(self, pipeline: layers.Pipeline, **options: Any) -> Any:
        """The training batches, of which each pass is the next epoch."""
        options |= {"epochs": 1, "drop_remainder": True}
        if not self.configs:
            return loading.load(self.train, pipeline, training=True, **options)
        reader = dataclasses.replace(self.configs[0], pipeline=pipeline)
        return reader.dataset(None if self.reads_config_files else self.train, **options)


def find(
    data: Any,
    val: Any,
    path: Any,
    label_map: Any,
    split: str | None,
    encoding: str | None,
    say: Callable[[str], None],
    progress: bool,
) -> Inputs:
    """The arguments are those of `train`, with its `config` as `path`."""
    given: Any = resolve(data, label_map, path, True, encoding, None)
    # A config's reader states what is for training, whatever the files are called.
    found = {"train": given.records} if data is None else splits.by_name(given.records)
    train: Any = splits.choose(found, split or "train", "--split")
    label_map = given.label_map or RecordSet(given.records, None, Notes()).label_map
    configs = [
        config.load(path, training=training, label_map=label_map, encoding=encoding)
        for training in ((True, False) if path else ())
    ]
    checked = [given.records]
    if val is not None:
        checked.append(resolve(val, label_map, None, False, encoding, None).records)
        val = splits.choose(splits.by_name(checked[1]), "val", "the path of that split")
    elif data is None and configs[1].files:
        checked.append(val := _validation_records(configs[1]))
    elif found.get("val") is not train:
        val = found.get("val")
    if isinstance(train, list) and isinstance(val, list) and splits.share_a_file(train, val):
        say("The validation records are training records too, so they cannot score the model.")
        val, checked = None, checked[:1]

    reading = Inputs(train, val, label_map, configs).steps(True)[0]
    for part in checked:
        report = audit.check(part, config=reading, progress=progress)
        if not report.ok:
            raise DataError(f"The data has errors. Fix them, and run this again.\n\n{report}")
        say(f"{report}\n")
    if val is None:
        return Inputs(*splits.hold_out(train, say), label_map, configs)
    return Inputs(train, val, label_map, configs, data is None)


def _validation_records(loaded: config.Config) -> Any:
    try:
        return resolve(None, None, loaded, False, None, None).records
    except MissingFileError as error:
        cause = str(error).partition(" Pass them")[0]
        raise MissingFileError(f"{cause} Correct it, or name validation data with --val.") from None
