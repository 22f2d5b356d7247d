"""The sums of a cost summary from few aggregates, which is what its speed depends on.

Within one action and label, every cost is a constant or one of the costs' expressions. So the sums of those
expressions and of their products give all the money, and constant costs need only a count.
"""

from itertools import combinations_with_replacement, product
from math import prod

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.arrays import Array
from spark_costsens.core.cost_cells import Cells
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.evaluate.pricing import PricedRows

# The products grow with the square of the expressions; past so many, pricing each row takes fewer sums.
MOST_EXPRESSIONS = 3
# Up to so many, a filtered sum for each cell is quicker than looking up each row's cell in a hash table.
_MOST_FILTERED_SUMS = 24


def sums_from_moments(priced: PricedRows, costs: CostMatrix, is_weighted: bool) -> pd.DataFrame:
    """The same table as `summary.cell_sums` gives, for rows without entities."""
    keys = {"action": len(costs.actions), "label": len(costs.classes)}
    keys |= {"today": len(costs.actions)} if priced.baselines == [None] else {}
    terms = ["1", *priced.slots.values()]
    pairs = list(combinations_with_replacement(range(len(terms)), 2))

    def summed(power: int, *factors: str) -> str:
        powers = ["weight"] * power * is_weighted + [factor for factor in factors if factor != "1"]
        return f"sum({' * '.join(powers)})" if powers else "count(1)"

    sums = ["count(1)", *(summed(1, term) for term in terms), *(summed(2, terms[i], terms[j]) for i, j in pairs)]
    table = _sums_by(priced.inputs, keys, sums)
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


def _sums_by(rows: DataFrame, keys: dict[str, int], sums: list[str]) -> Array:
    """The keys and then the sums, for each cell that has rows. `keys` says how many values each has."""
    distinct = list(dict.fromkeys(sums))
    if prod(keys.values()) * len(distinct) <= _MOST_FILTERED_SUMS:
        cells = list(product(*map(range, keys.values())))
        tests = [" AND ".join(f"{key} = {value}" for key, value in zip(keys, cell, strict=True)) for cell in cells]
        found = rows.selectExpr(*(f"{sql} FILTER (WHERE {test})" for test in tests for sql in distinct)).collect()
        table = np.column_stack([cells, np.array(found, dtype=float).reshape(len(cells), -1)])
    else:
        found = rows.groupBy(*keys).agg(*map(F.expr, distinct)).collect()
        table = np.array(found, dtype=float).reshape(-1, len(keys) + len(distinct))
    has_rows = table[:, len(keys) + distinct.index("count(1)")] > 0
    return table[has_rows][:, [*range(len(keys)), *(len(keys) + distinct.index(sql) for sql in sums)]]


def _coefficients(cells: Cells, expressions: list[str]) -> Array:
    """[action, class]: the cell as a constant, and a multiple of each expression."""
    return np.array(
        [[[0.0 if isinstance(c, str) else c, *(c == text for text in expressions)] for c in row] for row in cells]
    )
