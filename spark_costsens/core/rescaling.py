"""Costs as class weights and as sampling rates (Breiman et al. 1984; Elkan 2001; Zhou and Liu 2010)."""

from collections.abc import Mapping

import numpy as np

from spark_costsens.core.arrays import Array
from spark_costsens.core.classes import as_class, identity_among
from spark_costsens.core.cost_matrix import CostMatrix, Counts
from spark_costsens.core.learners import Rows
from spark_costsens.core.messages import listing

WEIGHTINGS = ("simple", "complex")
SAMPLINGS = ("under", "over", "both", "rejection")
# Repeating rows may make a table so many times larger, and one row so many times as frequent.
MAX_GROWTH = 100
MAX_COPIES = 1_000_000
_REJECTION_QUANTILE = 0.95


def require_rescalable(costs: CostMatrix, step: str) -> None:
    if costs._right_actions is None:
        raise ValueError(
            f"{step} needs one action for each class, its right answer, but the costs have the actions "
            f"{listing(costs.actions)} for the classes {listing(costs._class_names)}. "
            "Use MetaCost, or CostSensitiveClassifier with plain training."
        )
    if costs._expressions and len(costs.classes) > 2:
        raise ValueError(
            f"{step} takes per-row costs ({listing(costs._expressions)}) for two classes only, but the costs have "
            f"{len(costs.classes)}. Use MetaCost, or CostSensitiveClassifier with plain training."
        )


def require_sampling_fits(costs: CostMatrix, sampling: str | None) -> None:
    if costs._expressions and sampling not in (None, "rejection"):
        raise ValueError(
            f"sampling={sampling!r} gives each class one rate, but these costs differ by row "
            f"({listing(costs._expressions)}). Use sampling='rejection'."
        )


def mistake_costs(costs: CostMatrix) -> Array:
    """(predicted class, true class): what a mistake costs above the right answer. All but the diagonal are positive."""
    require_rescalable(costs, "Rescaling")
    by_class = costs.to_array()[list(costs._right_actions or ())]
    return by_class - np.diag(by_class)


def consistent_weights(mistakes: Array) -> Array | None:
    """The w with w[i] / w[j] = mistakes[j, i] / mistakes[i, j] for every pair, if there is one.

    The pairs with class 0 alone have rank K - 1 and fix w. All pairs keep that rank just when w solves them too,
    which, unlike a singular value, can be tested to one tolerance however far apart the costs lie.
    """
    weights = np.r_[1.0, mistakes[0, 1:] / mistakes[1:, 0]]
    sides = weights[:, None] * mistakes
    return weights if np.allclose(sides, sides.T, rtol=1e-9, atol=0) else None


def relative_weights(costs: CostMatrix, weighting: str) -> Array:
    """A weight for each class, in any unit."""
    if weighting not in WEIGHTINGS:
        raise ValueError(f"weighting must be one of {listing(WEIGHTINGS)}, but got {weighting!r}.")
    mistakes = mistake_costs(costs)
    weights = mistakes.sum(axis=0) if weighting == "simple" else consistent_weights(mistakes)
    if weights is None:
        raise ValueError(
            "weighting='complex': these costs are not consistent, as no one weight per class gives every pair of "
            "classes its cost ratio. Use weighting='simple', or RescaledClassifier(weighting='complex'), which then "
            "fits one against one."
        )
    return weights


def class_weights(costs: CostMatrix, counts: Counts, weighting: str) -> Array:
    weights, rows = relative_weights(costs, weighting), _counts_in_order(costs, counts)
    return weights * rows.sum() / (weights @ rows)


def class_mix(costs: CostMatrix, counts: Counts, weighting: str) -> Array:
    mass = relative_weights(costs, weighting) * _counts_in_order(costs, counts)
    return mass / mass.sum()


