"""Savings of the untuned default fit on the public tables.

python -m benchmarks.default_savings DATA_FOLDER [TABLE ...]
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import session
from benchmarks.public_tables import TWO_CLASS, PublicTable
from spark_costsens import CostSensitiveClassifier


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=[*TWO_CLASS, "bank_marketing_drift", "kdd99"])
    chosen = parser.parse_args()
    spark, results = session(), {}
    for name in chosen.tables:
        make = partial(CostSensitiveClassifier, timeCol="id" if name == "bank_marketing_drift" else None)
        figure = "mean_cost" if name == "kdd99" else "savings"
        results[name] = PublicTable(chosen.data / name).measure(spark, make, figure)
        print(f"{name}: {figure} {results[name]:.4f}", flush=True)
    if set(TWO_CLASS) <= set(results):
        print(f"mean savings of the first six: {np.mean([results[name] for name in TWO_CLASS]):.4f}")


if __name__ == "__main__":
    main()
