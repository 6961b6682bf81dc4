import pytest

from camojax.errors import InputError
from camojax.faces.datasets.lists import ListedPair, fold_numbers, match_photos, read_list

LFW = [("Ann/Ann_0001", "Ann/Ann_0012", True), ("Ann/Ann_0002", "Bé/Bé_0003", False)]
PATHS = [("a b/1.jpg", "a b/2.jpg", True), ("a b/1.jpg", "c/1.jpg", False)]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "pairs.txt").write_bytes(text.encode())
        return read_list(tmp_path / "pairs.txt").pairs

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
        "Is same,left,right,smiling\n1,a b/1.jpg,a b/2.jpg,0\n0,a b/1.jpg,c/1.jpg,1\n",
        "left;right;fold;label\na b/1.jpg;a b/2.jpg;0;1\nleft;right;fold;label\na b/1.jpg;c/1.jpg;7;0\n",
        "day,img2,img1,fold,label\n-,-,-,-,0/1\n1/5/26,a b/2.jpg,a b/1.jpg,2,1\nn/a,c/1.jpg,a b/1.jpg,2,0",
        "```\nAll the same day\na b/1.jpg,a b/2.jpg,1\na b/1.jpg,c/1.jpg,0\n```",
        "a b/1.jpg 3\na b/2.jpg 3\na b/1.jpg 0\nc/1.jpg 0\n",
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
        ("x,y,fold,same\na.jpg,b.jpg,1,1\na.jpg,c.jpg,1,\n", "line 3"),
        ("x,y,different\na.jpg,b.jpg,1\n", "use 'same'"),
        ("1,a.jpg,b.jpg,1\n0,a.jpg,c.jpg,1\n1,c.jpg,d.jpg,1\n", "two columns"),
        ("a.jpg 1\nb.jpg 1\nc.jpg 1\nd.jpg 0\ne.jpg 0\n", "line 3.*next line"),
        ("a.jpg b.jpg 0\n", "no pair of one person"),
        ("", "no pair of one person"),
    ],
)
def test_a_bad_row_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_commented_header_names_columns_that_spaces_part(read):
    listed = read("# label left right smiling\n1 a.jpg b.jpg 0\n0 a.jpg c.jpg 1\n")
    assert listed == [("a.jpg", "b.jpg", True), ("a.jpg", "c.jpg", False)]


def test_rows_of_numbers_are_photos_or_numbered_people(read):
    assert read("4 5 1\n6 7 0\n") == read("same,a,b\n1,4,5\n0,6,7\n") == [("4", "5", True), ("6", "7", False)]
    assert read("45 2 1\n45 1 46 1\n") == [
        ("45/45_0002", "45/45_0001", True),
        ("45/45_0001", "46/46_0001", False),
    ]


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


@pytest.mark.parametrize(
    "text",
    [
        "a b/1.jpg Zoë Lee\n2.jpg 7\n",
        "ZOE\u0308  LEE,a b/1.jpg\n7.0,2.jpg\n",
        "image_id;age;Identity\na b/1.jpg;n/a;Zoë Lee\n2.jpg;40;7,0\n",
    ],
)
def test_identity_files_however_they_are_saved(tmp_path, text):
    (tmp_path / "who.csv").write_bytes(text.encode())
    assert read_list(tmp_path / "who.csv").people == {"a b/1.jpg": "zoë lee", "2.jpg": "7"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,age\n1.jpg,30\n", "no column of people"),
        ("1.jpg,30,Ann\n", "no column of people"),
        ("1.jpg Ann\n2.jpg\n", "line 2"),
        ("1.jpg Ann\n1.jpg Bob\n", "line 2.*second person"),
    ],
)
def test_a_doubtful_identity_file_is_refused(tmp_path, text, message):
    (tmp_path / "who.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_list(tmp_path / "who.csv")
