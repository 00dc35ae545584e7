"""Recognises formats that are not supported, so that an error can name them."""

import os
import re
from collections.abc import Sequence

from detection_ops.datasets.reading.formats import documents
from detection_ops.errors import DataError

# Each pattern is sought in a file's name and start. The second part is a way out.
_SIGNS = {
    rb'"classTitle"|"geometryType"': ("Supervisely", "Export it as COCO"),
    rb'"_via_|shape_attributes': ("VGG Image Annotator (VIA)", "Export it as COCO"),
    rb'"data_row"|"External ID"': ("Labelbox", "Convert it to COCO"),
    rb'"box2d"': ("BDD100K (Scalabel)", "Convert it to COCO"),
    rb'"imgHeight"': ("Cityscapes", "Convert it to COCO"),
    rb'"asset"\s*:\s*\{': ("VoTT", "Export it as Pascal VOC"),
    rb'"source-ref"': ("SageMaker Ground Truth", "Convert it to COCO"),
    rb'"schema_ref"': ("V7 Darwin", "Export it as COCO"),
    rb'(?s)"categories"\s*:\s*\{.*"items"': ("Datumaro", "Export it as COCO"),
    rb'(?s)\A[^\n]*\n\s*\[(?!.*"result").*"annotation_id"': (
        "Label Studio's JSON-MIN",
        "Export it as JSON",
    ),
    rb'"sample_token"': ("nuScenes", "Convert it to COCO"),
    rb"<pt>": ("MIT's LabelMe XML", "Convert it to COCO"),
    rb"\A(gt\.txt|seqinfo\.ini)\n": ("MOT Challenge", "Convert it to COCO"),
    rb"\Awider_face_\w+\.txt\n": ("WIDER FACE", "Convert it to COCO"),
}
_ENDINGS = (".json", ".ndjson", ".jsonl", ".manifest", ".xml", ".txt", ".csv", ".ini")
_LOOKED_AT = 100


def refuse(paths: Sequence[str]) -> None:
    """Raises if one of the first `paths` is in an unsupported format."""
    for path in [x for x in paths if x.lower().endswith(_ENDINGS)][:_LOOKED_AT]:
        start = os.fsencode(os.path.basename(path)) + b"\n" + documents.read_head(path, 1 << 14)
        for sign, (name, way) in _SIGNS.items():
            if re.search(sign, start):
                raise DataError(
                    f"{path} is in the format of {name}, which is not read. {way}."
                ) from None
