import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camojax.errors import InputError
from camojax.faces.collection import Faces
from camojax.faces.loading import Preparation, load_faces, load_split
from camojax.faces.photos import read_photo
from camojax.faces.splitting import split_drawn

CROPS = Preparation(aligned=True)


def photos_in(pairs):
    return {*pairs.first.tolist(), *pairs.second.tolist()}


def people_by_part(split):
    parts = (split.search, split.choose, split.report)
    return [{split.faces.names[index].split("/")[-2] for index in photos_in(pairs)} for pairs in parts]


def are_disjoint(sets):
    return sum(map(len, sets)) == len(set().union(*sets))


def write_folds(folder, write_crops, extra=None):
    """Ten folds of two people each, in LFW's format."""
    write_crops(folder, [f"p{n}/p{n}_{photo:04}.png" for n in range(20) for photo in (1, 2)])
    rows = []
    for a, b in zip(range(0, 20, 2), range(1, 20, 2), strict=True):
        rows += [f"p{a} 1 2", f"p{b} 1 2", f"p{a} 1 p{b} 1", f"p{a} 2 p{b} 2"]
    (folder / "pairs.txt").write_text("\n".join(["10 2", *rows[:-1], extra or rows[-1]]))
    return folder


@given(st.lists(st.integers(1, 8), min_size=1, max_size=12), st.integers(0, 100))
def test_drawn_pairs_are_true_and_keep_the_parts_apart(counts, seed):
    people = np.repeat(np.arange(len(counts)), counts)
    names = tuple(f"{person}/{index}.png" for index, person in enumerate(people))
    crops = np.random.default_rng(0).integers(256, size=(len(people), 112, 112, 3), dtype=np.uint8)
    parts = split_drawn(Faces(names, people, crops, crops[..., 0], None, names, "drawn"), seed)
    pairs = parts.pairs
    assert ((people[pairs.first] == people[pairs.second]) == pairs.same).all()
    assert sorted(pairs.matching.first) == list(range(len(people)))
    assert (
        (pairs.first == pairs.second) == (pairs.same & (np.array(counts)[people[pairs.first]] == 1))
    ).all()
    assert any("own anchor" in note for note in parts.notes) == (1 in counts)
    assert all(part.same.any() for part in parts[1:4])
    if len(counts) >= 3:
        assert are_disjoint([set(people[list(photos_in(part))]) for part in parts[1:4]])
    elif max(counts) >= 4:
        assert are_disjoint([photos_in(parts.search) | photos_in(parts.choose), photos_in(parts.report)])
    elif max(counts) >= 2:
        assert are_disjoint([set(parts.search.first), set(parts.report.first)])
    else:
        assert parts.by == "nothing" and "in-sample" in parts.notes[-1]


def test_a_ten_fold_list_splits_by_fold(tmp_path, write_crops):
    split = load_split(write_folds(tmp_path, write_crops), preparation=CROPS)
    assert people_by_part(split)[1:] == [{"p14", "p15"}, {"p16", "p17", "p18", "p19"}]
    assert split.description["search"] == {"people": 14, "matching_pairs": 14, "other_pairs": 14}
    assert split.notes == ()


@pytest.mark.parametrize("fault", ["shared person", "shared photo"])
def test_folds_that_leak_give_way_to_people(tmp_path, write_crops, fault):
    write_folds(tmp_path, write_crops, extra="p0 1 p19 1" if fault == "shared person" else None)
    if fault == "shared photo":
        shutil.copy(tmp_path / "p0/p0_0001.png", tmp_path / "p19/p19_0001.png")
    split = load_split(tmp_path, preparation=CROPS)
    assert split.description["split_by"] == "person" and are_disjoint(people_by_part(split))
    assert are_disjoint(
        [{split.faces.digests[i] for i in photos_in(p)} for p in (split.search, split.report)]
    )


def test_pairs_of_lost_and_doubled_photos_leave_the_denominator(tmp_path, write_crops):
    write_folds(tmp_path, write_crops)
    (tmp_path / "p16/p16_0001.png").write_bytes(b"")
    (tmp_path / "p0/p0_0001.png").unlink()
    shutil.copy(tmp_path / "p18/p18_0001.png", tmp_path / "p18/p18_0002.png")
    split = load_split(tmp_path, preparation=CROPS)
    assert split.description["report"] == {"people": 2, "matching_pairs": 2, "other_pairs": 3}
    assert split.description["skipped"] == {"p16/p16_0001.png": "the file is empty"}
    assert "4 of 40" in split.notes[0] and "same photo twice: 1" in split.notes[1]


def test_the_papers_protocol_uses_everybody_and_says_so(tmp_path, write_crops):
    split = load_split(write_folds(tmp_path, write_crops), protocol="paper", preparation=CROPS)
    assert [len(people) for people in people_by_part(split)] == [20] * 3 and "in-sample" in split.notes[-1]
    assert np.bincount(split.pairs.fold).tolist() == [4] * 10


def test_the_split_ignores_place_wrappers_and_seed(tmp_path, write_crops):
    here = write_crops(tmp_path / "here", [f"p{n}/{photo}.png" for n in range(20) for photo in range(4)])
    shutil.copytree(here, tmp_path / "there/lfw/lfw")
    first, moved = (load_split(tmp_path / name, preparation=CROPS) for name in ("here", "there"))
    assert first.description["hash"] == moved.description["hash"]
    assert [len(people) for people in people_by_part(first)] == [14, 2, 4]
    write_crops(here, ["p3/0-new.png"])
    reseeded = load_split(here, seed=1, preparation=CROPS)
    assert people_by_part(reseeded) == people_by_part(first)
    assert load_split(tmp_path / "there", seed=1, preparation=CROPS).description != moved.description


