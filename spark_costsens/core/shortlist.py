"""The few rows that can decide the cheapest threshold when positives are rare, and their sweep in memory.

A row below a cut is left out if it is negative, costs nothing when passed, and gains nothing when flagged. That changes
no cost of a threshold above the cut, and can only lower one below it. So if the shortlist's cheapest threshold lies
above the cut, it is the whole table's too. A poor cut costs time, and never the answer.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from spark_costsens.core.arrays import Array
from spark_costsens.core.score_bins import Bins, running
from spark_costsens.core.sweep import Cheapest, cheapest_edges

_BITS_OF_BINS = 13
_QUICKLY_SORTED = 20_000
_STANDARD_ERRORS = 3
# A pilot with hardly any positives says little, and this many rows are cheap to keep.
_LEAST_SHARE = 0.03


@dataclass(frozen=True)
class RowCosts:
    """Rows with weighted costs. In their bins each row weighs 1, so those cannot test a recall or a flag rate."""

    scores: Array
    is_positive: Array
    flagged: Array
    passed: Array

    def share_kept(self, cut: float) -> float:
        return float(np.mean((self.scores >= cut) | self.is_positive | (self.passed != 0) | (self.flagged < 0)))

    def by_score(self) -> Bins:
        ones = np.ones(len(self.scores))
        return Bins.of_rows(self.scores, ones, self.is_positive, self.flagged[:, None], self.passed[:, None])


def binned(parts: Iterable[RowCosts], lowest: float, highest: float) -> Bins:
    """Bins that span equally many doubles each, so they suit scores of any scale."""
    first, last = _ordinals(np.array([lowest, highest])).tolist()
    dropped = max((last - first).bit_length() - _BITS_OF_BINS, 0)
    size = (last >> dropped) - (first >> dropped) + 1
    low, high, sums = np.full(size, np.inf), np.full(size, -np.inf), np.zeros((5, size))
    for part in parts:
        keys = (_ordinals(part.scores) >> dropped) - (first >> dropped)
        np.minimum.at(low, keys, part.scores)
        np.maximum.at(high, keys, part.scores)
        summed = None, part.is_positive, part.flagged, part.passed, np.minimum(part.flagged, part.passed)
        sums += [np.bincount(keys, values, size) for values in summed]
    return Bins.ordered(np.column_stack([low, high, low < high, sums[0], *sums])[sums[0] > 0])


def settled(bins: Bins, read_between: Callable[[float, float], RowCosts], most_sorted: int) -> Bins | None:
    """Bins that answer `Cheapest()`; None if that takes a sort of over `most_sorted` rows.

    The range of the open bins is binned anew for as long as that halves it, and then sorted.
    """
    before = np.inf
    while (bins := bins.narrowed(Cheapest())).open.any():
        places, low, high = bins.open_range()
        count = bins.rows[places].sum()
        if _QUICKLY_SORTED < count < before / 2:
            finer = binned([read_between(low, high)], low, high)
        elif count <= most_sorted:
            finer = read_between(low, high).by_score()
        else:
            return None
        bins, before = bins.replaced(places, finer.values), count
    return bins


def likely_cut(pilot: RowCosts) -> float:
    """A score so low that flagging down to it loses more than all the rows below the best threshold can gain."""
    order = np.argsort(-pilot.scores)
    extra = (pilot.flagged - pilot.passed)[order]
    edge = int(np.argmin(running(extra)))
    gains, losses = np.maximum(-extra[edge:], 0), np.maximum(extra[edge:], 0)
    to_lose = gains.sum() + _STANDARD_ERRORS * np.sqrt(np.square(gains).sum())
    place = max(edge + np.searchsorted(np.cumsum(losses), to_lose, "right"), int(_LEAST_SHARE * len(order)))
    return float(pilot.scores[order[place]]) if place < len(order) else -np.inf


def stands_for_table(bins: Bins, cut: float) -> bool:
    """Whether the scores on both sides of the cheapest threshold reach the cut.

    A shortlist of only positives never stands, since it would pass for a table of one class.
    """
    edge = int(cheapest_edges(bins)[0])
    return edge < len(bins) and bins.high[edge] >= cut and bins.weight.sum() > bins.positive.sum()


def _ordinals(scores: Array) -> Array:
    """Integers in the order of the doubles. Adding 0 makes the two zeros one."""
    bits = (scores + 0.0).view(np.int64)
    np.bitwise_xor(bits, np.iinfo(np.int64).max, out=bits, where=bits < 0)
    return bits
