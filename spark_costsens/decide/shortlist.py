"""The cheapest threshold from one full pass, which keeps only the rows of `core.shortlist`."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from spark_costsens.core.arrays import Array
from spark_costsens.core.cost_cells import Cell
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.core.score_bins import Bins
from spark_costsens.core.shortlist import RowCosts, binned, likely_cut, settled, stands_for_table
from spark_costsens.core.sweep import Cheapest
from spark_costsens.decide.binning import most_rows_a_pass, search
from spark_costsens.decide.scored_rows import CheckedRows, Scenario, cell_sql, kept_checks
from spark_costsens.engine.batches import collect_arrow
from spark_costsens.engine.layout import Layout
from spark_costsens.engine.plans import Plan

_MOST_ROWS = 3_000_000
# Reading this many costs less than a pilot does.
_FEW_ROWS = 1_000_000
_PILOT_ROWS = 100_000
_FEWEST_PILOT_ROWS = 20_000
# Small enough for NumPy to work in the processor's cache.
_ROWS_A_PART = 60_000
_NO_CUT = -np.inf, 1.0


def cheapest_bins(checked: CheckedRows, costs: CostMatrix, goal: Cheapest) -> Bins:
    """Bins with the threshold and the cost that `goal` asks for. Rows that cannot matter may be missing from them."""
    scenario, bins = Scenario(costs), None
    if goal == Cheapest() and (plan := Plan.of(checked.rows)).counts_cheaply:
        bins = _Shortlist(checked, scenario, Layout.of(checked.rows)).cheapest(plan.stops_cleanly)
    return search(checked.priced([scenario]), goal) if bins is None else bins


@dataclass(frozen=True)
class _Shortlist:
    checked: CheckedRows
    scenario: Scenario
    layout: Layout

    def cheapest(self, may_pilot: bool) -> Bins | None:
        """None where a shortlist does not help."""
        cut, share = self._pilot() if may_pilot else _NO_CUT
        fits = share * self._rows <= _MOST_ROWS
        if cut == -np.inf:
            return self._in_memory(self.checked.rows) if fits else None
        kept = self._kept(cut)
        bins = self._in_memory(kept) if fits else None
        if bins is None:
            bins = search(replace(self.checked, rows=kept).priced([self.scenario]), Cheapest())
        return bins if stands_for_table(bins, cut) else None

    @property
    def _rows(self) -> int:
        return int(self.layout.at_most.sum())

    def _pilot(self) -> tuple[float, float]:
        """A cut, and the share of rows that it keeps."""
        if self._rows <= _FEW_ROWS or self.layout.at_least[0] < _FEWEST_PILOT_ROWS:
            return _NO_CUT
        table = self._collected(self.layout.head(self.checked.rows, _PILOT_ROWS))
        if not len(table):
            return _NO_CUT
        pilot = self._priced(table)
        cut = likely_cut(pilot)
        return cut, pilot.share_kept(cut)

    def _kept(self, cut: float) -> DataFrame:
        slots = self.checked.slots
        flagged, passed = (cell_sql(if_negative, slots) for _, if_negative in self.scenario.cells)
        matters = f"score{kept_checks(slots)} >= {cut!r}D OR is_positive OR {passed} != 0 OR {flagged} < 0"
        # Or Spark would push the filter down, and compute each score twice.
        fenced = self.checked.rows.selectExpr("*", "spark_partition_id() AS fence")
        return fenced.where(f"{matters} OR fence < 0")

    def _in_memory(self, rows: DataFrame) -> Bins | None:
        if self._rows <= _MOST_ROWS:
            table = self._collected(rows)
        else:
            table = self._collected(self.layout.capped(rows, _MOST_ROWS), "IF(is_near_cap, NULL, score) AS score")
        if not len(table) or table["score"].null_count:
            return None

        def read_between(low: float, high: float) -> RowCosts:
            scores = table["score"]
            return self._priced(table.filter(pc.and_(pc.greater_equal(scores, low), pc.less_equal(scores, high))))

        span = pc.min_max(table["score"]).as_py()
        parts = (self._priced(table.slice(start, _ROWS_A_PART)) for start in range(0, len(table), _ROWS_A_PART))
        return settled(binned(parts, span["min"], span["max"]), read_between, most_rows_a_pass(1))

    def _collected(self, rows: DataFrame, score: str = "score") -> pa.Table:
        """Constants stay behind, since each column takes time."""
        weight = ["weight"] if self.checked.is_weighted else []
        return collect_arrow(rows.selectExpr(score, "is_positive", *self.checked.slots.values(), *weight))

    def _priced(self, table: pa.Table) -> RowCosts:
        read = {name: table[name].to_numpy() for name in table.column_names}

        def money(cells: tuple[Cell, Cell]) -> Array:
            either = (read[self.checked.slots[cell]] if isinstance(cell, str) else cell for cell in cells)
            return np.where(read["is_positive"], *either) * read.get("weight", 1.0)

        return RowCosts(read["score"], read["is_positive"], *map(money, self.scenario.cells))
