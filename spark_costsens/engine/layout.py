"""How a table's rows lie in its partitions, for work that reads a few of them or collects some under a cap."""

from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame

from spark_costsens.core.arrays import Array
from spark_costsens.engine.batches import collect_arrow

# An id holds the partition, and in its last bits the row's place there.
_PLACE_BITS = 33
_PLACE = f"(id & {2**_PLACE_BITS - 1})"
_STEP = 1024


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
        is_round = f"id & {_STEP - 1} = 0 AND {_PLACE} <= 16 * ({_PLACE} & -{_PLACE})"
        ids = collect_arrow(df.selectExpr("monotonically_increasing_id() AS id").where(is_round))["id"].to_numpy()
        partitions, places = np.divmod(ids.astype(np.int64), 2**_PLACE_BITS)
        seen = np.zeros(partitions.max(initial=0) + 1, dtype=np.int64)
        np.maximum.at(seen, partitions, places + 1)
        return cls(seen, np.where(seen > 0, seen + np.maximum(seen // 8, _STEP), 0))

    def head(self, df: DataFrame, rows: int) -> DataFrame:
        """At most so many rows, by one task that stops within the first partition. A plain limit reads from all."""
        return df.coalesce(1).limit(min(rows, int(self.at_least[0])))

    def capped(self, df: DataFrame, rows: int) -> DataFrame:
        """Adds `is_near_cap`, and leaves each partition its share of `rows`, plus one. No row is left out unless some
        are near the cap. The cap holds even if `df` has other partitions than were counted.
        """
        caps = ",".join(map(str, (self.at_most * (rows / self.at_most.sum())).astype(np.int64)))
        cap = f"coalesce(get(CAST(split('{caps}', ',') AS array<long>), int(shiftright(id, {_PLACE_BITS}))), 0)"
        placed = df.selectExpr("*", "monotonically_increasing_id() AS id").where(f"{_PLACE} <= {cap}")
        # The last hundredth, since Spark does not promise ids without gaps.
        return placed.selectExpr("*", f"100 * {_PLACE} >= 99 * {cap} AS is_near_cap")
