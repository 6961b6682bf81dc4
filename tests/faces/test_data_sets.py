"""Data sets laid out as their publishers do. Each has 20 people, and a photo is (person, number)."""

import os
import pickle
import shutil
import zipfile

import numpy as np
import pytest

from camojax import workflows
from camojax.errors import InputError
from camojax.faces.folders import list_photos
from camojax.faces.loading import Preparation, load_faces, load_split
from camojax.faces.photos import read_photo
from camojax.files.hashing import hash_values
from camojax.files.locations import cache_folder

CROPS = Preparation(aligned=True)
PHOTOS = [(person, number) for person in range(20) for number in range(3)]
# Ten folds of two people each: their two matches, then two pairs of them as strangers.
PAIRS = [
    pair
    for a, b in zip(range(0, 20, 2), range(1, 20, 2), strict=True)
    for pair in (((a, 0), (a, 1)), ((b, 0), (b, 1)), ((a, 2), (b, 1)), ((b, 2), (a, 0)))
]


def is_same(pair):
    return pair[0][0] == pair[1][0]


@pytest.fixture(scope="module")
def files(tmp_path_factory, write_crops):
    folder = write_crops(tmp_path_factory.mktemp("people"), [f"{p}-{n}.png" for p, n in PHOTOS])
    return {(p, n): folder / f"{p}-{n}.png" for p, n in PHOTOS}


@pytest.fixture
def lay_out(files, tmp_path, monkeypatch):
    """Copies photos to the names given for them, and writes text files from their lines."""
    monkeypatch.chdir(tmp_path)

    def lay_out(contents):
        for name, content in contents.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(files[content], path) if isinstance(content, tuple) else path.write_text(
                "\n".join(content)
            )

    return lay_out


@pytest.fixture
def check(files):
    """Checks who is who, that nobody is in two parts, and the pairs if a list gave them."""
    photo_of = {hash_values(read_photo(path)): photo for photo, path in files.items()}

    def check(split, listed=True, people=20):
        photos = [photo_of[digest] for digest in split.faces.digests]
        pairs = [(photos[a], photos[b]) for a, b in zip(*split.pairs[:2], strict=True)]
        assert split.pairs.same.tolist() == [is_same(pair) for pair in pairs]
        assert split.description["people"] == people
        parts = [
            {photos[i][0] for i in np.ravel(part[:2])} for part in (split.search, split.choose, split.report)
        ]
        assert list(map(len, parts)) == [14, 2, 4] and len(set().union(*parts)) == 20
        assert not listed or (pairs == PAIRS and split.description["split_by"] == "fold")
        return split

    return check


def numbered(name):
    return {name.format(2 * n + side): pair[side] for n, pair in enumerate(PAIRS) for side in (0, 1)}


