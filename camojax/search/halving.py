"""Successive halving: candidates compete in rounds, and only the best go on to the next, dearer one."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from camojax.types import Indices


def successive_halving[Round](
    count: int, rounds: Iterable[Round], play: Callable[[Indices, Round], tuple[Sequence[np.ndarray], int]]
) -> tuple[Indices, int]:
    """Orders `count` candidates, best first, and says how many survived the last round.

    Args:
        count: How many candidates there are.
        rounds: Whatever `play` needs to know of each round. They end early if one candidate is left.
        play: Given the candidates that are still in and a round, it returns their scores and how many go
            on. The scores are arrays, of which each breaks the ties of those before. Low wins; NaN loses.
    """
    order, alive = np.arange(count), count
    for stage in rounds:
        scores, keep = play(order[:alive].copy(), stage)
        order[:alive] = order[:alive][np.lexsort(scores[::-1])]
        if (alive := min(alive, keep)) == 1:
            break
    return order, alive
