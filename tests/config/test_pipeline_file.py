"""Reading a pipeline.config, seen through the text that `migrate` makes of it."""

import warnings

import pytest
import tensorflow as tf

from detection_ops import config, layers
from detection_ops.errors import DataError, MissingFileError
from tests.config.writing import load_quietly, pipeline_config, saved

FLIP = "random_horizontal_flip {}"
PLAIN = pipeline_config(FLIP)


@pytest.fixture
def migrate(tmp_path):
    return lambda text: config.migrate(saved(tmp_path, text))


@pytest.mark.parametrize(
    "ignored",
    [
        "optimizer { new_optimizer < rates: [{ step: 1 }, { step: -2e-3 }] > }",
        r'fine_tune_checkpoint: "C:\Users\x\models\"',
        'fine_tune_checkpoint: "D:/"Deep learning"/{ckpt}"',
        "fine_tune_checkpoint: PATH/TO/model.ckpt-0",
        'note: "a } in text" # and a { in a comment',
        "[some.extension] { batch_size: 9 }",
        "sync_replicas: true; num_steps: 5,",
    ],
)
def test_what_is_not_of_the_input_side_is_ignored_whatever_it_holds(migrate, ignored):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert migrate(pipeline_config(FLIP, train=ignored)) == migrate(PLAIN)
        assert migrate(f"{PLAIN}graph_rewriter {{ {ignored}\n}}") == migrate(PLAIN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_a_word_processor_reads_like_a_clean_one(tmp_path, migrate, encoding):
    typed = PLAIN.replace('"faster_rcnn_resnet50"', "\u201cfaster_rcnn_resnet50\u201d")
    path = tmp_path / "typed.config"
    path.write_bytes(typed.replace("\n", "\r\n").replace("  ", "\xa0\t").encode(encoding))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert config.migrate(path) == migrate(PLAIN)
    said = [str(each.message).partition(". If")[0] for each in caught]
    assert said == [f"{path} is not UTF-8, and was read as {encoding}"] * ("8" not in encoding)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"C:\train\new.record"', r"C:\train\new.record"),
        (r'"C:\Users\2024\x.record"', r"C:\Users\2024\x.record"),
        (r'"C:\\train\\new.record"', r"C:\train\new.record"),
        (r'"\\server\share\a"', r"\\server\share\a"),
        ("\u201cC:\\train\\a\u201d", r"C:\train\a"),
        (r'["C:\train\a"]', r"C:\train\a"),
        (r'"caf\303\251.record"', "café.record"),
        (r'"a \"b\" c"', 'a "b" c'),
        ('"D:/"Deep learning"/a.record"', "D:/Deep learning/a.record"),
        ('"data/" "a.record"', "data/a.record"),
    ],
)
def test_a_path_is_what_its_author_meant(tmp_path, written, meant):
    path = saved(
        tmp_path, pipeline_config(reader=f"tf_record_input_reader {{ input_path: {written}\n}}")
    )
    assert config.load(path).files == [meant]
    assert config.load(saved(tmp_path, config.migrate(path), "ours.pbtxt")).files == [meant]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (pipeline_config(FLIP, "random_crop_imag {}"), r'11: unknown .*"random_crop_image"\?'),
        (pipeline_config("random_adjust_hue { delta: 1 }"), r'10: unknown .*"max_delta"\?'),
        (pipeline_config(reader="shufle: true"), r'11: unknown field "shufle".*"shuffle"\?'),
        (pipeline_config(resizer="fixed_resizer {}"), r'4: unknown .*"fixed_shape_resizer"\?'),
        (pipeline_config(train="data_augmentation_option {}"), '9: .*"data_augmentation_options"'),
        (pipeline_config(evaluation="batchsize: 2"), '12: .*"batch_size"'),
        (pipeline_config(evaluation="batch_size=1280"), '12: .*"batch_size"'),
        (PLAIN.replace("eval_input_reader", "eval_reader"), '14: .*"eval_input_reader"'),
        (PLAIN.replace("image_resizer", "image_resiser"), '4: .*"image_resizer"'),
        (pipeline_config(train=FLIP), "9: .* belongs directly in data_augmentation_options"),
        (
            pipeline_config(train=f"optimizer {{ data_augmentation_options {{ {FLIP} }} }}"),
            '9: .* is in "optimizer", but belongs directly in train_config',
        ),
        (pipeline_config(reader="my_own_option: 1"), "11: .*The fields here are"),
        (pipeline_config(reader="max_number_of_box: 1"), '11: .*"max_number_of_boxes"'),
        (PLAIN + "batch_size: 4", '15: unknown field "batch_size"'),
        (PLAIN + 'test_data { input_path: "a" }', '15: unknown field "test_data"'),
        (pipeline_config(resizer=""), "4: faster_rcnn has no image_resizer"),
        (pipeline_config(model="experimental_model"), '2: unknown field "experimental_model"'),
        ("train_config { batch_size: 1 }", "1: there is no model block"),
        (PLAIN.replace("num_classes: 3", ""), "2: num_classes is left at 0"),
        (PLAIN.replace("batch_size: 2", "batch_size: two"), "9: cannot read `batch_size: two`"),
        (PLAIN.replace("batch_size: 2", "batch_size 2"), "9: cannot read"),
        (PLAIN.replace("{} }", "{}", 1), '1: the block "model" is never closed'),
        (
            pipeline_config(resizer="keep_aspect_ratio_resizer { min_dimension: 2000 }"),
            "4: min_dimension is 2000. Make it at most max_dimension, 1024",
        ),
        (
            pipeline_config(resizer="conditional_shape_resizer { condition: INVALID }"),
            "4: unknown value",
        ),
        (pipeline_config("random_crop_image { random_coef: 25 }"), "10: .* from 0 to 1"),
        (pipeline_config("ssd_random_crop { operations {} }"), "10: .* is left at 0"),
        (pipeline_config("random_distort_color { color_ordering: 2 }"), "10: .* 0 or 1"),
        (pipeline_config("random_pad_image { max_image_width: 9 }"), "10: .*Give both"),
        (pipeline_config(FLIP, reader="num_keypoints: 3"), "10: .*each of 0 to 2 once"),
        (pipeline_config(reader="input_type: INPUT_DEFAULT"), "11: input_type must be"),
    ],
)
def test_an_error_on_the_input_side_is_named_with_its_line(migrate, text, said):
    with pytest.raises(DataError, match=f"pipeline.config, line {said}"):
        migrate(text)


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ('autoaugment_image { policy_name: "v9" }', "`policy` must be one of"),
        ("scale_boxes_to_pixel_coordinates {}", "Make it the last"),
        ("random_crop_pad_image { max_padded_size_ratio: 2 }", "max_padded_size_ratio needs two"),
        ("random_crop_pad_image { min_padded_size_ratio: [3, 1] }", "`min_scale` must be"),
        ("random_pixel_value_scale { minval: 2 }", "`factor` must be"),
        ("convert_class_logits_to_softmax { temperature: 0 }", "temperature is 0"),
        ("random_patch_gaussian { min_patch_size: 300 }", "at most max_patch_size"),
    ],
)
def test_an_unusable_option_stops_training_but_not_evaluation(tmp_path, option, said):
    path = saved(tmp_path, pipeline_config(FLIP, option, FLIP))
    with pytest.raises(DataError, match=f"line 11: .*{said}"):
        config.load(path)
    assert config.load(path, training=False).batch_size == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (pipeline_config(train="batch_size: 4"), "9: batch_size was given on line 9 too"),
        (pipeline_config(train="max_number_of_boxes: 300"), "9: .*set it in train_input_reader"),
        (pipeline_config(""), "10: this data_augmentation_options block is empty"),
        (pipeline_config("subtract_channel_mean { means: 1 }"), "10: .*in training only"),
        (
            pipeline_config("ssd_random_crop_fixed_aspect_ratio { aspect_ratio: 2 }"),
            "10: aspect_ratio has no effect without operations",
        ),
        (pipeline_config(extractor='type: "mine"'), r'5: .*"mine" is unknown.*\[127.5\]'),
        (pipeline_config(reader="use_keypoint_label_map: true"), "1[13]: .*has no effect"),
        (pipeline_config(train="use_multiclass_scores: true"), "9: .*load_multiclass_scores"),
        (PLAIN + "eval_input_reader {}", "15: only the first eval_input_reader"),
    ],
)
def test_a_trap_gives_a_warning_with_its_line(migrate, text, said):
    with pytest.warns(config.ConfigWarning, match=f"pipeline.config, line {said}"):
        migrate(text)