def test_a_flat_folder_gets_its_people_from_a_list(tmp_path, write_crops):
    write_crops(tmp_path / "flat", [f"{n}.png" for n in range(30)])
    rows = [f"{n}.png {n + step}.png 1" for n in range(0, 30, 3) for step in (1, 2)]
    (tmp_path / "list.txt").write_text("\n".join([*rows, *(f"0.png {n}.png 0" for n in range(3, 30))]))
    split = load_split(tmp_path / "flat", pairs=tmp_path / "list.txt", preparation=CROPS)
    parts = (split.search, split.choose, split.report)
    people = [{int(split.faces.names[i][:-4]) // 3 for i in photos_in(pairs)} for pairs in parts]
    assert list(map(len, people)) == [7, 1, 2] and are_disjoint(people)
    with pytest.raises(InputError, match="names photos that are not in"):
        load_split(write_crops(tmp_path / "other", ["a.png"]), pairs=tmp_path / "list.txt")


def test_copies_are_neither_anchors_nor_in_two_parts(tmp_path, write_crops, save):
    write_crops(tmp_path, [f"{n}.png" for n in range(6)])
    shutil.copy(tmp_path / "0.png", tmp_path / "0 copy.png")
    shifted = cv2.warpAffine(
        read_photo(tmp_path / "1.png"), np.float32([[1, 0, 1.5], [0, 1, -1]]), (112, 112), borderMode=1
    )
    save(tmp_path / "1 again.jpg", shifted, quality=70)
    split = load_split(tmp_path, preparation=CROPS)
    used = [split.faces.names[i][0] for p in (split.search, split.choose, split.report) for i in photos_in(p)]
    assert sorted(used) == list("012345")
    assert "copies of others: 2" in split.notes[0] and "6 photos of one person" in split.notes[1]


def test_mirrored_copies_are_left_out(tmp_path, write_crops, save):
    write_crops(tmp_path, [f"{n}.png" for n in range(3)])
    for n in range(3):
        save(tmp_path / f"{n} flipped.jpg", read_photo(tmp_path / f"{n}.png")[:, ::-1], quality=80)
    split = load_split(tmp_path, preparation=CROPS)
    assert sorted(split.faces.names[index][0] for index in photos_in(split.pairs)) == list("012")
    assert "copies of others: 3" in split.notes[0] and "3 photos of one person" in split.notes[1]


def test_mirrored_photos_are_found_however_the_detector_aligns_them(data, assets, tmp_path, save):
    for n, path in enumerate(sorted((data / "lfw/photos/Tony_Blair").iterdir())[:12]):
        shutil.copy(path, tmp_path / f"{n}.jpg")
        save(tmp_path / f"{n} flipped.jpg", read_photo(path)[:, ::-1])
    assert "12 photos of one person" in load_split(tmp_path).notes[1]


def test_an_unusual_layout_is_pointed_out(tmp_path, write_crops):
    write_crops(tmp_path, ["cover.png", "ann/may/1.png", "bob/may/1.png"])
    loose, nested, *_ = load_split(tmp_path, preparation=CROPS).notes
    assert "beside the people's folders" in loose and "taken as that person" in nested and "ann" not in nested


def test_the_built_in_portraits(downloads):
    split, again, other = load_split(None), load_split(None), load_split(None, seed=1)
    assert len(set(split.faces.digests)) == len(split.faces.crops) == 112
    assert split.description == again.description != other.description
    assert are_disjoint([photos_in(pairs) for pairs in (split.search, split.choose, split.report)])
    assert all(0 < pairs.same.mean() < 1 for pairs in (split.search, split.choose, split.report))
    assert split.faces.masks.mean() / 255 == pytest.approx(0.46, abs=0.02)
    assert "built-in portraits" in split.notes[0] and not downloads
    with pytest.raises(InputError, match="need --faces"):
        load_split(None, pairs="pairs.txt")


def test_a_messengers_copies_are_left_out(data, assets, tmp_path, save):
    for n, path in enumerate(sorted((data / "lfw/photos/Tony_Blair").iterdir())[:6]):
        shutil.copy(path, tmp_path / f"{n}.jpg")
        smaller = cv2.resize(read_photo(path), (200, 200), interpolation=cv2.INTER_LANCZOS4)
        save(tmp_path / f"{n} sent.jpg", smaller, quality=70)
    assert "6 photos of one person" in load_split(tmp_path).notes[1]


def test_whole_photos_decide_where_crops_differ(tmp_path, write_crops, save, collins):
    """The second photo is a copy of the first. The third has its background, as if from a tripod."""
    faces = load_faces(write_crops(tmp_path / "crops", ["0.png", "1.png", "2.png"]), CROPS)
    moved = collins.copy()
    moved[80:160, 110:190] = collins[83:163, 114:194]
    photos = [collins, cv2.resize(collins, (150, 128), interpolation=cv2.INTER_AREA), moved]
    paths = tuple(save(tmp_path / f"{n}.jpg", photo, quality=60) for n, photo in enumerate(photos))
    assert photos_in(split_drawn(replace(faces, paths=paths, transforms=2 * faces.transforms), 0).pairs) in (
        {0, 2},
        {1, 2},
    )
