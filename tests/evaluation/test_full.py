import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camojax.calibration.models import calibrate
from camojax.evaluation.controls import ControlSettings, draw_controls, draw_neighbours
from camojax.evaluation.full import Evaluation
from camojax.evaluation.gallery import strangers_among
from camojax.evaluation.groups import Factor
from camojax.faces.alignment import warp
from camojax.files.writing import as_json
from camojax.patterns.bands import MIN_WIDTH, Bands
from camojax.patterns.overlay import Overlay
from camojax.patterns.palettes import load_palette
from camojax.reports.evaluation_tables import evaluation_tables
from camojax.reports.wording import percent, with_sentences
from camojax.scoring.flat import FlatScorer
from camojax.scoring.judge import Judge
from camojax.scoring.scenes import render_texture
from tests.toy_faces import GREY, LOUD, toy_faces, toy_recogniser, toy_split

SMALL = ControlSettings(random_patterns=5, control_people=20, neighbours=3)


@pytest.fixture(scope="module")
def run():
    split, toy = toy_split(120, 3), toy_recogniser()
    crowd = toy_faces(30, 1, seed=5)
    crowd = replace(crowd, names=tuple(f"{number}.png" for number in range(30)))
    plan = Evaluation(split, [LOUD, GREY], [0.1, 0.9], 0, SMALL, FlatScorer(split.faces), crowd)
    results = as_json(worded(plan, [calibrate(toy, split)]))
    return plan, results, list(toy.shown), toy


def test_no_face_goes_through_twice_and_the_cost_is_as_announced(run):
    plan, _, shown, _ = run
    assert len(shown) == len(set(shown)) == sum(plan.forward_passes().values())


def test_patterns_of_one_space_share_their_controls():
    def cost(patterns, random):
        settings = replace(SMALL, random_patterns=random)
        split = toy_split()
        return Evaluation(split, patterns, [], 0, settings, FlatScorer(split.faces)).forward_passes()[
            "painted"
        ]

    twin = replace(LOUD, name="twin", pattern=LOUD.pattern._replace(angle=np.float32(2)))
    assert (
        cost([LOUD, twin], 5) - cost([LOUD, twin], 0) == cost([LOUD], 5) - cost([LOUD], 0) == (5 + 1 + 8) * 20
    )


def test_sections_agree_with_a_direct_count(run):
    plan, results, _, toy = run
    faces, pairs, found = plan.split.faces, plan.pairs, results["evaluation"]["toy"]
    clean = toy.embed(faces.crops)
    painted = toy.embed(FlatScorer(faces).crops([LOUD.overlay], np.arange(len(clean))))
    threshold = results["thresholds"]["toy"]

    attack = found["same_paint"]["patterns"]["loud"]
    both = (painted[pairs.first] * painted[pairs.second]).sum(axis=1) >= attack["threshold"]
    assert attack["recognised"]["count"] == both.sum()
    for people, rate in (plan.split.search.matching, 0.01), (pairs, attack["false_matches"]["rate"]):
        strangers = faces.people[people.first, None] != faces.people[people.second]
        matches = painted[people.first] @ painted[people.second].T >= attack["threshold"]
        assert matches[strangers].mean() == pytest.approx(rate, abs=3e-4)
    assert attack["threshold"] > threshold
    closest = (painted[pairs.first] @ painted[180::3].T).argmax(axis=1)
    assert attack["rank_1"]["count"] == np.sum(closest == faces.people[pairs.first] - 60)

    crowd = np.triu(faces.people[180:, None] != faces.people[180:])
    point = found["operating_points"]["false accepts 0.01"]
    fitted, achieved = ((part @ part.T >= point["threshold"])[crowd].mean() for part in np.split(clean, 2))
    assert fitted == pytest.approx(0.01, abs=2e-4)
    assert point["false_accepts"]["rate"] == pytest.approx(achieved, abs=1e-4)
    assert "false accepts 0.001" not in found["operating_points"]  # 15,930 pairs are too few

    gallery = np.concatenate([clean[180::3], toy.embed(plan.distractors.crops)])
    places = np.argsort(-painted[pairs.first] @ gallery.T) == faces.people[pairs.first, None] - 60
    ranks = found["gallery"]["patterns"]["loud"]
    assert found["gallery"]["size"] == 90
    assert (ranks["rank 1"]["count"], ranks["rank 5"]["count"]) == (places[:, 0].sum(), places[:, :5].sum())
    assert ranks["open set"]["count"] < ranks["rank 1"]["count"] < ranks["rank 5"]["count"]


def test_opacities_differences_and_warnings(run):
    _, results, _, _ = run
    found = results["evaluation"]["toy"]
    rates = {level: rate["rate"] for level, rate in found["opacities"]["loud"].items()}
    assert rates["0.1"] > rates["0.4"] == results["rates"]["toy"]["painted"]
    assert found["differences"]["grey"]["loud"]["rate"] == pytest.approx(1 - rates["0.4"])
    assert found["controls"]["patterns"]["loud"]["people"] == 20
    assert "On toy, grey does not do measurably better than plain one-colour paint." in results["warnings"]


@given(st.integers(0, 100))
def test_neighbours_stay_near_and_in_bounds(seed):
    pattern = LOUD.pattern._replace(width=np.float32(MIN_WIDTH))
    for overlay in draw_neighbours(replace(LOUD.overlay, params=pattern), SMALL, seed):
        near = overlay.params
        assert 0 <= near.width - pattern.width <= 5 / 112
        assert 0 < abs(near.angle - pattern.angle) <= math.radians(2)
        assert np.abs(near.colours - pattern.colours).max() <= 4
        assert 0 <= near.colours.min() <= near.colours.max() <= 255