@pytest.mark.parametrize("folds_as_labels", [True, False])
def test_calfw_and_cplfw(lay_out, check, folds_as_labels):
    name = "Person_{}_{:04}.jpg".format
    rows = [(pair, is_same(pair) and 1 + folds_as_labels * (n // 4)) for n, pair in enumerate(PAIRS)]
    lines = [
        f"{name(*photo)} {label:d}" for pair, label in sorted(rows, key=lambda r: not r[1]) for photo in pair
    ]
    lay_out(
        {f"set/aligned images/{name(*photo)}": photo for photo in PHOTOS} | {"set/pairs_CALFW.txt": lines}
    )
    assert not check(load_split("set", preparation=CROPS)).notes


@pytest.mark.parametrize("groups", [("African", "Asian"), ("indoors", "outdoors")])
def test_rfw_and_other_groups(lay_out, check, groups):
    lay_out({f"rfw/data/{groups[p // 10]}/m.{p}/m.{p}_{n + 1:04}.jpg": (p, n) for p, n in PHOTOS})
    lay_out(
        {"list.txt": [f"m.{a}\t{i + 1}\t" + f"m.{b}\t" * (a != b) + str(j + 1) for (a, i), (b, j) in PAIRS]}
    )
    check(load_split("rfw", pairs="list.txt", preparation=CROPS))
    if "Asian" in groups:
        check(load_split("rfw", preparation=CROPS), listed=False)


def test_folders_by_pose_are_not_people(lay_out, check):
    name = "{1}/who{0}_{1}.jpg".format
    lay_out({f"set/{name(*photo)}": photo for photo in PHOTOS})
    strangers = [((p, 0), (p ^ 1, 1)) for p in range(20)]
    lay_out({"set/pairs.txt": [f"{name(*a)} {name(*b)} {is_same((a, b)):d}" for a, b in PAIRS + strangers]})
    check(load_split("set", preparation=CROPS), listed=False)


def test_agedb_by_index(lay_out, check):
    lay_out({f"agedb/{3 * p + n}_Name{p}_{30 + n}_f.jpg": (p, n) for p, n in PHOTOS})
    lay_out({"pair.list": [f"{3 * a + i} {3 * b + j} {a == b:d}" for (a, i), (b, j) in PAIRS]})
    assert not check(load_split("agedb", pairs="pair.list", preparation=CROPS)).notes


@pytest.mark.parametrize("protocol", ["FF", "FP"])
def test_cfp(lay_out, check, protocol):
    poses = {"F": "frontal", "P": "profile"}
    for letter, pose in poses.items():
        photos = PHOTOS if letter == "F" else PHOTOS[::-1]
        paths = {f"Data/Images/{p + 1:03}/{pose}/{n + 1:02}.jpg": (p, n) for p, n in photos}
        lay_out({f"cfp/{path}": photo for path, photo in paths.items()})
        lay_out(
            {f"cfp/Protocol/Pair_list_{letter}.txt": [f"{n} ../{path}" for n, path in enumerate(paths, 1)]}
        )
    seconds = PHOTOS if protocol == "FF" else PHOTOS[::-1]
    rows = [f"{PHOTOS.index(a) + 1},{seconds.index(b) + 1}" for a, b in PAIRS]
    for n in range(20):
        lay_out(
            {
                f"cfp/Protocol/Split/{protocol}/{n // 2 + 1:02}/{('same', 'diff')[n % 2]}.txt": rows[2 * n :][
                    :2
                ]
            }
        )
    split = check(load_split("cfp", pairs=f"cfp/Protocol/Split/{protocol}", preparation=CROPS))
    assert all(poses[protocol[1]] in split.faces.names[index] for index in split.pairs.second)
    with pytest.raises(InputError, match="FF or FP"):
        load_split("cfp", pairs="cfp/Protocol", preparation=CROPS)


def test_a_val_folder_of_several_sets(lay_out, check):
    for name in ("calfw", "cplfw"):
        path = f"{name}_112x112/{{}}.bmp"
        rows = [f"{is_same(p):d} {path.format(2 * n)} {path.format(2 * n + 1)}" for n, p in enumerate(PAIRS)]
        lay_out(numbered(f"val/{path}") | {f"val/{name}_ann.txt": rows})
    for faces in ("val", "val/cplfw_112x112"):
        # Nothing ties a photo that is in no match to its person.
        split = check(load_split(faces, pairs="val/cplfw_ann.txt", preparation=CROPS), people=40)
        assert "one person may count as several" in split.notes[0]
    with pytest.raises(InputError, match=r"several lists \(calfw_ann.txt, cplfw_ann.txt\)"):
        load_split("val", preparation=CROPS)


def test_numbered_photos_without_folds_need_an_identity_file(lay_out, check):
    rows = [f"{2 * n}.jpg {2 * n + 1}.jpg {is_same(pair):d}" for n, pair in enumerate(PAIRS)]
    lay_out(numbered("set/{}.jpg") | {"set/pairs.txt": sorted(rows)})
    with pytest.raises(InputError, match="does not say who is who"):
        load_split("set", preparation=CROPS)
    assert len(load_split("set", protocol="paper", preparation=CROPS).pairs.same) == 40
    lay_out(
        {"set/identities.csv": [f"{name},Person {photo[0]}" for name, photo in numbered("{}.jpg").items()]}
    )
    split = load_split("set", preparation=CROPS)
    truth = np.array([numbered("{}.jpg")[name][0] for name in split.faces.names])
    assert split.description["people"] == 20
    assert not {*truth[np.ravel(split.search[:2])]} & {*truth[np.ravel(split.report[:2])]}


@pytest.mark.parametrize(
    "where", ["celeba/identity_CelebA.txt", "celeba/Anno/identity_CelebA.txt", "who.csv"]
)
def test_celeba(lay_out, check, where):
    lay_out({f"celeba/img/{n:06}.jpg": photo for n, photo in enumerate([*PHOTOS, PHOTOS[0]])})
    rows = [f"{n:06}.jpg {person}" for n, (person, _) in enumerate(PHOTOS)]
    if is_own := where == "who.csv":
        rows = ["Age;File;Person", *(f"40;{row.replace(' ', ';')}" for row in rows)]
    lay_out({where: rows})
    split = check(load_split("celeba", pairs=where if is_own else None, preparation=CROPS), listed=False)
    assert "does not list them: 1" in split.notes[0]
    if not is_own:
        check(load_split(workflows.prepare("celeba", out="crops", aligned=True).out), listed=False)


def test_train_and_test_folders_above_the_people(lay_out, check):
    lay_out(
        {
            f"set/{'vgg_test/test' if p + n > 15 else 'vgg_train/train'}/n{p}/{n}.jpg": (p, n)
            for p, n in PHOTOS
        }
    )
    assert not check(load_split("set", preparation=CROPS), listed=False).notes


def test_a_zip_file_is_unpacked_in_the_private_cache(lay_out, check, files):
    with zipfile.ZipFile("set.zip", "w") as archive:
        for (person, number), path in files.items():
            archive.write(path, f"set/Zoë {person}/{number}.jpg")
        archive.writestr("__MACOSX/set/._0.jpg", "")
        archive.writestr("set/run.sh", "")
    assert check(load_split("set.zip", preparation=CROPS), listed=False).faces.names[0] == "Zoë 0/0.jpg"
    unpacked = list(cache_folder("unpacked").glob("*/**/*"))
    assert len(unpacked) == 81 and not any(path.stat().st_mode & 0o077 for path in unpacked)


@pytest.mark.parametrize(
    ("name", "size", "message"), [("a.bmp", 2**26 + 1, "its limits are"), ("d/" * 99 + "a.jpg", 1, "64 deep")]
)
def test_a_zip_file_past_the_limits(tmp_path, name, size, message):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(name, bytes(size))
    with pytest.raises(InputError, match=message):
        load_faces(tmp_path / "a.zip")
    assert not any(path.is_dir() for path in cache_folder("unpacked").iterdir())


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize("kind", ["bytes", "arrays", "scalars"])
def test_a_pack(tmp_path, files, check, protocol, kind):
    photos = [files[photo].read_bytes() for pair in PAIRS for photo in pair]
    labels = [is_same(pair) for pair in PAIRS]
    if kind != "bytes":
        photos = [np.frombuffer(photo, np.uint8)[:, None].copy() for photo in photos]
        labels = np.array(labels, int) if kind == "arrays" else list(np.array(labels))
    (tmp_path / "set.bin").write_bytes(pickle.dumps((photos, labels), protocol))
    check(load_split(tmp_path / "set.bin"), people=40)


def test_a_pack_runs_no_code(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    huge_memo = b"\x80\x02]r\xff\xff\xff\x7f."
    for data in (pickle.dumps(([Call(), b""], [True])), pickle.dumps(([b""], [True])), huge_memo, b""):
        (tmp_path / "set.bin").write_bytes(data)
        with pytest.raises(InputError, match=r"set\.bin is not an InsightFace pack"):
            load_faces(tmp_path / "set.bin")
    assert not (tmp_path / "ran").exists()


def test_a_web_of_links_is_walked_once_and_real_folders_keep_their_names(tmp_path):
    for level in range(30):
        (tmp_path / f"real{level}").mkdir()
        for name in ("left", "right"):
            (tmp_path / f"real{level}" / name).symlink_to(f"../real{level + 1}")
    (tmp_path / "real29/1.jpg").touch()
    (tmp_path / "itself.jpg").symlink_to("itself.jpg")
    assert list_photos(tmp_path) == ["real29/1.jpg"]
    assert list_photos(tmp_path / "real0") == ["left/" * 29 + "1.jpg"]


def test_deep_folders_are_refused(tmp_path):
    (tmp_path / "pit" / ("d/" * 70)).mkdir(parents=True)
    with pytest.raises(InputError, match="pit has folders more than 64 deep"):
        list_photos(tmp_path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"notes.txt": ""}, "--faces set.zip holds no photos"),
        ({"in/a.jpg": "", "in/b.dng": ""}, r"--faces set.zip holds no usable photo \(2 tried"),
        (
            {"a.jpg": "", "pairs.txt": "x.jpg y.jpg 1"},
            "^set.zip.pairs.txt names photos that are not in set.zip,",
        ),
        ({"a.jpg": "", "pairs.txt": "x.jpg y.jpg maybe"}, "^set.zip.pairs.txt, line 1"),
        ({"a.jpg": "", "identities.csv": "x.jpg,ann"}, "^set.zip.identities.csv names photos"),
        ({"a.jpg": "", "prepared.json": "{}"}, "^set.zip was not prepared"),
    ],
)
def test_a_refused_zip_file_is_named(lay_out, contents, message):
    with zipfile.ZipFile("set.zip", "w") as archive:
        for name, text in contents.items():
            archive.writestr(name, text)
    with pytest.raises(InputError, match=message):
        load_split("set.zip", preparation=CROPS)


@pytest.mark.parametrize(
    ("same", "message"), [(True, "set.bin holds no usable"), (False, "^set.bin.* no pair")]
)
def test_a_refused_pack_is_named(lay_out, tmp_path, same, message):
    (tmp_path / "set.bin").write_bytes(pickle.dumps(([b"one", b"two"], [same])))
    with pytest.raises(InputError, match=message):
        load_split("set.bin")


def test_raw_and_jpeg_xl_files_are_listed_unless_the_shot_is_also_a_jpeg(lay_out):
    lay_out({"me/1.JPG": (0, 0), "me/1.CR2": (0, 0), "me/2.DNG": (0, 1), "me/3.jxl": (0, 2)})
    faces = load_faces("me", CROPS)
    assert faces.names == ("1.JPG",) and list(faces.skipped) == ["2.DNG", "3.jxl"]
    assert "export it as a JPEG" in faces.skipped["2.DNG"]