def test_an_unknown_normalisation_is_not_guessed_for_training(tmp_path):
    (tmp_path / "a.config").write_text(pipeline_config(extractor='type: "mine"'))
    with pytest.raises(DataError, match=r'line 5: .*"mine" is unknown.*detection-ops migrate'):
        config.load(tmp_path / "a.config")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (pipeline_config(FLIP, train="use_bfloat: false"), r'9: .*"use_bfloat16"\?'),
        (pipeline_config(FLIP, train="max_number_of_box: 9"), "9: "),
        (pipeline_config(FLIP, reader="num_reader: 4"), r'1[24]: .*"num_readers"\?'),
        (PLAIN + 'my_export { name: "a" steps: 3 }', '15: unknown field "my_export"'),
    ],
)
def test_an_unknown_field_without_bearing_on_the_input_is_a_warning(migrate, text, said):
    with pytest.warns(config.ConfigWarning, match=f"pipeline.config, line {said}.*It is ignored"):
        assert migrate(text) == migrate(PLAIN)


def test_of_two_options_in_one_block_the_second_counts(migrate):
    with pytest.warns(config.ConfigWarning, match="line 11: ssd_random_crop replaces random_hor"):
        text = migrate(pipeline_config(f"{FLIP}\nssd_random_crop {{}}"))
    assert text == migrate(pipeline_config("ssd_random_crop {}"))


