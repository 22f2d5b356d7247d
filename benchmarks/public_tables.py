"""The public tables that savings are measured on. docs/benchmarks.md says where they come from."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, SparkSession
from sklearn.model_selection import train_test_split

from spark_costsens import CostMatrix, summarize_costs

TWO_CLASS = [
    "give_me_some_credit",
    "bank_marketing",
    "german_credit",
    "mammography",
    "ulb_fraud_sample",
    "handbook_fraud",
]
# One split of these is mostly noise, so they are split ten times.
SMALL = ["german_credit", "mammography", "ulb_fraud_sample"]
PER_ROW_COSTS = CostMatrix.binary(fp="cost_fp", fn="cost_fn", tp="cost_tp", tn="cost_tn")


@dataclass(frozen=True)
class PublicTable:
    folder: Path

    @property
    def about(self) -> dict[str, Any]:
        return json.loads((self.folder / "about.json").read_text())

    @property
    def costs(self) -> CostMatrix:
        about = self.about
        if "costs" not in about:
            return PER_ROW_COSTS
        return CostMatrix.from_array(about["costs"], rows=about["cost_rows_are"], classes=about["classes"])

    @property
    def arguments(self) -> dict[str, Any]:
        """What every estimator is given. The rest stays at its default."""
        return {"costs": self.costs, "featuresCols": self.about["features"], "idCol": "id"}

    def pandas_splits(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        train, test = (pd.read_parquet(self.folder / f"{part}.parquet") for part in ("train", "test"))
        if self.folder.name not in SMALL:
            yield train, test
            return
        whole = pd.concat([train, test]).sort_values("id", ignore_index=True)
        for seed in range(10):
            yield train_test_split(whole, test_size=0.3, stratify=whole["label"], random_state=seed)

    def splits(self, spark: SparkSession) -> Iterator[tuple[DataFrame, DataFrame]]:
        train, test = (spark.read.parquet(str(self.folder / f"{part}.parquet")) for part in ("train", "test"))
        if self.folder.name not in SMALL:
            yield train, test
            return
        for parts in self.pandas_splits():
            yield spark.createDataFrame(parts[0]).coalesce(1), spark.createDataFrame(parts[1]).coalesce(1)

    def measure(self, spark: SparkSession, make: Callable[..., Any], figure: str = "savings") -> float:
        """A figure of `summarize_costs` on the test rows, as a mean over the splits. `make` takes `arguments`."""
        scored = (make(**self.arguments).fit(train).transform(test) for train, test in self.splits(spark))
        return float(np.mean([getattr(summarize_costs(rows, self.costs), figure) for rows in scored]))
