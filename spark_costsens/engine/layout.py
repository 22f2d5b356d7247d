"""How a table's rows lie in its partitions, for work that reads a few of them or collects some under a cap."""

import re
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from pyspark.sql import DataFrame

from spark_costsens.core.arrays import Array
from spark_costsens.engine.batches import collect_arrow

_EXCHANGE = re.compile(r"^[\W\d]*\w*Exchange", re.MULTILINE)
# An id holds the partition, and in its last bits the row's place there.
_PLACE_BITS = 33
PLACE_IN_PARTITION = f"monotonically_increasing_id() & {2**_PLACE_BITS - 1}"
_STEP = 1024


def is_shuffled(df: DataFrame) -> bool:
    """Whether each pass repeats a join or another shuffle, so that a count or a few rows cost as much as all."""
    # `explain` only prints.
    inner = cast(Any, df)
    on_connect = hasattr(type(df), "_explain_string")
    plan = inner._explain_string() if on_connect else inner._jdf.queryExecution().executedPlan().toString()
    return _EXCHANGE.search(plan.partition("InMemoryRelation")[0]) is not None


@dataclass(frozen=True)
class Layout:
    """For each partition up to the last with rows, bounds on its rows. They differ by an eighth, or by 1,024."""

    at_least: Array
    at_most: Array

    @classmethod
    def of(cls, df: DataFrame) -> "Layout":
        """One job without a shuffle, which reads only the columns that the table is filtered by.

        It collects the ids of the rows at round places: eight each time a partition doubles, so under 200 from each.
        """
        place = f"(id & {2**_PLACE_BITS - 1})"
        is_round = f"id & {_STEP - 1} = 0 AND {place} <= 16 * ({place} & -{place})"
        ids = collect_arrow(df.selectExpr("monotonically_increasing_id() AS id").where(is_round))["id"].to_numpy()
        partitions, places = np.divmod(ids.astype(np.int64), 2**_PLACE_BITS)
        seen = np.zeros(partitions.max(initial=0) + 1, dtype=np.int64)
        np.maximum.at(seen, partitions, places + 1)
        return cls(seen, np.where(seen > 0, seen + np.maximum(seen // 8, _STEP), 0))

    def head(self, df: DataFrame, rows: int) -> DataFrame:
        """At most so many rows, by one task that stops within the first partition. A plain limit reads from all."""
        return df.coalesce(1).limit(min(rows, int(self.at_least[0])))
