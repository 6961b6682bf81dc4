from dataclasses import asdict, replace

import numpy as np
import pytest

from camojax.calibration.models import calibrate
from camojax.evaluation.tolerance import measure_tolerance, misapply
from camojax.faces.alignment import TEMPLATE
from camojax.scoring.judge import Judge
from tests.toy_faces import LOUD, toy_recogniser, toy_split
from tests.toy_paint import Bars


class Coordinates:
    """A pattern whose colour is its own place, in crop pixels from the tip of the nose."""

    opacity, key, is_finite = 1.0, "coordinates", True

    def render(self, u, v, edge):
        x, y = (np.stack([u, v], axis=-1) * 112 + 55.5 - TEMPLATE[2][None]).T
        return np.stack([x, y, 0 * x + 100, 0 * x + 1], axis=-1)


def test_errors_have_their_stated_sizes():
    def shown(kind, size):
        """What lies ten pixels to the right of the nose."""
        u, v = (TEMPLATE[2] + (10, 0) - 55.5)[:, None] / 112
        return np.array(
            [way.render(u, v, 0.01)[0] for way in misapply(Coordinates(), kind, size, pixel_mm=2.0)]
        )

    np.testing.assert_allclose(shown("shift", 4)[:, :2], [[8, 0], [10, -2], [12, 0], [10, 2]], atol=1e-4)
    np.testing.assert_allclose(np.angle(shown("turn", 6)[:, :2] @ [1, 1j], deg=True), [-6, 6], atol=1e-4)
    np.testing.assert_allclose(shown("scale", 20)[:, 0], [10 / 1.2, 10 / 0.8], atol=1e-4)
    np.testing.assert_allclose(shown("colour", 20)[:, 2:], [[131, 1], [80, 1]])


def test_tolerance_comes_from_the_judge_and_never_exceeds_the_whole_effect():
    split = toy_split()
    model, pairs = calibrate(toy_recogniser(), split), split.report.matching.take(slice(4))
    judge = Judge(split.faces, 0)
    red = replace(LOUD.overlay, params=LOUD.pattern._replace(colours=np.float32([[255, 0, 0]] * 2)))
    loud, even, faint = (
        asdict(measure_tolerance(judge, [model], pairs, 4, overlay, 1.8))
        for overlay in (LOUD.overlay, red, replace(LOUD.overlay, opacity=0.01))
    )
    ((bare, painted),) = judge.score([model], pairs, [Bars((0, 0, 0), 0.0), LOUD.overlay]).similarities
    assert loud["effect"]["toy"] == pytest.approx((bare - painted).mean(), abs=1e-4)
    assert loud["errors"]["colour"][-1]["kept"] < 0.9 and loud["tolerated"]["colour"] < 40
    for steps in loud["errors"].values():
        kept = [1, *(step["kept"] for step in steps), 0]
        assert kept == sorted(kept, reverse=True)
    assert [step["kept"] for step in loud["opacities"]][1:] == [1, 1, 1]
    assert even["tolerated"]["shift"] == 8 and even["errors"]["turn"][-1]["kept"] == pytest.approx(
        1, abs=0.01
    )
    assert faint["tolerated"] is None
