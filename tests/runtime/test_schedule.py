import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camojax.errors import InputError
from camojax.runtime.schedule import SCHEDULES, Round, Schedule
from camojax.search import default_optimiser
from camojax.sweep.config import SweepFlags

PLAN = Schedule((Round(64, 11, 1, 0.2), Round(16, 11, 2, 0.1), Round(4, 21, 8, 0.05)))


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


def test_samples_and_learning_rates_by_hand():
    plan = Schedule((Round(8, 2, 1, 0.2), Round(2, 3, 4, 0.1)))
    assert plan.samples_before[[0, 1, 3, 4]].tolist() == [0, 1, 6, 10]

    class Plain:
        def init(self, key):
            return jnp.zeros(())

        def render(self, params, u, v, edge):
            return jnp.zeros((*u.shape, 4))

        def project(self, params):
            return params

    adam, moves = default_optimiser(Plain(), ((2, 2), (3, 1))), []
    state = adam.init(0.0)
    for _ in range(5):
        move, state = adam.update(1.0, state)
        moves.append(-move)
    np.testing.assert_allclose(moves, [0.2, 0.1, 0.1, 0.075, 0.025], rtol=1e-4)


def test_the_paper_preset_is_algorithm_1():
    settings = SweepFlags(preset="paper").resolve()
    plan = settings.schedule
    assert (settings.objective, plan.patience, plan.method) == ("each", 100, "paper")
    assert [stage[:2] for stage in plan.rounds] == [(10, 500)]
    assert len({(space.families, space.mode) for space in settings.spaces}) == 4
    assert all(space.uniform_init for space in settings.spaces)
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
        SweepFlags(**flags).resolve()


@pytest.mark.parametrize("families", ["chevrons", "regions", "strokes"])
@pytest.mark.parametrize("accelerators", [1, 8, 256])
def test_thorough_fills_every_accelerator_at_every_step(families, accelerators):
    flags = SweepFlags(preset="thorough", families=families)
    filled = flags.resolve(accelerators=accelerators, faces=2000)
    assert all(stage.restarts * stage.faces > 0.9 * 128 * accelerators for stage in filled.schedule.rounds)
    restarts = [stage.restarts for stage in filled.schedule.rounds]
    assert restarts == sorted(restarts, reverse=True)
    assert filled.recorded == flags.resolve().recorded  # so the run resumes on other devices
