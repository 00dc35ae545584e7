"""Finds the warnings of `check`: likely mistakes in records that are still valid."""

import collections
import hashlib
import unicodedata
from collections.abc import Iterator

import simplejpeg

from detection_ops.audit.stored import StoredRecord
from detection_ops.datasets import images
from detection_ops.decoding.label_map import LabelMap
from detection_ops.decoding.validation.report import Finding

MESSAGES = {
    "zero-area-box": "object {object} has a box without {side}, which turns size targets into NaN "
    "or infinity. Fix or remove it, or drop such boxes with FilterObjects.",
    "duplicate-box": "object {object} has the same box and class as object {first}. Remove one.",
    "exif-rotation": "the image has an EXIF rotation, which viewers apply and training does not. "
    'Look whether the boxes fit; "detection-ops convert" stores images upright.',
    "damaged-jpeg": "the JPEG decoder passes over damage in the image ({cause}), so a part of it "
    "is grey or wrong. Look at it, and replace the file.",
    "wrong-stored-size": "image/width and image/height say {claimed}, but the image has {found} "
    "pixels. Boxes that were divided by that size are off: look whether they fit, and store the "
    "image's own size.",
    "label-mismatch": 'object {object} has the text "{text}" and the id {id}, but {other}. {fix}',
    "class-id-zero": "object {object} has the class id 0, which stands for the background. Number "
    "the classes from 1{fix}.",
    "similar-names": 'the class names "{name}" and "{first}" differ only by case or spaces. If they'
    " are one class, use one name.",
    "unused-class": 'no object has the class "{name}" (id {id}), so a model cannot learn it. Add '
    "images of it, or remove it from the label map.",
    "duplicate-image": "the same image is also in {first}. Keep one record, with the objects of "
    "both.",
    "image-in-two-splits": "the same image is also in another split, in {first}, which flatters "
    "evaluation. Keep it in one split.",
    "no-objects": "no record has a box. If they should, store them under image/object/bbox. The "
    "keys of the first record are: {keys}.",
    "too-many-to-pad": "the record has {count} objects, and PadObjects stops at more than {limit} "
    "unless a step before it drops some. Raise its max_objects.",
}

_FEW_BITS = (
    "the image is a 16-bit file with 14 bits or fewer in use, so it trains nearly black. Convert "
    'the records to COCO and back with --bit_depth, or put "# bit_depth: 16" in the label map.'
)

_Label = tuple[str, int | None]


def _make_finding(code: str, index: int | None = None, **values: object) -> Finding:
    return Finding(code, index, MESSAGES[code].format(object=index, **values))


def check_jpeg(record: StoredRecord) -> Iterator[Finding]:
    """Warns of damage that a decoder notices and passes over. The record must have no error."""
    if record.encoded.startswith(b"\xff\xd8"):
        try:
            simplejpeg.decode_jpeg(record.encoded, "GRAY", min_height=1, min_width=1)
        except (KeyError, ValueError) as error:
            cause = str(error).partition("Corrupt JPEG data: ")[2]
            if cause and "extraneous bytes" not in cause:  # Some cameras pad their files.
                yield _make_finding("damaged-jpeg", cause=cause)


