"""A cost matrix's cells as Spark columns."""

from collections.abc import Sequence

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_costsens.core.cost_cells import Cells
from spark_costsens.core.cost_matrix import CostMatrix
from spark_costsens.core.messages import did_you_mean
from spark_costsens.engine.columns import column, has_column, kind_of
from spark_costsens.engine.errors import describe, guarded, is_finite


def expression_columns(df: DataFrame, costs: CostMatrix, cells: Cells | None = None) -> dict[str, Column]:
    """A double for each distinct expression among the costs (or `cells`). One that is not finite fails the job."""
    resolved = _resolve(df, costs, cells or costs._cells)
    return {text: guarded(value, is_finite(value), *problem) for text, (value, problem) in resolved.items()}


def cell_columns(cells: Cells, expressions: dict[str, Column]) -> list[list[Column]]:
    """[action][class] columns."""
    return [[expressions[cell] if isinstance(cell, str) else F.lit(cell) for cell in row] for row in cells]


def cost_columns(df: DataFrame, costs: CostMatrix) -> list[list[Column]]:
    """[action][class] checked costs."""
    return cell_columns(costs._cells, expression_columns(df, costs))


def unpriceable(df: DataFrame, costs: CostMatrix) -> Column:
    """Why a row's costs cannot be computed; null for a row whose costs can."""
    reasons = [
        F.when(~F.coalesce(is_finite(value), F.lit(False)), describe(*problem))
        for value, problem in _resolve(df, costs, costs._cells).values()
    ]
    return F.coalesce(*reasons, F.lit(None).cast("string"))


def pick(index: Column, options: Sequence[Column]) -> Column:
    """`options[index]` as one flat chain. The index must be valid: any other takes the last option."""
    chain = F.when(index == 0, options[0])
    for position in range(1, len(options) - 1):
        chain = chain.when(index == position, options[position])
    return chain.otherwise(options[-1])


def total(terms: Sequence[Column]) -> Column:
    """A sum as a balanced tree, since Spark Connect refuses deeply nested expressions."""
    half = len(terms) // 2
    return terms[0] if len(terms) == 1 else total(terms[:half]) + total(terms[half:])


def _resolve(df: DataFrame, costs: CostMatrix, cells: Cells) -> dict[str, tuple[Column, tuple[str | Column, ...]]]:
    """Each expression's unchecked value, and the message for a row where it is not finite."""
    resolved: dict[str, tuple[Column, tuple[str | Column, ...]]] = {}
    for action, row in enumerate(cells):
        for label, cell in enumerate(row):
            if isinstance(cell, str) and cell not in resolved:
                name = f"The cost {costs._cell_name(action, label)}, {cell!r},"
                value = _analyzed(df, cell, name).cast("double")
                advice = " in some row. Fix or filter such rows, or give them a cost with coalesce or nanvl."
                resolved[cell] = value, (f"{name} is ", value, advice)
    return resolved


def _analyzed(df: DataFrame, expression: str, name: str) -> Column:
    try:
        # A bare name may hold spaces or dots without backticks.
        value = column(expression) if has_column(df, expression) else F.expr(expression)
        data_type = df.select(value, "*").schema[0].dataType
    except (AnalysisException, ParseException) as error:
        cause = str(error).strip().splitlines()[0].split(" SQLSTATE")[0]
        hint = did_you_mean(expression, df.columns)
        raise ValueError(
            f"{name} is not a column or a Spark SQL expression of this table.{hint or ' ' + cause}"
        ) from None
    if kind_of(data_type) != "number":
        raise ValueError(f"{name} must be a number, but its type is {data_type.simpleString()}. Cast it first.")
    return value
