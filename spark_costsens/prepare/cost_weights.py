"""Costs as a weight for each row, in native Spark expressions."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_costsens.core.arrays import Array
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.core.rescaling import WEIGHTINGS, relative_weights
from spark_costsens.engine import checks
from spark_costsens.engine.cost_columns import pick
from spark_costsens.engine.params import HasCosts, Setting, setting

NOTHING_AT_STAKE = (
    "No row costs more for a mistake than for the right answer, so every weight would be 0. "
    "Check the costs for swapped cells."
)


class HasWeighting(HasCosts):
    weighting: Setting[str] = setting(
        "simple (SimpleCost) or complex (ComplexCost); alike for two classes",
        checks.one_of(*WEIGHTINGS),
        default="simple",
    )

    def _class_weights(self) -> Array | None:
        """In any unit. None where each row has its own costs."""
        return None if self._costs._expressions else relative_weights(self._costs, self._get(self.weighting))


def by_class(label: Column, values: Array) -> Column:
    return pick(label, [F.lit(value) for value in values.tolist()])


def row_stake(costs: CostMatrix, label: Column, cells: list[list[Column]]) -> Column:
    """Two classes: what the wrong action costs a row above the right one, or 0. `cells` go by [action][class]."""
    extra = [cells[1 - right][own] - cells[right][own] for own, right in enumerate(costs._right_actions or ())]
    return F.greatest(pick(label, extra), F.lit(0.0))
