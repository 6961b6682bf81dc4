"""What a personal sweep adds to results.json. Fields are JSON keys."""

from dataclasses import dataclass

from camojax.evaluation.summary import SweepResults
from camojax.metrics.rates import Rate


@dataclass(frozen=True)
class Recognised:
    """On how many of a person's photos one pattern is still recognised, by the determined operator."""

    by_any: Rate  # by at least one of the models
    by_model: dict[str, Rate]
    standard: Rate | None  # `by_any` for the standard operator; None on flat paint, which has only one


@dataclass(frozen=True)
class Answer:
    """The outcome of the cross-validation."""

    recommended: str  # its name in `compared`
    fitted_from: str | None  # the published pattern that is recommended, if the search did no better
    estimate: Recognised  # for the recommended pattern, allowing for its having been chosen
    left_out: Rate | None  # by the model that each photo's fold was searched without
    known_to_start: list[str]  # left-out models that had a part in a published pattern that was started from
    compared: dict[str, Recognised]  # the person's own patterns, published ones in their paints, the ladder
    ladder: list[str]  # the names of the published patterns, from least paint to most
    variants: list[str]  # their names, if there are several
    linked: dict[str, Rate]  # by model: pairs of photos in two different variants that match
    folds: list[dict[str, list[str] | str | None]]  # `photos` and `left_out`
    turned: int  # photos that are too far turned to paint
    one_sitting: bool  # whether the photos are so alike that they seem to come from one sitting


@dataclass(frozen=True, kw_only=True)
class PersonalResults(SweepResults):
    """A sweep's results, cross-validated on one person's photos."""

    personal: Answer
