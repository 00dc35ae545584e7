"""Records what other libraries give for anchors, targets and losses, for the tests to compare with.

Usage: python tools/record_peers.py garden|keras_hub|torchvision

Run it with a Python that has that library. It writes tests/recorded/NAME.npz.
"""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np

SIZE, LEVELS = (96, 160), (3, 5)


def boxes(count: int, seed: int) -> np.ndarray:
    """Corners within `SIZE`, y first."""
    rng = np.random.default_rng(seed)
    sides = rng.uniform(24, 90, [count, 2])
    start = rng.uniform(0, SIZE - sides)
    return np.float32(np.concatenate([start, start + sides], 1))


def garden() -> dict:
    import tensorflow as tf
    from official.vision.ops import anchor

    given, labels = boxes(8, 0), np.arange(8, dtype=np.int32) % 3
    anchors = anchor.Anchor(*LEVELS, 3, [0.5, 1, 2], 4.0, SIZE).multilevel_boxes
    classes, codes, _, class_weights, _ = anchor.AnchorLabeler(0.5, 0.4).label_anchors(
        anchors, tf.constant(given), tf.constant(labels[:, None])
    )

    def flat(levels: dict, depth: int) -> np.ndarray:
        return np.concatenate([np.reshape(each, [-1, depth]) for each in levels.values()])

    classes = np.where(np.ravel(class_weights) > 0, flat(classes, 1)[:, 0], -2)
    found = {"anchors": flat(anchors, 4), "classes": classes, "codes": flat(codes, 4)}
    return {"boxes": given, "labels": labels, **found}


def keras_hub() -> dict:
    from keras_hub.layers import AnchorGenerator
    from keras_hub.src.models.retinanet.retinanet_label_encoder import RetinaNetLabelEncoder

    given, labels, images = boxes(8, 0), np.arange(8) % 3, np.zeros([1, *SIZE, 3], np.float32)
    generator = AnchorGenerator("yxyx", *LEVELS, 3, [0.5, 1, 2], 4)
    encoder = RetinaNetLabelEncoder(generator, "yxyx", encoding_format="center_xywh")
    codes, classes = encoder(images, given[None], labels[None])
    anchors = np.concatenate(list(generator(images).values()))
    found = {"anchors": anchors, "classes": classes[0], "codes": codes[0]}
    return {"boxes": given, "labels": labels, **found}


def torchvision() -> dict:
    import torch
    from torchvision import ops

    rng = np.random.default_rng(0)
    found = {"truth": boxes(32, 1), "predicted": boxes(32, 2), "labels": rng.integers(-1, 3, 32)}
    found["logits"] = np.float32(rng.normal(0, 4, [32, 3]))
    truth, hot = torch.tensor(found["truth"]), torch.eye(4)[found["labels"], :3]
    for name, (given, loss) in {
        "giou": ("predicted", lambda x: ops.generalized_box_iou_loss(x, truth)),
        "diou": ("predicted", lambda x: ops.distance_box_iou_loss(x, truth)),
        "ciou": ("predicted", lambda x: ops.complete_box_iou_loss(x, truth)),
        "smooth_l1": (
            "predicted",
            lambda x: torch.nn.functional.smooth_l1_loss(x, truth, reduction="none", beta=20),
        ),
        "focal": ("logits", lambda x: ops.sigmoid_focal_loss(x, hot, 0.3, 1.5)),
    }.items():
        x = torch.tensor(found[given], requires_grad=True)
        (values := loss(x)).sum().backward()
        found |= {name: values.detach().numpy(), f"{name}_gradient": x.grad.numpy()}
    return found


if __name__ == "__main__":
    name = sys.argv[1]
    record = {"garden": garden, "keras_hub": keras_hub, "torchvision": torchvision}[name]
    version = importlib.metadata.version("tf-models-official" if name == "garden" else name)
    path = Path(__file__).parents[1] / "tests" / "recorded" / f"{name}.npz"
    np.savez_compressed(path, version=version, **record())
