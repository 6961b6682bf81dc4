import pytest

from camojax.errors import InputError
from camojax.files.reading import read_json, read_rows
from camojax.patterns.palettes import load_palette
from camojax.patterns.storage import load_patterns


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_table_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes("name\tpaint\r\nZoë\t山\r\n".encode(encoding))
    assert read_rows(tmp_path / "a.txt") == [(1, ["name", "paint"]), (2, ["Zoë", "山"])]


@pytest.mark.parametrize(
    "text", ["[" * 50_000 + "]" * 50_000, '{"a":' * 500 + "1" + "}" * 500], ids=["lists", "dicts"]
)
def test_deep_json_is_refused(tmp_path, text):
    (tmp_path / "deep.json").write_text(text)
    with pytest.raises(ValueError, match="nested too deeply"):
        read_json(tmp_path / "deep.json")
    with pytest.raises(InputError, match=r"deep\.json"):
        load_patterns([tmp_path / "deep.json"])


@pytest.mark.parametrize(("rows", "message"), [(600, "from 2 to 1000"), (60_000, "larger than 1 MiB")])
def test_a_huge_palette_is_refused(tmp_path, rows, message):
    (tmp_path / "paints.csv").write_text("ink,#000000\nchalk,#ffffff\n" * rows)
    with pytest.raises(InputError, match=message):
        load_palette(str(tmp_path / "paints.csv"))


def test_a_table_of_endless_lines_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("a\n" * 2_000_000)
    with pytest.raises(InputError, match="more than 1,048,576 lines"):
        read_rows(tmp_path / "a.txt")
