import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import examples.zigzags  # noqa: F401  (a family with numbers of its own)
from camojax import InputError, load_patterns
from camojax.patterns.bands import Bands
from camojax.patterns.families import FAMILIES
from camojax.patterns.palettes import load_palette
from camojax.patterns.space import take
from camojax.patterns.storage import NamedPattern, named_to_json, write_pattern

PLAIN = {
    "format": 1,
    "family": "stripes",
    "width": 0.1,
    "angle": 1,
    "phase": 0,
    "colours": [[0, 0, 0], [9, 9, 9]],
}
TRIANGLE = [[-0.2, -0.2], [0.2, -0.15], [-0.2, 0.2]]


def shapes(*outlines, **space):
    shape = {"colour": [20, 20, 20], "outlines": list(outlines)}
    return {"format": 2, "family": "regions", "shapes": [shape], "space": space}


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
        (json.dumps(PLAIN | {"opacity": 10**400}), "'opacity' must hold finite numbers"),
        (json.dumps(PLAIN | {"phase": 1e30}), "phase"),
        (json.dumps(PLAIN | {"origin": {"loss": float("inf")}}), "'loss' must hold finite numbers"),
        (json.dumps(shapes([[10**400, 0], *TRIANGLE])), "'outlines' must hold finite numbers"),
        (json.dumps(shapes(TRIANGLE, levels=[0, float("inf")])), "'levels' must hold finite numbers"),
        (json.dumps(shapes(TRIANGLE, coverage=float("nan"))), "'coverage' must hold finite numbers"),
        (json.dumps(shapes(TRIANGLE, dark_coverage=-5)), "dark_coverage .* from 0 to 1"),
        (json.dumps(shapes(TRIANGLE, colours=10**9)), "colours .* from 1 to 8"),
        (json.dumps(shapes([[0, 0]] * 20_001)), "20,000 points"),
        (json.dumps(shapes(TRIANGLE * 200)), "150 crop widths"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named(tmp_path, text, words):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(InputError, match=rf"p\.json.*{words}"):
        load_patterns(tmp_path / "p.json")


def places(value):
    """Yields each list or dict within a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


HISTORY = {
    "opacity": 0.8,
    "palette": {"name": "kit", "paints": [["ink", "#141414"]]},
    "searched_on": ["a"],
    "seen": {"a": "1f"},
    "origin": {"seed": 1, "realism": "flat"},
}
SPACE = {"levels": [0, 255], "avoid": ["chin"], "bare": ""}
WHOLE_FILES = [
    PLAIN | HISTORY | {"space": SPACE | {"slants": "any"}},
    shapes(TRIANGLE, colours=1, coverage=0.3, dark_coverage=0.3, **SPACE) | HISTORY,
]
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    300,
    1e30,
    1e300,
    10**400,
    np.nan,
    "",
    "x",
    "nan",
    "1e300",
    [],
    [[]],
    [1],
    {},
]


@pytest.mark.filterwarnings("error")
@settings(max_examples=300)
@given(st.sampled_from(WHOLE_FILES), st.sampled_from(ODD_VALUES), st.data())
def test_a_file_with_any_odd_value_is_refused_or_can_be_used(tmp_path_factory, whole, odd, data):
    changed, path = json.loads(json.dumps(whole)), tmp_path_factory.getbasetemp() / "odd.json"
    holder, key = data.draw(st.sampled_from(list(places(changed))))
    holder[key] = odd
    path.write_text(json.dumps(changed))
    try:
        (named,) = load_patterns(path)
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
        return
    paints = named.space.paints(named.pattern)
    assert ((paints >= 0) & (paints <= 255)).all() and 0 < named.opacity <= 1 and named.seed >= 0
    json.dumps(named_to_json(named), allow_nan=False)
