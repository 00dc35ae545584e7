import dataclasses

import keras
import pytest

from detection_ops import config, fields, layers
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError, MissingFileError, UsageError
from detection_ops.protos import config_pb2
from tests.config.writing import described, saved
from tests.layers.cases import CROP_AS_JSON

STEPS = {
    field.message_type.name: field.message_type
    for field in config_pb2.Step.DESCRIPTOR.oneofs_by_name["layer"].fields
    if field.name != "custom"
}
SPEED = fields.Field("speed", feature="image/object/speed", padding=-2)


def examples():
    flip = layers.RandomFlip(0.25, [1, 0], direction="vertical")
    return [
        layers.DecodeExample(
            {1: 'a "cat"\\n', 3: "é"}, True, 2, frame=-1, multiclass_scores=True, fields=[SPEED]
        ),
        layers.DecodeExample(multiclass_scores=1, use_tensorflow_io=False, default_class=0),
        layers.Resize(3, 4, method="area", sampling="tf1"),
        layers.Letterbox((5, 6), fill=(1, 2, 3.5)),
        layers.ScaleJitter(8, 0.1),
        layers.ResizeShortestSide((3, 4), None),
        layers.LimitSize(max_side=9),
        layers.RandomPad(max_padding=0, mean_fill=True),
        layers.RandomAffine(10, shear=(0, 3)),
        layers.RandomRotation90(turns=1),
        layers.ColorJitter(),
        layers.ColorJitter(grayscale=0),
        layers.Normalize((1, 2, 3), 1 / 3),
        layers.Mosaic(16),
        layers.RandomCropPad(layers.RandomCrop(), (1, 1.5)),
        layers.Albumentations([CROP_AS_JSON], min_visible=0.5),
        layers.Letterbox(5, center=True, enlarge=False),
        layers.RandomResize([8, 16]),
        layers.RandomResize([8, (16, 24)]),
        layers.Schedule([layers.Mosaic(16, layout="yolo"), flip], 2, 9),
        layers.RandomTile((4, 6), with_objects=0),
        layers.PadObjects(7, truncate=True),
        layers.FilterObjects(classes=[1, 2], min_size=0),
        layers.RemapClasses({1: 0, 5: 2}, others="drop"),
        layers.RandomApply(flip, 0.1),
        layers.RandomChoice([layers.Pipeline([]), layers.Pipeline([flip, layers.MixUp()])], [1, 3]),
        layers.MapFn(layers.BoxClip()),
        layers.PixelsOnly(keras.layers.RandomBrightness(0.25)),
        layers.BatchToSpaceND([2, 2], [[0, 1], [2, 0]]),
        layers.SpaceToBatchND([2], [[0, 1]]),
        layers.ToKerasTargets("xywh"),
        layers.AnchorTargets(3, "ssd", matcher="atss"),
        layers.DecodeAnchors(layers.AnchorTargets(3, "keras_hub", levels=(3, 5))),
        layers.CenterTargets(2, stride=8),
        layers.FromKerasTargets("xyxy"),
        layers.ToSample("xywh", boxes="objects/bbox", first_class=1, keep=["depth"]),
        layers.ToTrainInput(5, empty_image_classes_to_ones=False),
    ]


def test_every_layer_has_a_step():
    assert set(STEPS) == set(layers.__all__) - {"SampleLayer", "Plan", "Context"}, (
        "Update protos/config.proto."
    )


@pytest.mark.parametrize("name", STEPS)
def test_the_fields_of_a_step_are_the_arguments_of_its_layer(name):
    assert set(STEPS[name].fields_by_name) == set(getattr(layers, name).argument_names())


def test_a_declared_field_has_all_that_the_table_knows():
    names = {field.name for field in dataclasses.fields(fields.Field)}
    assert set(config_pb2.Field.DESCRIPTOR.fields_by_name) == names


def test_every_layer_comes_back_from_its_text(tmp_path):
    made = examples()
    made += [getattr(layers, n)() for n in sorted(STEPS.keys() - {type(x).__name__ for x in made}
                                                  - {"Pipeline"})]  # fmt: skip
    text = config.to_text(layers.Pipeline(made, fields=["depth"]), batch_size=3)
    loaded = config.load(saved(tmp_path, text))
    assert [*map(described, loaded.pipeline.layers)] == [*map(described, made)]
    assert loaded.batch_size == 3
    assert loaded.pipeline.field_table()["depth"] == fields.Field("depth")
    assert "step { random_crop {} }" in text


def test_a_function_cannot_be_written():
    with pytest.raises(ValueError, match="A config holds only layers"):
        config.to_text(layers.Pipeline([lambda sample: sample]))


