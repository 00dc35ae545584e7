"""The OpenCV renderer against TensorFlow's, and both against NumPy and Pillow."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageFilter

from detection_ops import fields, layers
from detection_ops.engine.render import UndecodableError, buffers, opencv
from detection_ops.engine.render.decoding import ImageFile
from detection_ops.images import headers
from detection_ops.layers import composer
from detection_ops.layers.context import Input, as_seed
from tests.decoding.records import encode, record
from tests.layers import painting
from tests.layers.test_geometry import ALL, chain

DECODE = layers.DecodeExample(masks=True)
NORMALIZE = layers.Normalize((123.7, 116.3, 103.5), (58.4, 57.1, 57.4))
JITTER = layers.ColorJitter(0.2, 0.3, 0.5, 0.05)


def photo(seed, size=(150, 203)):
    """Smooth noise with hard edges, which has about a photo's detail."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 256, (size[0] // 12, size[1] // 12, 3), np.uint8))
    pixels = np.array(coarse.resize(size[::-1], Image.Resampling.BICUBIC))
    pixels[20:70, 30:90] //= 3
    return pixels


def blobs(seed, size=(150, 203)):
    return [
        (photo(seed + shift, size)[..., 0] > 170) & band for shift, band in enumerate(bands(size))
    ]


def bands(size):
    ys, xs = np.mgrid[: size[0], : size[1]]
    return ys < size[0] // 2, xs > size[1] // 2


def stored(seed, form="PNG", mask=lambda x: encode(x)):
    boxes = [[0, 0, 0.5, 1], [0, 0.5, 1, 1]]
    return record(
        {"encoded": encode(photo(seed), form), "object/mask": [*map(mask, blobs(seed))]}, boxes
    )


@pytest.fixture
def both(monkeypatch):
    """Gives the samples of TensorFlow and of OpenCV, and what that left to TensorFlow."""
    monkeypatch.setattr(opencv.Job, "_paint_with_tensorflow", lambda *_: 1 / 0)

    def run(steps, inputs, seed=0):
        pipeline, renderer = layers.Pipeline(steps), opencv.OpenCV()
        given = [Input(tf.nest.map_structure(tf.constant, each)) for each in inputs]
        arguments = pipeline, lambda index: given[index % len(given)], True, as_seed(seed)
        samples = composer.process(*arguments)[0], composer.process(*arguments, True, renderer)[0]
        return *painting.to_numpy(samples), [what for _, what in renderer.left]

    return run


def assert_agree(expected, found, levels=0.6, unit=1.0, note=""):
    assert expected.keys() == found.keys()
    for key in expected.keys() - {"image"}:
        np.testing.assert_array_equal(found[key], expected[key], f"{key} {note}", strict=True)
    assert (found["image"].dtype, found["image"].shape) == (
        expected["image"].dtype,
        expected["image"].shape,
    )
    apart = np.abs(np.float32(found["image"]) - expected["image"]).mean() * unit
    assert apart < levels, note
    return apart


STEPS = {
    "as it is": [],
    "color": [JITTER],
    "color on padding": [layers.ScaleJitter(160, (0.3, 2)), JITTER, NORMALIZE],
    "color twice": [layers.Letterbox(99), JITTER, layers.RandomPad(1.5), JITTER],
    "gray": [layers.Grayscale(1), layers.RandomAffine(20), layers.Letterbox(77, fill=9)],
    "gray floats": [layers.Normalize(0, 58), layers.Grayscale(1), layers.Resize(50, 70)],
    "mean fill": [layers.RandomPad(2, mean_fill=True), layers.RandomFlip()],
    "two fills": [layers.Letterbox(99, fill=(9, 99, 199)), layers.RandomAffine(40, fill=250)],
    "floats first": [NORMALIZE, layers.Letterbox(120), layers.RandomAffine(15, fill=1)],
    "tf1": [layers.RandomFlip(), layers.RandomCrop(), layers.Resize(170, 90, sampling="tf1")],
    "blur": [layers.Letterbox(130), layers.RandomBlur(probability=0.7), layers.RandomFlip()],
    "mosaic": [layers.Mosaic(210), layers.RandomRotation90(1), layers.RandomFlip(), JITTER],
    "mosaic warped": [layers.Mosaic(240, fill=114), layers.RandomAffine(10, size=130, fill=114)],
    "mixup": [layers.Letterbox(110), layers.MixUp(), NORMALIZE],
    "small masks": [layers.ScaleJitter(128), layers.DownsampleMasks(4)],
}


