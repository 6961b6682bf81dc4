import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from camojax.errors import InputError
from camojax.patterns.palettes import load_palette


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("palette")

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
        "name,hex,sku\nsea green,2E8B57,104233\ncrème,FFFDD0,104234\n",
        "Code,Colour name,Hex code\n#104233,sea green,2E8B57\n#104234,crème,FFFDD0\n",
        "paint,colour,code\nsea green,2E8B57,104233\ncrème,FFFDD0,104234\n",
        "colour,code\nsea green,#2e8b57\ncrème,#fffdd0\n",
        "1,sea green,46,139,87\n2,crème,255,253,208\n",
        "Name;Farbe\nsea green;#2e8b57\ncrème;#fffdd0\n",
        "Имя;Цвет\nsea green;#2e8b57\ncrème;#fffdd0\n",
        "GIMP Palette\nName: Kit, 2\nColumns: 3\n#\n 46 139  87\tsea green\n255 253 208 crème\n",
        "GIMP Palette\r\n#Colors: 2\r\n46\t139\t87\tsea green\r\n255\t253\t208\tcrème\r\n",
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#161412, #f2efe8, #b41e28", "line 1.*could mean #161412 or #f2efe8 or #b41e28"),
        ("#161412 #f2efe8", "could mean #161412 or #f2efe8"),
        ("black,161412,104233\nivory,F2EFE8,104234", "could mean #161412 or #104233"),
        ("104233,black,22,20,18", "could mean #104233 or #161412"),
        ("black,#16141,104233", "line 1.*holds no colour"),
        ("name,hex,sku\nblack,,104233", "line 2.*holds no colour"),
        ("colour,sku\nblack,104233", "line 2.*holds no colour"),
        ("name,hex\nblack\nred,#ff0000\nblue,#0000ff", "line 2.*holds no colour"),
        ("name,H,S,L\nred,0,100,50\ngreen,120,100,25", "line 2.*holds no colour"),
        ("name,r,g,b\nblack,0.0,0.0,0.0\nwhite,1.0,1.0,1.0", "levels run to 255"),
        ("ink,#000080\nwhite,1,1,1", "levels run to 255"),
        ("GIMP Palette\n22 20 Black", "line 2.*holds no colour"),
    ],
)
def test_a_row_whose_colour_is_in_doubt_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_row_that_is_passed_over_is_pointed_out(read, capsys):
    assert len(read("moss,green\nblack,#000000\nwhite,#ffffff\n")) == 2
    assert "line 1: 'moss, green' holds no colour" in capsys.readouterr().err


NAMES = st.sampled_from(["sea green", "facade", "red", "101", "Weiß", 'so-called "ink"', "blue, deep", "黒"])
PAINTS = st.lists(
    st.tuples(NAMES, st.binary(min_size=3, max_size=3).filter(lambda levels: max(levels) > 1)),
    min_size=2,
    max_size=5,
    unique_by=lambda paint: paint[1],
)


@settings(max_examples=100)
@given(PAINTS, st.sampled_from(",;\t"), st.sampled_from(["", "#"]), st.data())
def test_the_header_is_followed_in_any_order_of_columns(read, paints, separator, sign, data):
    colour = data.draw(st.sampled_from([["Hex"], ["R", "G", "B"], ["Hex", "R", "G", "B"]]))
    text = io.StringIO()
    columns = data.draw(st.permutations(["Name", "SKU", "Stock", *colour]))
    writer = csv.DictWriter(text, columns, delimiter=separator, extrasaction="ignore")
    writer.writeheader()
    for name, levels in paints:
        cells = {"Name": name, "Hex": sign + levels.hex(), "SKU": 104233, "Stock": 12}
        writer.writerow(cells | dict(zip("RGB", levels, strict=True)))
    encoding = data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
    assert read(text.getvalue(), encoding) == tuple((name, f"#{levels.hex()}") for name, levels in paints)


CELLS = st.sampled_from(
    ["name", "hex", "r", "g", "b", "GIMP Palette", "#fff", "#12", "102030", "7", "0.5", ""]
)


@settings(max_examples=200)
@given(st.lists(st.lists(CELLS | st.text(max_size=4), max_size=5).map(",".join), max_size=4).map("\n".join))
def test_any_text_gives_paints_or_one_line(read, text):
    try:
        assert all(name and len(bytes.fromhex(code[1:])) == 3 for name, code in read(text))
    except InputError as error:
        assert "paints.csv" in str(error) and "\n" not in str(error)
