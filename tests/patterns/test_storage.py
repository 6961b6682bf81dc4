import json

import numpy as np
import pytest

import examples.zigzags  # noqa: F401  (a family with numbers of its own)
from camojax import InputError, load_patterns
from camojax.patterns.bands import Bands
from camojax.patterns.families import FAMILIES
from camojax.patterns.palettes import load_palette
from camojax.patterns.space import take
from camojax.patterns.storage import NamedPattern, write_pattern

PLAIN = {
    "format": 1,
    "family": "stripes",
    "width": 0.1,
    "angle": 1,
    "phase": 0,
    "colours": [[0, 0, 0], [9, 9, 9]],
}


@pytest.mark.parametrize("seed", range(5))
def test_a_saved_pattern_comes_back_exactly(tmp_path, seed):
    palette = load_palette("desert") if seed % 2 else None
    space = Bands(tuple(FAMILIES), 2 + seed, palette, levels=(seed, 250), slants="diagonal")
    pattern = take(space.sample(np.random.default_rng(seed), 5), seed)
    saved = NamedPattern("p", space.around(pattern), pattern, 0.3, ("a",), {"a": "1f"}, {"seed": seed})
    write_pattern(tmp_path / "p.json", saved)
    (loaded,) = load_patterns(tmp_path / "p.json")
    np.testing.assert_equal(tuple(loaded.pattern), tuple(pattern))
    assert vars(loaded) | {"pattern": None} == vars(saved) | {"pattern": None}


def test_runs_with_the_same_file_names_are_told_apart(tmp_path):
    for run in "ab":
        (tmp_path / run).mkdir()
        (tmp_path / run / "best.json").write_text(json.dumps(PLAIN), encoding="utf-8-sig")
    assert [named.name for named in load_patterns(f"{tmp_path}/a,{tmp_path}/b")] == ["a/best", "b/best"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a usable pattern"),
        ("[]", "not a usable pattern"),
        ('{"format": 1, "rates": {}}', "no 'family'"),
        (json.dumps(PLAIN | {"format": 99}), "newer camojax"),
        (json.dumps(PLAIN | {"angle": 45}), "radians"),
        (json.dumps(PLAIN | {"width": float("nan")}), "width"),
        (json.dumps(PLAIN | {"colours": [[0, 0, 300], [0, 0, 0]]}), "colours"),
        (json.dumps(PLAIN | {"colours": 3}), "colours"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, words):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=rf"p\.json.*{words}"):
        load_patterns(tmp_path / "p.json")
