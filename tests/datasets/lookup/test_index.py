"""The rule by which a name finds its image, without any file."""

import pytest

from detection_ops.datasets.lookup import index
from detection_ops.datasets.lookup.index import ImageIndex, Reference


def found(paths, *names, **options):
    return [match.path for match in ImageIndex(paths.split()).match(names, **options)]


@pytest.mark.parametrize(
    ("name", "paths", "wanted"),
    [
        ("day1/1.jpg", "backup/day1/1.jpg day1/1.jpg 1.jpg", "day1/1.jpg"),
        (r"C:\Users\me\dogs\A.JPG", "images/a.png", "images/a.png"),
        ("/home/me/test/set/day2/1.jpg", "train/day1/1.jpg train/day2/1.jpg", "train/day2/1.jpg"),
        ("gs://bucket/a%20b.jpg", "raw/a%20b.jpg", "raw/a%20b.jpg"),
        ("video2/1.jpg", "video1/rgb/1.jpg video2/rgb/1.jpg", "video2/rgb/1.jpg"),
        ("val/1.jpg", "train2017/1.jpg val2017/1.jpg", "val2017/1.jpg"),
        ("garden", "images/garden.jpg", "images/garden.jpg"),
        (1, "0001.jpg 0010.jpg", "0001.jpg"),
        ("1", "0001.jpg", None),
        ("day2/1.jpg", "day1/1.jpg", None),
        ("day2/1.jpg", "1.jpg day2/2.jpg", None),
        ("/home/me/day2/1.jpg", "day1/1.jpg", None),
        ("video2/img1/1.jpg", "video1/img1/1.jpg", None),
        ("video2/img1/1.jpg", "1.jpg video1/img1/1.jpg", None),
        ("train/1.jpg", "val/1.jpg", None),
        ("train/video/1.jpg", "val/video/1.jpg", None),
        ("images/1.jpg", "images/2.jpg backup/1.jpg", None),
        ("a.webp.jpg", "a.jpg", None),
        ("1.jpg", "masks/1.png", None),
    ],
)
def test_one_name(name, paths, wanted):
    assert found(paths, name) == [wanted]


def test_an_image_goes_only_to_the_names_that_fit_it_best():
    assert found("1.jpg", "1.jpg", "1.png", "./1.jpg") == ["1.jpg", None, "1.jpg"]
    assert found("images/1.jpg", "day1/1.jpg", "day2/1.jpg") == [None, None]
    assert found("val/1.jpg", "train/1.jpg", "val/1.jpg") == [None, "val/1.jpg"]


def test_thumbnails_do_not_stand_in():
    paths = "images/1.jpg small/1.jpg small/2.jpg"
    assert found(paths, "1.jpg", "2.jpg") == ["images/1.jpg", None]


def test_a_tie_names_its_files():
    [match] = ImageIndex(["x/1.jpg", "y/1.jpg"]).match(["1.jpg"])
    assert match == (None, index.AMBIGUOUS, ["x/1.jpg", "y/1.jpg"])


LAYOUTS = {
    "one table": lambda video, frame: Reference(f"/old/{video}/img1/{frame}.PNG", "all.json"),
    "a table each": lambda video, frame: Reference(f"{frame}.png", f"{video}/gt/boxes.csv"),
    "tables by name": lambda video, frame: Reference(f"{frame}.png", f"gt/boxes_{video}.csv"),
    "a file each": lambda video, frame: Reference(
        f"{frame}", f"{video}/xml/{frame}.xml", None, True
    ),
    "mirrored": lambda video, frame: Reference(
        f"{frame}", f"labels/{video}/{frame}.txt", None, True
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_videos_that_share_frame_names_cost_a_look_at_their_own_folder(layout, monkeypatch):
    frames = [(f"video{video}", frame) for video in range(200) for frame in range(3)]
    paths = [f"{video}/img1/{frame}.png" for video, frame in frames]
    looks, agrees = [], index._SearchScope._agrees_with
    monkeypatch.setattr(
        index._SearchScope, "_agrees_with", lambda *x: looks.append(1) or agrees(*x)
    )
    references = [LAYOUTS[layout](*each) for each in frames]
    matches = ImageIndex(paths[1:]).match(references, per_image=references[0].is_stem)
    assert [match.path for match in matches] == [None, *paths[1:]]
    assert len(looks) <= 2 * 200


@pytest.mark.parametrize(("own", "other"), [("set1", "set2"), ("train", "val")])
def test_a_label_file_keeps_to_its_own_part_of_the_dataset(own, other):
    references = [
        Reference("1", f"{own}/labels/day/1.txt"),
        Reference("2", f"{other}/labels/day/2.txt"),
    ]
    paths = f"{other}/images/day/1.jpg {other}/images/day/2.jpg"
    for more in ("", f" {own}/images/night/3.jpg"):
        assert found(paths + more, *references, per_image=True) == [None, paths.split()[1]]
