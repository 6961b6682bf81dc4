from dataclasses import replace

import numpy as np
import pytest

from camojax import InputError, workflows
from camojax.evaluation.groups import Factor, break_down, find_factors, read_groups
from camojax.faces.detection.masks import drawn_mask
from camojax.patterns.storage import write_pattern
from camojax.scoring.scorer import Scores
from tests.toy_faces import LOUD, toy_faces, toy_pairs, toy_recogniser, write_crops
from tests.toy_heads import toy_mesh


def labels(faces, own=None):
    """Each factor's group for each person's later photo."""
    factors = find_factors(faces, toy_pairs(faces, np.unique(faces.people)).matching, own)
    return {factor.name: [factor.groups[n] for n in factor.members] for factor in factors}


def test_fifths_follow_skin_tone_and_not_exposure():
    skin, light = np.linspace(60, 150, 10).repeat(2), np.tile([1, 1, 0.4, 0.4], 5)
    crops = np.where(drawn_mask()[None] > 127, skin[:, None, None], 200) * light[:, None, None]
    crops, masks = crops.astype(np.uint8)[..., None].repeat(3, axis=3), drawn_mask()[None].repeat(20, axis=0)
    found = labels(replace(toy_faces(10), crops=crops, masks=masks))
    assert [*found] == ["skin tone"]  # each folder only names a person
    assert [group.split()[0] for group in found["skin tone"]] == [
        *np.repeat(["darkest", "second", "middle", "fourth", "lightest"], 2)
    ]


def test_pose_and_subfolders():
    faces = toy_faces(4)
    names = tuple(f"{'inside' if n < 4 else 'outside'}/{name}" for n, name in enumerate(faces.names))
    meshes = np.array([toy_mesh(turn) for turn in (3, -15, 30, 60)]).repeat(2, axis=0)
    assert labels(replace(faces, names=names, meshes=meshes)) == {
        "pose": ["turned up to 10°", "turned 10° to 20°", "turned over 20°", "too turned to paint"],
        "subfolder": ["inside", "inside", "outside", "outside"],
    }


def test_a_groups_file_as_a_spreadsheet_saves_it(tmp_path):
    text = "My notes\r\nGlasses;Person ;Age\r\nYes;P0;old\r\nyes ;p1\r\nno;p2\\1.png;young\r\n"
    (tmp_path / "groups.csv").write_text(text, encoding="utf-8-sig")
    assert labels(toy_faces(4), read_groups(tmp_path / "groups.csv")) == {
        "Glasses": ["Yes", "Yes", "no", "not given"],
        "Age": ["old", "not given", "young", "not given"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p0,yes\n", "no header row"),
        ("person,hat,hat\np0,a,b\n", "a name of its own"),
        ("person,hat\np0,a\np0,b\n", "line 3: p0 is in two groups"),
        ("person,hat\np0,a,b\n", "line 2"),
        ("person,hat\nnobody,a\n", "such as p0/1.png"),
        ("person,age\n" + "".join(f"p{n},{n}\n" for n in range(51)), "51 groups under age"),
        ("person," + ",".join(map(str, range(100))), "more than 100 columns"),
    ],
)
def test_a_bad_groups_file_is_explained(tmp_path, text, message):
    (tmp_path / "groups.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        labels(toy_faces(4), read_groups(tmp_path / "groups.csv"))


def test_a_group_is_clearly_worse_only_when_its_determined_interval_lies_above_the_rest():
    number = np.arange(60)

    def scores(cosines):
        cosines, nothing = cosines.astype(float)[None, None], np.zeros(60, bool)
        return Scores(
            ["toy"], number, cosines, np.zeros((1, 1, 60)), number[None, None], nothing[None], nothing
        )

    standard = scores(np.where(number < 15, np.nan, np.where(number < 21, 1, -1)))
    factors = [
        Factor("hat", ["on", "off"], (number >= 20).astype(int)),
        Factor("day", ["even", "odd"], number % 2),
        Factor("few", ["three", "rest"], (number >= 3).astype(int)),
    ]
    groups = break_down(standard, None, factors)
    assert [group.rates["toy"]["count"] for group in groups] == [20, 1, 11, 10, 3, 18]
    assert [group.group for group in groups if group.clearly_worse_on] == ["on"]
    groups = break_down(standard, scores(np.where((number < 21) | (number % 2), 1, -1)), factors)
    assert [group.determined["toy"]["count"] for group in groups] == [20, 21, 11, 30, 3, 38]
    assert [group.group for group in groups if group.clearly_worse_on] == ["on", "odd"]


def test_evaluate_reports_the_users_groups(tmp_path):
    faces = toy_faces(12)
    write_pattern(tmp_path / "loud.json", LOUD)
    (tmp_path / "groups.csv").write_text("person,hat\n" + "".join(f"p{n},<{n % 2}>\n" for n in range(12)))
    results = workflows.evaluate(
        pattern=tmp_path / "loud.json",
        faces=write_crops(tmp_path / "faces", faces.names, faces.crops),
        models=[toy_recogniser(threshold=0.5)],
        groups=tmp_path / "groups.csv",
        protocol="paper",
        aligned=True,
        random_patterns=0,
        neighbours=0,
        out=tmp_path / "out",
    )
    hats, whole = [row for row in results["groups"] if row["factor"] == "hat"], results["estimates"]["toy"]
    for key in ("count", "total"):
        assert sum(row["rates"]["toy"][key] for row in hats) == whole["painted"][key]
    assert len(hats) == 2 and "&lt;1&gt;" in (tmp_path / "out" / "report.html").read_text()
