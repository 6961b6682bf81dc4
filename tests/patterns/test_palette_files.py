import pytest

from camojax.errors import InputError
from camojax.patterns.palettes import load_palette


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "paints.csv").write_bytes(text.encode(encoding))
        return load_palette(str(tmp_path / "paints.csv")).paints

    return read


@pytest.mark.parametrize(
    "text",
    [
        "sea green,#2e8b57\ncrème,#fffdd0\n",
        "sea green #2e8b57\ncrème #FFFDD0",
        "\ufeffsep=;\r\nMy paints;\r\n;\r\nNAME;HEX\r\nsea\xa0green;2E8B57\r\n;\r\n crème ;FFFDD0\r\n",
        "hex\tname\n#2e8b57\tsea green\n#fffdd0\tcrème\n",
        "name;r;g;b\nsea green;46,0;139,0;87,0\ncrème;255,0;253,0;208,0\n",
        "Blue,Green,Red,Name\n87,139,46,sea green\n208,253,255,crème\n",
        "no.,name,R (0-255),G,B,code\n1,sea green,46,139,87,100200\n2,crème,255,253,208,100300\n",
    ],
)
def test_paints_however_they_are_saved(read, text):
    assert read(text) == (("sea green", "#2e8b57"), ("crème", "#fffdd0"))


def test_levels_need_no_names(read):
    assert [code for _, code in read("red,green,blue\n1,2,3\n4,5,6\n")] == ["#010203", "#040506"]


@pytest.mark.parametrize("first", ["moss,#2e8b5", "moss,46,,87", "moss,46,139,300", "moss,n/a,139,87"])
def test_a_mistyped_first_paint_is_not_taken_for_a_header(read, first):
    with pytest.raises(InputError, match="line 2"):
        read(f"name,red,green,blue\n{first}\nwhite,255,255,255\nblack,0,0,0\n")


def test_another_encoding_names_the_cure(read):
    with pytest.raises(InputError, match="CSV UTF-8"):
        read("crème,#fffdd0\nblack,#000000\n", "cp1252")
