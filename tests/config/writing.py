"""Small pipeline.config files for tests."""

import warnings

from detection_ops import config


def pipeline_config(
    *options,
    resizer="identity_resizer {}",
    model="faster_rcnn",
    extractor='type: "faster_rcnn_resnet50"',
    train="",
    evaluation="",
    reader="",
):
    """The first augmentation is on line 10, and each takes one line."""
    blocks = "".join(f"  data_augmentation_options {{ {option} }}\n" for option in options)
    return f"""model {{
  {model} {{
    num_classes: 3
    image_resizer {{ {resizer} }}
    feature_extractor {{ {extractor} }}
  }}
}}
train_config {{
  batch_size: 2 {train}
{blocks}}}
train_input_reader {{ {reader} }}
eval_config {{ {evaluation} }}
eval_input_reader {{ {reader} }}
"""


def saved(folder, text, name="pipeline.config"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def load_quietly(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", config.ConfigWarning)
        return config.load(path, **options)


def described(layer):
    """A layer's class and arguments, those of nested layers too, without Keras's running names."""

    def nameless(value):
        if isinstance(value, list | tuple):
            return [nameless(item) for item in value]
        if not isinstance(value, dict):
            return value
        noise = ("name", "shared_object_id", "build_config")
        return {key: nameless(item) for key, item in value.items() if key not in noise}

    return type(layer).__name__, nameless(layer.get_config())
