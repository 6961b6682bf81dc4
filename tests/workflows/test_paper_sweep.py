import json

import numpy as np
import pytest

from camojax import workflows
from camojax.patterns.storage import load_patterns
from camojax.recognisers.loading import made_up_recogniser
from camojax.recognisers.zoo import GROUPS
from tests.toy_faces import toy_faces, write_crops


@pytest.mark.slow
def test_the_papers_sweep_gets_a_gradient_from_each_of_the_ten(tmp_path):
    faces, out = toy_faces(people=1, photos=4, noise=30), tmp_path / "run"
    folder = write_crops(tmp_path / "faces", faces.names, faces.crops)
    models = [made_up_recogniser(name) for name in GROUPS["paper"]]
    results = workflows.sweep(
        faces=folder, aligned=True, models=models, preset="paper", restarts=1, steps=2, batch=2, out=out
    )
    assert list(results["rates"]) == GROUPS["paper"]
    restarts = [json.loads(line) for line in (out / "restarts.jsonl").read_text().splitlines()]
    assert {tuple(restart["models"]) for restart in restarts} == {(name,) for name in GROUPS["paper"]}
    for restart in restarts:
        assert len(restart["curve"]) == 2 and np.isfinite(restart["curve"]).all()
        (winner,) = load_patterns(out / "winners" / f"{restart['winner']}.json")
        assert winner.origin["dead_gradients"] == 0  # the share of steps with a zero or non-finite one
