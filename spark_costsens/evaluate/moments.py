"""The sums of a cost summary from few aggregates, which is what its speed depends on.

Within one action and label, every cost is a constant or one of the costs' expressions. So the sums of those
expressions and of their products give all the money, and constant costs need only a count.
"""

from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from pyspark.sql import functions as F

from spark_costsens.core.arrays import Array
from spark_costsens.core.cost_cells import Cells
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.evaluate.pricing import PricedRows

# The products grow with the square of the expressions; past so many, pricing each row takes fewer sums.
MOST_EXPRESSIONS = 3


def sums_from_moments(priced: PricedRows, costs: CostMatrix, is_weighted: bool) -> pd.DataFrame:
    """The same table as `summary.cell_sums` gives, for rows without entities."""
    keys = ["action", "label", *(["today"] if priced.baselines == [None] else [])]
    terms = ["1", *priced.slots.values()]
    pairs = list(combinations_with_replacement(range(len(terms)), 2))

    def summed(power: int, *factors: str) -> str:
        # Spark computes equal aggregates once.
        product = ["weight"] * power * is_weighted + [factor for factor in factors if factor != "1"]
        return f"sum({' * '.join(product)})" if product else "count(1)"

    sums = ["count(1)", *(summed(1, term) for term in terms), *(summed(2, terms[i], terms[j]) for i, j in pairs)]
    found = priced.inputs.groupBy(*keys).agg(*(F.expr(f"{sql} AS sum{i}") for i, sql in enumerate(sums))).collect()
    table = np.array(found, dtype=float).reshape(-1, len(keys) + len(sums))
    places, rows, first, paired = np.split(table, np.cumsum([len(keys), 1, len(terms)]), axis=1)
    (action, label, *today), second = places.T.astype(int), np.empty((len(table), len(terms), len(terms)))
    for (i, j), values in zip(pairs, paired.T, strict=True):
        second[:, i, j] = second[:, j, i] = values

    cells = _coefficients(costs._cells, list(priced.slots))
    baselines = today or [costs.actions.index(name or "") for name in priced.baselines]
    money = {"cost": cells[action, label]}
    money |= {name: cells[chosen, label] for name, chosen in zip(priced.baseline_names, baselines, strict=True)}
    products = {
        f"{one}_{other}": np.einsum("ci,cij,cj->c", money[one], second, money[other]) for one, other in priced.pairs
    }
    if costs._benefits:
        money["benefit"] = _coefficients(costs._benefits, list(priced.slots))[action, label]
    totals = {name: (coefficients * first).sum(axis=1) for name, coefficients in money.items()}
    counts = {"rows": rows[:, 0].astype(np.int64), "units": rows[:, 0], "weight": first[:, 0]}
    frame = pd.DataFrame({"action": action, "label": label, **counts, **totals, **products})
    return frame.groupby(["action", "label"], as_index=False).sum()


def _coefficients(cells: Cells, expressions: list[str]) -> Array:
    """[action, class]: the cell as a constant, and a multiple of each expression."""
    return np.array(
        [[[0.0 if isinstance(c, str) else c, *(c == text for text in expressions)] for c in row] for row in cells]
    )