class WarningFinder:
    """Inspects records in turn, and remembers enough of each to compare later ones with it."""

    def __init__(self, label_map: LabelMap | None, pad_limit: int | None) -> None:
        self._label_map, self._pad_limit = label_map, pad_limit
        items = label_map.proto.item if label_map else ()
        self._ids = {item.display_name: item.id for item in items if item.display_name}
        self._ids |= label_map.ids if label_map else {}
        self._first_ids: dict[str, int] = {}
        self._first_texts: dict[int, str] = {}
        self._spellings: dict[str, str] = {}
        self._texts: set[str] = set()
        self._first_keys: list[str] | None = None
        self._used: set[int | None] = set()
        self._images: dict[str, dict[bytes, tuple[str, int | None]]] = collections.defaultdict(dict)
        names = label_map.ids if label_map else ()
        self._alike = [finding for name in names for finding in self._check_spelling(name)]
        self._texts |= self._ids.keys()

    def get_class_id(self, label: _Label) -> int | None:
        """Returns the class id that a stored `(text, id)` stands for."""
        text, number = label
        return self._ids.get(text) if text and self._label_map else number

    def check_record(self, record: StoredRecord) -> Iterator[Finding]:
        if self._first_keys is None and record.encoded:
            self._first_keys = record.keys
        yield from self._check_image(record)
        yield from self._check_duplicates(record)
        if self._pad_limit is not None and len(record.boxes) > self._pad_limit:
            yield _make_finding("too-many-to-pad", count=len(record.boxes), limit=self._pad_limit)
        seen: dict[object, int] = {}
        for index, (box, label) in enumerate(zip(record.boxes, record.labels, strict=True)):
            ymin, xmin, ymax, xmax = box
            # The reader clips, so a box just past the edge has no area either.
            flat = ymin == ymax or ymin < ymax <= 0 or 1 == ymin < ymax
            if flat or xmin == xmax or xmin < xmax <= 0 or 1 == xmin < xmax:
                yield _make_finding("zero-area-box", index, side="height" if flat else "width")
            if (first := seen.setdefault((box, label), index)) != index:
                yield _make_finding("duplicate-box", index, first=first)
            yield from self._check_label(index, label)

    def check_pixels(self, record: StoredRecord) -> Iterator[Finding]:
        """Yields the errors that need a look at the pixels, which the reader skips for speed."""
        is_stated = self._label_map and self._label_map.bit_depth == 16
        if record.image and not is_stated and images.is_nearly_black(record.image, record.encoded):
            yield Finding("image-bit-depth", None, _FEW_BITS)

    def check_dataset(self) -> Iterator[Finding]:
        """Yields the warnings about the whole dataset. Call it after the last record."""
        if self._first_keys is not None and not self._used:
            yield _make_finding("no-objects", keys=", ".join(self._first_keys)[:2000])

    def check_label_map(self) -> Iterator[Finding]:
        """Yields the warnings about the label map. Call it after the last record."""
        yield from self._alike
        for number, name in self._label_map.names.items() if self._label_map else ():
            if number and self._used and number not in self._used:
                yield _make_finding("unused-class", name=name, id=number)

    def _check_image(self, record: StoredRecord) -> Iterator[Finding]:
        if record.image is None:
            return
        if images.read_exif_rotation(record.image) != images.UPRIGHT:
            yield _make_finding("exif-rotation")
        claimed, size = record.claimed_size, record.image.size
        if any(side not in (None, true) for side, true in zip(claimed, size, strict=True)):
            sides = " x ".join("nothing" if side is None else str(side) for side in claimed)
            yield _make_finding("wrong-stored-size", claimed=sides, found=f"{size[0]} x {size[1]}")

    def _check_duplicates(self, record: StoredRecord) -> Iterator[Finding]:
        # The stored image/key/sha256 is not used: some programs write one value for all images.
        if not (encoded := record.encoded):
            return
        digest = hashlib.sha256(encoded).digest()
        own, here = record.split, (record.path, record.index)
        for split, earlier in self._images.items():
            if (first := earlier.get(digest)) and (first != here or split != own):
                code = "duplicate-image" if split == own else "image-in-two-splits"
                place = first[0] if first[1] is None else f"{first[0]}, record {first[1]}"
                yield _make_finding(code, first=place)
        self._images[own].setdefault(digest, here)

    def _check_label(self, index: int, label: _Label) -> Iterator[Finding]:
        text, number = label
        self._used.add(meant := self.get_class_id(label))
        if text not in self._texts:
            yield from self._check_spelling(text, index)
        if meant == 0:
            by_text = text and not self._label_map
            fix = ", or pass a label map, which goes by the text" if by_text else ""
            yield _make_finding("class-id-zero", index, fix=fix)
        if not text or number is None:
            return
        fix = "Give each class one name and one id."
        if self._label_map:
            if meant in (None, number):
                return
            other = f"the label map gives that name the id {meant}"
            fix = "The text counts here, but other readers may take the id. Store the map's ids."
        elif (first_id := self._first_ids.setdefault(text, number)) != number:
            other = f"an earlier object of that name has the id {first_id}"
        elif (first_text := self._first_texts.setdefault(number, text)) != text:
            other = f'an earlier object of that id has the text "{first_text[:200]}"'
        else:
            return
        yield _make_finding(
            "label-mismatch", index, text=text[:200], id=number, other=other, fix=fix
        )

    def _check_spelling(self, name: str, index: int | None = None) -> Iterator[Finding]:
        self._texts.add(name)
        folded = "".join(unicodedata.normalize("NFKC", name).casefold().split())
        if (first := self._spellings.setdefault(folded, name)) != name:
            yield _make_finding("similar-names", index, name=name[:200], first=first[:200])