def test_more_classes_in_the_label_map_than_in_the_model_are_an_error(tmp_path):
    loaded = config.load(saved(tmp_path, PLAIN), label_map={4: "owl"})
    with pytest.raises(DataError, match=r"line 3: num_classes is 3, but .* up to 4"):
        loaded.dataset("unread", train_input=True)


def test_placeholders_are_reported_at_their_line_in_the_original(tmp_path):
    reader = '\nlabel_map_path: "PATH_TO_BE_CONFIGURED"\n'
    reader += 'tf_record_input_reader { input_path: "<your folder>/a" }'
    with pytest.warns(config.ConfigWarning, match="line 12: .*placeholder.*--label_map"):
        loaded = config.load(saved(tmp_path, pipeline_config(reader=reader)))
    with pytest.raises(MissingFileError, match=r"line 13: .*placeholder.*--input"):
        loaded.dataset()


def test_the_reader_and_the_config_blocks_reach_the_layers(tmp_path):
    text = pipeline_config(
        FLIP.replace("{}", "{ keypoint_flip_permutation: [1, 0] }"),
        resizer="fixed_shape_resizer {}",
        train="use_bfloat16: true merge_multiple_label_boxes: true use_multiclass_scores: true",
        evaluation="batch_size: 5 force_no_resize: true retain_original_images: false "
        "image_classes_field_map_empty_to_ones: false",
        reader="load_instance_masks: true num_keypoints: 2 load_track_id: true load_dense_pose: "
        "true load_multiclass_scores: true input_type: TF_SEQUENCE_EXAMPLE frame_index: 2 "
        "max_number_of_boxes: 7 keypoint_type_weight: [1, 2] include_source_id: true",
    )
    train, test = (load_quietly(saved(tmp_path, text), training=mode) for mode in (True, False))
    decode, last = train.pipeline.layers[0], train.train_input
    assert (decode.masks, decode.num_keypoints, decode.multiclass_scores) == (True, 2, 3)
    assert decode.track_ids and decode.dense_pose
    assert (decode.frame, test.pipeline.layers[0].frame) == (2, -1)
    assert train.pipeline.layers[-1].max_objects == last.max_objects == 7
    assert last.bfloat16 and last.merge_boxes and last.multiclass_scores and last.source_id
    assert (last.num_classes, list(last.keypoint_weights)) == (3, [1, 2])
    assert (train.batch_size, test.batch_size) == (2, 5)
    kinds = [type(layer) for layer in test.pipeline.layers]
    assert kinds == [layers.DecodeExample, layers.Normalize, layers.PadObjects]
    last = test.train_input
    assert not (last.bfloat16 or last.original_image or last.empty_image_classes_to_ones)


def test_a_mode_without_a_reader_decodes_like_the_other(tmp_path):
    text = pipeline_config(reader='num_keypoints: 2 tf_record_input_reader { input_path: "a" }')
    loaded = config.load(saved(tmp_path, text.partition("eval_input_reader")[0]), training=False)
    assert (loaded.files, loaded.pipeline.layers[0].num_keypoints) == ([], 2)


def test_the_reader_decides_which_records_come_in_what_order(tmp_path, shapes):
    path = shapes.files["train"][0]
    reader = f'tf_record_input_reader {{ input_path: "{path}" }} shuffle: false num_epochs: 1 '
    text = pipeline_config(reader=reader + "sample_1_of_n_examples: 6")
    batches = config.load(saved(tmp_path, text)).dataset().as_numpy_iterator()
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(path).as_numpy_iterator())
    names = [each.features.feature["image/filename"].bytes_list.value[0] for each in examples]
    # The third record would start a batch that nothing fills.
    assert [batch["filename"].tolist() for batch in batches] == [[names[0], names[6]]]


def test_weights_are_for_training(migrate):
    reader = 'tf_record_input_reader { input_path: ["a", "b"] } sample_from_datasets_weights: '
    with pytest.warns(config.ConfigWarning, match="line 13: .*reads every record once"):
        assert migrate(pipeline_config(reader=reader + "[0.1, 0.9]")).count("[0.1, 0.9]") == 1
    with pytest.raises(DataError, match=r"line 11: .*one value for each input_path"):
        migrate(pipeline_config(reader=reader + "1"))
