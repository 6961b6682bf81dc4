"""The judge's results in sentences."""

from collections.abc import Sequence

from camojax.evaluation.breakdown import Disparity
from camojax.evaluation.wording import in_words

ONE_STUDY = "The only real measurement is one study of 20 people, each photographed in one sitting."
MOST_NAMED = 3  # groups in a verdict


def group_verdict(worse: Sequence[Disparity]) -> list[str]:
    """A sentence for each of the first few groups that do clearly worse than the rest."""
    sentences = [
        f"By {group.factor}, one group does clearly worse: {group.group}. There {model} still recognises "
        f"{in_words(group.rates[model])}, against {in_words(group.others[model])} elsewhere."
        for group, model in worse
    ]
    more = [f"So do {len(worse) - MOST_NAMED} more: see the table by group."] * (len(worse) > MOST_NAMED)
    return sentences[:MOST_NAMED] + more