def _counts_in_order(costs: CostMatrix, counts: Counts) -> Array:
    problem = ValueError(
        f"counts must be the rows of each of the classes {listing(costs._class_names)}, as a list in that order or a "
        f"mapping, none negative and not all 0, but got {counts!r}."
    )
    try:
        # A pandas Series, as from value_counts, goes by its labels and not by its order.
        in_order = _by_class(costs, dict(counts)) if hasattr(counts, "keys") else counts  # type: ignore[arg-type]
        rows = np.array(in_order, dtype=float)
    except (KeyError, TypeError, ValueError):
        raise problem from None
    if rows.shape != (len(costs.classes),) or (rows < 0).any() or not 0 < rows.sum() < np.inf:
        raise problem
    return rows


def _by_class(costs: CostMatrix, counts: Mapping[object, float]) -> list[float]:
    identity = identity_among(costs.classes)
    left = {identity(as_class(name)): rows for name, rows in counts.items()}
    named = [None if name is None else left.pop(identity(name)) for name in costs.classes]
    if len(counts) != len(named) or len(left) != named.count(None):
        raise KeyError(left)
    return [left.popitem()[1] if rows is None else rows for rows in named]


def row_weights(costs: CostMatrix, action_costs: Array, labels: Array) -> Array:
    """Two classes: what the wrong action costs each row above the right one, or 0 where it costs less."""
    rows, right = np.arange(len(labels)), np.array(costs._right_actions)[labels]
    return np.maximum(action_costs[rows, 1 - right] - action_costs[rows, right], 0)


def sampling_rates(weights: Array, counts: Array, sampling: str) -> Array:
    """How often, on average, a row of each class appears in a sample that stands in for the class `weights`."""
    rates = weights / sampling_unit(weights[counts > 0], counts[counts > 0], sampling)
    check_growth(rates @ counts / counts.sum(), rates[counts > 0].max(), sampling)
    return rates


def sampling_unit(weights: Array, counts: Array, sampling: str) -> float:
    """The weight of a row that appears just once."""
    return float({"over": weights.min(), "both": weights @ counts / counts.sum()}.get(sampling, weights.max()))


def rounded_counts(wanted: Array) -> Array:
    """Whole numbers of rows. What was present does not vanish."""
    return np.where(wanted > 0, np.maximum(np.floor(wanted + 0.5), 1), 0).astype(np.int64)


def rejection_unit(labels: Array, weights: Array, rows: Array) -> float:
    """The weight that earns one place in a rejection sample, from `rows` of each positive weight and label.

    It is a high quantile in the dearer class. The largest weight would let one huge amount starve the sample.
    """
    quantiles = []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        own = own[np.argsort(weights[own])]
        ends = np.cumsum(rows[own])
        quantiles.append(weights[own[np.searchsorted(ends, int(_REJECTION_QUANTILE * (ends[-1] - 1)), side="right")]])
    return float(max(quantiles))


def check_growth(growth: float, copies: float, sampling: str) -> None:
    if growth > MAX_GROWTH or copies > MAX_COPIES:
        advice = "Cap the largest costs with least(...)" if sampling == "rejection" else "Use sampling='under'"
        raise ValueError(
            f"sampling={sampling!r} would repeat a row up to {copies:,.0f} times and make the table {growth:,.1f} "
            f"times as large. The limits are {MAX_COPIES:,} copies and a factor of {MAX_GROWTH}. {advice}, or use "
            "weights: CostWeighter, or RescaledClassifier without sampling."
        )


def dealt_copies(rates: Array, labels: Array) -> Array:
    """Whole copies of rows in a random order, each within one of its rate, that add up to each class's total."""
    copies = np.zeros(len(rates), dtype=np.int64)
    for label in np.unique(labels[rates > 0]):
        own = labels == label
        running = np.cumsum(rates[own])
        copies[own] = np.diff(np.floor(running / min(running[-1], 1) + 0.5), prepend=0)
    return copies


def with_copies(rows: Rows, copies: Array, as_weights: bool) -> Rows:
    """Copies `as_weights` stay together, so a learner that stops early never watches a row it also learns from."""
    if as_weights:
        return rows._replace(weights=copies * (1.0 if rows.weights is None else rows.weights)).take(copies > 0)
    return rows.take(np.repeat(np.arange(len(copies)), copies))
