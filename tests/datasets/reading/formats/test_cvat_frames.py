"""Which image a track's frame number stands for."""

import pytest

from detection_ops.errors import DataError
from tests.datasets.support import picture, records

BOX = '<box frame="{}" outside="0" xtl="20" ytl="10" xbr="120" ybr="60"/>'


def meta(tag="task", mode="interpolation", start=0, size=3, step=1, subset="default"):
    numbers = f"<size>{size}</size><start_frame>{start}</start_frame>"
    numbers += f"<stop_frame>{start + (size - 1) * step}</stop_frame>"
    rest = f"<frame_filter>step={step}</frame_filter><subset>{subset}</subset>"
    return f"<{tag}><mode>{mode}</mode>{numbers}{rest}</{tag}>"


def export(meta, frame, images, subset=""):
    track = f'<track id="0" label="cat" {subset}>{BOX.format(frame)}</track>'
    tree = {"annotations.xml": f"<annotations><meta>{meta}</meta>{track}</annotations>"}
    return tree | {f"images/{name}.png": picture(comment=name + meta) for name in images}


def boxes(written, split="train"):
    return {record.name[:-4]: len(record.boxes) for record in records(written, split)}


def numbered(*numbers):
    return [f"frame_{number:06d}" for number in numbers]


@pytest.mark.parametrize(
    ("task", "frame", "images", "shown"),
    [
        (meta(start=4, step=2), 6, numbered(4, 6, 8), numbered(4, 6, 8)),
        (meta(start=4, step=2), 6, numbered(*range(12)), numbered(4, 6, 8)),
        (meta(start=4, step=2), 6, numbered(0, 1, 2), numbered(0, 1, 2)),
        (meta(size=4), 2, numbered(0, 2, 3, 4), numbered(0, 2, 3)),
        (meta("job", start=2), 3, numbered(*range(9)), numbered(2, 3, 4)),
        (meta(step=5), 5, ["0", "5", "10"], ["0", "5", "10"]),
        (meta(), 1, [f"clip{n}" for n in range(1, 12)], ["clip1", "clip2", "clip3"]),
        (meta(mode="annotation"), 1, ["a1", "a2", "a10"], ["a1", "a10", "a2"]),
        (meta(mode="annotation", step=2), 2, [*"abcde"], [*"ace"]),
        (meta(mode="annotation"), 1, numbered(1, 5, 7), numbered(1, 5, 7)),
    ],
)
def test_the_box_is_on_the_second_frame_shown_and_others_are_no_background(
    convert, task, frame, images, shown
):
    assert boxes(convert(export(task, frame, images))) == dict(zip(shown, [0, 1, 0], strict=True))


def test_a_project_numbers_the_tasks_of_a_subset_in_turn(convert):
    tasks = meta(size=2, step=2, subset="val") * 2 + meta(size=1, subset="train")
    images = [*(f"val/{x}" for x in numbered(*range(8))), "train/frame_000000"]
    written = convert(
        export(f"<project><tasks>{tasks}</tasks></project>", 6, images, 'subset="val"')
    )
    assert [*boxes(written, "val").items()] == [
        (f"val/{x}", x[-1] == "6") for x in numbered(0, 2, 4, 6)
    ]
    assert boxes(written) == {"train/frame_000000": 0}


def test_the_exports_of_two_tasks_keep_their_frames_and_subsets(convert):
    first, second = (
        export(meta(subset=x), n, numbered(0, 1, 2)) for n, x in enumerate(["Train", "Test"])
    )
    tree = {f"one/{k}": v for k, v in first.items()} | {f"two/{k}": v for k, v in second.items()}
    written = convert(tree | {f"two/images/{x}.png": b"" for x in numbered(2)})
    assert [[*boxes(written, x).values()] for x in ("train", "test")] == [[1, 0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("tree", "said"),
    [
        (export(meta(step=5), 1, numbered(0, 5, 10)), "frame 1, which .* frame step leave out"),
        (export(meta(), 1, ["a", "b"]), "order of the 2 images.*--images"),
        (export(meta(), 1, ["1", "2", "4", "5"]), "order of the 4 images"),
        (export(meta(start=4), 5, numbered(*range(1, 9))), "frame_000005 or frame_000004"),
    ],
    ids=range(4),
)
def test_frames_are_not_guessed(convert, tree, said):
    with pytest.raises(DataError, match=said):
        convert(tree)
