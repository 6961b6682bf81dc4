"""The faces and models that a search works on, for a sweep and for a loop of one's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from camojax.calibration.models import CalibratedModel, calibrate_all
from camojax.errors import require_range, to_choice
from camojax.faces.collection import Pairs, Split
from camojax.faces.detection.masks import too_turned
from camojax.faces.exposure import skin_tones
from camojax.faces.loading import Preparation, load_split
from camojax.metrics.rates import cosines
from camojax.patterns.overlay import Overlay
from camojax.patterns.space import PatternSpace, as_space
from camojax.patterns.storage import as_pattern
from camojax.recognisers.loading import Spec, load_recognisers
from camojax.recognisers.zoo import BUILT_IN
from camojax.runtime.task import MAX_FACES, AnchoredModel, SearchFaces
from camojax.scoring.judge import Judge, load_judge
from camojax.scoring.scorer import Operator
from camojax.search.algorithm import LossFn
from camojax.search.losses import FOCUS, MarginLoss, mean_margin
from camojax.search.objective import Anchors, Objective, Samples, ensemble_loss
from camojax.sweep.surfaces import cached_paintable_masks, surfaces
from camojax.types import DEFAULT_OPACITY, Crops, Params, Weights


@dataclass(frozen=True, eq=False)
class _OnHost:
    """The part of a problem that JAX does not trace."""

    split: Split
    calibrated: Sequence[CalibratedModel]
    anchored: tuple[AnchoredModel, ...]
    opacity: float
    seed: int
    detector: str | Path | None = None

    @cached_property
    def judge(self) -> Judge:
        return load_judge(self.split.faces, self.seed, self.detector, wanted=None)


@jax.tree_util.register_pytree_node_class
class Problem:
    """Faces that are split and calibrated, with their anchors and models. A sweep is built from one.

    It is a pytree. Pass it to a jitted function as an argument, or its faces are compiled into the program.

    Args:
        faces: What `--faces` takes. By default, the built-in portraits.
        models: What `--models` takes, a `Recogniser`, or a list of those.
        opacity: How much of the skin's colour the paint replaces.
        seed: Decides the pairs that are drawn, and the judge's errors of hand and camera.
        realism: "camera", or "flat" for the paper's painter.
        pairs: A pair list or an identity file, in place of one that lies among the faces.
        preparation: The flags that say how photos become crops and masks, such as `aligned`.
    """

    _arrays: Any  # the faces, then each model's anchors, then each model's weights
    _host: _OnHost

    def __init__(
        self,
        *,
        faces: str | Path | None = None,
        models: Spec | Sequence[Spec] = BUILT_IN,
        opacity: float = DEFAULT_OPACITY,
        seed: int = 0,
        realism: str = "camera",
        pairs: str | Path | None = None,
        **preparation: Any,
    ) -> None:
        require_range("opacity", opacity, 0.01, 1)
        camera = to_choice("realism", realism, ("flat", "camera")) == "camera"
        how = Preparation(**preparation)
        recognisers = load_recognisers(models)
        split = load_split(faces, pairs=pairs, seed=seed, preparation=how)
        built = Problem.of(*calibrate_all(recognisers, split), opacity, seed, camera, detector=how.detector)
        self._arrays, self._host = jax.device_put(built._arrays), built._host

    @classmethod
    def of(
        cls,
        models: Sequence[CalibratedModel],
        split: Split,
        opacity: float,
        seed: int,
        camera: bool,
        *,
        most_faces: int = MAX_FACES,
        darkest: float = 1,
        paper_masks: bool = False,
        detector: str | Path | None = None,
    ) -> "Problem":
        # A sweep starts here, since it checks its faces against its folder before it calibrates the models.
        faces, pairs = split.faces, split.search.matching
        if not paper_masks and not (turned := too_turned(faces, pairs.first)).all():
            pairs = pairs.take(~turned)
        if darkest < 1:
            tones = skin_tones(faces, pairs.first)
            pairs = pairs.take(tones <= np.quantile(tones, darkest))
        shuffled = pairs.take(np.random.default_rng(seed).permutation(len(pairs.first))[:MAX_FACES])
        pairs = shuffled.take(slice(most_faces))
        anchored = tuple(_anchor(model, shuffled, most_faces) for model in models)
        masks = faces.masks[pairs.first] if paper_masks else cached_paintable_masks(faces, pairs.first)
        wrapped = surfaces(faces, pairs.first) if camera else None
        arrays = (
            SearchFaces.of(faces.crops[pairs.first], masks, wrapped, opacity, seed),
            [model.all_anchors for model in anchored],
            [model.recogniser.weights for model in models],
        )
        return cls.tree_unflatten(_OnHost(split, models, anchored, opacity, seed, detector), arrays)

    @property
    def faces(self) -> SearchFaces:
        return self._arrays[0]

    @property
    def models(self) -> tuple[AnchoredModel, ...]:
        return self._host.anchored

    @property
    def weights(self) -> list[Weights]:
        """Each model's weights, for `search.step`."""
        return self._arrays[2]

    def sample(self, key: PRNGKeyArray, n: int) -> tuple[Samples, list[Anchors]]:
        """Draws a batch of `n` search faces for `search.step`, each with new errors of hand and camera."""
        return self.batch(jax.random.randint(key, (n,), 0, 2**30))

    def batch(self, indices: Any) -> tuple[Samples, list[Anchors]]:
        """Returns the batch of these samples. A sweep takes them in order, from 0."""
        rows = indices % len(self.faces.crops)
        anchors = [
            each._replace(embeddings=jax.numpy.asarray(each.embeddings)[rows]) for each in self._arrays[1]
        ]
        return self.faces.samples(indices), anchors

    def loss(self, space: PatternSpace, loss: MarginLoss = mean_margin, focus: float = FOCUS) -> LossFn:
        """Returns the sweep's loss function, for `search.step`. It gives the loss and the batch's rate."""
        networks = [model.recogniser.network for model in self.models]
        return ensemble_loss(Objective.of(as_space(space), loss, focus), networks)

    def paint(self, space: PatternSpace, params: Params, n: int = 8) -> Crops:
        """Returns the aligned crops of `n` test photos, as the judge paints them."""
        return self._host.judge.crops(
            [self._overlay(space, params)], self._host.split.report.matching.first[:n]
        )

    def judge(
        self, space: PatternSpace, params: Params, operator: Operator = "determined", people: str = "test"
    ) -> dict[str, float]:
        """Returns the share of the "test" or "validation" people's pairs that each model still recognises.

        `operator` may also be "standard", which is faster and compares with the paper's rates.
        """
        host, overlay = self._host, self._overlay(space, params)
        pairs = (
            host.split.report
            if to_choice("people", people, ("test", "validation")) == "test"
            else host.split.choose
        )
        to_choice("operator", operator, ("standard", "determined"))
        rates = host.judge.score(host.calibrated, pairs.matching, [overlay], operator).rates()
        return {model: rate["rate"] for model, rate in rates.items()}

    def tree_flatten(self) -> tuple[Any, _OnHost]:
        return self._arrays, self._host

    @classmethod
    def tree_unflatten(cls, host: _OnHost, arrays: Any) -> "Problem":
        problem = object.__new__(cls)
        problem._arrays, problem._host = tuple(arrays), host
        return problem

    def _overlay(self, space: PatternSpace, params: Params) -> Overlay:
        return as_pattern(space, params, self._host.opacity).overlay


def _anchor(model: CalibratedModel, pairs: Pairs, most_faces: int) -> AnchoredModel:
    """Every pair has a part in the unit of margins, so that a short search has the loss of a long one."""
    anchors = model.clean(pairs.second)
    unpainted = cosines(model.clean(pairs.first), anchors)
    return AnchoredModel(model.recogniser, model.threshold, anchors[:most_faces], unpainted)