def test_each_mode_has_its_own_files_batch_size_and_steps(tmp_path):
    path = saved(
        tmp_path,
        """batch_size: 4 train { files: ["a", "b"] } eval { files: "c" batch_size: 1 }
        step { only: TRAINING grayscale {} }
        step { pipeline { layers { only: EVALUATION letterbox { size: 8 } } } }""",
    )
    found = [config.load(path, training=training) for training in (True, False)]
    assert [(each.files, each.batch_size) for each in found] == [(["a", "b"], 4), (["c"], 1)]
    kinds = [[type(layer) for layer in each.pipeline.flat_layers()] for each in found]
    assert kinds == [[layers.Grayscale], [layers.Letterbox]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("step {\n random_filp {} }", r'line 2: unknown field "random_filp".*"random_flip"'),
        ("step { letterbox {\n sise: 3 } }", r'line 2: unknown field "sise".*"size"'),
        ("\nstep { letterbox {} }", "line 2: in letterbox, `size` is missing"),
        (
            "step { random_apply { layers { box_clip {} }\nlayers { random_flip {\nprobability: 2"
            "} } } }",
            "line 3: in random_flip, `probability` must be a number from 0 to 1",
        ),
        ("step: [{ box_clip {} },\n{ resize { height: 0 width: 1 } }]", "line 2: in resize"),
        ("step { box_clip {}\n grayscale {} }", 'line 2: "grayscale" shares a step'),
        ("step { box_clip {} }\nstep {}", "line 2: this step is empty"),
        ("step { box_clip {} }\nstep { grayscale {}", 'line 2: the block "step" is never closed'),
        ("step { box_clip {} }\n}", 'line 2: this "}" closes no block'),
        ("", "has no steps"),
        ("step { later {} }\nversion: 2", "line 2: this config has version 2"),
        ("step { box_clip {} }\neval { batch_size: 0 }", "line 2: batch_size is 0"),
        ("step { pad_objects { max_objects: 1\nmax_objects: 2 } }", "line 2: .* given twice"),
        ('step { custom { name: "RandomSharpnes" } }', 'Did you mean "RandomSharpness"'),
        ('step { custom { name: "Rescaling" arguments: "[" } }', "must be a JSON object"),
        ("step { remap_classes { mapping { old: 1 } } }", "both `old` and `new`"),
        ('fields { key: "a" kind: "cube" } step { box_clip {} }', "line 1: in fields, `kind`"),
        ("a { " * 500, "nest too deeply"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, text, said):
    with pytest.raises(DataError, match=f"my.pbtxt.*{said}"):
        config.load(saved(tmp_path, text, "my.pbtxt"))


def test_an_unknown_name_suggests_a_ready_config():
    with pytest.raises(MissingFileError, match='Did you mean "jitter_640"'):
        config.load("jiter_640")


def test_a_file_goes_before_the_ready_config_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert config.load("ssd_320.pbtxt").batch_size == 32
    saved(tmp_path, "batch_size: 5 step { box_clip {} }", "ssd_320.pbtxt")
    assert config.load("ssd_320.pbtxt").batch_size == 5


def with_label_map(folder, path, more=""):
    return saved(folder, f'\nstep {{ decode_example {{ label_map: "{path}" {more} }} }}')


def test_the_label_map_is_read_or_overridden(tmp_path, shapes):
    path = with_label_map(tmp_path, shapes.label_map)
    assert config.load(path).label_map == LabelMap.load(shapes.label_map)
    loaded = config.load(path, label_map={7: "owl"})
    assert loaded.label_map.ids == loaded.pipeline.layers[0].label_map.ids == {"owl": 7}
    with pytest.raises(MissingFileError, match="absent"):
        config.load(path, label_map=tmp_path / "absent")


@pytest.mark.parametrize("path", ["PATH_TO_BE_CONFIGURED/x", "gs://${BUCKET}/x"])
def test_a_placeholder_for_the_label_map_gives_a_warning(tmp_path, path):
    with pytest.warns(config.ConfigWarning, match="line 2: .*ids that the records.*--label_map"):
        assert config.load(with_label_map(tmp_path, path)).label_map is None
    with pytest.raises(DataError, match=r"line 2: .*--label_map"):
        config.load(with_label_map(tmp_path, path, "expand_hierarchy: true"))


def test_a_typo_in_the_label_maps_path_is_an_error(tmp_path):
    with pytest.raises(DataError, match=r"line 2: .*lables\.pbtxt.*--label_map"):
        config.load(with_label_map(tmp_path, "lables.pbtxt"))


def test_a_label_map_at_a_url_is_read(tmp_path, shapes):
    found = config.load(with_label_map(tmp_path, f"file://{shapes.label_map}")).label_map
    assert found == LabelMap.load(shapes.label_map)
    with pytest.raises(DataError, match="absent cannot be read"):
        config.load(with_label_map(tmp_path, f"file://{tmp_path}/absent"))


@pytest.mark.parametrize(
    ("train", "said"),
    [
        ("", "names no files for training"),
        ('\nfiles: "PATH_TO_BE_CONFIGURED/a-?"', "line 2: .* is a placeholder"),
        ('\nfiles: "gs://${YOUR_GCS_BUCKET}/a"', "line 2: .* is a placeholder"),
        (f'files: "{__file__}"\nfiles: "absent-*"', 'line 2: No file matches "absent-'),
    ],
)
def test_records_that_are_not_there_say_what_to_pass(tmp_path, train, said):
    loaded = config.load(saved(tmp_path, f"train {{ {train} }} step {{ decode_example {{}} }}"))
    with pytest.raises(MissingFileError, match=f"{said}.*--input"):
        loaded.dataset()


def test_the_dataset_has_the_files_epochs_and_batch_size_of_the_config(tmp_path, shapes):
    text = f"""batch_size: 4 train {{ files: "{shapes.files["train"][0]}" epochs: 2 }}
    step {{ decode_example {{}} }} step {{ resize {{ height: 4 width: 4 }} }}"""
    loaded = config.load(saved(tmp_path, text))
    assert [len(batch["image"]) for batch in loaded.dataset()] == [4] * 8
    with pytest.raises(UsageError, match=r"train \{ train_input \{ num_classes"):
        loaded.dataset(train_input=True)
