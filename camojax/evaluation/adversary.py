"""An adversary who knows the pattern, and who practises on the search people with simulated paint."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from camojax.calibration.models import CalibratedModel
from camojax.errors import InputError
from camojax.evaluation.adaptation import fine_tune, fit_correction
from camojax.evaluation.controls import one_pair_each
from camojax.evaluation.same_paint import Attack, measure_attack, refit
from camojax.faces.collection import Split
from camojax.faces.detection.masks import too_turned
from camojax.patterns.overlay import Overlay
from camojax.scoring.scorer import Scorer
from camojax.types import Embeddings, Indices

PEOPLE = 240
FEWEST_PEOPLE, MOST_PEOPLE = 120, 5000  # half of the fewest make enough pairs of strangers for a threshold
DRAWS = 3  # of hand and camera, for each face that is trained on
PENALTIES = (0.1, 0.3, 1, 3, 10, 100)  # of the ridge regression


class Adversary:
    """Tries each way of undoing a pattern, on one pair from each of a sample of test people.

    Of its search people, a third (at least 60) set thresholds, and the rest are trained on.

    Args:
        scorer: Paints the test people as it does for the verdict, and all else under other draws.
        people: The most search people, and the most test people, to use.
    """

    def __init__(self, split: Split, scorer: Scorer, seed: int, people: int = PEOPLE) -> None:
        self.faces, self.scorer, self.seed = split.faces, scorer, seed
        self.split = replace(split, report=one_pair_each(split.report, split.faces, people))
        own = one_pair_each(split.search, split.faces, people)
        if len(own.first) < FEWEST_PEOPLE:
            raise InputError(
                f"--adversary learns from {FEWEST_PEOPLE} search people or more, and these faces have "
                f"{len(own.first)}: give a larger set, such as --faces lfw."
            )
        held = max(len(own.first) // 3, FEWEST_PEOPLE // 2)
        self.fitted_on, self.trained_on = own.take(slice(held)), own.first[held:]

    def measure(self, models: Sequence[CalibratedModel], overlay: Overlay) -> dict[str, dict[str, Attack]]:
        """Measures each way of undoing the pattern, by model. Not every model can be fine-tuned."""
        test, draws = self.split.report, range(3, 3 + (DRAWS if self.scorer.is_judge else 1))
        anchors = np.union1d(self.fitted_on.second, test.second)
        parts = [test.first, self.fitted_on.first, anchors]
        examples = [self.scorer.crops([overlay], self.trained_on, draw) for draw in draws]
        crops = (
            *(self.scorer.crops([overlay], indices, draw) for draw, indices in enumerate(parts)),
            np.concatenate(np.swapaxes(examples, 0, 1)),
        )
        trained_on = self.trained_on.repeat(len(draws))
        return {model.name: self._attack(model, anchors, trained_on, crops) for model in models}

    def _attack(
        self, model: CalibratedModel, anchors: Indices, trained_on: Indices, crops: tuple[np.ndarray, ...]
    ) -> dict[str, Attack]:
        probes, held, gallery, examples = map(model.recogniser.embed, crops)
        test, clean = self.split.report, model.clean(trained_on)
        turned = too_turned(self.faces, test.first)[:, None]

        def attack(by: CalibratedModel, probes: Embeddings, held: Embeddings) -> Attack:
            # A face too far turned to paint counts as recognised.
            probes = np.where(turned, by.clean(test.second), probes)
            return measure_attack(refit(by, held, self.fitted_on), self.split, probes)

        def matches(held: Embeddings) -> int:
            refitted = refit(model, held, self.fitted_on)
            return refitted.rate(model.match(held, self.fitted_on), self.fitted_on)["count"]

        with_painted = replace(model, cache=lambda _, indices: gallery[np.searchsorted(anchors, indices)])
        correct = max((fit_correction(examples, clean, p) for p in PENALTIES), key=lambda f: matches(f(held)))
        found = {
            "threshold_only": attack(model, probes, held),
            "painted_gallery": attack(with_painted, probes, held),
            "corrected": attack(model, correct(probes), correct(held)),
        }
        if tuned := fine_tune(model.recogniser, crops[3], clean, self.seed):
            found["fine_tuned"] = attack(model, tuned.embed(crops[0]), tuned.embed(crops[1]))
        return found
