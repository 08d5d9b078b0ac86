"""Is one group's time shorter than a rival's, and by what factor?

Whatever the logs leave open is settled against the group whose lead is tested. So no assumption is made about why a
run was stopped, and neither a longer budget nor a finer log can make a lead.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from grokcheck.statistics.times import NEVER, Estimate, Time, between_ranks, coin_tails
from grokcheck.support.backends import Floats, Ints

EXACT_UP_TO = 100  # runs in both groups together
SHUFFLES = 19_999  # drawn beyond that
Place = tuple[float, int]  # a step, and an order among the runs that are put at it
_LAST: Place = (math.inf, 0)


def lead_p(own: list[Time], rival: list[Time], *, paired: bool, same_steps: bool) -> float:
    """The one-sided p-value of a rank-sum permutation test, or for pairs of a sign test.

    With `same_steps` all runs were logged alike, so two that finished at one step are a tie.
    """
    if paired:
        signs = [_sign(one, other, same_steps) for one, other in zip(own, rival, strict=True)]
        return float(coin_tails(len(signs) - signs.count(0))[signs.count(-1)])
    ranks = _doubled_ranks(_places(own, rival, same_steps))
    sums, tails = _rank_sums(tuple(sorted(ranks.tolist())), len(own))
    return float(tails[np.searchsorted(sums, ranks[: len(own)].sum(), side="right") - 1])


def least_p(own: int, rival: int, *, paired: bool) -> float:
    """What groups of these sizes give when every run of one beats every run of the other."""
    if paired:
        return 1 / (1 << own)
    return max(1 / math.comb(own + rival, own), (own + rival > EXACT_UP_TO) / (SHUFFLES + 1))


def speed_up(value: float | None, own: list[Time], rival: list[Time], *, paired: bool) -> Estimate:
    """The interval of the rival's time over the group's own: the ratios of two runs' times that the test's
    critical ranks pick out, with each ratio at its least and at its greatest."""
    mine, theirs = (np.maximum(np.array(times)[:, :2].T, 0) for times in (own, rival))
    if paired:
        tails = coin_tails(len(own))
    else:
        mine = mine[:, :, None]
        tails = _wins_tails(len(own), len(rival))
    with np.errstate(divide="ignore", invalid="ignore"):  # 0/0 and inf/inf could be anything
        lows, highs = (theirs[0] / mine[1]).ravel(), (theirs[1] / mine[0]).ravel()
    return between_ranks(value, np.where(np.isnan(lows), 0, lows), np.where(np.isnan(highs), np.inf, highs), tails)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false alarm among them is held to the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]


def _places(own: list[Time], rival: list[Time], same_steps: bool) -> list[Place]:
    """The group's runs as late as they may be, then the rival's as early. Past the rival's budget all tie."""
    budget = max((time.after for time in rival if time.is_unfinished), default=math.inf)
    if any(budget < min(time.by, time.retracted) < math.inf for time in rival):
        budget = math.inf  # those runs were only cut short
    places = []
    for index, time in enumerate(own):
        places.append(_LAST if time.by > budget or time.by == math.inf else (time.by, 0 if same_steps else -index))
    for index, time in enumerate(rival, 1):
        if time.after >= budget:
            places.append(_LAST)
        elif same_steps and not time.is_unfinished:
            places.append((min(time.by, time.retracted), 0))
        else:
            places.append((time.after, index))
    return places


def _sign(own: Time, rival: Time, same_steps: bool) -> int:
    if own == NEVER and rival.is_unfinished:  # the reverse is a win once the group's run finishes, however late
        return -1
    mine, theirs = _places([own], [rival], same_steps)
    return (mine < theirs) - (mine > theirs)


def _doubled_ranks(places: list[Place]) -> Ints:
    """Ties share the mean of their ranks, which doubling makes whole."""
    levels = {place: level for level, place in enumerate(sorted(set(places)))}
    level = np.array([levels[place] for place in places])
    counts = np.bincount(level)
    ranks: Ints = (2 * np.cumsum(counts) - counts - 1)[level]
    return ranks


def _wins_tails(own: int, rival: int) -> Floats:
    """The chance that a group wins at most 0, 1, ... of its meetings with a rival that is no different."""
    sums, tails = _rank_sums(tuple(range(own + rival)), own)
    wins = np.arange(own * rival + 1) + own * (own - 1) // 2
    return tails[np.searchsorted(sums, wins, side="right") - 1]


@functools.lru_cache(64)
def _rank_sums(ranks: tuple[int, ...], chosen: int) -> tuple[Ints, Floats]:
    """The rising sums that `chosen` of these sorted ranks can have, and the chance of each or less."""
    if len(ranks) > EXACT_UP_TO:
        pool = np.array(ranks)
        drawn = [pool[block].sum(axis=1) for block in _draws(len(ranks), chosen)]
        least = [sum(ranks[:chosen])]  # which stands for the data, so that no p is 0
        sums, counts = np.unique(np.concatenate([least, *drawn]), return_counts=True)
        return sums, np.cumsum(counts) / (SHUFFLES + 1)
    ways = np.zeros((chosen + 1, sum(ranks[-chosen:]) + 1))  # by how many are taken, and their sum
    ways[0, 0] = 1
    for seen, rank in enumerate(ranks):
        fewest, most = max(0, chosen - len(ranks) + seen), min(seen, chosen - 1)
        width = sum(ranks[seen - most : seen]) + 1
        ways[fewest + 1 : most + 2, rank : rank + width] += ways[fewest : most + 1, :width]
    sums = np.flatnonzero(ways[chosen])
    return sums, np.cumsum(ways[chosen, sums]) / ways[chosen].sum()


@functools.lru_cache(1)
def _draws(runs: int, chosen: int) -> list[Ints]:
    """Blocks of random choices of runs, a row each. They are the same on every call, and so is a verdict."""
    rng, order = np.random.default_rng(0), np.arange(runs, dtype=np.int16)
    sizes = np.diff([*range(0, SHUFFLES, 1000), SHUFFLES])
    return [rng.permuted(np.tile(order, (size, 1)), axis=1)[:, :chosen].copy() for size in sizes]
