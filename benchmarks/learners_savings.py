"""Savings of the cost-sensitive learners at their defaults, beside empulse's learners of the same kind.

python -m benchmarks.learners_savings DATA_FOLDER [--learners ...] [--tables ...] [--results FILE]
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import session
from benchmarks.public_tables import TWO_CLASS, PublicTable
from spark_costsens import (
    AdaCost,
    CostSensitiveBoosting,
    CostSensitiveForest,
    CostSensitiveLogisticRegression,
    CostSensitiveTree,
)

TABLES = [*TWO_CLASS, "bank_marketing_drift"]
# Measured with empulse 0.13.1 on the same splits, in the order of TABLES.
EMPULSE = {
    "CSBoost, regularised": [0.519, 0.501, 0.242, 0.756, 0.625, 0.807, -0.214],
    "CSBoost": [0.515, 0.456, 0.064, 0.700, 0.564, 0.837, -0.531],
    "CSLogit": [0.489, 0.491, 0.195, 0.743, 0.617, np.nan, 0.063],
    "CSTree": [0.485, 0.471, 0.184, 0.639, 0.114, np.nan, -0.256],
    "CSForest": [0.507, 0.488, 0.190, 0.738, 0.586, np.nan, -0.105],
}
LEARNERS = {
    "boosting": (CostSensitiveBoosting, "CSBoost, regularised"),
    "focal": (partial(CostSensitiveBoosting, loss="focal"), "CSBoost"),
    "linear": (CostSensitiveLogisticRegression, "CSLogit"),
    "tree": (CostSensitiveTree, "CSTree"),
    "forest": (CostSensitiveForest, "CSForest"),
    "adacost": (AdaCost, "CSTree"),
}


def savings(decided: pd.DataFrame) -> float:
    is_positive = decided["label"] == 1
    if_passed = np.where(is_positive, decided["cost_fn"], decided["cost_tn"])
    if_flagged = np.where(is_positive, decided["cost_tp"], decided["cost_fp"])
    spent = np.where(decided["decision"] == "flag", if_flagged, if_passed).sum()
    return float(1 - spent / min(if_passed.sum(), if_flagged.sum()))


def show(found: dict[str, list[float]], learners: list[str]) -> None:
    """The mean is over the tables that both have a figure for."""
    for learner in learners:
        ours = [np.mean(found.get(f"{learner} {table}") or np.nan) for table in TABLES]
        peer = LEARNERS[learner][1]
        pair = pd.DataFrame([ours, EMPULSE[peer]], index=[learner, f"empulse {peer}"], columns=TABLES)
        pair["mean"] = pair.dropna(axis=1).mean(axis=1)
        print(pair.to_string(float_format="{:.3f}".format, header=learner == learners[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--results", type=Path, help="a JSON file of each split's savings, to resume from")
    given = parser.parse_args()
    found = json.loads(given.results.read_text()) if given.results and given.results.exists() else {}
    spark = session()
    for name in given.tables:
        table = PublicTable(given.data / name)
        for split, ((train, _), (_, test)) in enumerate(zip(table.splits(spark), table.pandas_splits(), strict=True)):
            for learner in given.learners:
                figures = found.setdefault(f"{learner} {name}", [])
                if len(figures) == split:
                    model = LEARNERS[learner][0](**table.arguments).fit(train)
                    figures.append(savings(model.to_local().transform(test)))
                    if given.results:
                        given.results.write_text(json.dumps(found))
    show(found, given.learners)


if __name__ == "__main__":
    main()
