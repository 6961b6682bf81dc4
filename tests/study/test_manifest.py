import os

import pytest

from camojax.errors import InputError
from camojax.study.manifest import read_folders, read_manifest

CLEAN = "photo,person,pattern,pose\nin/a.jpg,Zoë,none,front\nin/b.jpg,Zoë,Red,side\nin/c.jpg,Zoë,Red,\n"


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def read(folder, text):
    touch(folder, "in/a.jpg", "in/b.jpg", "in/c.jpg")
    (folder / "study.csv").write_bytes(text.encode())
    return [(shot.path.name, shot.labels) for shot in read_manifest(folder / "study.csv", folder)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy study, May;;;\r\n;;;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n;;;\r\n"),
        "\tPattern\t Subject \tPOSE\tFile Name\n\tNone\tZoë\tfront\tIN\\A.JPG\n"
        "\tRed\tZOE\u0308\tside\tin/b.jpg\n"
        "\tred \tzoë\t\tin/c.jpg",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == [
        ("a.jpg", {"person": "Zoë", "pattern": "none", "pose": "front"}),
        ("b.jpg", {"person": "Zoë", "pattern": "Red", "pose": "side"}),
        ("c.jpg", {"person": "Zoë", "pattern": "Red", "pose": "not given"}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("person", "who", "no header row"),
        ("pose", "Paint", "line 1: two columns mean 'pattern'"),
        ("none", "", "line 2: the pattern is empty"),
        ("b.jpg", "x.jpg", r"line 3: .*x\.jpg is not a file"),
        ("c.jpg", "B.jpg", "line 4: .* listed twice"),
        ("Red,side", "Red,1,5", "line 3 has more cells than the header"),
        ("none", "before", "nobody with both"),
    ],
)
def test_a_doubtful_manifest_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


def test_folders_of_several_people_and_of_one(tmp_path):
    touch(tmp_path, "ann/None/1.jpg", "ann/red/1.jpg", "bo/RED/2.HEIC", "bo/.DS_Store")
    labels = [(shot.person, shot.pattern) for shot in read_folders(tmp_path)]
    assert labels == [("ann", "none"), ("ann", "red"), ("bo", "red")]
    assert len({shot.person for shot in read_folders(tmp_path / "ann")}) == 1


@pytest.mark.parametrize("names", [["none/ann/1.jpg", "red/ann/1.jpg"], ["ann/none/1.jpg", "ann/2.jpg"]])
def test_another_layout_is_refused(tmp_path, names):
    with pytest.raises(InputError, match="person/pattern/photo"):
        read_folders(touch(tmp_path, *names))


def test_odd_folder_names_become_printable_labels_and_stay_apart(tmp_path):
    odd = [os.fsdecode(b"dor\xe9"), os.fsdecode(b"dor\xe8"), "red\x1b[0m", "two\nlines"]
    shots = read_folders(touch(tmp_path, *(f"{name}/1.jpg" for name in ["none", *odd])))
    assert {shot.pattern for shot in shots} == {"none", r"dor\xe9", r"dor\xe8", r"red\x1b[0m", "two lines"}
    assert all(shot.path.is_file() and shot.name.isprintable() for shot in shots)
