"""The simplest adversary who knows the pattern: one who paints the gallery too, and refits the threshold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from camojax.calibration.models import CalibratedModel, spread_over
from camojax.evaluation.gallery import enrol
from camojax.evaluation.operating_points import faces_in, false_matches
from camojax.faces.collection import Pairs, Split
from camojax.metrics.identification import search_gallery
from camojax.metrics.rates import Rate, estimate_rate, recognised
from camojax.metrics.thresholds import false_accept_threshold
from camojax.patterns.overlay import Overlay
from camojax.scoring.flat import PaintedFace, on_faces, painted_embeddings
from camojax.types import Embeddings

FALSE_MATCH_RATE = 1e-2  # that a refitted threshold allows
FITTED_PAIRS = 200  # of the search people
MOST_CROSSED = 2000  # photos on each side, for counting false matches


@dataclass(frozen=True)
class Attack:
    """How an adversary does on the test people's painted photos."""

    threshold: float
    recognised: Rate
    false_matches: Rate | None  # of painted photos with other people's anchors; None for one person
    rank_1: Rate | None  # among one photo of each test person


@dataclass(frozen=True)
class SamePaint:
    """Both photos of each pair in the same flat paint."""

    clean_false_matches: Rate | None  # at the model's own threshold
    patterns: dict[str, Attack]


def refit(model: CalibratedModel, painted: Embeddings, pairs: Pairs) -> CalibratedModel:
    """Returns the model at the threshold where 1 % of painted faces match a stranger's anchor.

    With too few strangers to fit on, the threshold stays. `painted` stands for the pairs' first photos.
    """
    people = model.faces.people
    impostors = (painted @ model.clean(pairs.second).T)[people[pairs.first, None] != people[pairs.second]]
    fitted = false_accept_threshold(impostors[np.isfinite(impostors)], FALSE_MATCH_RATE)
    return model if fitted is None else replace(model, threshold=fitted)


def measure_attack(model: CalibratedModel, split: Split, painted: Embeddings) -> Attack:
    """Matches `painted`, the first photos of the test people's pairs, with the model's anchors."""
    pairs, people, (gallery, probes) = split.report.matching, split.faces.people, enrol(split)
    rows = np.argsort(pairs.first)[np.searchsorted(np.sort(pairs.first), probes)]
    strangers = rank_1 = None
    if len(gallery) > 1 and len(probes):
        enrolled = model.clean(gallery)
        ranks = search_gallery(painted[rows], people[probes], enrolled, people[gallery]).rank
        rank_1 = estimate_rate(ranks == 1, people[probes])
        in_probes, in_gallery = people[probes[:MOST_CROSSED]], people[gallery[:MOST_CROSSED]]
        probe, anchor = np.nonzero(in_probes[:, None] != in_gallery)
        scores = (painted[rows[:MOST_CROSSED]] @ enrolled[:MOST_CROSSED].T)[probe, anchor]
        strangers = estimate_rate(recognised(scores, model.threshold), people[probes[probe]], anchor)
    return Attack(model.threshold, model.rate(model.match(painted, pairs), pairs), strangers, rank_1)


class SamePaintPlan:
    """Measures `SamePaint`, and says beforehand what that will paint."""

    def __init__(self, split: Split, overlays: Mapping[str, Overlay]) -> None:
        self.split, self.overlays = split, overlays
        self.fitted_on = spread_over(split.search.matching, FITTED_PAIRS)

    def painted(self) -> list[PaintedFace]:
        """Lists the painted faces that `measure` embeds."""
        anchors = [self.split.report.matching.second, enrol(self.split)[0]]
        return on_faces(self.overlays.values(), np.concatenate([*self.fitted_on[:2], *anchors]))

    def adapt(self, model: CalibratedModel, overlay: Overlay) -> CalibratedModel:
        """Returns the model with its anchors painted, and its threshold refitted."""
        both = replace(model, cache=lambda faces, i: painted_embeddings(model, faces, on_faces([overlay], i)))
        return refit(both, both.clean(self.fitted_on.first), self.fitted_on)

    def measure(self, model: CalibratedModel) -> SamePaint:
        """Scores each pattern against the model that is adapted to it."""
        crowd, probes = faces_in(self.split.report.matching), self.split.report.matching.first
        adapted = {name: self.adapt(model, overlay) for name, overlay in self.overlays.items()}
        attacks = {
            name: measure_attack(both, self.split, both.clean(probes)) for name, both in adapted.items()
        }
        return SamePaint(false_matches(model.clean(crowd), model.faces, crowd, model.threshold), attacks)
