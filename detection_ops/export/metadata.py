"""The metadata of an export's classes and input, which `evaluate` and `predict` read."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from typing import Any

from detection_ops import layers
from detection_ops.decoding.label_map import as_label_map
from detection_ops.layers import composer


@dataclasses.dataclass(frozen=True)
class ExportMetadata:
    """What an export stores about itself, as JSON. Earlier releases stored only some of it.

    Attributes:
        names: The model's class names by id.
        source_names: The names by id in the pipeline's label map, before any remap.
        remap: The model's id for each source id that the pipeline renumbers or chooses. A
            dropped class has None.
        others: Whether to "keep" or "drop" the source ids that `remap` lacks.
        thresholds: The score thresholds that it has for single classes, by id.
        tiles: The arguments of its `Tiles`, if it cuts images into tiles.
        fit: How to bring an image to a static model's size: "letterbox" or "stretch".
        letterbox: `center` and `enlarge` for that letterbox, as the pipeline has them.
        bit_depth: The bits in use in a 16-bit image.
    """

    names: dict[int, str] = dataclasses.field(default_factory=dict)
    source_names: dict[int, str] = dataclasses.field(default_factory=dict)
    remap: dict[int, int | None] = dataclasses.field(default_factory=dict)
    others: str = "keep"
    thresholds: dict[int, float] = dataclasses.field(default_factory=dict)
    tiles: dict[str, Any] | None = None
    fit: str = "letterbox"
    letterbox: dict[str, Any] = dataclasses.field(default_factory=dict)
    bit_depth: int = 16

    @classmethod
    def from_pipeline(cls, pipeline: layers.Pipeline, label_map: Any = None) -> "ExportMetadata":
        """Collects a pipeline's metadata. `label_map` overrides the class names."""
        steps = pipeline.flat_layers()
        own = next((x.label_map for x in steps if isinstance(x, layers.DecodeExample)), None)
        given = None if label_map is None else as_label_map(label_map)
        metadata = cls(
            source_names=own.names if own else {},
            **_find_fit(composer.flatten(steps, composer.Group)),
            bit_depth=next((x.bit_depth for x in (given, own) if x and x.bit_depth), 16),
        )
        for step in steps:
            if isinstance(step, layers.RemapClasses):
                mapping = {int(old): new for old, new in step.mapping.items()}
                metadata = metadata._add_remap(mapping, "keep" if step.others == "keep" else "drop")
            elif isinstance(step, layers.FilterObjects) and step.probability == 1:
                metadata = metadata._add_remap(dict.fromkeys(step.exclude_classes or ()), "keep")
                if step.classes is not None:
                    kept = {number: number for number in step.classes}
                    metadata = metadata._add_remap(kept, "drop")
        names = given.names if given else metadata.remap_names(metadata.source_names)
        return dataclasses.replace(metadata, names=names)

    @classmethod
    def from_json(cls, text: str | bytes) -> "ExportMetadata":
        known = {field.name for field in dataclasses.fields(cls)}
        values = {key: value for key, value in json.loads(text).items() if key in known}
        for key in values.keys() & {"names", "source_names", "remap", "thresholds"}:
            values[key] = {int(number): value for number, value in values[key].items()}
        return cls(**values)

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    def model_id(self, source_id: int) -> int | None:
        """Returns the model's id for a source class, or None if the class was dropped."""
        return self.remap.get(source_id, source_id if self.others == "keep" else None)

    def remap_names(self, names: Mapping[int, str]) -> dict[int, str]:
        """Keys a source's class names by the model's ids. Merged classes read like "car/van"."""
        merged: dict[int, list[str]] = {}
        for number, name in names.items():
            if (new := self.model_id(number)) is not None:
                merged.setdefault(new, []).append(name)
        return {new: "/".join(parts) for new, parts in merged.items()}

    def _add_remap(self, mapping: Mapping[int, int | None], others: str) -> "ExportMetadata":
        """Returns the metadata after one more step that renumbers or drops classes."""
        step = ExportMetadata(remap=dict(mapping), others=others)
        remap = {old: self.model_id(old) for old in [*self.remap, *mapping]}
        remap = {old: new if new is None else step.model_id(new) for old, new in remap.items()}
        others = "drop" if "drop" in (self.others, others) else "keep"
        return dataclasses.replace(self, remap=remap, others=others)


def discard_inherited() -> ExportMetadata:
    """Returns empty metadata for a model that was built around an export, and warns."""
    warnings.warn(
        "The model was built around an export of detection_ops, so the class names, remap and "
        "thresholds stored in it may no longer hold, and are not used. State them with "
        "`label_map` or `pipeline`, or export your whole model.",
        stacklevel=3,
    )
    return ExportMetadata()


def _find_fit(steps: list[Any]) -> dict[str, Any]:
    if any(isinstance(step, layers.Resize | layers.RandomResize) for step in steps):
        return {"fit": "stretch"}
    for step in steps:
        if isinstance(step, layers.Letterbox):
            return {"letterbox": {"center": step.center, "enlarge": step.enlarge}}
        if isinstance(step, layers.Mosaic):
            return {"letterbox": {"center": step.layout == "yolo"}}
    return {}
