from dataclasses import replace
from pathlib import Path

import pytest

from camojax import InputError, workflows
from camojax.calibration.models import calibrate
from camojax.evaluation.audit import PAPER_FLAT, compare_with_paper, mean_rate, measure_sensitivity
from camojax.painting.assumptions import ASSUMPTIONS
from camojax.reports.audit_tables import comparison_table, sensitivity_table
from camojax.scoring.judge import Judge
from tests.toy_faces import LOUD, toy_recogniser, toy_split
from tests.toy_paint import Bars


@pytest.fixture
def toy():
    split = toy_split(48)
    return Judge(split.faces, 0), calibrate(toy_recogniser(), split), split.report.matching


def test_the_comparison_finds_the_opacity_of_the_papers_flat_rate(toy):
    judge, model, pairs = toy
    found = compare_with_paper(judge, [model], pairs, replace(LOUD, opacity=0.05), paper_mask=True)
    assert found.opacity > 0.05 and mean_rate(found.flat) == pytest.approx(PAPER_FLAT, abs=0.05)
    assert found.judged == judge.score([model], pairs, [replace(LOUD.overlay, opacity=found.opacity)]).rates()
    assert comparison_table([found]).rows[0][1][3].text == f"{mean_rate(found.judged):.3f}"


def test_sensitivity_moves_one_assumption_at_a_time(toy):
    judge, model, pairs = toy
    judge, white = judge.assuming(ASSUMPTIONS), Bars((255, 255, 255), 0.3)
    cosines = judge.score([model], pairs.take(slice(8)), [white]).similarities
    model = replace(model, threshold=float(cosines.mean()))
    found = measure_sensitivity(judge, [model], pairs.take(slice(8)), white)
    moves = {each.assumption: mean_rate(each.at_high) - mean_rate(each.at_low) for each in found}
    assert moves["white"] < 0 and moves["black"] == moves["placement"] == 0
    assert [labels[0] for labels, _ in sensitivity_table("white", found[0].at_low, found).rows] == [
        *ASSUMPTIONS
    ]


def test_a_pattern_is_only_compared_on_models_that_it_saw(tmp_path):
    with pytest.raises(InputError, match="searched on none of --models"):
        workflows.audit(pattern="chevrons", faces=tmp_path, models=[toy_recogniser()], out=tmp_path / "out")


def test_the_manual_has_every_assumptions_range():
    page = (Path(__file__).parents[2] / "docs" / "scoring.md").read_text()
    for name, (low, high, *_) in ASSUMPTIONS.items():
        (row,) = [line for line in page.splitlines() if line.startswith(f"| `{name}` |")]
        unit = 100 if "%" in row else 1
        assert f"| {low * unit:g} to {high * unit:g}" in row