@pytest.mark.parametrize("name", STEPS)
def test_annotations_are_the_same_and_pixels_within_a_level(both, name):
    unit = 58 if any(isinstance(step, layers.Normalize) for step in STEPS[name]) else 1
    for seed in range(3):
        expected, found, left = both([DECODE, *STEPS[name]], [*map(stored, range(4))], seed)
        assert_agree(expected, found, 1, unit, f"seed {seed}")
        assert not left


@pytest.mark.parametrize("size", [(1, 1), (1, 4), (3, 1)])
def test_a_few_pixels_are_not_taken_for_a_color(both, size):
    image = photo(0)[: size[0], : size[1]]
    for steps in ([NORMALIZE], [JITTER], [layers.MixUp(), layers.Normalize(9, 58)]):
        for given in (image, image[..., :1])[: len(steps)]:
            assert_agree(*both(steps, [{"image": given}, {"image": given // 2}])[:2], 1)


def test_copy_paste(both):
    steps = [DECODE, layers.Letterbox(140), layers.CopyPaste(), layers.RandomFlip(1)]
    assert_agree(*both(steps, [stored(0), stored(5)])[:2])


@pytest.mark.parametrize("form", ["PNG", "JPEG"])
def test_random_chains_agree(both, form):
    """One image can be further off: TensorFlow resizes to whole pixels, which shifts it."""
    levels = []
    for seed in range(20):
        names = chain(seed, ALL | {"flip": layers.RandomFlip()})
        steps = [layers.RandomFlip() if "flip" in name else ALL[name] for name in names]
        expected, found, left = both([DECODE, *steps], [stored(seed, form)], seed)
        levels.append(assert_agree(expected, found, 2.5, note=f"{names} {seed}"))
        assert all(what.startswith("masks that are decoded") for what in left)
    assert np.mean(levels) < (0.5 if form == "PNG" else 1.25)


def as_16_bits(mask):
    return encode(mask.astype(np.uint16))


@pytest.mark.parametrize(
    "mask",
    [
        lambda x: encode(x.astype(np.uint8)),
        lambda x: encode(np.dstack([x, x * 0, x * 0]).astype(np.uint8)),
        lambda x: encode(x & False),
        lambda x: encode(x | True),
        as_16_bits,
    ],
)
def test_every_kind_of_mask_file(both, mask):
    _, found, _ = both([DECODE, layers.RandomFlip(1)], [stored(0, mask=mask)])
    files = [np.atleast_3d(Image.open(io.BytesIO(mask(each)))) for each in blobs(0)]
    np.testing.assert_array_equal(found[fields.MASKS], np.stack(files)[:, :, ::-1, 0] > 0)


def test_masks_as_numbers_and_of_another_size(both):
    numbers = {"encoded": encode(photo(0)), "object/mask": np.float32(blobs(0)).ravel().tolist()}
    _, found, _ = both([DECODE, layers.RandomFlip(1)], [record(numbers)])
    np.testing.assert_array_equal(found[fields.MASKS], np.stack(blobs(0))[..., ::-1])
    steps = [layers.DecodeExample(masks=True, resize_masks=True), layers.Letterbox(90)]
    assert_agree(*both(steps, [stored(0, mask=lambda x: encode(x[::2, ::3]))])[:2])


@pytest.mark.parametrize("scale", [0.07, 0.2, 0.45, 0.8, 1.7])
def test_a_ramp_is_not_shifted(both, scale):
    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None], (64, 256, 3))
    width = round(256 * scale)
    for image in (ramp, painting.encode(ramp, "jpeg")):
        _, found, _ = both([layers.RandomFlip(1), layers.Resize(20, width)], [{"image": image}])
        centres = 255.5 - (np.arange(width) + 0.5) * 256 / width
        if isinstance(image, bytes):  # The fast inverse DCT is slightly darker.
            centres += (tf.io.decode_jpeg(image).numpy() - np.float32(ramp))[..., 1].mean()
        assert abs((found["image"][10, :, 1] - centres)[2:-2].mean()) < 0.55  # Rounding adds 0.5.


@pytest.mark.parametrize("side", [17, 40, 77, 128])
def test_stripes_turn_grey_when_they_shrink(both, side):
    stripes = np.tile(np.uint8([0, 255])[:, None], (256, 128, 3))
    for image in (stripes, painting.encode(stripes, "jpeg")):
        for step in (layers.Resize(side, side), layers.RandomAffine((9, 9), scale=side / 256)):
            _, found, _ = both([step], [{"image": image}])
            middle = len(found["image"]) // 2
            assert np.ptp(found["image"][middle - 4 : middle + 4, middle - 4 : middle + 4]) < 4


def test_a_blur_is_pillows(both):
    _, found, _ = both([layers.RandomBlur((2, 2))], [{"image": photo(0)}])
    expected = Image.fromarray(photo(0)).filter(ImageFilter.GaussianBlur(2))
    assert np.abs(np.int32(expected) - found["image"]).mean() < 0.6


@pytest.mark.parametrize("orientation", [3, 6])
@pytest.mark.parametrize("form", ["JPEG", "PNG"])
def test_exif_turns_neither_image_nor_mask(both, orientation, form):
    exif, square = Image.Exif(), (150, 150)
    exif[0x0112] = orientation
    masks = [
        encode(x.astype(kind), exif=exif) for x, kind in zip(blobs(0, square), "?B", strict=True)
    ]
    one = record(
        {"encoded": encode(photo(0, square), form, exif=exif, quality=99), "object/mask": masks}
    )
    _, found, _ = both([DECODE], [one])
    assert np.abs(np.int32(found["image"]) - photo(0, square)).mean() < 5
    np.testing.assert_array_equal(found[fields.MASKS], blobs(0, square))


@pytest.mark.filterwarnings("ignore:Palette images")
def test_real_files_agree(both, shared_data):
    paths = [x for x in sorted(shared_data.glob("images/*/*")) if x.suffix in (".jpg", ".png")]
    assert len(paths) > 15
    for path in paths:
        try:
            expected, found, _ = both([layers.Letterbox(200)], [{"image": path.read_bytes()}])
        except tf.errors.InvalidArgumentError:
            continue
        assert_agree(expected, found, 1.5, note=path.name)


@pytest.mark.parametrize(
    ("step", "image", "what"),
    [
        (layers.Resize(9, 9, method="area"), np.uint8, 'method="area"'),
        (layers.Resize(9, 9), np.float32, "floats already"),
        (layers.Resize(9, 9), np.int32, "int32 pixels"),
        (layers.RandomGamma(), np.uint8, "its own change"),
    ],
)
def test_what_it_cannot_draw_is_tensorflows(both, step, image, what):
    expected, found, [left] = both([step], [{"image": photo(0).astype(image)}])
    np.testing.assert_array_equal(found["image"], expected["image"])
    assert what in left


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_the_same_damaged_jpegs_are_refused(options):
    def is_refused(decode, *arguments):
        try:
            decode(*arguments)
        except (tf.errors.InvalidArgumentError, UndecodableError):
            return True
        return False

    random, whole, refused = np.random.default_rng(0), encode(photo(0), "JPEG", **options), []
    for at in random.integers(whole.index(b"\xff\xda") + 14, len(whole) - 9, 150):
        file = whole[:at] + b"\xff"[: at % 2] + random.bytes(5) + whole[at + 6 :]
        refused.append(is_refused(tf.io.decode_and_crop_jpeg, file, [0, 0, 150, 203], 3))
        assert is_refused(ImageFile(file, (150, 203), headers.JPEG).decode) == refused[-1], at
    assert 10 < sum(refused) < 140


@pytest.mark.parametrize("size", [(150, 203), (9, 8), (3, 50), (17, 33)])
@pytest.mark.parametrize(("mode", "subsampling"), [("RGB", 0), ("RGB", 2), ("L", 0), ("CMYK", 0)])
def test_jpegs_decode_to_tensorflows_pixels_at_each_scale(size, mode, subsampling):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG", subsampling=subsampling)
    for level in range(4):
        expected = tf.io.decode_jpeg(file.getvalue(), 3, 2**level)
        found = ImageFile(file.getvalue(), size, headers.JPEG).decode(level)
        np.testing.assert_array_equal(found, expected)


def with_thumbnail(file):
    """Embeds another photo of the same size before the file's own header."""
    other = encode(photo(1), "JPEG", quality=10)
    return file[:2] + b"\xff\xe9" + (len(other) + 2).to_bytes(2, "big") + other + file[2:]


@pytest.mark.parametrize(
    ("file", "stops_early"),
    [
        (encode(photo(0), "JPEG", subsampling=0), True),
        (encode(photo(0), "JPEG", subsampling=1), True),
        (encode(photo(0), "JPEG", subsampling=2), True),
        (encode(photo(0), "JPEG", progressive=True), False),
        (encode(photo(0), "JPEG", restart_marker_blocks=3), False),
        (encode(photo(0)[..., 0], "JPEG"), False),
        (with_thumbnail(encode(photo(0), "JPEG")), False),
    ],
    ids=["444", "422", "420", "progressive", "restarts", "grey", "thumbnail"],
)
def test_a_window_has_the_pixels_of_the_whole_image(file, stops_early):
    image, random = ImageFile(file, (150, 203), headers.JPEG), np.random.default_rng(0)
    assert (image._decode_top(0, 40) is not None) == stops_early
    for level in range(4):
        whole = tf.io.decode_jpeg(file, 3, 2**level).numpy()
        for _ in range(40):
            ys, xs = (slice(*sorted(random.choice(n + 1, 2, False))) for n in whole.shape[:2])
            np.testing.assert_array_equal(image.decode_window(level, ys, xs), whole[ys, xs])


def test_stopping_at_a_windows_last_row_hides_no_damage():
    random, whole, refused = np.random.default_rng(0), encode(photo(0), "JPEG"), 0
    window = slice(0, 60), slice(0, 203)
    for at in random.integers(whole.index(b"\xff\xda") + 14, len(whole) - 9, 150):
        file = whole[:at] + b"\xff"[: at % 2] + random.bytes(5) + whole[at + 6 :]
        image = ImageFile(file, (150, 203), headers.JPEG)
        try:
            expected = tf.io.decode_and_crop_jpeg(file, [0, 0, 150, 203], 3)[window]
        except tf.errors.InvalidArgumentError:
            refused += 1
            assert image._decode_top(0, 76) is None, at
        else:
            np.testing.assert_array_equal(image.decode_window(0, *window), expected)
    assert 10 < refused < 140


@pytest.mark.parametrize("seed", range(4))
def test_a_choice_among_mixes_draws_the_chosen_one_once(both, monkeypatch, seed):
    steps = [
        layers.DecodeExample(),
        layers.RandomApply([layers.Mosaic(160, probability=0.7), layers.RandomAffine(10)], 0.8),
        layers.MixUp(probability=0.5),
        layers.Resize(70, 90),
    ]
    drawn, draw = [], opencv.Job.draw_now
    monkeypatch.setattr(opencv.Job, "draw_now", lambda job: drawn.append(1) or draw(job))
    expected, found, _ = both(steps, [stored(n, "JPEG") for n in range(8)], seed)
    assert_agree(expected, found, 1.5)
    assert len(drawn) == 1


def test_memory_is_used_again_only_when_it_is_free():
    pool = buffers.Pool()
    kept, dropped = pool.empty([5, 7], np.float32), pool.empty([5, 7], np.float32)
    address = dropped.ctypes.data
    del dropped
    again, larger = pool.empty([3], np.uint8), pool.empty([500], np.float32)
    assert again.ctypes.data == address != kept.ctypes.data
    assert not np.shares_memory(larger, kept) and not larger.ctypes.data % 64
