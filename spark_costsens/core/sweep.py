"""The threshold of least realised cost (Sheng and Ling 2006). A row is flagged when its score is at least that."""

import numpy as np

from spark_costsens.core.arrays import Array

# Sums that differ by less than this share of the money in them are equal: the rest is the order of additions.
ROUNDING = 1e-12


def threshold_between(lowest_flagged: Array, highest_passed: Array) -> Array:
    """Midway, unless the two scores are neighbouring floats and the middle would round onto the passed one."""
    middle = lowest_flagged / 2 + highest_passed / 2
    return np.where(middle > highest_passed, middle, lowest_flagged)


def cheapest_threshold(scores: Array, extra_if_flagged: Array) -> float:
    """`extra_if_flagged` is each row's cost if flagged less its cost if passed.

    Equal scores stay together, and among equal costs fewer rows are flagged. Flagging none is inf, and all -inf.
    """
    distinct, places = np.unique(np.asarray(scores, dtype=float), return_inverse=True)
    extra = np.bincount(places, weights=extra_if_flagged, minlength=len(distinct))
    running = np.concatenate([[0.0], np.cumsum(extra[::-1])])
    flagged = int(np.argmax(running <= running.min() + ROUNDING * np.abs(extra_if_flagged).sum()))
    if flagged in (0, len(distinct)):
        return -np.inf if flagged else np.inf
    return float(threshold_between(distinct[-flagged], distinct[-flagged - 1]))
