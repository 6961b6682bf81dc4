import pytest

from camojax.errors import InputError
from camojax.faces.pair_lists import ListedPair, fold_numbers, match_photos, read_pair_list

LFW = [("Ann/Ann_0001", "Ann/Ann_0012", True), ("Ann/Ann_0002", "Bé/Bé_0003", False)]
PATHS = [("a b/1.jpg", "a b/2.jpg", True), ("a b/1.jpg", "c/1.jpg", False)]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pairs.txt").write_bytes(text.encode())
        return read_pair_list(tmp_path / "pairs.txt")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1\t1\nAnn\t1\t12\nAnn\t2\tBé\t3\n",
        "1\nAnn\t1\t12\nAnn\t2\tBé\t3",
        "Ann 1 12\nAnn  2 Bé 3\n",
        "Ann,1,12,,checked\nAnn,2,Bé,3,checked\n",
        "name,imagenum1,imagenum2,\nAnn,1,12,\nAnn,2,Bé,3\n",
        "\ufeffsep=;\r\nMy pairs;;;\r\n;;;\r\nNAME;N1;N2;\r\nAnn;1,0;12,0;\r\n;;;\r\n Ann ;2;Bé;3\r\n",
        '"Ann","1.0","12"\n"Ann","2","Bé","3"\n',
        "Pairs, as drawn in May\nAnn\t1\t12\n# strangers\nAnn 2 Bé 3\n",
    ],
)
def test_lfw_rows_however_they_are_saved(read, text):
    assert read(text) == LFW


@pytest.mark.parametrize(
    "text",
    [
        '"a b/1.jpg" "a b/2.jpg" 1\n"a b/1.jpg" c/1.jpg 0\n',
        "a b/1.jpg a b/2.jpg 1\na b/1.jpg c/1.jpg 0\n",
        "a b/1.jpg\ta b/2.jpg\t1\na b/1.jpg\tc/1.jpg\t-1\n",
        "First,Second,Same\na b/1.jpg,a b/2.jpg,TRUE\na b/1.jpg,c/1.jpg,False\n",
        ";a b/1.jpg;a b/2.jpg;1,0\r\n;a b/1.jpg;c/1.jpg;0,0\r\n",
        "1,a b/1.jpg,a b/2.jpg\n0,a b/1.jpg,c/1.jpg\n",
        "a b/1.jpg,a b/2.jpg,1,checked\na b/1.jpg,c/1.jpg,0,n/a\n",
        ",first,second,same\n0,a b/1.jpg,a b/2.jpg,1\n1,a b/1.jpg,c/1.jpg,0\n",
    ],
)
def test_path_rows_however_they_are_saved(read, text):
    assert read(text) == PATHS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ann 1 2\nAnn 1\n", "line 2"),
        ("Ann\t1\tl2\nAnn\t1\t2\n", "line 1"),
        ("name,i,j\nAnn,n/a,2\nAnn,1,2\n", "line 2"),
        ("name,i,j\nAnn,,2\nAnn,1,2\n", "line 2"),
        ("a.jpg b.jpg maybe\na.jpg c.jpg 1\n", "line 1"),
        ("a.jpg b.jpg 1\na.jpg c.jpg 2\n", "line 2"),
        ("a.jpg b.jpg 0\n", "no pair of one person"),
        ("", "no pair of one person"),
    ],
)
def test_a_bad_row_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_folds_come_from_the_layout():
    fold = [ListedPair("a", "b", same) for same in (True, True, False, False)]
    assert fold_numbers(fold * 10) == [number for number in range(10) for _ in fold]
    assert fold_numbers(fold * 9) is None and fold_numbers((fold * 10)[:-1]) is None


def test_listed_paths_find_their_photos():
    names = ["x/x/Ann/1.png", "x/x/Be\u0301/1.heic", "x/x/Be\u0301/1.jpg", "x/x/Cy/only.png"]
    expected = {
        "Ann/1.jpg": names[0],
        "C:\\photos\\ANN\\1.JPG": names[0],
        "Bé/1": names[1],
        "Be\u0301/1.jpg": names[2],
        "only.jpg": names[3],
    }
    assert match_photos({*expected, "1.jpg", "Cy/1.jpg", "Ann/only.png"}, names) == expected
