import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camojax.errors import InputError
from camojax.search.schedule import SCHEDULES, Round, Schedule
from camojax.search.settings import make_settings

PLAN = Schedule((Round(64, 11, 1, 0.2), Round(16, 11, 2, 0.1), Round(4, 21, 8, 0.05)), 10)


def test_scaling_by_hand():
    scaled = PLAN.scaled(restarts=13, steps=11, batch=4, learning_rate=0.4)
    assert scaled.rounds == (Round(13, 3, 1, 0.4), Round(4, 3, 1, 0.2), Round(1, 5, 4, 0.1))
    assert scaled.evaluations == 39 + 12 + 20
    assert PLAN.scaled() == PLAN


@given(st.sampled_from(sorted(SCHEDULES)), st.integers(1, 5000), st.integers(1, 2000))
def test_scaling_gives_what_was_asked(preset, restarts, steps):
    scaled = SCHEDULES[preset].scaled(restarts, steps)
    assert (scaled.rounds[0].restarts, scaled.steps) == (restarts, steps)
    assert all(min(stage[:3]) >= 1 for stage in scaled.rounds)


def test_ticks_by_hand():
    ticks = Schedule((Round(8, 2, 1, 0.2), Round(2, 3, 4, 0.1)), 2).ticks(constrained=True)
    np.testing.assert_allclose(ticks.learning_rate, [0.2, 0.1, 0.1, 0.075, 0.025], rtol=1e-6)
    assert ticks.first_showing.tolist() == [0, 1, 2, 6, 10]
    assert ticks.projects.tolist() == [False, True, False, True, False]


def test_the_paper_preset_is_algorithm_1():
    settings = make_settings(preset="paper")
    plan = settings.schedule
    assert (settings.objective, plan.patience, plan.projection_interval) == ("each", 100, 10)
    assert [stage[:2] for stage in plan.rounds] == [(10, 500)]
    assert len({(space.families, space.mode) for space in settings.spaces}) == 4
    assert not plan.narrow_starts
    assert not any(space.free_phase for space in settings.spaces)


@pytest.mark.parametrize(
    "flags",
    [
        {"restarts": 0},
        {"steps": -1},
        {"opacity": 40},
        {"opacity": float("nan")},
        {"colours": 1},
        {"preset": "fast"},
        {"families": "dots"},
        {"seed": -1},
        {"palette": "woodlnd"},
        {"palette": "desert", "mode": "unconstrained"},
    ],
)
def test_a_bad_flag_is_named(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))}"):
        make_settings(**flags)
