"""Records what other libraries give for targets, losses, scores and backbones, for the tests.

Usage: python tools/record_peers.py garden|keras_hub|torchvision|lvis|tidecv|timm

Run it with a Python that has that library. It writes tests/recorded/NAME.npz.
"""

import importlib.metadata
import json
import sys
import tempfile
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


def detection_set(seed: int) -> tuple[dict, list[dict]]:
    """Annotations with LVIS's lists, and detections of every kind, on images of 256 x 256."""
    rng, images, objects, results = np.random.default_rng(seed), [], [], []
    for image in range(1, 41):
        placed = rng.integers([0, 0, 12, 12], [140, 140, 110, 110], [8, 4])
        ids, count = rng.integers(1, 7, 8), rng.integers(0, 6)
        for box, number in zip(placed[:count].tolist(), ids.tolist(), strict=False):
            row = {"image_id": image, "category_id": number, "bbox": box, "area": box[2] * box[3]}
            objects.append(row | {"id": len(objects) + 1})
        own = set(ids[:count].tolist())
        images.append({
            "id": image, "file_name": f"{image}.png", "width": 256, "height": 256,
            "neg_category_ids": [n for n in range(1, 7) if n not in own and rng.random() < 0.4],
            "not_exhaustive_category_ids": [n for n in sorted(own) if rng.random() < 0.3],
        })  # fmt: skip
        for row in rng.integers(0, 8, 12):
            shift = rng.normal(0, rng.choice([0.04, 0.04, 0.25]), 4) * np.tile(placed[row, 2:], 2)
            number = int(ids[row] if rng.random() < 0.8 else rng.integers(1, 7))
            box, score = np.abs(placed[row] + shift).tolist(), rng.random() + 0.5 * (row < count)
            results.append({"image_id": image, "category_id": number, "bbox": box, "score": score})
    categories = [{"id": n, "name": f"class {n}", "frequency": "rcf"[n % 3]} for n in range(1, 7)]
    return {"images": images, "annotations": objects, "categories": categories}, results


def lvis() -> dict:
    import lvis

    np.float = float  # It was written for an older NumPy.
    document, results = detection_set(0)
    found = {"document": json.dumps(document), "results": json.dumps(results)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.json").write_text(found["document"])
        truth = lvis.LVIS(f"{folder}/a.json")
    scorer = lvis.LVISEval(truth, lvis.LVISResults(truth, results), "bbox")
    scorer.run()
    return found | dict(scorer.results)


def tidecv() -> dict:
    from tidecv import TIDE, Data

    document, results = detection_set(1)
    for image in document["images"]:
        del image["neg_category_ids"], image["not_exhaustive_category_ids"]
    truth, detected = Data("truth"), Data("detected")
    for image in document["images"]:
        truth.add_image(image["id"], image["file_name"])
    for row in document["annotations"]:
        truth.add_ground_truth(row["image_id"], row["category_id"], row["bbox"])
    for row in results:
        detected.add_detection(row["image_id"], row["category_id"], row["score"], row["bbox"])
    run = TIDE().evaluate(truth, detected, mode=TIDE.BOX)
    found = {"document": json.dumps(document), "results": json.dumps(results)}
    for kind, gain in run.fix_main_errors().items():
        fixed = run.fix_errors(lambda error, kind=kind: isinstance(error, kind))
        by_class = [fixed.objs[n].get_ap() - run.ap_data.objs[n].get_ap() for n in range(1, 7)]
        found[kind.short_name] = [len(run.error_dict[kind]), gain, *by_class]
    return found


def timm() -> dict:
    """Two tiny ResNets with random weights, and their last maps for one image."""
    import torch
    from timm.models import resnet

    torch.manual_seed(0)
    found = {"image": np.random.default_rng(0).integers(0, 256, [1, 38, 64, 3], np.uint8)}
    images = (torch.tensor(found["image"]).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2
    for name, block in {"basic": resnet.BasicBlock, "bottleneck": resnet.Bottleneck}.items():
        model = resnet.ResNet(block, (1, 2, 1, 1), 0, channels=(2, 3, 4, 4), zero_init_last=False)
        with torch.no_grad():
            model(images)  # In training, which moves the statistics off their defaults.
            maps = model.eval().forward_features(images).permute(0, 2, 3, 1).numpy()
        found |= {f"{name}/{key}": value.numpy() for key, value in model.state_dict().items()}
        found[name] = maps
    return found


if __name__ == "__main__":
    name = sys.argv[1]
    record = {x.__name__: x for x in (garden, keras_hub, torchvision, lvis, tidecv, timm)}[name]
    version = importlib.metadata.version("tf-models-official" if name == "garden" else name)
    path = Path(__file__).parents[1] / "tests" / "recorded" / f"{name}.npz"
    np.savez_compressed(path, version=version, **record())