def test_constrained_controls_use_the_palette():
    palette = load_palette("desert")
    controls = draw_controls(Overlay(Bands(("stripes",), 3, palette), None, 0.4), 10, 0)
    assert {kind: len(drawn) for kind, drawn in controls.items()} == {"random": 10, "narrow": 2, "plain": 5}
    used = {tuple(colour) for drawn in controls.values() for each in drawn for colour in each.params.colours}
    assert used == set(map(tuple, palette.colours))


def test_a_distractor_is_never_one_of_the_people():
    faces, others = toy_faces(2), toy_faces(3, 1, seed=1)
    others = replace(others, names=("P1/x.png", "a.png", "b.png"), digests=("1", faces.digests[0], "2"))
    assert strangers_among(others, faces).tolist() == [2]


def test_controls_keep_to_the_slants_levels_and_opacity_that_were_searched():
    controls = draw_controls(
        Overlay(Bands(("chevrons",), levels=(24, 236), slants="diagonal"), None, 0.2), 50, 0
    )
    for overlay in controls["random"] + controls["narrow"]:
        assert 25 <= abs(math.degrees(overlay.params.angle) - 90) <= 48
        assert 24 <= overlay.params.colours.min() <= overlay.params.colours.max() <= 236
        assert overlay.opacity == 0.2


def worded(plan, models, factors=()):
    return with_sentences(plan.run(models, factors), models, plan.split, plan.patterns, plan.scorer)


class BareJudge(Judge):
    """Under this judge paint vanishes, so it disagrees with flat paint on everything."""

    def photograph(self, index, texture, opacity, *edges):
        return super().photograph(index, texture, 0, *edges)


def test_the_judge_gives_the_verdict_the_warnings_and_the_histogram():
    split, twin = toy_split(80), replace(LOUD, name="twin", opacity=0.6)
    models, few = [calibrate(toy_recogniser(), split)], replace(SMALL, random_patterns=0, neighbours=0)
    flat, judged = (
        worded(Evaluation(split, [LOUD, twin], [], 0, few, scorer), models)
        for scorer in (FlatScorer(split.faces), BareJudge(split.faces, 0))
    )
    rates, counts = judged.rates["toy"], judged.histograms["toy"]["counts"]
    assert rates["judged"] == rates["judged_random"] > rates["painted"] == flat.rates["toy"]["painted"]
    assert f"With a standard operator it is {percent(rates['judged'])}" in judged.verdict[0]
    assert counts["painted"] == counts["random"]
    assert not flat.warnings
    assert judged.warnings == [
        f"On toy, {name} does not do measurably better than random paint." for name in ("loud", "twin")
    ]
    first = evaluation_tables(judged)[0]
    assert (first.headings[0], first.rows[0][1][0].text) == (
        "determined operator",
        f"{rates['determined']:.3f}",
    )


def test_in_one_persons_album_counts_are_of_photos_and_listings_name_the_closest_anchor():
    split, toy = toy_split(1, 6), toy_recogniser(threshold=0.5)
    split, faces = replace(split, by="photo"), split.faces
    judge = Judge(faces, 0)
    plan = Evaluation(split, [LOUD], [], 0, replace(SMALL, random_patterns=0), scorer=judge)
    assert " of 5 photos" in worded(plan, [calibrate(toy, split)]).verdict[0]
    first, clean = plan.pairs.first, toy.embed(faces.crops)
    coat = render_texture(LOUD.overlay), 0.4
    crops = {
        "none": faces.crops[first],
        "first": FlatScorer(faces).crops([LOUD.overlay], first),
        "judged": [warp(judge.photograph(i, *coat), judge.scene(i).transform) for i in first.tolist()],
    }
    for paint, shown in crops.items():
        (listing,) = (e for e in plan.listings if e.paint == paint and (paint == "none" or e.opacity == 0.4))
        scores = np.where(first[:, None] == np.arange(6), -1, toy.embed(np.array(shown)) @ clean.T)
        assert listing.pairs.second.tolist() == scores.argmax(axis=1).tolist() != plan.pairs.second.tolist()
        assert listing.similarities == pytest.approx(scores.max(axis=1), abs=1e-5)


def test_the_determined_rate_leads_and_stands_beside_the_judged_one_everywhere():
    split = toy_split(120)
    models, few = [calibrate(toy_recogniser(), split)], replace(SMALL, random_patterns=0, neighbours=0)
    plan = Evaluation(split, [replace(LOUD, opacity=0.6)], [], 0, few, Judge(split.faces, 0))
    results = worded(plan, models, [Factor("half", ["first", "second"], np.arange(60) // 30)])
    saved, tables = as_json(results), {table.key: table for table in evaluation_tables(results)}
    determined, standard = (saved["estimates"]["toy"][kind] for kind in ("determined", "judged"))
    assert standard["count"] < determined["count"] < determined["total"] == 60
    assert saved["rates"]["toy"]["determined"] == determined["rate"]
    assert saved["patterns"]["loud"]["rates"]["determined"]["toy"] == determined
    assert saved["determined"]["patterns"]["loud"]["rates"]["toy"] == determined
    assert saved["determined"].keys() == saved["judged"].keys()
    assert sum(group["determined"]["toy"]["count"] for group in saved["groups"]) == determined["count"]
    (listing,) = (each for each in plan.listings if each.paint == "determined")
    assert np.sum(listing.similarities >= listing.thresholds) == determined["count"]
    lead = f"With a determined operator, toy still recognises {percent(determined['rate'])}"
    assert results.verdict[0].startswith(lead) and f"it is {percent(standard['rate'])}" in results.verdict[0]
    assert tables["determined_transfer"].rows[0][1][0].text == f"{determined['rate']:.3f}"
    assert len(tables["determined_groups"].rows) == len(tables["groups"].rows) == 2
